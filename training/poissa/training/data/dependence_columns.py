"""Reading the columns that a study names under [random] and [errors]."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import AnswerReader, recode_column, take_rows
from poissa.model.arrays import Array
from poissa.model.observed import read_numbers, refuse_rows, require_column
from poissa.model.privacy import MIN_PEOPLE, enough
from poissa.model.questionnaire import OTHER, Flag, Question, Questionnaire, level_key
from poissa.text import fold
from poissa.training.data.dataset import Dataset
from poissa.training.data.dependence import Dependence, Grouping, Places
from poissa.training.data.levels import AnswerCounts, count_answers
from poissa.training.study import Study
from poissa.training.study.fitting import ErrorSettings


def without_group_columns(study: Study) -> Study:
    """The study of the ordinary predictors."""
    names = list(study.random)
    if study.errors and study.errors.within and study.predictors is None:
        names.append(study.errors.within)
    return study.model_copy(update={"exclude": (*study.exclude, *names)})


def with_dependence(data: Dataset, frame: pd.DataFrame, study: Study) -> Dataset:
    if not (study.random or study.errors):
        return data
    frame, schema, notes = take_rows(frame, data.positions), data.questionnaire, list(data.notes)
    if len({fold(name) for name in study.random}) < len(study.random):
        raise InputError("random: a column is listed twice")
    groupings, questions, unused = [], list(schema.questions), list(schema.unused)
    for key, settings in study.random.items():
        name = str(require_column(frame, key).name)
        groups, answers = read_groups(frame, name, data.people, study)
        if len(answers.keys) < 2:
            raise InputError(f"random.{name}: a random effect needs at least two groups")
        question = None
        if name != schema.id_column:
            question = _question(name, answers, study) if schema.id_column else None
            notes += _notes(name, answers, schema.id_column is not None)
            if question:
                questions.append(question)
            else:
                unused.append(name)
        slopes = tuple(dict.fromkeys(_slope(name, slope, schema) for slope in settings.slopes))
        position = len(questions) - 1 if question else None
        groupings.append(Grouping(name, settings, groups, position, slopes))
    places = None
    if study.errors:
        places = _read_places(frame, study.errors, data.people, study)
        asked = {fold(field.name) for field in replace(schema, questions=tuple(questions)).inputs}
        names = (*study.errors.coordinates, *filter(None, [study.errors.within]))
        unused += [name for name in names if fold(name) not in asked | set(map(fold, unused))]
    schema = replace(schema, questions=tuple(questions), unused=tuple(unused))
    return replace(
        data,
        questionnaire=schema,
        answers=AnswerReader(schema).read_table(frame),
        notes=tuple(notes),
        dependence=Dependence(tuple(groupings), places),
    )


def _missing_codes(name: str, study: Study) -> tuple[str, ...]:
    return tuple(level_key(code) for code in study.column(name).missing)


def read_groups(
    frame: pd.DataFrame, name: str, people: Array, study: Study
) -> tuple[Array, AnswerCounts]:
    """A person whose group is not given is a group of their own."""
    column, missing = require_column(frame, name), _missing_codes(name, study)
    if fold(name) in (fold(study.response), fold(study.exposure or "")):
        raise InputError(f"{name} is the response or the exposure; it cannot name groups")
    try:
        answers = count_answers(column, people, missing)
    except (TypeError, NotImplementedError):
        raise InputError(f"column {name}: holds lists or objects, not groups") from None
    every_group = Question(name, "categorical", tuple(answers.keys), missing_codes=missing)
    codes = recode_column(every_group, column)[0]
    return np.where(np.isnan(codes), len(answers.keys) + people, codes).astype(np.intp), answers


def _question(name: str, answers: AnswerCounts, study: Study) -> Question | None:
    large = np.flatnonzero((enough(answers.people)) & (np.array(answers.keys) != OTHER))
    if not len(large):
        return None
    question = Question(
        name,
        "categorical",
        (*(answers.spellings[index] for index in large), OTHER),
        reference=float(answers.people[large].argmax()),
        pools_other=True,
        missing_codes=_missing_codes(name, study),
    )
    if (reference := study.column(name).reference) is None:
        return question
    code, flag = question.recode(reference)
    if flag != Flag.OK or np.isnan(code):
        raise InputError(f"columns.{name}.reference: not a group of {MIN_PEOPLE} people or more")
    return replace(question, reference=code)


def _notes(name: str, answers: AnswerCounts, id_known: bool) -> list[str]:
    if not id_known:
        return [
            f"{name}: no group's own effect is stored, because without an id column a group's "
            "rows could all be one person's. Name the id to store them."
        ]
    if small := np.count_nonzero(~enough(answers.people)):
        return [
            f"{name}: {small:,} of {len(answers.keys):,} groups have fewer than {MIN_PEOPLE} "
            "people; their names and effects are not stored. Where they hold fewer than "
            f"{MIN_PEOPLE} people in all, their rows are left out, as the rest would tell of them."
        ]
    return []


def _slope(grouping: str, name: str, schema: Questionnaire) -> int:
    for index, question in enumerate(schema.questions):
        if fold(question.name) == fold(name) and question.kind != "categorical":
            return index
    raise InputError(
        f"random.{grouping}.slopes: {name} must be a numeric, ordinal or binary predictor"
    )


def _read_places(
    frame: pd.DataFrame, settings: ErrorSettings, people: Array, study: Study
) -> Places:
    coordinates = np.column_stack([_coordinate(frame, name) for name in settings.coordinates])
    series = np.zeros(len(frame), dtype=np.intp)
    if settings.within:
        series = read_groups(frame, settings.within, people, study)[0]
    if len(np.unique(np.column_stack([series, coordinates]), axis=0)) == len(np.unique(series)):
        raise InputError("errors.coordinates: the rows that may be correlated all have the same")
    return Places(settings, coordinates, series)


def _coordinate(frame: pd.DataFrame, name: str) -> Array:
    """Numbers as they are, and dates in days."""
    column = require_column(frame, name)
    if column.dtype.kind == "M" or column.dropna().astype(str).str.match(r"\d{4}-\d\d").any():
        dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
        values = ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    else:
        values = read_numbers(frame, name)
    cause = "correlated errors need a number, or a date such as 2026-01-31, in every row"
    refuse_rows(frame, ~(np.abs(values) < 1e100), name, cause)
    return values
