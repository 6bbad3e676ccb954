"""Choosing one candidate or a mixture of a few, from held-out densities (Yao et al. 2018)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poissa.model import Model
from poissa.model.arrays import Array

TIE = 0.002  # MLPDs this close are equal, and the simpler choice wins
MAX_MEMBERS = 3
_PRIOR_ROWS = 10  # each member starts with this many rows' worth of weight


def choose(log_densities: Array, max_members: int, plain: int = 0) -> Array:
    """(candidates,) weights, from (candidates, n) scores ordered from simple to complex.

    The first `plain` have no predictors. They win alone or not at all: in a stack they would put
    a share of every effect's posterior at exactly zero.
    """
    if max_members == 1 or plain in (0, len(log_densities)):
        return _greedy_stack(log_densities, max_members)
    alone = np.append(_greedy_stack(log_densities[:plain], 1), np.zeros(len(log_densities) - plain))
    stacked = np.append(np.zeros(plain), _greedy_stack(log_densities[plain:], max_members))
    without, with_predictors = np.log([alone, stacked] @ np.exp(log_densities)).mean(axis=1)
    return stacked if with_predictors >= without + TIE else alone


def _greedy_stack(log_densities: Array, max_members: int) -> Array:
    densities, count = np.exp(log_densities), len(log_densities)
    members: list[int] = []
    weights, score = np.zeros(count), -np.inf
    while len(members) < min(max_members, count):
        others = [index for index in range(count) if index not in members]
        mixtures = [_mixture_weights(densities, [*members, index]) for index in others]
        scores = np.log(np.array(mixtures) @ densities).mean(axis=1)
        if scores.max() < score + TIE:
            break
        simplest = int(np.argmax((scores > scores.max() - TIE) & (scores >= score + TIE)))
        members.append(others[simplest])
        weights, score = mixtures[simplest], scores[simplest]
    return weights


def _mixture_weights(densities: Array, members: list[int]) -> Array:
    """By EM, under a Dirichlet prior that keeps a small table from giving extreme weights."""
    chosen, shares = densities[members], np.full(len(members), 1 / len(members))
    for _ in range(200):
        claimed = shares * (chosen @ (1 / (shares @ chosen))) + _PRIOR_ROWS
        previous, shares = shares, claimed / claimed.sum()
        if np.abs(shares - previous).max() < 1e-4:
            break
    weights = np.zeros(len(densities))
    weights[members] = shares
    return weights


def stack(models: Sequence[Model], weights: Array) -> Model:
    """One model from several that were fitted to the same design."""
    if len(models) == 1:
        return models[0]
    members = sorted(zip(weights.tolist(), models, strict=True), key=lambda pair: -pair[0])
    return replace(
        models[0],
        name=" + ".join(f"{weight:.2f} {model.name}" for weight, model in members),
        components=tuple(
            replace(component, weight=component.weight * weight)
            for weight, model in members
            for component in model.components
        ),
        estimates=tuple(
            replace(estimate, section=f"{estimate.section} ({model.name})")
            for _, model in members
            for estimate in model.estimates
        ),
    )
