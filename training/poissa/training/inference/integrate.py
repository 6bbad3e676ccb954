"""Draws from the hyperparameters' posterior (Kahilakoski 2011, section 5.3).

Hamiltonian Monte Carlo (Neal 2011) on the approximate evidence, started at its mode.
"""

from collections.abc import Iterator

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array
from poissa.training.inference.hyperposterior import HyperparameterPosterior, State

_WARM_UP, _THINNING = 12, 3
# A trajectory of fixed length can be half an orbit, so that every second draw returns to the start.
_LEAPS = (2, 6)


def sample_hyperparameters(
    hyperposterior: HyperparameterPosterior,
    mode: State,
    theta_covariance: Array,
    draws: int,
    rng: np.random.Generator,
) -> Iterator[State]:
    """`theta_covariance`, an approximate one, serves as the inverse mass matrix."""
    root = np.linalg.cholesky(theta_covariance)
    state, gradient, size, accepted = mode, hyperposterior.gradient(mode), 0.35, 0
    visited = []
    for iteration in range(-_WARM_UP, draws * _THINNING):
        momentum = rng.standard_normal(len(root))
        try:
            proposal, at_proposal, log_ratio = _trajectory(
                hyperposterior,
                state,
                gradient,
                momentum,
                root * size * rng.uniform(0.8, 1.2),
                int(rng.integers(*_LEAPS, endpoint=True)),
            )
        except FitError:
            log_ratio = -np.inf
        chance = float(np.exp(min(log_ratio, 0.0)))
        if rng.random() < chance:
            state, gradient, accepted = proposal, at_proposal, accepted + (iteration >= 0)
        if iteration < 0:
            size = min(size * np.exp(0.7 * (chance - 0.8)), 0.45)
        else:
            visited.append(state.theta)
    if accepted < draws / 2:
        raise FitError("the sampler of the hyperparameters did not mix")
    # So few draws cover the posterior better if each is the middle of an equal share of it.
    for share in strata(np.array(visited), draws, rng):
        yield hyperposterior.at(visited[share[len(share) // 2]], mode)


def _trajectory(
    hyperposterior: HyperparameterPosterior,
    start: State,
    gradient: Array,
    momentum: Array,
    step: Array,
    leaps: int,
) -> tuple[State, Array, float]:
    state, energy = start, momentum @ momentum / 2 - start.value
    for _ in range(leaps):
        momentum = momentum + gradient @ step / 2
        move = step @ momentum
        if np.abs(move).max() > 10:
            raise FitError("the trajectory diverged")
        state = hyperposterior.at(state.theta + move, state)
        gradient = hyperposterior.gradient(state)
        momentum = momentum + gradient @ step / 2
    return state, gradient, float(energy - (momentum @ momentum / 2 - state.value))


def strata(theta: Array, count: int, rng: np.random.Generator) -> list[Array]:
    """Equal shares of the draws along θ's widest direction. They come in random order, because
    the components of a family's independent parts are paired by position."""
    if count == 1:
        return [np.arange(len(theta))]
    standard = (theta - theta.mean(axis=0)) / (theta.std(axis=0) + 1e-12)
    widest = np.linalg.eigh(standard.T @ standard)[1][:, -1]
    slices = np.array_split(np.argsort(standard @ widest), count)
    return [slices[index] for index in rng.permutation(count)]
