"""Climbing from several starts, for likelihoods that can have more than one optimum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.training.inference.maximum_likelihood import LogLikelihood, Optimum, newton_ascent

_ROUGH, _FINE = 1e-4, 1e-9  # the gain in log-likelihood at which a climb ends
_SAME_HEIGHT = 0.01
_RIVAL_HEIGHT = np.log(1000)  # an optimum a thousand times less likely is no rival
_MAX_STARTS = 40
_WORK = 8e8  # for further starts: their number times the cost of a step


@dataclass(frozen=True)
class Search:
    best: Optimum
    rival: float | None  # the log-likelihood of a different optimum that is nearly as good


def search(objective: LogLikelihood, hints: Sequence[Array] = ()) -> Search:
    """From the `hints`, then from as many other starts as the size of the table allows."""
    optima: list[Optimum] = []
    for start in hints or [_level_start(objective)]:
        _visit(objective, start, optima)
    affordable = int(_WORK / _step_cost(objective))
    for tried, start in enumerate(_other_starts(objective, optima)):
        if tried >= (affordable if len(optima) > 1 else affordable // 8):
            break
        _visit(objective, start, optima)
    if (sharp := _sharp_gate(objective, optima[0].point.theta)) is not None and (
        objective.loglik(sharp) > optima[0].point.loglik - 3 * _RIVAL_HEIGHT
    ):
        _visit(objective, sharp, optima)

    best = newton_ascent(objective, optima[0].point, _FINE)
    for other in optima[1:]:
        if other.converged and other.point.loglik > best.point.loglik - _RIVAL_HEIGHT:
            # A rough climb can rest on a shelf, from which a fine one goes on.
            polished = newton_ascent(objective, other.point, _FINE, [best])
            lower, best = sorted((polished, best), key=lambda optimum: optimum.point.loglik)
            if _SAME_HEIGHT < best.point.loglik - lower.point.loglik < _RIVAL_HEIGHT:
                return Search(best, lower.point.loglik)
    return Search(best, None)


def _step_cost(objective: LogLikelihood) -> float:
    """Roughly in multiplications: the Hessian, its eigenvectors, the densities and their tables."""
    rows, size = len(objective.y), objective.weight_count
    return float((rows + 10 * size) * size**2 + 1000 * rows + 300 * objective.y.max())


def _visit(objective: LogLikelihood, start: Array, optima: list[Optimum]) -> None:
    """Keeps `optima` distinct and the highest first."""
    found = newton_ascent(objective, objective.point(start), _ROUGH, optima)
    if all(abs(found.point.loglik - known.point.loglik) > _SAME_HEIGHT for known in optima):
        optima.append(found)
        optima.sort(key=lambda optimum: -optimum.point.loglik)


def _level_start(objective: LogLikelihood) -> Array:
    theta = np.zeros(objective.weight_count + len(objective.likelihood.parameters))
    typical_offset = np.log(np.exp(objective.offset).mean(axis=1))
    objective.weights(theta)[:, 0] = objective.likelihood.start(objective.y) - typical_offset
    return theta


def _other_starts(objective: LogLikelihood, optima: list[Optimum]) -> Iterator[Array]:
    if objective.likelihood.latent_count == 1:
        # With its parameters fixed, one latent is concave or nearly so.
        for log_parameter in (-3, 4) if objective.likelihood.parameters else ():
            theta = _level_start(objective)
            theta[objective.weight_count :] = log_parameter
            yield theta
        return
    rng, first = np.random.default_rng(0), optima[0].point.theta
    for turn in range(_MAX_STARTS):
        # Optima differ in whom the gate, the first latent, takes for certain zeros.
        theta = (optima[0].point.theta if turn % 2 else first).copy()
        gate = objective.weights(theta)[0]
        noise = rng.normal(size=len(gate)) / np.sqrt(len(gate))
        if turn % 2:
            gate[:] = gate / max(np.linalg.norm(gate), 1) + 0.5 * noise
        else:
            gate[:] = noise
            gate[0] = -rng.uniform(0, 1.5)
        gate *= rng.uniform(1, 6)
        yield theta


def _sharp_gate(objective: LogLikelihood, theta: Array) -> Array | None:
    """The gate turned into a step just past the last row with days.

    That limit can beat a smooth gate, and a valley keeps climbs from reaching it.
    """
    if objective.likelihood.latent_count == 1:
        return None
    logits = objective.latents(theta)[0]
    last = logits[objective.y > 0].max()
    beyond = logits[logits > last + 1e-6]
    if not len(beyond):
        return None
    sharp = theta.copy()
    gate = objective.weights(sharp)[0]
    gate[0] -= (last + beyond.min()) / 2
    gate *= 8 / (beyond.min() - last)
    return sharp
