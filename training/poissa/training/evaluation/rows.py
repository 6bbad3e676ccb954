"""A few numbers for each row, taken from its forecast distribution a block at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poissa.model import Model
from poissa.model.answers import Answers
from poissa.model.arrays import Array, row_dots
from poissa.model.batch import capped
from poissa.model.component import Component
from poissa.model.log_score import log_score
from poissa.model.terms import Constant
from poissa.reprs import brief_repr

# Forecasts that differ only by rounding error must tie when they are ranked.
_DECIMALS = 11
_BEFORE_CHANCES = 6


@brief_repr
@dataclass(frozen=True)
class RowScores:
    """One model's scores. They describe individuals, so they never leave this package."""

    table: Array  # (6 + thresholds, n), in the order of the properties

    @property
    def log_density(self) -> Array:
        return np.asarray(self.table[0])

    @property
    def mean_days(self) -> Array:
        return np.asarray(self.table[1])

    @property
    def rps(self) -> Array:
        return np.asarray(self.table[2])

    @property
    def variance(self) -> Array:
        return np.asarray(self.table[3])

    @property
    def cdf_step(self) -> Array:
        """(2, n) P(Y < y) and P(Y ≤ y)."""
        return self.table[4:_BEFORE_CHANCES]

    @property
    def chances(self) -> Array:
        """(thresholds, n) P(Y ≥ k)."""
        return self.table[_BEFORE_CHANCES:]


@brief_repr
@dataclass(frozen=True)
class ScoredRows:
    y: Array
    people: Array
    pit: Array
    model: RowScores
    baseline: RowScores | None

    def take(self, rows: Array) -> "ScoredRows":
        return ScoredRows(
            self.y[rows],
            np.unique(self.people[rows], return_inverse=True)[1],
            self.pit[rows],
            RowScores(self.model.table[:, rows]),
            self.baseline and RowScores(self.baseline.table[:, rows]),
        )


def scored_rows(
    y: Array, people: Array, model: RowScores, baseline: RowScores | None, seed: int
) -> ScoredRows:
    # The randomised PIT is uniform when forecasts of counts are right (Czado et al. 2009).
    # It has a separate stream: a table simulated from the same seed must not share the draws.
    jitter = np.random.default_rng([seed, len(y)]).random(len(y))
    below, through = model.cdf_step
    people = np.unique(people, return_inverse=True)[1]
    return ScoredRows(y, people, below + jitter * (through - below), model, baseline)


def score_baseline(
    model: Model,
    components: tuple[Component, ...],
    answers: Answers,
    y: Array,
    thresholds: Sequence[int],
    last_day: int,
) -> RowScores:
    """As `score`, but rows that these components cannot tell apart are scored once."""
    told = [y] if answers.exposure is None else [y, answers.exposure]
    terms = (term for each in components for basis in each.bases for term in basis.terms)
    if not all(isinstance(term, Constant) for term in terms):
        told = [np.arange(len(y))]
    _, first, copies = np.unique(told, axis=1, return_index=True, return_inverse=True)
    scores = score(model, answers.take(first), y[first], thresholds, last_day, components)[0]
    return RowScores(scores.table[:, copies])


def score(
    model: Model,
    answers: Answers,
    y: Array,
    thresholds: Sequence[int],
    last_day: int,
    components: tuple[Component, ...] | None = None,
) -> tuple[RowScores, Array]:
    """Scores of accepted rows, and the rows expected on each day. `last_day` means "or more"."""
    table = np.empty((_BEFORE_CHANCES + len(thresholds), len(y)))
    expected, days = np.zeros(last_day + 1), np.arange(last_day + 1)
    before = np.array(thresholds, dtype=np.intp) - 1
    for rows, batch in model.batches(answers):
        pmf, observed = batch.pmf(components or model.components), y[rows]
        if last_day < batch.max_days:
            pmf = capped(pmf, np.full(len(pmf), last_day))[:, : last_day + 1]
        expected += pmf.sum(axis=0)
        log_density, mean = log_score(pmf, observed), pmf @ days
        variance = np.maximum(pmf @ days**2 - mean**2, 0)
        cdf = np.cumsum(pmf, axis=1, out=pmf)
        through = cdf[np.arange(len(rows)), observed]
        below = np.where(observed > 0, cdf[np.arange(len(rows)), observed - 1], 0)
        chances = np.clip(1 - cdf[:, before].T, 0, 1).round(_DECIMALS)
        cdf -= days >= observed[:, None]
        rps = row_dots(cdf, cdf)  # Σ (F(k) − 1[y ≤ k])², in days (Epstein 1969)
        mean = mean.round(_DECIMALS)
        table[:, rows] = [log_density, mean, rps, variance, below, through, *chances]
    return RowScores(table), expected
