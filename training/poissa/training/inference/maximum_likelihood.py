"""The log-likelihood of linear latents, its analytic Hessian, and the climb to a maximum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families import Likelihood
from poissa.reprs import brief_repr

_BLOCK_ROWS = 8192  # keeps a block's temporaries in the processor's cache
_LOG_PARAMETER_LIMIT = 60
_MAX_STEPS, _DOUBLINGS = 400, 3
_DAMPINGS = np.geomspace(1e-13, 1, 90)[:, None]


@dataclass(frozen=True)
class Point:
    theta: Array  # each latent's weights in turn, then the log parameters
    loglik: float
    gradient: Array
    information: Array  # the negative Hessian

    @cached_property
    def curvature(self) -> tuple[Array, Array]:
        """The eigenvalues of the information, rising, and its eigenvectors."""
        values, vectors = np.linalg.eigh(self.information)
        return values, vectors


@dataclass(frozen=True)
class Optimum:
    point: Point
    converged: bool


@brief_repr
@dataclass(frozen=True)
class LogLikelihood:
    likelihood: Likelihood
    y: Array  # (n,)
    columns: Array  # (rank, n), shared by the latents
    offset: Array  # (L, n)

    @property
    def weight_count(self) -> int:
        return self.likelihood.latent_count * len(self.columns)

    def weights(self, theta: Array) -> Array:
        """(L, rank)."""
        return theta[: self.weight_count].reshape(-1, len(self.columns))

    def latents(self, theta: Array) -> Array:
        return np.asarray(self.weights(theta) @ self.columns + self.offset)

    def loglik(self, theta: Array) -> float:
        return float(self.likelihood_at(theta).log_density(self.y, self.latents(theta)).sum())

    def point(self, theta: Array) -> Point:
        likelihood, f = self.likelihood_at(theta), self.latents(theta)
        count, rank, split = len(f), len(self.columns), self.weight_count
        spans = [slice(a * rank, (a + 1) * rank) for a in range(count)]
        loglik, gradient, upper = 0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
        # Tables over the counts are rebuilt for each block, so large counts need large blocks.
        size = max(_BLOCK_ROWS, self._largest_count)
        for start in range(0, len(self.y), size):
            rows = slice(start, start + size)
            x, jet = self.columns[:, rows], likelihood.jet(self.y[rows], f[:, rows], True)
            loglik += jet.value.sum()
            gradient[:split] += (jet.first[:count] @ x.T).ravel()
            gradient[split:] += jet.first[count:].sum(axis=-1)
            upper[split:, split:] += jet.second[count:, count:].sum(axis=-1)
            for a in range(count):
                upper[spans[a], split:] += x @ jet.second[a, count:].T
                for b in range(a, count):
                    upper[spans[a], spans[b]] += (x * jet.second[a, b]) @ x.T
        return Point(theta, float(loglik), gradient, -np.triu(upper) - np.triu(upper, 1).T)

    @cached_property
    def _largest_count(self) -> int:
        return int(self.y.max())

    def likelihood_at(self, theta: Array) -> Likelihood:
        logs = np.clip(theta[self.weight_count :], -_LOG_PARAMETER_LIMIT, _LOG_PARAMETER_LIMIT)
        values = dict(zip(self.likelihood.parameters, np.exp(logs).tolist(), strict=True))
        return self.likelihood.with_parameters(values)


def newton_ascent(
    objective: LogLikelihood, point: Point, tolerance: float, known: Sequence[Optimum] = ()
) -> Optimum:
    """Trust-region Newton (Nocedal and Wright 2006, algorithm 4.1).

    It ends when a step promises less than `tolerance`, so it also follows a ridge towards
    infinity until nothing is left to gain. On the cap of a `known` optimum it returns that one.
    """
    radius = 1.0
    for _ in range(_MAX_STEPS):
        step = _step_within(point, radius)
        promised = point.gradient @ step - step @ point.information @ step / 2
        if promised < tolerance:
            # A region that has shrunk to nothing promises nothing, even on a slope.
            return Optimum(point, converged=bool(np.abs(point.gradient).max() < 0.1))
        for optimum in known:
            if _is_on_cap(point, optimum.point):
                return optimum
        step, gain = _searched(objective, point, step, promised)
        trial = objective.point(point.theta + step) if gain > 0 else point
        ratio = gain / promised if gain > 0 and np.isfinite(trial.information).all() else -1.0
        length = float(np.linalg.norm(step))
        if ratio < 0.25:
            radius = length / 3
        elif ratio > 0.75:
            radius = max(radius, 2.5 * length)
        if ratio > 0:
            point = trial
    return Optimum(point, converged=False)


def _searched(
    objective: LogLikelihood, point: Point, step: Array, promised: float
) -> tuple[Array, float]:
    """The step and its gain. Along a ridge it gains more than was promised, and is then doubled."""
    gain = objective.loglik(point.theta + step) - point.loglik
    for _ in range(_DOUBLINGS if gain > promised else 0):
        further = objective.loglik(point.theta + 2 * step) - point.loglik
        if not further > gain:
            break
        step, gain = 2 * step, further
    return step, gain


def _step_within(point: Point, radius: float) -> Array:
    """The least damped Newton step that is no longer than `radius`."""
    values, vectors = point.curvature
    slopes = point.gradient @ vectors
    enough = np.linalg.norm(slopes) / radius + 1e-300
    rounding = 1e-15 * np.abs(values).max()
    steps = slopes / (values - min(values[0], 0) + rounding + 1.01 * enough * _DAMPINGS)
    return np.asarray(vectors @ steps[np.argmax((steps**2).sum(axis=1) <= radius**2)])


def _is_on_cap(point: Point, optimum: Point) -> bool:
    """Whether the point lies just below the optimum, where its quadratic says it should."""
    away, drop = point.theta - optimum.theta, optimum.loglik - point.loglik
    expected = away @ optimum.information @ away / 2
    return bool(0 <= drop < 2 and abs(expected - drop) < 0.1 * drop)
