"""Average predictive comparisons (Gelman and Pardoe 2007; Kahilakoski 2011, eq. 86-87).

The double sum runs over a sample of rows, and a number's values are grouped into a few classes,
so the cost does not grow with the table.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from poissa.model import Model
from poissa.model.arrays import Array, blocks, row_dots
from poissa.model.batch import Batch
from poissa.model.privacy import coarsen
from poissa.model.summary import Comparison
from poissa.training.analysis.draws import OutcomeDraws, inputs_with
from poissa.training.data.dataset import Dataset
from poissa.training.fitting.estimates.inflation import widened
from poissa.training.study.schema import MAX_LEVELS

_PARTNERS, _CLASSES = 2000, 8
# Rows that each question is varied in: a budget for all questions, and its limits for one.
_ORIGIN_BUDGET, _ORIGINS = 6000, (50, 250)
_INFLATION_ROWS = 10_000


@dataclass(frozen=True)
class ComparisonDraws:
    summaries: tuple[Comparison, ...]
    draws: Array  # (summaries, draws), jointly


def average_comparisons(model: Model, data: Dataset, seed: int = 0) -> ComparisonDraws:
    sampler = OutcomeDraws(_widened(model, data, seed), seed)
    codes = model.encoding.known_codes(data.answers.codes[_sample_rows(data, seed)])
    x, precision = model.encoding.impute(codes), model.encoding.precision
    origins = int(np.clip(_ORIGIN_BUDGET // max(codes.shape[1], 1), *_ORIGINS))
    order = _typical_first(model, x, origins)
    codes, x = codes[order], x[order]
    pulled = x @ precision
    distances = _squared_distances(x @ np.linalg.cholesky(precision), origins)
    summaries, draws = [], []
    for index in np.unique(model.encoding.question[model.encoding.predictors]).tolist():
        question, columns = model.questionnaire.questions[index], model.encoding.question == index
        # The Mahalanobis distance of the other inputs is the whole less this question's share.
        share = pulled[:, columns] @ np.linalg.cholesky(
            np.linalg.inv(precision[np.ix_(columns, columns)])
        )
        weights = 1 / (1 + np.maximum(distances - _squared_distances(share, origins), 0))
        typical = 2 * float(np.nanstd(codes[:, index])) if question.kind == "numeric" else 1.0
        for level, values, classes in _contrasts(model, index, codes[:, index]):
            coefficients = _coefficients(weights, classes, len(values))
            change = coefficients.sum(axis=0) @ (np.arange(2) if level else values)
            if not change > 0:
                continue
            used = np.flatnonzero(coefficients.any(axis=1))
            total = sum(
                np.tensordot(
                    coefficients[used[rows]],
                    sampler.at(inputs_with(model, x[used[rows]], index, values)),
                    axes=([0, 1], [1, 2]),
                )
                for rows in blocks(len(used), 128 // len(values))
            )
            for outcome, sample in zip(sampler.outcomes, total / change, strict=True):
                limits = np.quantile(sample, [0.25, 0.75, 0.025, 0.975]).tolist()
                figures = (float(sample.mean()), *limits, coarsen(typical, typical))
                summaries.append(Comparison(question.name, level, outcome, *figures))
                draws.append(sample)
    return ComparisonDraws(tuple(summaries), np.array(draws))


def _widened(model: Model, data: Dataset, seed: int) -> Model:
    """The model with as much doubt as its rows call for, unless it has random effects."""
    if not model.kind.served or data.dependence:
        return model
    data = data.sample(_INFLATION_ROWS, np.random.default_rng(seed))
    members = Batch(model.questionnaire, model.encoding, data.answers).members(model.components)
    components = (
        widened(component, data.y, member.latents, data.people)
        for component, member in zip(model.components, members, strict=True)
    )
    return replace(model, components=tuple(components))


def _sample_rows(data: Dataset, seed: int) -> Array:
    """Random rows, followed by a few with each level, or with any variation, that those lack."""
    order = np.random.default_rng(seed).permutation(len(data))
    chosen = [order[:_PARTNERS]]
    for question, codes in zip(data.questionnaire.questions, data.answers.codes.T, strict=True):
        seen = np.unique(codes[chosen[0]])
        if np.count_nonzero(~np.isnan(seen)) < max(len(question.levels), 2):
            unseen = np.flatnonzero(~np.isin(codes, seen) & ~np.isnan(codes))
            chosen.append(unseen[np.unique(codes[unseen], return_index=True)[1][:MAX_LEVELS]])
    return np.concatenate(chosen)


def _typical_first(model: Model, x: Array, count: int) -> Array:
    """An order of the rows whose first `count` are spread evenly from low forecasts to high."""
    partners = min(len(x), _PARTNERS)
    if partners <= count:
        return np.arange(len(x))
    component = model.components[0]
    level = component.latents_given(x[:partners], component.mean[:, None])[0].sum(axis=0)[:, 0]
    first = np.argsort(level, kind="stable")[(2 * np.arange(count) + 1) * partners // (2 * count)]
    return np.append(first, np.delete(np.arange(len(x)), first))


def _squared_distances(x: Array, origins: int) -> Array:
    """(origins, partners); the origins are the first rows."""
    lengths = row_dots(x, x)
    return np.asarray(lengths[:origins, None] + lengths - 2 * x[:origins] @ x.T)


def _contrasts(model: Model, index: int, codes: Array) -> Iterator[tuple[str, Array, Array]]:
    """A level's name, the codes compared, and each row's place among them (-1 for none)."""
    question = model.questionnaire.questions[index]
    if question.kind in ("binary", "categorical"):
        for level in np.setdiff1d(model.learned_levels(index), question.reference):
            classes = (codes == question.reference) + 2 * (codes == level) - 1
            yield question.levels[int(level)], np.array([question.reference, level]), classes
        return
    answered = ~np.isnan(codes)
    known, classes = codes[answered], np.full(len(codes), -1)
    edges = np.unique(known)
    if len(edges) > _CLASSES:
        # Half of the edges follow the people and half the scale, so a long tail is resolved too.
        shares = np.linspace(0, 1, _CLASSES // 2 + 2)[1:-1]
        edges = np.union1d(np.quantile(known, shares), edges[0] + np.ptp(edges) * shares[:-1])
    classes[answered] = np.unique(np.searchsorted(edges, known), return_inverse=True)[1]
    if len(known):
        yield "", np.bincount(classes[answered], known) / np.bincount(classes[answered]), classes


def _coefficients(weights: Array, classes: Array, count: int) -> Array:
    """(origins, count) the factor of E[y | class, the origin's other answers] in eq. 86."""
    member = classes[:, None] == np.arange(count)
    origins = classes[: len(weights), None]
    towards = (weights @ member) * np.sign(np.arange(count) - origins) * (origins >= 0)
    return np.asarray(towards - member[: len(weights)] * towards.sum(axis=1, keepdims=True))
