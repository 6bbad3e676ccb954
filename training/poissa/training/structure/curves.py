"""Terms that let each number act along a curve. An input's functions share one variance."""

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.encoding import VALUE
from poissa.model.privacy import MIN_PEOPLE, enough
from poissa.model.terms import Polynomial, RankCurve, Spline
from poissa.training.data.design import Design
from poissa.training.priors.hyperparameters import Block, TermPrior
from poissa.training.priors.hyperpriors import Hyperprior
from poissa.training.study.fitting import DEFAULT_KNOTS

CURVES = {"spline": Spline, "polynomial": Polynomial}
_RANK_KNOTS = 60
_RANK_SHARE = 0.7  # the rest is the value itself, which keeps room for a thin tail
# A fit's time grows with the cube of its functions, and its file with their square.
MAX_CURVES, MAX_FUNCTIONS = 50, 1500


def curved_terms(
    name: str, design: Design, inputs: Array, hyperprior: Hyperprior, wanted: int
) -> list[TermPrior]:
    """A curve of up to `wanted` functions for each of the inputs that is a number or a scale.

    Of very many, only the most relevant bend.
    """
    questions, encoding = design.data.questionnaire.questions, design.encoding
    bendable = [
        questions[index].kind in ("numeric", "ordinal") for index in encoding.question[inputs]
    ]
    inputs = inputs[np.array(bendable) & (encoding.level[inputs] == VALUE)]
    if not len(inputs):
        return []
    inputs = design.most_relevant(inputs, MAX_CURVES)
    if wanted * len(inputs) > MAX_FUNCTIONS:
        raise InputError(f"more than {MAX_FUNCTIONS:,} {name} functions; lower the knots or degree")
    if name == "ranks":
        return _rank_curves(design, inputs, hyperprior, wanted)
    sizes = np.full(len(inputs), wanted)
    if not design.data.kind.served:
        # Such a model is never registered, so it may follow the rows as closely as it likes.
        x = design.inputs(np.arange(len(design.data)))[:, inputs]
        low, high = _ends(x, 1)
    else:
        x = design.people_inputs[:, inputs]
        low, high = _ends(x, max(MIN_PEOPLE, len(x) // 50))
        if wanted > DEFAULT_KNOTS:
            sizes = np.array(
                [_finest(position, wanted) for position in ((x - low) / (high - low)).T]
            )
    terms = []
    for size in np.unique(sizes):
        alike = sizes == size
        tie = np.repeat(np.arange(alike.sum()), size)
        term = CURVES[name](np.ones(len(tie)), inputs[alike], low[alike], high[alike])
        terms.append(TermPrior(term, (Block("variance", hyperprior, tie),)))
    return terms


def _rank_curves(
    design: Design, inputs: Array, hyperprior: Hyperprior, count: int
) -> list[TermPrior]:
    ordered = np.sort(design.people_inputs[:, inputs], axis=0)
    groups = np.array_split(ordered, max(min(len(ordered) // MIN_PEOPLE, _RANK_KNOTS), 1))
    # Rounded, so that no difference between these means and others is one person's answer.
    means = np.array([group.mean(axis=0) for group in groups]).round(2)
    bent, knots, ranks = [], [], []
    for index, column in zip(inputs, means.T, strict=True):
        values, ties = np.unique(column, return_counts=True)
        if len(values) > 2:
            rank, size = (
                np.interp(v, v[[0, -1]], [0, 1]) for v in (ties.cumsum() - ties / 2, values)
            )
            bent.append(index)
            knots.append(values)
            ranks.append(_RANK_SHARE * rank + (1 - _RANK_SHARE) * size)
    if not bent:
        return []
    tie = np.repeat(np.arange(len(bent)), count)
    term = RankCurve(np.ones(len(tie)), np.array(bent), tuple(knots), tuple(ranks))
    return [TermPrior(term, (Block("variance", hyperprior, tie),))]


def _ends(x: Array, outermost: int) -> tuple[Array, Array]:
    """The rounded means of the outermost values of each column."""
    ordered = np.sort(x, axis=0)
    low = np.floor(ordered[:outermost].mean(axis=0) * 10) / 10
    high = np.ceil(ordered[-outermost:].mean(axis=0) * 10) / 10
    return low, np.maximum(high, low + 0.1)


def _finest(position: Array, wanted: int) -> int:
    """The most functions, up to `wanted`, that set no small group of people apart."""
    for count in range(wanted, DEFAULT_KNOTS, -1):
        people = np.bincount(np.rint(np.clip(position, 0, 1) * count).astype(np.intp))
        if enough(people[people > 0].min()):
            return count
    return DEFAULT_KNOTS
