"""From a fit at the mode to posterior draws, and from the draws to a few stored components."""

from dataclasses import dataclass

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.terms import Basis, FiniteTerm, Process, consecutive_spans
from poissa.training.inference.hyperposterior import HyperparameterPosterior, State
from poissa.training.inference.integrate import strata
from poissa.training.inference.joint import Joint
from poissa.training.inference.mcmc.sampler import Diagnostics, run_chains
from poissa.training.inference.mcmc.targets import Collapsed, Full, Target
from poissa.training.inference.stored_effects import stored_component
from poissa.training.priors.jeffreys import Jeffreys
from poissa.training.study.fitting import SamplerSettings

_FITTED_ROWS = 500
_WATCHED_EFFECTS = 300
_RIDGE = 1e-4  # of the features' mean square


@dataclass(frozen=True)
class Sample:
    components: tuple[Component, ...]
    theta: Array  # (draws, k)
    weights: tuple[Array, ...]  # for each component, its draws (m, P) of the terms' weights
    diagnostics: Diagnostics


def sample_posterior(
    hyperposterior: HyperparameterPosterior,
    mode: State,
    theta_covariance: Array,
    settings: SamplerSettings,
    rng: np.random.Generator,
    *,
    exact: bool = False,
    prior: Jeffreys | None = None,
) -> Sample:
    """FitError unless the chains mix."""
    count, reach = len(mode.theta), np.minimum(np.sqrt(theta_covariance.diagonal()), 0.5)
    third = mode.likelihood.jet(hyperposterior.engine.y, mode.posterior.mean).third
    target: Target = (
        Collapsed(hyperposterior, mode, reach)
        if count and not third.any() and not prior
        else Full(hyperposterior, mode, reach, exact, prior)
    )
    for _ in range(settings.doublings + 1):
        sample = _run(target, hyperposterior, mode, settings, rng)
        if not sample.diagnostics.problem:
            return sample
        longer = {"warmup": 2 * settings.warmup, "draws": 2 * settings.draws}
        careful = {"target_acceptance": (1 + settings.target_acceptance) / 2}
        settings = settings.model_copy(update=longer | careful)
    raise FitError(sample.diagnostics.problem)


def _run(
    target: Target,
    hyperposterior: HyperparameterPosterior,
    mode: State,
    settings: SamplerSettings,
    rng: np.random.Generator,
) -> Sample:
    chains, divergences = run_chains(target, settings, rng)
    positions, count = chains.reshape(-1, chains.shape[2]), len(mode.theta)
    theta = positions[:, :count]

    # Each component takes the draws of similar θ, and is the Gaussian with their moments.
    components, weights, watched = [], [], None
    width, rows = sum(basis.width for basis in mode.bases), rng.permutation(len(hyperposterior.x))
    for members in strata(theta, settings.components if count else 1, rng):
        likelihood, bases = hyperposterior.space.build(theta[members].mean(axis=0))
        rebasing = _Rebasing(bases, hyperposterior.x[rows[:_FITTED_ROWS]])
        draws = np.array([target.joint(position, rng) for position in positions[members]])
        if watched is None:
            watched = np.empty((len(theta), min(draws.shape[1], width + _WATCHED_EFFECTS)))
        watched[members] = draws[:, : watched.shape[1]]
        for draw, theta_draw in zip(draws, theta[members], strict=True):
            rebasing.move(draw, hyperposterior.space.build(theta_draw)[1])
        components.append(stored_component(likelihood, bases, Joint.of_draws(draws)))
        weights.append(draws[:, :width].copy())
    assert watched is not None
    traces = np.hstack([theta, watched]).reshape(*chains.shape[:2], -1)
    return Sample(tuple(components), theta, tuple(weights), Diagnostics.of(traces, divergences))


class _Rebasing:
    """Rewrites weights so that they give the same function under other hyperparameters.

    That is exact for finite terms. For a GP it is the least-squares fit at some training rows.
    """

    def __init__(self, bases: tuple[Basis, ...], x: Array) -> None:
        self._x, self._terms = x, [term for basis in bases for term in basis.terms]
        self._spans = consecutive_spans([term.width for term in self._terms])
        self._fits = {}
        for index, term in enumerate(self._terms):
            if isinstance(term, Process):
                features = term.features(x)
                gram = features.T @ features
                gram += _RIDGE * gram.trace() / len(gram) * np.eye(len(gram))
                self._fits[index] = features, np.linalg.solve(gram, features.T)

    def move(self, joint: Array, bases: tuple[Basis, ...]) -> None:
        """In place, from `bases` to these."""
        terms = (term for basis in bases for term in basis.terms)
        for index, (old, new, span) in enumerate(zip(terms, self._terms, self._spans, strict=True)):
            if isinstance(old, FiniteTerm) and isinstance(new, FiniteTerm):
                joint[span] *= np.sqrt(old.variance / new.variance)
            elif index in self._fits:
                features, fit = self._fits[index]
                joint[span] += fit @ ((old.features(self._x) - features) @ joint[span])
