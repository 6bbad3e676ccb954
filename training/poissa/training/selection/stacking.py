"""Choosing one candidate or a mixture of a few, from held-out densities (Yao et al. 2018)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poissa.model import Model
from poissa.model.arrays import Array

TIE = 0.002  # MLPDs this close are equal, and the simpler choice wins
_TAIL_TIE = 0.0005  # but not if its log score for long absence is worse by more than this
MAX_MEMBERS = 3
_PRIOR_ROWS = 10  # each member starts with this many rows' worth of weight


def choose(log_densities: Array, tails: Array, max_members: int, plain: int = 0) -> Array:
    """(candidates,) weights, from (candidates, n) scores ordered from simple to complex.

    Few rows lie in the tail, so the log density hardly notices who gets the long absences, which
    hold most of the days. The log scores of that event, `tails`, are therefore added to it.

    The first `plain` candidates have no predictors. They win alone or not at all: in a stack they
    would put a share of every effect's posterior at exactly zero.
    """
    chances = np.exp([log_densities, tails])
    if max_members == 1 or plain in (0, len(log_densities)):
        return _greedy_stack(chances, max_members)
    alone = np.append(_greedy_stack(chances[:, :plain], 1), np.zeros(len(log_densities) - plain))
    stacked = np.append(np.zeros(plain), _greedy_stack(chances[:, plain:], max_members))
    gains = np.log((stacked @ chances) / (alone @ chances)).sum(axis=0)
    # Predictors get the benefit of the doubt: priors keep useless ones from costing much, whereas a
    # small table's folds often fail to show useful ones.
    return stacked if gains.mean() + gains.std() / np.sqrt(len(gains)) >= TIE else alone


def _scores(mixtures: Sequence[Array], chances: Array) -> Array:
    """(2, mixtures) the mean log density and the mean log score of long absence."""
    return np.asarray(np.log(np.array(mixtures) @ chances).mean(axis=2))


def _simplest_of_best(scores: Array) -> int:
    """The first of those that tie with the best, both in all and in the tail."""
    total, tail = scores.sum(axis=0), scores[1]
    best = total.argmax()
    return int(np.argmax((total > total[best] - TIE) & (tail >= tail[best] - _TAIL_TIE)))


def _greedy_stack(chances: Array, max_members: int) -> Array:
    """Adds the best candidate to the mixture for as long as that gains more than a tie."""
    count, members = chances.shape[1], list[int]()
    weights, reached = np.zeros(count), -np.inf
    while len(members) < min(max_members, count):
        others = [index for index in range(count) if index not in members]
        mixtures = [_mixture_weights(chances[0], [*members, index]) for index in others]
        scores = _scores(mixtures, chances)
        scores[:, scores.sum(axis=0) < reached + TIE] = -np.inf
        if np.isinf(scores).all():
            break
        chosen = _simplest_of_best(scores)
        members.append(others[chosen])
        weights, reached = mixtures[chosen], scores[:, chosen].sum()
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
