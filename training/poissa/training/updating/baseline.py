"""The best model without predictors for the rows of an update.

It may borrow the parent's shape too. Otherwise that shape would pass for a gain from the answers.
"""

from dataclasses import dataclass, replace

import numpy as np

from poissa.model import Model
from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.families.ordinal import Ordinal, cumulative_logits
from poissa.model.terms import Basis, Constant
from poissa.reprs import brief_repr
from poissa.training.data.dataset import Dataset
from poissa.training.data.dependence import Dependence
from poissa.training.data.design import Design
from poissa.training.fitting.fitter import Fitter
from poissa.training.selection.candidates import baseline_specs
from poissa.training.selection.folds import Split
from poissa.training.selection.pool import TaskPool
from poissa.training.selection.trials import best_trial, run_trials
from poissa.training.study import Study
from poissa.training.updating.components import moved_model


@brief_repr
@dataclass(frozen=True)
class Baseline:
    model: Model  # of all the rows
    held_out: tuple[Model, ...]  # one for each split
    log_density: Array  # of each held-out row, split after split


def best_baseline(parent: Model, data: Dataset, splits: list[Split], seed: int) -> Baseline:
    """The parent's baseline updated, or one fitted to the new rows alone."""
    plain = replace(data, dependence=Dependence()).asking(())
    specs = baseline_specs(Study(), data.kind, [])
    fresh = best_trial(run_trials(specs, plain, splits, seed, TaskPool()))
    design = Design(plain, fresh.spec.settings, seed)
    name, components = _parents_baseline(parent, data)
    inherited = Model(f"{name}, updated", plain.questionnaire, design.encoding, components)
    models = tuple(moved_model(inherited, plain.take(split.train)) for split in splits)
    scores = held_out_scores(models, plain, splits)[0]
    if fresh.failure or scores.sum() >= fresh.log_density.sum():
        return Baseline(moved_model(inherited, plain), models, scores)
    return Baseline(Fitter(design).fit(fresh.spec).model, fresh.models, fresh.log_density)


def held_out_scores(models: tuple[Model, ...], data: Dataset, splits: list[Split]) -> Array:
    """(3, n) `Model.log_scores` of each split's test rows under its own model."""
    pairs = zip(models, (split.test for split in splits), strict=True)
    return np.hstack(
        [each.log_scores(data.answers.take(rows), data.y[rows]) for each, rows in pairs]
    )


def _parents_baseline(parent: Model, data: Dataset) -> tuple[str, tuple[Component, ...]]:
    """Its own if that was the best of several, and otherwise its mean forecast for these rows."""
    if parent.baseline and parent.validation and parent.validation.baseline:
        return parent.validation.baseline.removesuffix(", updated"), parent.baseline
    batches = parent.batches(replace(data.answers, exposure=None))
    pmf = np.sum([batch.pmf(parent.components).sum(axis=0) for _, batch in batches], axis=0)
    family = Ordinal(cuts=cumulative_logits(pmf + 1e-9))
    basis = Basis((Constant(np.ones(1)),))
    return "ordinal/none", (Component(1.0, family, (basis,), np.zeros(1), np.zeros((1, 1))),)
