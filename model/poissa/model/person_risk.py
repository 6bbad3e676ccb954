"""One person's chance of long absence, and the answers that move it most."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame
from poissa.invitations import Risk
from poissa.model.answers import Answers, find_column, row_number, take_rows
from poissa.model.arrays import Array
from poissa.model.forecast import Request
from poissa.model.history.features import HISTORY_COLUMNS, OBSERVED, PREVIOUS
from poissa.model.model import Model, require_model
from poissa.model.observed import require_column
from poissa.model.questionnaire import Flag, Question
from poissa.model.unit_forecasts import outcome_in_words
from poissa.text import fold

_SHOWN_REASONS = 3
_LEAST_CHANGE = 0.02  # as a share of the chance; a smaller one is no reason
_HISTORY = "Earlier absence"
_TOLD_HISTORY = PREVIOUS, "spell_rate_3y", "longest_spell_days", "open_spell_days"


@dataclass(frozen=True, repr=False)
class Reason:
    """An association, not a cause."""

    question: str  # its label
    answer: str
    reference_answer: str
    reference_chance: float  # with that answer in place of the person's
    details: str = ""  # of the history, which has no one answer


@dataclass(frozen=True, repr=False)
class PersonRisk:
    """Health data about one person, so its repr shows none of it."""

    person: str
    outcome: str  # what the model forecasts, in words
    days: int  # the chances are of this many or more
    event: str  # what the chances are of, if the model has no days
    chance: float
    overall_chance: float  # of anyone with the same time at risk
    median_days: float  # this and the next are NaN if the model has no days
    q90_days: float
    reasons: tuple[Reason, ...]  # the largest first
    unanswered: tuple[str, ...]
    unusual: tuple[str, ...]  # answers beyond those that the model learned from
    cause: str  # " with diagnosis F", if only such absence counts
    part_year: str  # the time at risk, if that is well short of the usual
    learned: bool | None  # from the answers, by validation; None if the model had none


def explain_person(
    model: Model, frame: pd.DataFrame, person: object, *, id_column: str | None = None
) -> PersonRisk:
    """One person's chance of 30 or more days, or of a yes-or-no model's outcome, and why.

    Args:
        model: A model of absence.
        frame: A table with one row for the person.
        person: Their id.
        id_column: The column that holds it. By default, the model's.

    Example:
        >>> risk = explain_person(model, frame, frame["employee_id"][0])
        >>> risk.days, len(risk.reasons)
        (30, 3)
    """
    require_model(model)
    require_frame(frame)
    if not model.kind.served:
        raise InputError("this model has a continuous response, and forecasts no absence")
    questionnaire = model.questionnaire
    row = _row_of(frame, person, id_column or questionnaire.id_column)
    answers = model.reader.read_table(row)
    if answers.problems:
        raise InputError(f"row {row_number(row, 0)}, {answers.problems[0]}")
    days = Risk.parse(None, questionnaire.response.max_days).days or 1
    forecast = model.forecast(answers, Request((0.5, 0.9), ()))
    codes = forecast.answers.codes[0]
    chance = float(_chances(model, answers, answers.codes, days)[0])
    learned = model.validation.learned if model.validation else None
    titles, rules = questionnaire.titles, questionnaire.register
    event = rules.definition if rules and rules.outcome != "days" else "any absence"
    return PersonRisk(
        str(person),
        outcome_in_words(model, row),
        days,
        event if days == 1 else "",
        chance,
        _overall_chance(model, answers, days),
        float(forecast.quantiles[0, 0]),
        float(forecast.quantiles[0, 1]),
        () if learned is False else _reasons(model, answers, row, chance, days),
        tuple(title for title, code in zip(titles.values(), codes, strict=True) if np.isnan(code)),
        tuple(
            title
            for title, flag in zip(titles.values(), answers.flags[0], strict=True)
            if flag in (Flag.CLAMPED, Flag.POOLED)
        ),
        rules.cause if rules else "",
        _part_year(model, answers),
        learned,
    )


def _row_of(frame: pd.DataFrame, person: object, id_column: str | None) -> pd.DataFrame:
    """No error repeats the id."""
    if not id_column:
        raise InputError("the model was trained with no id; name the column of ids with --id")
    ids = require_column(frame, id_column).astype("str").fillna("").str.strip()
    rows = np.flatnonzero((ids == str(person).strip()) & (ids != ""))
    if not len(rows):
        raise InputError(f"column {id_column}: no row has this person's id")
    if len(rows) > 1:
        raise InputError(
            f"row {row_number(frame, rows[1])}, {id_column}: an earlier row has the same id; give "
            "a table with one row for each person, such as `poissa prepare --as-of DATE` makes"
        )
    return take_rows(frame, rows)


def _chances(model: Model, answers: Answers, codes: Array, days: int) -> Array:
    """For each row of `codes`, at the person's own time at risk."""
    copies = replace(answers.take(np.zeros(len(codes), dtype=np.intp)), codes=codes)
    forecasts = model.forecast(copies, Request((), (days,)))
    return forecasts.p_any if days == 1 else forecasts.p_at_least[:, 0]


def _overall_chance(model: Model, answers: Answers, days: int) -> float:
    # The baseline that release 0.1.0 stored has the wrong tail, and `fit` stores none.
    if model.baseline and model.validation and model.validation.baseline:
        return float(
            _chances(replace(model, components=model.baseline), answers, answers.codes, days)[0]
        )
    return float(_chances(model, answers, answers.codes + np.nan, days)[0])


def _reasons(
    model: Model, answers: Answers, row: pd.DataFrame, chance: float, days: int
) -> tuple[Reason, ...]:
    """The history counts as one answer, since its columns tell of the same spells."""
    questions, titles = model.questionnaire.questions, model.questionnaire.titles
    known = np.flatnonzero(~np.isnan(model.encoding.known_codes(answers.codes)[0])).tolist()
    history = [n for n in known if fold(questions[n].name) in HISTORY_COLUMNS]
    topics = [[n] for n in known if n not in history]
    # How long someone has been observed is no answer of theirs.
    history = [n for n in history if fold(questions[n].name) != OBSERVED]
    topics += [history] if history else []
    if not topics:
        return ()
    changed = np.repeat(answers.codes, len(topics), axis=0)
    for codes, topic in zip(changed, topics, strict=True):
        codes[topic] = model.reference_codes[topic]
    chances = _chances(model, answers, changed, days)
    changes, reasons = np.abs(chances - chance), []
    for index in np.argsort(-changes, kind="stable")[:_SHOWN_REASONS]:
        if changes[index] < max(_LEAST_CHANGE * chance, 1e-6):
            break
        topic, changed_chance = topics[index], float(chances[index])
        given = {n: _answer(questions[n], answers.codes[0, n], row) for n in topic}
        if len(topic) == 1:
            question = questions[topic[0]]
            usual = _answer(question, question.reference, None)
            usual = usual if question.levels else f"the typical {usual}"
            reasons.append(Reason(titles[question.name], given[topic[0]], usual, changed_chance))
        else:
            told = [n for n in topic if questions[n].name in _TOLD_HISTORY] or topic
            told = [n for n in told if answers.codes[0, n]] or told[:1]
            listed = ". ".join(f"{titles[questions[n].name]}: {given[n]}" for n in told)
            reasons.append(Reason(_HISTORY, "", "a typical history", changed_chance, listed))
    return tuple(reasons)


def _answer(question: Question, code: float, row: pd.DataFrame | None) -> str:
    """A number as it was given, since its code may have been moved to the model's bounds."""
    if question.levels:
        return question.levels[int(code)]
    if row is not None and (column := find_column(row, question.name)) is not None:
        given = question.recode(column.iloc[0])[0]
        code = code if np.isnan(given) else given
    return f"{round(code, 1 if abs(code) >= 1 else 2):,.10g}"


def _part_year(model: Model, answers: Answers) -> str:
    exposure = model.questionnaire.exposure
    if exposure is None or answers.exposure is None:
        return ""
    short = answers.exposure[0] < 0.9 * exposure.reference
    return (
        f"{exposure.name} is {answers.exposure[0]:g}, against a usual {exposure.reference:g}"
        * bool(short)
    )
