"""Candidates scored on held-out rows, with all that is learned refitted in each split."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from poissa.errors import PoissaError
from poissa.model import Model
from poissa.model.arrays import Array, blocks, one_blas_thread
from poissa.model.batch import Batch, Member
from poissa.reprs import brief_repr
from poissa.training.analysis.variables import fit_candidate
from poissa.training.data.dataset import Dataset
from poissa.training.data.design import Design
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.spec import ModelSpec
from poissa.training.selection.folds import Split
from poissa.training.selection.pool import TaskPool


@brief_repr
@dataclass(frozen=True)
class Trial:
    spec: ModelSpec
    failure: str | None
    log_density: Array  # of each held-out row, split after split
    mean_days: Array
    tail: Array  # the log score of whether the absence was long
    models: tuple[Model, ...]  # one for each split
    seconds: float  # of CPU time


def best_trial(trials: list[Trial]) -> Trial:
    """By the log score alone; a failed trial only if all failed."""
    return max(trials, key=lambda trial: (not trial.failure, trial.log_density.sum()))


def long_absence(data: Dataset) -> int:
    """The days from which an absence is long for this table: the top 2.5%, or its 20 longest."""
    count = min(max(len(data) // 40, 20), len(data) // 2)
    return max(int(np.partition(data.y, -count)[-count]), 1)


def run_trials(
    specs: list[ModelSpec],
    data: Dataset,
    splits: list[Split],
    seed: int,
    pool: TaskPool,
    questions: Sequence[tuple[int, ...]] = (),
) -> list[Trial]:
    """`questions`, if given, holds for each split the only ones that its models may learn from."""
    sides = [(data.take(split.train), data.take(split.test)) for split in splits]
    for index, asked in enumerate(questions):
        sides[index] = _with_others_blank(sides[index][0], asked), sides[index][1]
    tasks = [
        partial(_run, alike, train, seed, partial(_on_held_out, test, long_absence(data)))
        for alike in _sharing_parts(specs)
        for train, test in sides
    ]
    found = [trial for trials in pool.run(tasks) for trial in trials]
    return [_joined([t for t in found if t.spec.name == spec.name]) for spec in specs]


def run_leave_one_out(
    specs: list[ModelSpec], data: Dataset, seed: int, pool: TaskPool
) -> list[Trial]:
    """Fast LOO. Its hyperparameters have seen every row, so it flatters flexible models."""
    tasks = [partial(_run, alike, data, seed, _on_cavities) for alike in _sharing_parts(specs)]
    found = {trial.spec.name: trial for trials in pool.run(tasks) for trial in trials}
    return [found[spec.name] for spec in specs]


def _with_others_blank(data: Dataset, asked: tuple[int, ...]) -> Dataset:
    """A model gives an unanswered question no input, yet still reads rows that have them all."""
    kept = np.isin(np.arange(len(data.questionnaire.questions)), asked)
    codes = np.where(kept, data.answers.codes, np.nan)
    return replace(data, answers=replace(data.answers, codes=codes))


def _sharing_parts(specs: list[ModelSpec]) -> list[list[ModelSpec]]:
    """Groups whose members may have parts in common; the dearest first, to keep workers busy."""

    def key(spec: ModelSpec) -> tuple[int, str]:
        return -spec.complexity[0], repr((spec.structure, spec.settings, spec.questions))

    return [list(alike) for _, alike in groupby(sorted(specs, key=key), key)]


def _run(
    specs: list[ModelSpec],
    train: Dataset,
    seed: int,
    judge: Callable[[Fitter, ModelSpec], tuple[Model, Array]],
) -> list[Trial]:
    fitter, trials = Fitter(Design(train, specs[0].settings, seed), trial=True), []
    with one_blas_thread():
        for spec in specs:
            # The sampler runs on a thread of its own.
            clock = time.process_time if spec.settings.inference == "mcmc" else time.thread_time
            started, failure, models = clock(), None, []
            scores = np.zeros((3, 0))
            try:
                model, scores = judge(fitter, spec)
                models.append(model)
                if not np.isfinite(scores).all():
                    failure = "its forecasts are not finite"
            except PoissaError as error:
                failure = str(error)
            except Exception as error:  # its text could quote data, and the others must go on
                failure = f"an unexpected {type(error).__name__}"
            seconds = clock() - started
            trials.append(
                Trial(spec, failure, scores[0], scores[1], scores[2], tuple(models), seconds)
            )
    return trials


def _on_held_out(test: Dataset, long: int, fitter: Fitter, spec: ModelSpec) -> tuple[Model, Array]:
    model = fit_candidate(fitter, spec).model
    return model, model.log_scores(test.answers, test.y, long)


def _on_cavities(fitter: Fitter, spec: ModelSpec) -> tuple[Model, Array]:
    fit = fit_candidate(fitter, spec)
    data, (family, latents), scores = fitter.design.data, fitter.leave_one_out(fit), []
    for rows in blocks(len(data), 1000):
        batch = Batch(data.questionnaire, fit.model.encoding, data.answers.take(rows))
        scores.append(
            data.kind.score([Member(1.0, family, latents.take(rows))], batch, data.y[rows])
        )
    return fit.model, np.concatenate(scores, axis=1)


def _joined(splits: list[Trial]) -> Trial:
    return Trial(
        splits[0].spec,
        next((trial.failure for trial in splits if trial.failure), None),
        np.concatenate([trial.log_density for trial in splits]),
        np.concatenate([trial.mean_days for trial in splits]),
        np.concatenate([trial.tail for trial in splits]),
        tuple(model for trial in splits for model in trial.models),
        sum(trial.seconds for trial in splits),
    )
