"""A stored model, and perhaps a rival, against a table whose days are known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame
from poissa.invitations import Capacity, Risk
from poissa.model import Model
from poissa.model.answers import Answers, find_column, recode_column
from poissa.model.arrays import Array
from poissa.model.history.features import PREVIOUS
from poissa.model.history.table_note import NOTE_COLUMN
from poissa.model.model import require_model
from poissa.model.observed import read_days, read_numbers, refuse_rows, require_column
from poissa.model.privacy import MIN_PEOPLE, enough_people
from poissa.model.questionnaire import Question
from poissa.model.summary import is_clear_gain
from poissa.reprs import brief_repr
from poissa.text import fold
from poissa.training.analysis.sharing import number_labels, period_column
from poissa.training.data.fingerprint import fingerprint, unordered_fingerprint
from poissa.training.data.identifiers import names_person_id, number_people
from poissa.training.data.prepared import require_same_outcome, unseen_years
from poissa.training.evaluation.evidence import THRESHOLDS, Evidence, gather_evidence
from poissa.training.evaluation.groups import (
    Subgroups,
    contract_columns,
    group_answers,
    group_column,
    usual_columns,
)
from poissa.training.evaluation.invitations import InvitationPlan
from poissa.training.evaluation.rows import (
    RowScores,
    ScoredRows,
    score,
    score_baseline,
    scored_rows,
)
from poissa.training.evaluation.totals import BackTest, back_test
from poissa.training.selection.paired import Difference, PairedComparer

MAX_THRESHOLDS = MAX_BREAKDOWNS = 12


@dataclass(frozen=True)
class Rivalry:
    """The rival's scores on the same rows. A positive gain favours the model over the rival."""

    mlpd: float
    rps: float
    mlpd_gain: Difference
    rps_gain: Difference


@brief_repr
@dataclass(frozen=True)
class Evaluation:
    evidence: Evidence
    no_response: int  # rows
    refused: int  # rows with a response that either model refuses
    refusals: dict[str, int]  # those rows, by cause
    against: Rivalry | None
    notes: tuple[str, ...]
    totals: tuple[BackTest, ...]  # for each column of `by`
    training_table: bool  # whether the model was trained on just these rows
    learned: bool | None  # from the answers, by its validation or this table; None if unknown
    outcome: str  # what a model of a register forecasts, in words
    baseline_is_best: bool  # of the models without predictors; release 0.1.0 stored a simpler one


def evaluate(
    model: Model,
    frame: pd.DataFrame,
    *,
    against: Model | None = None,
    by: Sequence[str] | None = None,
    thresholds: Sequence[int] | None = None,
    id_column: str | None = None,
    invite: str | int | None = None,
    invite_by: str | None = None,
    seed: int = 0,
) -> Evaluation:
    """Score a model on rows that it was not trained on.

    Args:
        model: The model to score.
        frame: The model's predictors and its response.
        against: A rival model. Every figure is then for the rows that both accept.
        by: Columns to break the figures down by, and to back-test total days by. By default,
            the figures are broken down by any that hold sex or age.
        thresholds: For each k, judge the forecasts of k days or more.
        id_column: The column that names the person. By default, the model's.
        invite: A percentage such as "8%", or a count: judge inviting that many, in each year.
        invite_by: The forecast column that ranks people. By default `p_ge_30`.
        seed: Seeds the bootstrap and the randomised interval checks.

    Example:
        >>> new_rows = simulate_cohort(200, seed=2)
        >>> evaluate(model, new_rows).evidence.overall.rows
        200
    """
    require_model(model)
    require_frame(frame)
    if against is not None:
        require_model(against, "against")
    models = [model, against] if against else [model]
    last_day = min(each.questionnaire.response.max_days for each in models)
    thresholds = _checked_thresholds(thresholds, last_day)
    capacity, risk = (
        None if invite is None else Capacity.parse(invite),
        Risk.parse(invite_by, last_day),
    )
    if invite_by and not capacity:
        raise InputError("invite by: also say how many to invite, such as --invite 8%")
    columns = _group_columns(frame, by)
    notes: list[str] = []
    people = _people(frame, models, id_column, notes)
    read = [_read(each, frame) for each in models]
    days = read[0][1]
    capped = [np.minimum(observed, last_day) for _, observed in read]
    if not np.array_equal(capped[0], capped[-1], equal_nan=True):
        raise InputError("the two models forecast different responses, so they cannot be compared")

    known = ~np.isnan(days)
    no_response = int(np.sum(~known))
    registers = filter(None, (each.questionnaire.register for each in models))
    if learned_years := [year for rules in registers for year in rules.years]:
        known = unseen_years(frame, known, max(learned_years), notes)
    problems = {**read[-1][0].problems, **read[0][0].problems}
    refusals = Counter(
        str(problem).rsplit(";", 1)[0] for position, problem in problems.items() if known[position]
    )
    used = np.flatnonzero(known & read[0][0].accepted & read[-1][0].accepted)
    if not enough_people(people[used]):
        commonest = "".join(f"; rows were refused for {c}" for c, _ in refusals.most_common(1))
        name = model.questionnaire.response.name
        raise InputError(
            f"evaluation needs at least {MIN_PEOPLE} people with a known {name}{commonest}"
        )
    response = model.questionnaire.response
    if (read_numbers(frame, response.name, response.missing_codes) % 1 > 0).any():
        notes.append("Part days were rounded, with halves up.")
    if last_day > 1 and (days[used] > last_day).any():
        notes.append(f"Forecasts end at {last_day} days, so longer absences count as that many.")
    if last_day < model.questionnaire.response.max_days and last_day == 1:
        notes.append("The other model forecasts only any absence, so both are judged on that.")

    answers, y = read[0][0].take(used), capped[0][used].astype(np.intp)
    # The last chance is the one that invitations rank by.
    scores, expected = score(model, answers, y, [*thresholds, risk.days or 1], last_day)
    risks = scores.chances[-1] if risk.days else scores.mean_days
    scores = RowScores(scores.table[:-1])
    baseline = None
    if model.baseline:
        baseline = score_baseline(model, model.baseline, answers, y, thresholds, last_day)
    else:
        notes.append("The model was stored with no baseline to compare it with.")
    rows = scored_rows(y, people[used], scores, baseline, seed)
    rivalry = None
    if against:
        rivalry = _rivalry(rows, score(against, read[1][0].take(used), y, (), last_day)[0], seed)
    groupings = [_grouping(model, answers, column.iloc[used], rows.people) for column in columns]
    plan = None
    if capacity:
        names = list(map(str, frame.columns))
        others = {fold(name): name for name in (*usual_columns(names), *contract_columns(names))}
        for column in columns:
            others.pop(fold(column.name), None)
        has_history = find_column(frame, PREVIOUS) is not None
        plan = InvitationPlan(
            capacity,
            risk,
            risks,
            _previous_days(model, frame)[used] if has_history else None,
            number_labels(frame, period_column(frame), used),
            [_grouping(model, answers, frame[n].iloc[used], rows.people) for n in others.values()],
        )
    evidence = gather_evidence(rows, expected, thresholds, groupings, seed, plan)
    totals = []
    if by and 1 < last_day == model.questionnaire.response.max_days:
        periods = number_labels(frame, period_column(frame), used)
        for grouping, breakdown in zip(groupings, evidence.breakdowns, strict=True):
            if not breakdown.hidden:
                totals.append(back_test(model, answers, y, rows.people, periods, grouping))
    if against and _is_training_table(against, *read[1]):
        notes.append("The rival was trained on this table, so its scores are too good.")
    seen = _is_training_table(model, *read[0])
    best = last_day == 1 or bool(model.validation and model.validation.baseline)
    return Evaluation(
        evidence,
        no_response,
        refusals.total(),
        dict(refusals.most_common()),
        rivalry,
        tuple(notes),
        tuple(totals),
        training_table=seen,
        learned=_learned(model, None if seen else evidence.overall.mlpd_gain, best),
        outcome=rules.definition if (rules := model.questionnaire.register) else "",
        baseline_is_best=best and bool(model.baseline),
    )


def _previous_days(model: Model, frame: pd.DataFrame) -> Array:
    """Last year's days, whether or not the model uses them; NaN where they are no number."""
    asked = (each for each in model.questionnaire.questions if fold(each.name) == PREVIOUS)
    question = Question(
        PREVIOUS, "numeric", missing_codes=sum((q.missing_codes for q in asked), ())
    )
    return recode_column(question, require_column(frame, PREVIOUS))[0]


def _is_training_table(model: Model, answers: Answers, days: Array) -> bool:
    rows = np.flatnonzero(answers.accepted & ~np.isnan(days))
    table = model.questionnaire.names, answers.take(rows), days[rows]
    # The registry's digest, which is all that release 0.1.0 kept, depends on the rows' order.
    return model.fingerprint in (unordered_fingerprint(*table), fingerprint(*table))


def _learned(model: Model, fresh_gain: Difference | None, baseline_is_best: bool) -> bool | None:
    if not model.validation:
        return None
    if not baseline_is_best:
        # A gain over a simpler baseline may all be due to a better-shaped distribution.
        return None if model.validation.learned else False
    shown_here = fresh_gain is not None and is_clear_gain(fresh_gain.mean, fresh_gain.se)
    return model.validation.learned or shown_here


def _checked_thresholds(thresholds: Sequence[int] | None, last_day: int) -> list[int]:
    if thresholds is None:
        return [days for days in THRESHOLDS if days <= last_day]
    if len(thresholds) > MAX_THRESHOLDS:
        raise InputError(f"ask for at most {MAX_THRESHOLDS} thresholds")
    if not all(1 <= days <= last_day and days == int(days) for days in thresholds):
        allowed = f"whole days from 1 to {last_day}" if last_day > 1 else "any absence alone"
        raise InputError(f"thresholds: the model forecasts {allowed}")
    return sorted({int(days) for days in thresholds})


def _group_columns(frame: pd.DataFrame, by: Sequence[str] | None) -> list[pd.Series]:
    names = usual_columns(list(map(str, frame.columns))) if by is None else by
    if len(names) > MAX_BREAKDOWNS:
        raise InputError(f"group by at most {MAX_BREAKDOWNS} columns")
    return [require_column(frame, name) for name in {fold(name): name for name in names}.values()]


def _people(frame: pd.DataFrame, models: list[Model], named: str | None, notes: list[str]) -> Array:
    if named:
        return number_people(require_column(frame, named))
    stored = [each.questionnaire.id_column for each in models if each.questionnaire.id_column]
    for name in (*stored, *filter(names_person_id, map(str, frame.columns))):
        if (ids := find_column(frame, name)) is not None:
            return number_people(ids)
    if stored:
        notes.append(f"The table has no {stored[0]}, so each row counts as a different person.")
    return np.arange(len(frame))


def require_outcome(model: Model, frame: pd.DataFrame) -> None:
    """Refuse a table from `prepare` that has no outcome yet, or another than the model's."""
    name = model.questionnaire.response.name
    if find_column(frame, name) is None and {NOTE_COLUMN, "as_of"} <= set(map(fold, frame.columns)):
        raise InputError(
            f"this is a table to forecast from, so it has no {name}; for the years that have "
            "ended, run `poissa prepare` with --every-year in place of --as-of"
        )
    require_same_outcome(frame, model.questionnaire.register)


def _read(model: Model, frame: pd.DataFrame) -> tuple[Answers, Array]:
    require_outcome(model, frame)
    response, exposure = model.questionnaire.response, model.questionnaire.exposure
    days, answers = read_days(frame, response), model.reader.read_table(frame)
    if exposure and exposure.in_days and answers.exposure is not None:
        impossible = answers.accepted & (days > np.ceil(answers.exposure))
        refuse_rows(frame, impossible, response.name, f"more days than {exposure.name}")
    return answers, days


def _grouping(model: Model, answers: Answers, column: pd.Series, people: Array) -> Subgroups:
    """Rows grouped by a column. A predictor keeps the model's levels and missing codes."""
    for position, question in enumerate(model.questionnaire.questions):
        if fold(question.name) == fold(column.name) and not question.pools_other:
            return group_answers(question, answers.codes[:, position], people)
    return group_column(column, people)


def _rivalry(rows: ScoredRows, rival: RowScores, seed: int) -> Rivalry:
    comparer = PairedComparer(rows.people, seed)
    return Rivalry(
        float(rival.log_density.mean()),
        float(rival.rps.mean()),
        comparer.compare(rows.model.log_density - rival.log_density),
        comparer.compare(rival.rps - rows.model.rps),
    )
