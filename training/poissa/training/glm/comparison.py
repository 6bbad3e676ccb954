"""Every family on every set of predictors, and the choice among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame
from poissa.model.arrays import one_blas_thread
from poissa.model.privacy import MIN_PEOPLE
from poissa.training.data.dependence_columns import without_group_columns
from poissa.training.data.prepared import study_of_table
from poissa.training.glm.clusters import read_clusters
from poissa.training.glm.fitter import GlmFitter
from poissa.training.glm.matrix import ModelMatrix, model_matrix
from poissa.training.glm.results import INTERCEPT, Finding, GlmFit, GlmTable
from poissa.training.study import Study, study_from
from poissa.training.study.schema import require_study

COUNT_FAMILIES = ("poisson", "negbin", "hurdle-poisson", "hurdle-negbin", "zip", "zinb")
# A study file that is shared with `train` may hold these.
_OF_TRAINING = ("models", "preset", "prune", "max_questions", "validation", "fitting")
_OFFERED = (*COUNT_FAMILIES, "bernoulli")


def fit_glms(
    frame: pd.DataFrame,
    study: Study | None = None,
    *,
    families: Sequence[str] = COUNT_FAMILIES,
    **settings: Any,
) -> GlmTable:
    """Fit generalised linear models to the complete rows, by maximum likelihood.

    Args:
        frame: A row for each observation.
        study: The columns' roles and types.
        families: The families to fit and compare by AIC.
        settings: Keys of the study file, such as `response`, which override `study`.

    Example:
        >>> table = fit_glms(frame, response="absence_days", families=["poisson", "negbin"])
        >>> table.best.family
        'negbin'
    """
    require_frame(frame)
    if study is not None:
        require_study(study)
    families = list(dict.fromkeys(families))
    if not families or not set(families) <= set(_OFFERED):
        raise InputError(f"family: choose from {', '.join(_OFFERED)}")
    study = study_from(study, **settings)
    study.refuse("glm", "errors", *filter(settings.__contains__, _OF_TRAINING))
    idle = [key for key in study.model_dump(exclude_defaults=True) if key in _OF_TRAINING]
    notes = [f"The study's {', '.join(idle)} apply to train, and not here."] if idle else []
    study = study_of_table(frame, study)
    matrix = model_matrix(frame, without_group_columns(study))
    if clusters := read_clusters(frame, matrix, study):
        notes.append(f"Intervals are clustered by {' and '.join(clusters)}.")
    fits: list[GlmFit] = []
    # Trial steps may overflow; the climb rejects them. Threads only slow matrices this narrow.
    with np.errstate(all="ignore"), one_blas_thread():
        for groups, predictors in _predictor_sets(matrix, study):
            chosen = np.array([term.predictor in predictors for term in matrix.terms], dtype=bool)
            fits += map(GlmFitter(matrix, chosen, groups, [*clusters.values()]).fit, families)
    best = _choose(fits)
    return GlmTable(
        response=matrix.response,
        rows=len(matrix.y),
        dropped_rows=len(frame) - len(matrix.y),
        predictors=tuple(matrix.groups),
        models=tuple(fits[-len(families) :]),
        increments=tuple(fits) if len(fits) > len(families) else (),
        best=best,
        notes=(*notes, *matrix.notes, *_notes(matrix, fits, best)),
    )


def _predictor_sets(
    matrix: ModelMatrix, study: Study
) -> list[tuple[tuple[str, ...] | None, set[str]]]:
    if not any(matrix.groups.values()):
        return [(None, set(matrix.groups))]
    names, steps = list(matrix.groups), study.growing_groups(list(matrix.groups.values()))
    return [(groups, {names[index] for index in used}) for groups, used in steps.items()]


def _comparable(fits: list[GlmFit]) -> list[GlmFit]:
    counts = [fit for fit in fits if fit.family != "bernoulli"]
    return [fit for fit in counts or fits if np.isfinite(fit.aic)]


def _choose(fits: list[GlmFit]) -> GlmFit | None:
    return min(_comparable(fits), key=lambda fit: (not _is_readable(fit), fit.aic), default=None)


def _is_readable(fit: GlmFit) -> bool:
    """Whether it has one answer. A few separated levels leave the other ratios sound."""
    findings = {problem.finding for problem in fit.problems}
    if findings & {Finding.SEVERAL_OPTIMA, Finding.NOT_CONVERGED}:
        return False
    slopes = [c for c in fit.coefficients if c.term.predictor != INTERCEPT]
    return Finding.SEPARATION not in findings or all(
        np.mean([np.isfinite(c.estimate) for c in slopes if c.part == part]) >= 0.5
        for part in {c.part for c in slopes}
    )


def _notes(matrix: ModelMatrix, fits: list[GlmFit], best: GlmFit | None) -> list[str]:
    notes = []
    families = {fit.family for fit in fits}
    if matrix.log_exposure is not None and families - {"poisson", "negbin"}:
        notes.append("Exposure is a log offset on the count parts; the zero parts do not use it.")
    if "bernoulli" in families and len(families) > 1:
        notes.append("bernoulli fits only whether there is absence: its AIC is not comparable.")
    if rare := dict.fromkeys(term.predictor for term in matrix.terms if term.rare):
        notes.append(
            f"Ratios that rest on fewer than {MIN_PEOPLE} people are fitted but not shown, "
            f"in {', '.join(rare)}."
        )
    if best and any(fit.aic < best.aic for fit in _comparable(fits)):
        notes.append("A fit with a lower AIC was passed over: it has no single, finite answer.")
    return notes
