"""Response curves: one answer varies while the others stay at their means (thesis Figure 8)."""

from dataclasses import dataclass

import numpy as np

from poissa.model import Model
from poissa.model.arrays import Array
from poissa.model.privacy import MIN_PEOPLE, coarsen
from poissa.training.analysis.draws import OutcomeDraws, inputs_with
from poissa.training.data.dataset import Dataset

_GRID = 41


@dataclass(frozen=True)
class Curve:
    question: str
    outcome: str  # "days", "any" or "days_if_any"
    codes: Array  # answers, or positions in `levels`
    levels: tuple[str, ...]  # the name of each code; empty for a number
    mean: Array
    low: Array  # of the 95% credible band
    high: Array


def response_curves(model: Model, data: Dataset, seed: int = 0) -> tuple[Curve, ...]:
    sampler, curves = OutcomeDraws(model, seed), []
    average = np.zeros((1, len(model.encoding.question)))
    for index in np.unique(model.encoding.question[model.encoding.predictors]).tolist():
        question = model.questionnaire.questions[index]
        codes = model.learned_levels(index) if question.levels else _grid(data, index)
        if not len(codes):
            continue
        levels = tuple(question.levels[int(code)] for code in codes) if question.levels else ()
        draws = sampler.at(inputs_with(model, average, index, codes))[:, 0]
        for outcome, sample in zip(sampler.outcomes, draws, strict=True):
            low, high = np.quantile(sample, [0.025, 0.975], axis=1)
            curves.append(
                Curve(question.name, outcome, codes, levels, sample.mean(axis=1), low, high)
            )
    return tuple(curves)


def _grid(data: Dataset, question: int) -> Array:
    """Even steps between the rounded means of the lowest and of the highest ten people."""
    codes = data.answers.codes[:, question]
    people = data.people[~np.isnan(codes)]
    totals, rows = np.bincount(people, codes[~np.isnan(codes)]), np.bincount(people)
    means = np.sort(totals[rows > 0] / rows[rows > 0])
    if len(means) < 2 * MIN_PEOPLE:
        return np.zeros(0)
    outermost = max(MIN_PEOPLE, len(means) // 100)
    low, high = means[:outermost].mean(), means[-outermost:].mean()
    return np.linspace(coarsen(low, high - low), coarsen(high, high - low), _GRID)
