"""The log densities that the sampler explores. A position starts with the hyperparameters θ."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from poissa.model.arrays import Array
from poissa.model.terms import Basis, Term, consecutive_spans
from poissa.training.inference.hyperposterior import HyperparameterPosterior, State
from poissa.training.inference.mcmc.noncentred import Noncentred, noncentred
from poissa.training.inference.mixed import MixedFactor
from poissa.training.priors.jeffreys import Jeffreys
from poissa.training.structure.effects import Effect


class Target(ABC):
    centre: Array  # a typical position
    reach: Array  # and about how far from it the posterior extends

    @abstractmethod
    def log_density(self, position: Array) -> tuple[float, Array]:
        """Up to a constant, with its gradient."""

    @abstractmethod
    def joint(self, position: Array, rng: np.random.Generator) -> Array:
        """The weights and effects that go with a position."""


class Collapsed(Target):
    """Where the log likelihood is quadratic the evidence is exact, and only θ needs a sampler."""

    def __init__(self, hyperposterior: HyperparameterPosterior, mode: State, reach: Array) -> None:
        self._hyperposterior, self._mode, self.centre, self.reach = (
            hyperposterior,
            mode,
            mode.theta,
            reach,
        )

    def log_density(self, position: Array) -> tuple[float, Array]:
        state = self._hyperposterior.at(position, self._mode)
        return state.value, self._hyperposterior.gradient(state)

    def joint(self, position: Array, rng: np.random.Generator) -> Array:
        posterior = self._hyperposterior.at(position, self._mode).posterior
        if isinstance(posterior.factor, MixedFactor):
            return posterior.factor.draw(posterior.a, rng)
        mean, covariance = posterior.factor.weights(posterior.a)
        return rng.multivariate_normal(mean, covariance, method="eigh", check_valid="ignore")


class Full(Target):
    """θ and every term's N(0, 1) variables z.

    A z that the rows pin down would have to move with its sd along a narrow funnel. So the sampler
    moves z × sd^c instead, where c is the rows' share of z's precision (Papaspiliopoulos, Roberts
    and Sköld 2007).
    """

    def __init__(
        self,
        hyperposterior: HyperparameterPosterior,
        mode: State,
        reach: Array,
        exact: bool,
        prior: Jeffreys | None,
    ) -> None:
        self._space, self._engine, self._prior = hyperposterior.space, hyperposterior.engine, prior
        self._forms = [noncentred(term, hyperposterior.x, exact) for _, term in _terms(mode.bases)]
        self._spans = consecutive_spans([form.size for form in self._forms])
        self._mode, posterior, z, information = mode.theta, mode.posterior, [], []
        for latent, term, form, _ in self._each(mode.bases):
            # At the mode, z is the likelihood's gradient in z.
            z.append(form.values(term, np.zeros(form.size))[1](posterior.a[latent])[0])
            curvature = np.maximum(posterior.factor.curvature[latent, latent], 0)
            information.append(form.information(term, curvature))
        own_share = 1 / (1 + np.concatenate(information))
        # Log sds are linear in θ.
        steps = np.eye(len(mode.theta))
        slopes = [self._log_scales(mode.theta + s) - self._log_scales(mode.theta) for s in steps]
        self._centring = np.reshape(slopes, (len(steps), len(own_share))) * (1 - own_share)
        self.centre = np.concatenate([mode.theta, *z])
        self.reach = np.concatenate([reach, np.sqrt(own_share)])

    def log_density(self, position: Array) -> tuple[float, Array]:
        theta, z, log_ratio = self._split(position)
        likelihood, bases = self._space.build(theta)
        f, backwards = self._engine.offset.copy(), []
        for latent, term, form, span in self._each(bases):
            values, backward = form.values(term, z[span])
            f[latent] += values
            backwards.append((latent, backward))
        jet = likelihood.jet(self._engine.y, f, parameters=True)
        value, of_theta = self._space.log_prior(theta)
        value += jet.value.sum() - z @ z / 2 + log_ratio.sum()
        of_f = jet.first[: len(f)]
        if self._prior:
            log_prior, gradient = self._prior.log_density(f[0])
            value, of_f = value + log_prior, of_f + gradient
        pieces, of_terms = zip(
            *(backward(of_f[index]) for index, backward in backwards), strict=True
        )
        of_z = np.concatenate(pieces) - z
        of_theta += self._space.gather(list(of_terms), jet.first[len(f) :].sum(axis=1))
        of_theta -= self._centring @ (of_z * z + 1)
        return float(value), np.concatenate([of_theta, of_z * np.exp(log_ratio)])

    def joint(self, position: Array, rng: np.random.Generator) -> Array:
        theta, z, _ = self._split(position)
        each = sorted(
            self._each(self._space.build(theta)[1]), key=lambda e: isinstance(e[1], Effect)
        )
        return np.concatenate([form.entries(term, z[span]) for _, term, form, span in each])

    def _split(self, position: Array) -> tuple[Array, Array, Array]:
        theta, moved = position[: len(self._mode)], position[len(self._mode) :]
        log_ratio = (self._mode - theta) @ self._centring
        return theta, moved * np.exp(log_ratio), log_ratio

    def _log_scales(self, theta: Array) -> Array:
        each = self._each(self._space.build(theta)[1])
        return np.concatenate([form.log_scales(term) for _, term, form, _ in each])

    def _each(
        self, bases: tuple[Basis, ...]
    ) -> Iterator[tuple[int, Term, Noncentred[Term], slice]]:
        for pair, form, span in zip(_terms(bases), self._forms, self._spans, strict=True):
            yield *pair, form, span


def _terms(bases: tuple[Basis, ...]) -> list[tuple[int, Term]]:
    return [(latent, term) for latent, basis in enumerate(bases) for term in basis.terms]
