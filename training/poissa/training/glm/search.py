"""Climbing from several starts, for likelihoods that can have more than one optimum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.training.glm.surface import Summit, Surface, climb

_ROUGH, _FINE = 1e-4, 1e-9  # the gain in log-likelihood at which a climb ends
_SAME_HEIGHT = 0.01
_RIVAL_HEIGHT = np.log(1000)  # an optimum a thousand times less likely is no rival
_MAX_STARTS = 40
_WORK = 8e8  # for further starts: their number times the cost of a step


@dataclass(frozen=True)
class Search:
    best: Summit
    rival: float | None  # the log-likelihood of a different optimum that is nearly as good


def search(surface: Surface, hints: Sequence[Array] = ()) -> Search:
    """From the `hints`, then from as many other starts as the size of the table allows."""
    summits: list[Summit] = []
    for start in hints or [_level_start(surface)]:
        _visit(surface, start, summits)
    affordable = int(_WORK / _step_cost(surface))
    for tried, start in enumerate(_other_starts(surface, summits)):
        if tried >= (affordable if len(summits) > 1 else affordable // 8):
            break
        _visit(surface, start, summits)
    if (sharp := _sharp_gate(surface, summits[0].point.at)) is not None and (
        surface.loglik(sharp) > summits[0].point.loglik - 3 * _RIVAL_HEIGHT
    ):
        _visit(surface, sharp, summits)

    best = climb(surface, summits[0].point, _FINE)
    for other in summits[1:]:
        if other.converged and other.point.loglik > best.point.loglik - _RIVAL_HEIGHT:
            # A rough climb can rest on a shelf, from which a fine one goes on.
            polished = climb(surface, other.point, _FINE, [best])
            lower, best = sorted((polished, best), key=lambda summit: summit.point.loglik)
            if _SAME_HEIGHT < best.point.loglik - lower.point.loglik < _RIVAL_HEIGHT:
                return Search(best, lower.point.loglik)
    return Search(best, None)


def _step_cost(surface: Surface) -> float:
    """Roughly in multiplications: the Hessian, its eigenvectors, the densities and their tables."""
    rows, size = len(surface.y), surface.weight_count
    return float((rows + 10 * size) * size**2 + 1000 * rows + 300 * surface.y.max())


def _visit(surface: Surface, start: Array, summits: list[Summit]) -> None:
    """Keeps `summits` distinct and the highest first."""
    found = climb(surface, surface.point(start), _ROUGH, summits)
    if all(abs(found.point.loglik - known.point.loglik) > _SAME_HEIGHT for known in summits):
        summits.append(found)
        summits.sort(key=lambda summit: -summit.point.loglik)


def _level_start(surface: Surface) -> Array:
    at = np.zeros(surface.weight_count + len(surface.likelihood.parameters))
    typical_offset = np.log(np.exp(surface.offset).mean(axis=1))
    surface.weights(at)[:, 0] = surface.likelihood.start(surface.y) - typical_offset
    return at


def _other_starts(surface: Surface, summits: list[Summit]) -> Iterator[Array]:
    if surface.likelihood.latent_count == 1:
        # With its parameters fixed, one latent is concave or nearly so.
        for log_parameter in (-3, 4) if surface.likelihood.parameters else ():
            at = _level_start(surface)
            at[surface.weight_count :] = log_parameter
            yield at
        return
    rng, first = np.random.default_rng(0), summits[0].point.at
    for turn in range(_MAX_STARTS):
        # Optima differ in whom the gate, the first latent, takes for certain zeros.
        at = (summits[0].point.at if turn % 2 else first).copy()
        gate = surface.weights(at)[0]
        noise = rng.normal(size=len(gate)) / np.sqrt(len(gate))
        if turn % 2:
            gate[:] = gate / max(np.linalg.norm(gate), 1) + 0.5 * noise
        else:
            gate[:] = noise
            gate[0] = -rng.uniform(0, 1.5)
        gate *= rng.uniform(1, 6)
        yield at


def _sharp_gate(surface: Surface, at: Array) -> Array | None:
    """The gate turned into a step just past the last row with days.

    That limit can beat a smooth gate, and a valley keeps climbs from reaching it.
    """
    if surface.likelihood.latent_count == 1:
        return None
    logits = surface.latents(at)[0]
    last = logits[surface.y > 0].max()
    beyond = logits[logits > last + 1e-6]
    if not len(beyond):
        return None
    sharp = at.copy()
    gate = surface.weights(sharp)[0]
    gate[0] -= (last + beyond.min()) / 2
    gate *= 8 / (beyond.min() - last)
    return sharp
