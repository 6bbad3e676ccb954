"""The whole of training: check the table, compare candidates, fit the choice, and explain it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from poissa.errors import FitError, InputError
from poissa.model import Model
from poissa.model.privacy import count_people
from poissa.model.summary import Validation
from poissa.training.analysis.comparisons import average_comparisons
from poissa.training.analysis.curves import response_curves
from poissa.training.analysis.drift import drift_reference
from poissa.training.analysis.variables import (
    chance_of_any_effect,
    fit_candidate,
    select_variables,
)
from poissa.training.data.dataset import Dataset
from poissa.training.data.design import Design
from poissa.training.data.encode import encoding_notes
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.recipe import Recipe, parse_recipe
from poissa.training.fitting.training_data import dataset_for
from poissa.training.result import Explanation, Training
from poissa.training.selection import candidates
from poissa.training.selection.contest import Contest
from poissa.training.selection.folds import Split, make_splits
from poissa.training.selection.leaderboard import Standing
from poissa.training.selection.pool import Progress, TaskPool, open_pool
from poissa.training.selection.stacking import MAX_MEMBERS, stack
from poissa.training.selection.trials import Trial, run_leave_one_out, run_trials
from poissa.training.study import Study, make_study, with_preset

_LOO_ROWS = 20_000


def train(
    frame: pd.DataFrame,
    study: Study,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    on_data: Callable[[Dataset], None] | None = None,
) -> Training:
    """The result depends on the table and the study alone, not on where the fits run.

    `on_data` sees the checked data before any fit.
    """
    study = with_preset(study)
    recipes = candidates.named_recipes(study)
    data = dataset_for(frame, study, recipes)
    if study.preset:
        recipes = candidates.over_groups(recipes, study, data.questionnaire)
    sample = data.sample(study.validation.max_rows, np.random.default_rng(study.seed))
    splits, method = make_splits(sample, frame, study.validation, study.seed)
    fitter = Fitter(Design(data, study.fitting, study.seed))
    with threadpool_limits(1):
        data = replace(data, notes=data.notes + encoding_notes(data, fitter.design.encoding))
    if on_data:
        on_data(data)
    baseline = candidates.baseline_recipe(study, data.kind)
    stacking = study.validation.stack
    if stacking is None:
        stacking = not (study.models or study.prune or study.validation.method == "loo")

    with threadpool_limits(1):
        with open_pool(workers, scheduler, progress) as pool:
            loo_leaderboard: tuple[Standing, ...] = ()
            if study.validation.method == "loo":
                winner, loo_leaderboard = _leave_one_out(recipes, baseline, sample, study, pool)
                recipes = [winner]
            named = {recipe.name: recipe for recipe in (baseline, *recipes)}
            found = run_trials(list(named.values()), sample, splits, study.seed, pool)
            # The baseline may win by default; when the analyst names models, one of them does.
            competes = baseline.name in {r.name for r in recipes} or not (
                study.models or study.preset
            )
            trials = found if competes else found[1:]
            if study.prune:
                best = Contest(trials, found[0], sample, splits, 1).members[0][0].recipe
                trials = trials + run_trials([_pruned(best)], sample, splits, study.seed, pool)
        model, contest = _fit_choice(fitter, trials, found[0], sample, splits, stacking)

        on_sample = (
            fitter
            if len(sample) == len(data)
            else Fitter(Design(sample, study.fitting, study.seed))
        )
        any_effect = sum(w * chance_of_any_effect(on_sample, t.recipe) for t, w in contest.members)
        explain = partial(_explain, data=data, seed=study.seed, any_effect=any_effect)
        explanation, pruned = explain(model), None
        model = explanation.model
        if study.prune:
            explanation = explain(fitter.fit(best).model)
            pruned = explain(fit_candidate(fitter, _pruned(best)).model)
        own, leaderboard = contest.standings(model.name)
        people = count_people(sample.people[contest.rows])
        figures = (own.cv_mlpd, own.cv_mlpd - own.gain, own.gain_se)
        drift = drift_reference(model, sample.answers, sample.people) if data.kind.served else None
        model = replace(
            model,
            baseline=fitter.fit(baseline).model.components,
            validation=Validation(method, len(contest.rows), people, *figures),
            drift=drift,
        )
    held_out = contest.held_out()
    return Training(model, study, data, leaderboard, held_out, explanation, pruned, loo_leaderboard)


def _pruned(recipe: Recipe) -> Recipe:
    return replace(recipe, name=f"{recipe.name}, pruned", pruned=True)


def _leave_one_out(
    recipes: list[Recipe], baseline: Recipe, data: Dataset, study: Study, pool: TaskPool
) -> tuple[Recipe, tuple[Standing, ...]]:
    """The candidate with the largest LOO MLPD, as in the thesis, and all their standings."""
    # One row of each person: their other rows would give the left-out one away.
    rng = np.random.default_rng(study.seed)
    order = rng.permutation(len(data))
    rows = np.sort(order[np.unique(data.people[order], return_index=True)[1]])
    data = data.take(rows).sample(_LOO_ROWS, rng)
    reference, *trials = run_leave_one_out([baseline, *recipes], data, study.seed, pool)
    everyone = [Split(np.arange(len(data)), np.arange(len(data)))]
    sound = [trial for trial in trials if not trial.failure] or trials
    best = max(sound, key=lambda trial: trial.log_density.sum())
    if study.prune and not best.failure:
        trials += run_leave_one_out([_pruned(best.recipe)], data, study.seed, pool)
    contest = Contest([best], reference, data, everyone, 1, also_listed=trials)
    return best.recipe, contest.standings(best.recipe.name)[1]


def _fit_choice(
    fitter: Fitter,
    trials: list[Trial],
    baseline: Trial,
    sample: Dataset,
    splits: list[Split],
    stacking: bool,
) -> tuple[Model, Contest]:
    """Fit the choice to all rows. A member that fails there is struck out, and we choose again."""
    while True:
        contest = Contest(trials, baseline, sample, splits, MAX_MEMBERS if stacking else 1)
        models = []
        for trial, _ in contest.members:
            try:
                fit = fit_candidate(fitter, trial.recipe)
            except FitError as error:
                trials = [replace(t, failure=str(error)) if t is trial else t for t in trials]
                break
            models.append(fit.model)
        else:
            return stack(models, np.array([weight for _, weight in contest.members])), contest


def _explain(model: Model, data: Dataset, seed: int, any_effect: float) -> Explanation:
    comparisons = average_comparisons(model, data, seed)
    return Explanation(
        replace(model, comparisons=comparisons.summaries),
        response_curves(model, data, seed),
        select_variables(model, comparisons, any_effect),
    )


def fit(
    frame: pd.DataFrame,
    *,
    model: str = "hurdle-negbin/matern52",
    study: Study | None = None,
    **settings: Any,
) -> Model:
    """Fit one model, with no validation and no registry.

    `settings` are those of the study file: response, id, exposure, predictors, fitting, ...
    """
    if settings.get("prune"):
        raise InputError("prune compares two models, so it needs poissa.training.train")
    study = with_preset(study.updated(**settings) if study else make_study({}, **settings))
    recipe = parse_recipe(model, study.fitting)
    data = dataset_for(frame, study, [recipe])
    with threadpool_limits(1):
        design = Design(data, study.fitting, study.seed)
        for note in (*data.notes, *encoding_notes(data, design.encoding)):
            logging.getLogger("poissa").warning(note)
        return Fitter(design).fit(recipe).model
