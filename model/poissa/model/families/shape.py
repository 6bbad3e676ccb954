"""The marginal distribution of days: a smooth curve, with heaps where many people have them.

The log probability of day k is a sum of features with Gaussian priors: a curve in log k, classes
of round numbers, and single days. The prior variance of each kind is set by the evidence (MacKay
1992), so counts from a register come out smooth and recalled ones heaped.
"""

from itertools import product

import numpy as np
from scipy.special import softmax

from poissa.model.arrays import Array
from poissa.model.privacy import (
    common_classes,
    enough_people,
)

_ROUND_NUMBERS = (2, 5, 7, 10, 30)
_BUMPS = 7
_GUESS_WEIGHT = 0.5  # a kind's guessed variance counts as this many well-determined weights
# How far a new population's shape may differ: prior sds, each with its prior probability.
_LENGTH_SDS = {1e-4: 0.6, 0.15: 0.25, 0.6: 0.15}
_HEAP_SDS = {1e-4: 0.8, 0.3: 0.15, 1.5: 0.05}
_BANDWIDTH = 0.6  # in log days; wide enough to smooth heaps away


def learn_shape(y: Array, people: Array, lowest: int, highest: int) -> Array:
    """Probabilities of lowest .. highest days."""
    days = np.arange(lowest, highest + 1)
    kinds = _feature_kinds(days, y - lowest, people)
    features = np.array([feature for members, _ in kinds for feature in members], dtype=float)
    kind = np.repeat(np.arange(len(kinds)), [len(members) for members, _ in kinds])
    guess = np.array([variance for _, variance in kinds])
    counts, log_days = np.bincount(y - lowest, minlength=len(days)), np.log(np.maximum(days, 1))
    log_normal = -0.5 * log_days - 0.2 * log_days**2

    weights, variance = np.zeros(len(features)), guess.copy()
    for _ in range(8):
        weights, pmf, covariance = _posterior(counts, log_normal, features, variance[kind], weights)
        determined = np.bincount(kind, 1 - covariance.diagonal() / variance[kind], len(kinds))
        squares = np.bincount(kind, weights**2, len(kinds))
        variance[1:] = ((squares + _GUESS_WEIGHT * guess) / (determined + _GUESS_WEIGHT))[1:]
    return np.asarray((pmf + 1e-12) / (pmf + 1e-12).sum())


def move_shape(y: Array, people: Array, lowest: int, forecast: Array) -> Array:
    """The probabilities `forecast` of `lowest` days and up, tilted as far as the days y support.

    Absences may be longer, more common or heaped otherwise. The tilts under several priors are
    averaged by their evidence, so that rows which agree with the forecast leave it almost as it is.
    """
    days, base = lowest + np.arange(len(forecast)), np.log(forecast + 1e-12)
    if len(days) < 3:
        return np.asarray(softmax(base))
    trend, bumps, classes, single_days = (
        members for members, _ in _feature_kinds(days, y - lowest, people)
    )
    lengths = [_lengthening(days, forecast), days == 0, *(0.4 * bump for bump in bumps)]
    heaps = [*classes, *(0.5 * feature for feature in (*trend[3:], *single_days))]
    features = np.array([*lengths, *heaps], dtype=float)
    # Centred on those with absence, so that the other features leave the share of zeros alone.
    absent = softmax(base[days > 0])
    features[:, days > 0] -= (features[:, days > 0] @ absent)[:, None]
    features[2:, days == 0] = 0
    counts, tilts, evidence = np.bincount(y - lowest, minlength=len(days)), [], []
    for length_sd, heap_sd in product(_LENGTH_SDS, _HEAP_SDS):
        variance = np.repeat([length_sd**2, heap_sd**2], [len(lengths), len(heaps)])
        weights, pmf, covariance = _posterior(counts, base, features, variance, 0 * variance)
        occam = np.linalg.slogdet(covariance / variance)[1] - weights @ (weights / variance)
        prior = _LENGTH_SDS[length_sd] * _HEAP_SDS[heap_sd]
        evidence.append(counts @ np.log(pmf + 1e-300) + occam / 2 + np.log(prior))
        tilts.append(pmf)
    pmf = softmax(evidence) @ np.array(tilts) + 1e-12
    return np.asarray(pmf / pmf.sum())


def _lengthening(days: Array, pmf: Array) -> Array:
    """How each day's log probability changes as all absences grow by one factor, per log factor.

    That is minus the slope of the log density of log days, here of a kernel estimate.
    """
    log_days = np.log(days[days > 0])
    apart = (log_days[:, None] - log_days) / _BANDWIDTH
    near = np.exp(-(apart**2) / 2) * (pmf[days > 0] + 1e-12)
    slope = np.zeros(len(days))
    slope[days > 0] = (near * apart).sum(axis=1) / near.sum(axis=1) / _BANDWIDTH
    return slope


def _feature_kinds(days: Array, observed: Array, people: Array) -> list[tuple[list[Array], float]]:
    """Features of `days` by kind, each with a guess at its variance. The first kind's is fixed."""

    def shared(member: Array) -> bool:
        """Whether a class of days, and the positive days outside it, each have enough people."""
        sides = member[observed], (~member & (days > 0))[observed]
        return all(enough_people(people[side]) for side in sides)

    log_days = np.log(np.maximum(days, 1))
    common = common_classes(observed, people, len(days))
    centres = np.linspace(log_days[0], log_days[-1] + 0.01, _BUMPS)
    bumps = np.exp(-0.5 * ((log_days - centres[:, None]) / (centres[1] - centres[0])) ** 2)
    every = {step: (days % step == 0) & (days > 0) for step in _ROUND_NUMBERS}
    classes = [member for member in every.values() if shared(member)]
    size = np.clip(log_days - np.log(10), -1, 2)
    trend = [log_days - 1, 0.15 * log_days**2, 5.0 * (days == 0), 5.0 * (days == days[-1]) * common]
    if shared(every[5]):
        # The usual pattern of recall, under one weight: the larger and rounder, the more heaped.
        fives = 1 + 0.8 * size + 0.5 * every[10] + 0.7 * every[30]
        trend.append(np.where(every[5], fives, every[7] * (0.8 + 0.4 * size)))
    return [
        (trend, 1.0),
        (list(bumps), 0.7),
        ([*classes, *(0.6 * size * member for member in classes)], 0.1),
        ([days == day for day in days[common]], 0.04),
    ]


def _posterior(
    counts: Array, base: Array, features: Array, variance: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Damped Newton steps to the weights' mode; also the pmf there, and their covariance."""
    for _ in range(100):
        logits = base + weights @ features
        pmf = np.exp(logits - logits.max())
        pmf /= pmf.sum()
        centred = features - (features @ pmf)[:, None]
        precision = counts.sum() * (centred * pmf) @ centred.T + np.diag(1 / variance)
        step = np.linalg.solve(precision, centred @ counts - weights / variance)
        change = np.abs(step @ centred).max()
        if change < 1e-3:
            break
        weights = weights + step / max(change / 2, 1)
    return weights, pmf, np.linalg.inv(precision)
