"""Learning the drift reference: how answers and forecasts were distributed in training."""

import numpy as np

from poissa.model import Model
from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.model.drift import MAX_BINS, Bins, DriftReference
from poissa.model.forecast import Request
from poissa.model.privacy import (
    coarsen,
    enough_on_both_sides,
    enough_people,
    pool_classes,
    safe_edges,
)
from poissa.model.questionnaire import Question

_SAMPLE_ROWS = 20_000  # enough to place edges, and to know a share to within 0.003


def drift_reference(model: Model, answers: Answers, people: Array) -> DriftReference:
    """The reference for training rows whose owners are numbered 0, 1, ... in `people`."""
    rows = np.flatnonzero(answers.accepted)
    if len(rows) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False))
    answers, people = answers.take(rows), np.unique(people[rows], return_inverse=True)[1]
    questions = tuple(
        _bins(answers.codes[:, index], people, question)
        for index, question in enumerate(model.questionnaire.questions)
    )
    levels = model.forecast(answers, Request(quantiles=(), thresholds=())).level
    return DriftReference(questions, _bins(levels, people, Question("forecast", "numeric")))


def _bins(values: Array, people: Array, question: Question) -> Bins:
    missing = np.isnan(values)
    missing_share = float(missing.mean())
    if not enough_on_both_sides(missing, people):
        missing_share = float(round(missing_share))
    values, people = values[~missing], people[~missing]
    edges, of_level = np.zeros(0), np.zeros(0, dtype=np.int64)
    if not enough_people(people):
        return Bins(edges, of_level, np.ones(1), missing_share)
    if question.kind == "categorical":
        levels = values.astype(np.intp)
        pooled = pool_classes(levels, people, len(question.levels), 2 * MAX_BINS - 1)
        bins = np.unique(pooled, return_inverse=True)[1]
        of_level = np.argsort(-np.bincount(bins[levels]), kind="stable").argsort()[
            bins
        ]  # largest first
        found = of_level[levels]
    else:
        edges = safe_edges(_round_edges(values), values, people, side="left")
        found = np.searchsorted(edges, values)
    return Bins(edges, of_level, np.bincount(found) / len(found), missing_share)


def _round_edges(values: Array) -> Array:
    """Edges near the quantiles. Whole numbers get them halfway between two answers."""
    quantiles = np.quantile(values, np.arange(1, MAX_BINS) / MAX_BINS, method="lower")
    if quantiles[-1] == values.max() > values.min():
        # A common top answer would otherwise share its bin with all that lies just below.
        quantiles[-1] = values[values < quantiles[-1]].max()
    sd = float(values.std())
    if sd < 100 and not np.any(values % 1):
        return np.unique(quantiles + 0.5)
    # Only rounding error separates the forecasts of a model without predictors.
    return np.unique([coarsen(edge, max(sd, 1e-3 * abs(edge))) for edge in quantiles])
