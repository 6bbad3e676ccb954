"""Learning the drift reference: how answers and forecasts were distributed in training."""

import numpy as np

from poissa.model import Model
from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.model.drift import MAX_BINS, Bins, DriftReference
from poissa.model.forecast import Request
from poissa.model.privacy import MIN_PEOPLE, coarsen, count_people, people_per_class
from poissa.model.questionnaire import Question

_SAMPLE_ROWS = 20_000  # enough to place edges, and to know a share to within 0.003


def drift_reference(model: Model, answers: Answers, people: Array) -> DriftReference:
    """The reference for training rows whose owners are numbered 0, 1, ... in `people`."""
    rows = np.flatnonzero(answers.accepted)
    if len(rows) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False))
    answers, people = answers.take(rows), np.unique(people[rows], return_inverse=True)[1]
    questions = tuple(
        _bins(answers.codes[:, at], people, question)
        for at, question in enumerate(model.questionnaire.questions)
    )
    levels = model.forecast(answers, Request(quantiles=(), thresholds=())).level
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
