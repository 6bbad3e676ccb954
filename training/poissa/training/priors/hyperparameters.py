"""All hyperparameters of one fit as a single vector θ of logarithms."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families import Likelihood
from poissa.model.kernels import Gradients
from poissa.model.terms import Basis, Term, consecutive_spans
from poissa.training.priors.hyperpriors import Hyperprior


@dataclass(frozen=True)
class Block:
    """One named array of hyperparameters, some of whose entries may be tied together."""

    name: str
    hyperprior: Hyperprior
    tie: Array  # for each entry, which of the block's free values it takes
    scaled_by: str | None = None  # a parameter of the likelihood, whose square multiplies it
    reported: bool = False  # whether users are shown estimates that depend on it

    @cached_property
    def size(self) -> int:
        return int(self.tie.max()) + 1 if self.hyperprior.prior else 0


@dataclass(frozen=True)
class TermPrior:
    term: Term
    blocks: tuple[Block, ...]
    latent: int | None = None  # the only latent that has this term; by default each has a copy


Structure: TypeAlias = tuple[TermPrior, ...]


class Hyperparameters:
    """θ holds each latent's terms in turn, and then the likelihood's parameters."""

    def __init__(
        self,
        likelihood: Likelihood,
        hyperpriors: dict[str, Hyperprior],
        terms: tuple[TermPrior, ...],
    ) -> None:
        self._likelihood = likelihood
        self._terms = [
            [term for term in terms if term.latent in (None, latent)]
            for latent in range(likelihood.latent_count)
        ]
        of_family = tuple(
            Block(name, hyperprior, np.zeros(1, dtype=int), reported=True)
            for name, hyperprior in hyperpriors.items()
        )
        self._owners = [term.blocks for of_latent in self._terms for term in of_latent] + [
            of_family
        ]
        blocks = [block for owner in self._owners for block in owner]
        self._blocks = list(zip(blocks, consecutive_spans([b.size for b in blocks]), strict=True))
        self.start = np.concatenate([np.resize(np.log(b.hyperprior.start), b.size) for b in blocks])
        self.reported = np.flatnonzero([b.reported for b in blocks for _ in range(b.size)])
        # Which of the likelihood's parameters are in θ, and how many entries come before them.
        self.free = np.array([block.size > 0 for block in of_family], dtype=bool)
        self.of_terms = len(self.start) - int(self.free.sum())
        self._scaled = [
            (index, b) for index, of in enumerate(self._owners) for b in of if b.scaled_by
        ]

    def build(self, theta: Array) -> tuple[Likelihood, tuple[Basis, ...]]:
        values = (
            np.exp(theta[span])[block.tie]
            if block.size
            else np.full(len(block.tie), block.hyperprior.start)
            for block, span in self._blocks
        )
        *of_terms, of_family = [
            {block.name: next(values) for block in owner} for owner in self._owners
        ]
        for index, block in self._scaled:
            of_terms[index][block.name] *= of_family[str(block.scaled_by)] ** 2
        settings = iter(of_terms)
        bases = tuple(
            Basis(tuple(prior.term.with_hyperparameters(next(settings)) for prior in of_latent))
            for of_latent in self._terms
        )
        parameters = {name: float(value[0]) for name, value in of_family.items()}
        return self._likelihood.with_parameters(parameters), bases

    def gather(self, of_terms: list[Gradients], of_likelihood: Array) -> Array:
        """The gradient in θ, from those of each latent's terms and of the likelihood."""
        of_family = {
            name: of_likelihood[index : index + 1]
            for index, name in enumerate(self._likelihood.parameters)
        }
        for index, block in self._scaled:
            name = str(block.scaled_by)
            of_family[name] = of_family[name] + 2 * of_terms[index][block.name].sum()
        pieces = [
            np.bincount(block.tie, gradients[block.name])
            for owner, gradients in zip(self._owners, [*of_terms, of_family], strict=True)
            for block in owner
            if block.size
        ]
        return np.concatenate([np.zeros(0), *pieces])

    def log_prior(self, theta: Array) -> tuple[float, Array]:
        total, gradient = 0.0, np.zeros_like(theta)
        for block, span in self._blocks:
            if block.hyperprior.prior:
                value, gradient[span] = block.hyperprior.prior.log_density(theta[span])
                total += value
        return total, gradient

    def guess_covariance(self, scores: Array) -> Array:
        """A guess at θ's posterior covariance, which scales the optimiser's first steps.

        `scores` (parameters, n) are the rows' gradients in the likelihood's log parameters.
        """
        covariance = self._prior_guess.copy()
        covariance[self.of_terms :, self.of_terms :] = self.guess_parameter_covariance(scores)
        return covariance

    def guess_parameter_covariance(self, scores: Array) -> Array:
        """The likelihood's block of it.

        The scores' outer product estimates the information on many parameters. A lone dispersion or
        scale, whose scores have heavy tails, is better guessed to get half a unit from each row.
        """
        free, prior = scores[self.free], self._prior_guess[self.of_terms :, self.of_terms :]
        if len(free) > 2:
            return np.linalg.inv(np.linalg.inv(prior) + free @ free.T)
        return np.asarray(np.eye(len(free)) * 2 / (scores.shape[1] + 2))

    @cached_property
    def _prior_guess(self) -> Array:
        guess = np.zeros((len(self.start), len(self.start)))
        for block, span in self._blocks:
            if block.hyperprior.prior:
                guess[span, span] = block.hyperprior.prior.guess_covariance(block.size)
        return guess
