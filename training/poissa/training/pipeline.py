"""`train` compares candidates, fits the best and explains it; `fit` fits one model."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poissa.errors import FitError, InputError, require_frame, require_type
from poissa.model import Model
from poissa.model.arrays import one_blas_thread
from poissa.model.privacy import count_people
from poissa.model.summary import Validation
from poissa.training.analysis.comparisons import average_comparisons
from poissa.training.analysis.curves import response_curves
from poissa.training.analysis.drift import drift_reference
from poissa.training.analysis.sharing import learn_sharing
from poissa.training.analysis.variables import (
    chance_of_any_effect,
    fit_candidate,
    select_variables,
)
from poissa.training.data.dataset import Dataset
from poissa.training.data.design import Design
from poissa.training.data.encode import encoding_notes
from poissa.training.data.fingerprint import table_fingerprint
from poissa.training.data.prepared import study_of_table
from poissa.training.evaluation.leaks import refuse_leaks
from poissa.training.fitting.applicability import refuse_idle_settings
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.spec import PRUNED, ModelSpec, parse_spec
from poissa.training.fitting.training_data import dataset_for
from poissa.training.result import Explanation, Training
from poissa.training.selection.candidates import YES_OR_NO_CANDIDATES
from poissa.training.selection.choice import Choice
from poissa.training.selection.folds import Split
from poissa.training.selection.leaderboard import Standing
from poissa.training.selection.plan import Plan, make_plan
from poissa.training.selection.pool import Progress, TaskPool, open_pool
from poissa.training.selection.shortening import search_questions
from poissa.training.selection.stacking import stack
from poissa.training.selection.trials import Trial, best_trial, run_leave_one_out, run_trials
from poissa.training.study import Study, study_from, with_preset

DEFAULT_MODEL = "hurdle-negbin/matern52"  # of `fit`
_LOO_ROWS = 20_000


def fit(
    frame: pd.DataFrame, *, model: str | None = None, study: Study | None = None, **settings: Any
) -> Model:
    """Fit one model to all rows, exactly: with no validation, and no release step.

    Args:
        frame: A row for each person and period.
        model: Its name, as family/structure. By default the study's one model, if it names one,
            and otherwise hurdle-negbin/matern52.
        study: What is declared about the table. Its `validation` and `file` are for other jobs.
        settings: Keys of the study file, which take precedence: response, id, exposure, ...

    >>> from poissa.training.simulate import simulate_cohort
    >>> fitted = fit(simulate_cohort(300), response="absence_days", model="negbin/linear")
    >>> fitted.name
    'negbin/linear'
    """
    declared = _declared(frame, model, study, settings)
    declared.refuse("fit", "prune", "max_questions", *settings.keys() & {"validation"})
    if len(declared.models) > 1:
        raise InputError("fit takes one model: choose with model=, or compare them with train")
    study = with_preset(declared)
    usual = YES_OR_NO_CANDIDATES[-1] if study.max_days == 1 else DEFAULT_MODEL
    spec = parse_spec(next(iter(study.models), usual), study.fitting)
    refuse_idle_settings(declared.fitting, [spec])
    data = dataset_for(frame, study, [spec])
    with one_blas_thread():
        design = Design(data, study.fitting, study.seed)
        for note in (*data.notes, *encoding_notes(data, design.encoding)):
            logging.getLogger("poissa").warning(note)
        fitted = Fitter(design).fit(spec, estimates=True).model
        sharing = learn_sharing(fitted, data, frame, study)
        return replace(fitted, sharing=sharing, fingerprint=table_fingerprint(data))


def train(
    frame: pd.DataFrame,
    study: Study | None = None,
    *,
    model: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    on_data: Callable[[Dataset], None] | None = None,
    **settings: Any,
) -> Training:
    """Compare candidates on held-out rows, then fit the best and explain it.

    The result is fit to register: it sets aside a secret 2-5% of the people, so that two versions
    do not reveal a person between them. It depends on the table and the study alone, not on where
    the fits run.

    Args:
        frame: A row for each person and period.
        study: What is declared about the table and the run.
        model: The only candidate. `models=` names several; by default a standard set competes.
        workers: Local processes; by default one for each core, unless the fits are quick.
        scheduler: The address of a Dask cluster to run the candidates on.
        progress: Told how many tasks are done, and how many are planned so far.
        on_data: Given the checked data before any fit.
        settings: Keys of the study file, which take precedence: response, id, exposure,
            max_questions, ...

    >>> from poissa.training.simulate import simulate_cohort
    >>> frame = simulate_cohort(300)
    >>> training = train(frame, response="absence_days", model="negbin/linear", workers=1)
    >>> training.model.validation.method
    '5-fold cross-validation'
    """
    plan = make_plan(frame, _declared(frame, model, study, settings))
    refuse_leaks(plan.data, plan.study)
    if on_data:
        on_data(plan.data)
    with one_blas_thread():
        with open_pool(workers, scheduler, progress) as pool:
            baseline, trials, loo_leaderboard = _run_candidates(plan, pool)
            # Held-out rows keep every question, since each split may choose different ones.
            compared, search = plan, None
            if plan.study.max_questions is not None:
                search = search_questions(plan, trials, baseline, pool)
                plan, trials = plan.asking(search.questions), search.trials
        fitter = Fitter(plan.design)
        chosen, choice = _fit_choice(compared, fitter, trials, baseline)
        explain = partial(_explain, plan=plan, any_effect=_any_effect(plan, fitter, choice))
        explanation, pruned = explain(chosen), None
        chosen = explanation.model
        if plan.study.prune:
            spec = trials[-1].spec
            whole = replace(spec, name=spec.name.removesuffix(PRUNED), pruned=False)
            explanation = explain(fitter.fit(whole).model)
            pruned = explain(fit_candidate(fitter, spec).model)
        standing, leaderboard = choice.standings(chosen.name)
        sample, release, mlpd = plan.sample, plan.release, standing.cv_mlpd
        counts = len(choice.rows), count_people(sample.people[choice.rows])
        chosen = replace(
            chosen,
            sharing=learn_sharing(chosen, release.learned, frame, plan.study),
            fingerprint=table_fingerprint(plan.data),
            baseline=fitter.fit(baseline.spec).model.components,
            validation=Validation(
                plan.method,
                *counts,
                mlpd,
                mlpd - standing.gain,
                standing.gain_se,
                baseline.spec.name,
            ),
        )
        if chosen.kind.served:
            drift = drift_reference(chosen, release.described.answers, release.described.people)
            chosen = release.blurred(replace(chosen, drift=drift))
    held_out = choice.held_out()
    shortening = search.summary(compared.sample, choice) if search else None
    return Training(
        chosen,
        plan.study,
        plan.data,
        release,
        leaderboard,
        held_out,
        explanation,
        pruned,
        loo_leaderboard,
        shortening,
    )


def _declared(
    frame: pd.DataFrame, model: str | None, study: Study | None, settings: dict[str, Any]
) -> Study:
    """The study that the arguments of `fit` or `train` make up."""
    require_frame(frame)
    if model is not None:
        require_type(model, str, "model", "a name such as 'negbin/linear'")
        if settings.get("models"):
            raise InputError("give model= or models=, not both")
        settings = settings | {"models": (model,)}
    study = study_from(study, **settings)
    if settings.get("file"):
        raise InputError("file: the table is already read; give these options to read_table")
    return study_of_table(frame, study)


def _run_candidates(plan: Plan, pool: TaskPool) -> tuple[Trial, list[Trial], tuple[Standing, ...]]:
    """The baseline's trial, those that compete, and any leaderboard by leave-one-out.

    With `prune`, the last trial is the pruned refit of the best of the others.
    """
    specs, loo_leaderboard = plan.specs, tuple[Standing, ...]()
    if plan.study.validation.method == "loo":
        winner, loo_leaderboard = _leave_one_out(plan, pool)
        specs = [winner]
    run = partial(run_trials, data=plan.sample, splits=plan.splits, seed=plan.study.seed, pool=pool)
    found = run(list(dict.fromkeys([*plan.baselines, *specs])))
    baseline = best_trial(found[: len(plan.baselines)])
    trials = [trial for trial in found if trial.spec in specs]
    if not (plan.study.models or plan.study.preset):
        # The baseline may win by default; when the analyst names models, one of them does.
        trials.insert(0, baseline)
    if plan.study.prune:
        best = Choice(trials, baseline, plan.sample, plan.splits, 1).members[0][0].spec
        trials += run([_pruned(best)])
    return baseline, trials, loo_leaderboard


def _pruned(spec: ModelSpec) -> ModelSpec:
    return replace(spec, name=spec.name + PRUNED, pruned=True)


def _leave_one_out(plan: Plan, pool: TaskPool) -> tuple[ModelSpec, tuple[Standing, ...]]:
    """The candidate with the largest LOO MLPD, as in the thesis, and all their standings."""
    data, study = plan.sample, plan.study
    # One row of each person: their other rows would give the left-out one away.
    rng = np.random.default_rng(study.seed)
    order = rng.permutation(len(data))
    rows = np.sort(order[np.unique(data.people[order], return_index=True)[1]])
    data = data.take(rows).sample(_LOO_ROWS, rng)
    found = run_leave_one_out([*plan.baselines, *plan.specs], data, study.seed, pool)
    reference, trials = best_trial(found[: len(plan.baselines)]), found[len(plan.baselines) :]
    everyone = [Split(np.arange(len(data)), np.arange(len(data)))]
    best = best_trial(trials)
    if study.prune and not best.failure:
        trials += run_leave_one_out([_pruned(best.spec)], data, study.seed, pool)
    choice = Choice([best], reference, data, everyone, 1, also_listed=trials)
    return best.spec, choice.standings(best.spec.name)[1]


def _fit_choice(
    plan: Plan, fitter: Fitter, trials: list[Trial], baseline: Trial
) -> tuple[Model, Choice]:
    """Fit the choice to all rows. A member that fails there is struck out, and we choose again."""
    while True:
        choice = Choice(trials, baseline, plan.sample, plan.splits, plan.max_members)
        models = []
        for trial, _ in choice.members:
            try:
                fit = fit_candidate(fitter, trial.spec, estimates=True)
            except FitError as error:
                trials = [replace(t, failure=str(error)) if t is trial else t for t in trials]
                break
            models.append(fit.model)
        else:
            return stack(models, np.array([weight for _, weight in choice.members])), choice


def _any_effect(plan: Plan, fitter: Fitter, choice: Choice) -> float:
    """The probability that the predictors matter at all, judged on the plan's sample."""
    if len(plan.sample) < len(plan.design.data):
        fitter = Fitter(Design(plan.sample, plan.study.fitting, plan.study.seed))
    return sum(
        weight * chance_of_any_effect(fitter, trial.spec) for trial, weight in choice.members
    )


def _explain(model: Model, plan: Plan, any_effect: float) -> Explanation:
    data, seed = plan.design.data, plan.study.seed
    comparisons = average_comparisons(model, data, seed)
    return Explanation(
        replace(model, comparisons=comparisons.summaries),
        response_curves(model, data, seed),
        select_variables(model, comparisons, any_effect),
    )
