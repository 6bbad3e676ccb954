"""How answers and forecasts were spread in training, in bins that each hold many people."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.model.forecast import Forecasts, Request
from poissa.model.privacy import MIN_PEOPLE, coarsen, count_people, people_per_class
from poissa.model.questionnaire import Question
from poissa.model.stored import stored

if TYPE_CHECKING:
    from poissa.model.model import Model

MAX_BINS = 5
_SAMPLE_ROWS = 20_000  # enough to place edges, and to know a share to within 0.003


@stored("bins")
@dataclass(frozen=True, eq=False)
class Bins:
    """Bin k holds edges[k - 1] < value <= edges[k]; unordered levels are mapped one by one."""

    edges: Array
    of_level: Array  # empty unless the question is categorical
    shares: Array  # among the answered rows; sums to 1
    missing_share: float  # 0 or 1 when fewer than ten people are on one side

    def __len__(self) -> int:
        return len(self.shares)

    def assign(self, values: Array) -> Array:
        """Each value's bin; a missing one gets len(self)."""
        missing = np.isnan(values)
        if len(self.of_level):
            found = self.of_level[np.where(missing, 0, values).astype(np.intp)]
        else:
            found = np.searchsorted(self.edges, values)
        return np.where(missing, len(self), found)

    def count(self, values: Array) -> Array:
        """(len(self) + 1,) values in each bin, and last the missing ones."""
        if len(values) < 2000 or len(self.of_level) > 2 * MAX_BINS:
            return np.bincount(self.assign(values), minlength=len(self) + 1)
        # A few comparisons with a long column are far quicker than a search for each value.
        edges = np.arange(len(self.of_level) - 1) + 0.5 if len(self.of_level) else self.edges
        values = np.ascontiguousarray(values)
        at_most = [int(np.count_nonzero(values <= edge)) for edge in (*edges, np.inf)]
        classes = self.of_level if len(self.of_level) else np.arange(len(self))
        return np.bincount([*classes, len(self)], np.diff([0, *at_most, len(values)])).astype(
            np.intp
        )


@stored("drift")
@dataclass(frozen=True, eq=False)
class DriftReference:
    questions: tuple[Bins, ...]  # in the questionnaire's order
    forecast: Bins  # of `forecast_level`

    def assign(self, codes: Array) -> Array:
        """(n, questions) the bin of each answer."""
        found = np.empty(codes.shape, dtype=np.intp)
        for at, bins in enumerate(self.questions):
            found[:, at] = bins.assign(codes[:, at])
        return found


def forecast_level(forecasts: Forecasts) -> Array:
    """The number whose drift is watched: mean days, or P(any absence) if days are not modelled."""
    return forecasts.p_any if forecasts.questionnaire.response.any_only else forecasts.mean_days


def drift_reference(model: "Model", answers: Answers, people: Array) -> DriftReference:
    """The reference for training rows whose owners are numbered 0, 1, ... in `people`."""
    rows = np.flatnonzero(answers.accepted)
    if len(rows) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False))
    answers, people = answers.take(rows), np.unique(people[rows], return_inverse=True)[1]
    questions = tuple(
        _bins(answers.codes[:, at], people, question)
        for at, question in enumerate(model.questionnaire.questions)
    )
    levels = forecast_level(model.forecast(answers, Request(quantiles=(), thresholds=())))
    return DriftReference(questions, _bins(levels, people, Question("forecast", "numeric")))


def _bins(values: Array, people: Array, question: Question) -> Bins:
    missing = np.isnan(values)
    missing_share = float(missing.mean())
    if min(count_people(people[missing]), count_people(people[~missing])) < MIN_PEOPLE:
        missing_share = float(round(missing_share))
    values, people = values[~missing], people[~missing]
    edges, of_level = np.zeros(0), np.zeros(0, dtype=np.int64)
    if count_people(people) < 2 * MIN_PEOPLE:
        return Bins(edges, of_level, np.ones(1), missing_share)
    if question.kind == "categorical":
        of_level = _pool_levels(values.astype(np.intp), people, len(question.levels))
        found = of_level[values.astype(np.intp)]
    else:
        edges = _merge_thin_bins(_round_edges(values), values, people)
        found = np.searchsorted(edges, values)
    return Bins(edges, of_level, np.bincount(found) / len(found), missing_share)


def _round_edges(values: Array) -> Array:
    """Edges near the quantiles. Whole numbers get them halfway between two answers."""
    quantiles = np.quantile(values, np.arange(1, MAX_BINS) / MAX_BINS, method="lower")
    if quantiles[-1] == values.max() > values.min():
        # A common top answer would otherwise share its bin with all that lies just below.
        quantiles[-1] = values[values < quantiles[-1]].max()
    spread = float(values.std())
    if spread < 100 and not np.any(values % 1):
        return np.unique(quantiles + 0.5)
    # Only rounding error separates the forecasts of a model without predictors.
    return np.unique([coarsen(edge, max(spread, 1e-3 * abs(edge))) for edge in quantiles])


def _merge_thin_bins(edges: Array, values: Array, people: Array) -> Array:
    while True:
        counts = people_per_class(np.searchsorted(edges, values), people, len(edges) + 1)
        if counts.min() >= MIN_PEOPLE:
            return edges
        edges = np.delete(edges, min(int(counts.argmin()), len(edges) - 1))


def _pool_levels(levels: Array, people: Array, level_count: int) -> Array:
    """A bin for each of the commonest levels; the last bin takes all the others too."""
    rank = np.argsort(np.argsort(-people_per_class(levels, people, level_count), kind="stable"))
    count = min(level_count, 2 * MAX_BINS)
    while people_per_class(np.minimum(rank, count - 1)[levels], people, count).min() < MIN_PEOPLE:
        count -= 1
    return np.asarray(np.minimum(rank, count - 1))
