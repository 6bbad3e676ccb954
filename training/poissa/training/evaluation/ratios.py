"""Observed over expected, for days and for each threshold, and which ratios are clear misses."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincc, gammaincinv, ndtri

from poissa.model.arrays import Array
from poissa.model.privacy import MIN_PEOPLE
from poissa.training.evaluation.rows import ScoredRows

TOO_LOW, TOO_HIGH = "too low", "too high"
_LEVEL = 0.05  # outside each interval; also the chance of any false miss among all the ratios
_LEAST_MISS = 1.1  # a ratio closer to 1 is no miss, however many rows make it certain


@dataclass(frozen=True)
class Ratio:
    """All but `expected` and `miss` are NaN when they would tell of too few people."""

    threshold: int | None  # the rows with so many days or more are counted; with None, the days
    observed: float
    expected: float
    ratio: float
    low: float  # of its 95% interval
    high: float
    miss: str  # TOO_LOW or TOO_HIGH if the forecasts clearly are, else empty


@dataclass(frozen=True)
class _Outcome:
    """Of each row: the days, or whether they reach a threshold, and its forecast's moments."""

    threshold: int | None
    observed: Array
    mean: Array
    variance: Array


class RatioJudge:
    """Judges any subset of a table's rows, allowing for how many subsets will be judged."""

    def __init__(self, rows: ScoredRows, thresholds: Sequence[int], days: bool, sets: int) -> None:
        self._thresholds, self.has_days = thresholds, days
        outcomes = list(self._outcomes(rows))
        self._level = _LEVEL / (sets * max(len(outcomes), 1))  # Bonferroni
        # Heavy tails make the residuals' correlation noisy, so that of normal scores is its floor.
        floor = _correlation(ndtri(np.clip(rows.pit, 1e-9, 1 - 1e-9)), rows.people)
        self._correlations = [
            max(floor, _correlation((o.observed - o.mean) / np.sqrt(o.variance), rows.people))
            for o in outcomes
        ]

    def ratios(self, rows: ScoredRows, hidden: Collection[int | None]) -> tuple[Ratio, ...]:
        """`hidden` holds the thresholds whose counts may not be shown, and None for the days."""
        return tuple(
            self._ratio(outcome, rows.people, correlation, outcome.threshold in hidden)
            for outcome, correlation in zip(self._outcomes(rows), self._correlations, strict=True)
        )

    def _outcomes(self, rows: ScoredRows) -> Iterator[_Outcome]:
        if self.has_days:
            yield _Outcome(None, rows.y, rows.model.mean_days, rows.model.variance + 1e-12)
        for threshold, chance in zip(self._thresholds, rows.model.chances, strict=True):
            yield _Outcome(threshold, rows.y >= threshold, chance, chance * (1 - chance) + 1e-12)

    def _ratio(self, outcome: _Outcome, people: Array, correlation: float, hidden: bool) -> Ratio:
        """With the exact Poisson interval (Garwood 1936) of the total in units of dispersion."""
        observed, expected = float(outcome.observed.sum()), max(float(outcome.mean.sum()), 1e-9)
        unit = _dispersion(outcome, people, correlation)
        if hidden and outcome.threshold is not None:
            # The verdict must be the same for every count that is too small to show.
            few, most = min(MIN_PEOPLE - 1, expected), max(len(people) - MIN_PEOPLE + 1, expected)
            observed = min(max(observed, few), most)
        count, mean, miss = observed / unit, expected / unit, ""
        if observed > _LEAST_MISS * expected and gammainc(count, mean) < self._level / 2:
            miss = TOO_LOW
        elif expected > _LEAST_MISS * observed and gammaincc(count + 1, mean) < self._level / 2:
            miss = TOO_HIGH
        if hidden:
            return Ratio(outcome.threshold, math.nan, expected, math.nan, math.nan, math.nan, miss)
        low, high = gammaincinv([count, count + 1], [_LEVEL / 2, 1 - _LEVEL / 2]) / mean
        return Ratio(
            outcome.threshold, observed, expected, count / mean, float(low), float(high), miss
        )


def _dispersion(outcome: _Outcome, people: Array, correlation: float) -> float:
    """The total's variance over its mean: the forecasts' or the people's own, whichever is more.

    The forecasts' holds where long absences happen to be lacking. The people's holds where one long
    absence makes up much of the total, or where the forecasts are too narrow.
    """
    observed, mean = np.bincount(people, outcome.observed), np.bincount(people, outcome.mean)
    expected = max(mean.sum(), 1e-9)
    sds = np.bincount(people, np.sqrt(outcome.variance))
    forecast = (1 - correlation) * outcome.variance.sum() + correlation * (sds @ sds)
    residuals = observed - mean * observed.sum() / expected
    return float(max(forecast / expected, residuals @ residuals / max(observed.sum(), 1)))


def _correlation(residuals: Array, people: Array) -> float:
    """Between one person's rows, from 0 to 1 (the exchangeable one of Liang and Zeger 1986)."""
    sizes, sums = np.bincount(people), np.bincount(people, residuals)
    squares = np.bincount(people, residuals**2)
    most = float((sizes - 1) @ squares)
    return float(np.clip((sums @ sums - squares.sum()) / most, 0, 1)) if most else 0.0
