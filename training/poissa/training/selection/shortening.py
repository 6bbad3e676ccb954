"""A shorter questionnaire, chosen anew in each split so that its scores allow for the choosing."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from poissa.errors import FitError
from poissa.model import Model
from poissa.model.arrays import Array, one_blas_thread
from poissa.model.summary import is_clear_gain
from poissa.reprs import brief_repr
from poissa.training.data.dataset import Dataset
from poissa.training.data.design import Design
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.spec import ModelSpec
from poissa.training.selection.choice import Choice
from poissa.training.selection.paired import Difference, PairedComparer
from poissa.training.selection.plan import Plan
from poissa.training.selection.pool import TaskPool
from poissa.training.selection.projection import Projection
from poissa.training.selection.question_costs import question_costs, required_questions
from poissa.training.selection.trials import Trial, best_trial, run_trials

_CURVE_SIZES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


@dataclass(frozen=True)
class Length:
    """The held-out gain in MLPD over no predictors, with at most so many questions."""

    questions: int
    gain: float
    gain_se: float


@dataclass(frozen=True)
class Asked:
    """One predictor of the short model."""

    name: str
    cost: int  # in questions
    splits: float  # the share of the validation's splits that chose it too


@dataclass(frozen=True)
class Shortening:
    """What `max_questions` kept, and what it lost."""

    asked: tuple[Asked, ...]
    short: Length  # of the candidates refitted to the chosen questions
    full: Length  # of the same candidates with every question
    share: float  # of the full gain that is kept; NaN unless that gain is clear
    share_se: float
    curve: tuple[Length, ...]  # by projection, with no refit


@brief_repr
@dataclass(frozen=True)
class QuestionSearch:
    """The questions chosen on all rows, and the trials of choosing them in each split."""

    questions: tuple[int, ...]
    trials: list[Trial]
    _of_splits: list[tuple[int, ...]]
    _curve: dict[int, Array]  # by size; these and the next two are held-out log densities
    _full: Array
    _baseline: Array

    def summary(self, data: Dataset, choice: Choice) -> Shortening:
        """`data` is the sample with all its questions, and `choice` is among these trials."""
        comparer, costs = PairedComparer(data.people[choice.rows]), question_costs(data)

        def gain(scores: Array) -> Difference:
            return comparer.compare(scores - self._baseline)

        def length(questions: int, scores: Array) -> Length:
            found = gain(scores)
            return Length(int(questions), found.mean, found.se)

        scores, full = choice.chosen("").log_density, length(costs.sum(), self._full)
        short, share, share_se = (
            length(costs[list(self.questions)].sum(), scores),
            math.nan,
            math.nan,
        )
        if is_clear_gain(full.gain, full.gain_se):
            share = short.gain / full.gain
            # The delta method for a ratio of two means of the same rows.
            share_se = gain(scores - share * (self._full - self._baseline)).se / full.gain
        asked = tuple(
            Asked(
                data.questionnaire.names[question],
                int(costs[question]),
                float(np.mean([question in chosen for chosen in self._of_splits])),
            )
            for question in self.questions
        )
        curve = tuple(length(size, scores) for size, scores in self._curve.items())
        return Shortening(asked, short, full, share, share_se, curve)


def search_questions(
    plan: Plan, trials: list[Trial], baseline: Trial, pool: TaskPool
) -> QuestionSearch:
    """`trials` are of the candidates with every question; the best is the search's reference."""
    data, splits, budget = plan.sample, plan.splits, plan.study.max_questions
    assert budget is not None
    full = Choice(trials, baseline, data, splits, plan.max_members).chosen("").log_density
    plain = [trial for trial in trials if trial.spec.structure == ("none",)]
    rivals = [trial for trial in trials if trial.spec.structure != ("none",)]
    if (reference := best_trial(rivals)).failure:
        raise FitError(f"no model with every question could be fitted: {reference.failure}")
    costs = question_costs(data)
    least = costs[required_questions(data)].sum()
    sizes = [size for size in sorted({*_CURVE_SIZES, budget}) if least <= size < costs.sum()]
    searches = [
        partial(_in_split, model, data.take(split.train), data.take(split.test), budget, sizes)
        for model, split in zip(reference.models, splits, strict=True)
    ]
    on_all_rows = partial(_on_all_rows, reference.spec, data, plan.study.seed, budget)
    (questions, _), *found = pool.run([on_all_rows, *searches])
    of_splits = [chosen for chosen, _ in found]
    if budget < costs.sum():
        specs = [trial.spec for trial in rivals]
        rivals = run_trials(specs, data, splits, plan.study.seed, pool, of_splits)
    curve = dict(zip(sizes, np.hstack([scores for _, scores in found]), strict=True))
    return QuestionSearch(
        questions, [*plain, *rivals], of_splits, curve, full, baseline.log_density
    )


def _in_split(
    reference: Model, train: Dataset, test: Dataset, budget: int, sizes: list[int]
) -> tuple[tuple[int, ...], Array]:
    """The questions within the budget, and (sizes, n) log densities of the test rows."""
    costs, required = question_costs(train), required_questions(train)
    with one_blas_thread():
        projection = Projection(reference, train)
        chosen = {size: projection.search(size, costs, required) for size in sizes}
        scores = projection.log_densities(list(chosen.values()), test)
    return chosen.get(budget, tuple(range(len(costs)))), scores


def _on_all_rows(
    spec: ModelSpec, data: Dataset, seed: int, budget: int
) -> tuple[tuple[int, ...], Array]:
    """As `_in_split`, with no rows left to score."""
    costs = question_costs(data)
    if budget >= costs.sum():
        return tuple(range(len(costs))), np.zeros(0)
    with one_blas_thread():
        reference = Fitter(Design(data, spec.settings, seed)).fit(spec).model
        return Projection(reference, data).search(
            budget, costs, required_questions(data)
        ), np.zeros(0)
