"""A new table, read by a fitted model's own rules."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model import Model
from poissa.model.answers import find_column, row_number, take_rows
from poissa.model.arrays import Array
from poissa.model.history.rules import YEAR
from poissa.model.history.table_note import NOTE_COLUMN, read_note
from poissa.model.observed import read_days, read_numbers, refuse_rows, require_column
from poissa.model.privacy import count_people
from poissa.training.data.dataset import Dataset
from poissa.training.data.fingerprint import fingerprint, unordered_fingerprint
from poissa.training.data.identifiers import names_person_id, number_people
from poissa.training.data.prepared import unseen_years
from poissa.training.data.sentinels import find_sentinels
from poissa.training.evaluation.new_table import require_outcome
from poissa.training.updating.labels import groupings_of, with_new_labels

MIN_UPDATE_PEOPLE = 50
_CHECKED_YEARS = 30


def read_new_rows(
    parent: Model, frame: pd.DataFrame, id_column: str | None
) -> tuple[Model, Dataset]:
    """The parent as it reads this table, new labels included, and the rows to learn from."""
    response, exposure = parent.questionnaire.response, parent.questionnaire.exposure
    notes: list[str] = []
    days = _read_days(parent, frame, notes)
    usable = ~np.isnan(days)
    if not usable.all():
        notes.append(f"Left out {np.sum(~usable):,} rows with no {response.name}.")
    if exposure:
        time_at_risk = read_numbers(frame, exposure.name)
        if exposure.in_days:
            too_many = days > np.ceil(time_at_risk)
            refuse_rows(frame, too_many, response.name, f"more days than {exposure.name}")
        if (idle := (time_at_risk == 0) & (days == 0)).any():
            notes.append(f"Left out {idle.sum():,} rows with no time at risk.")
        usable &= ~idle
    parent, usable = _unseen_years(parent, frame, usable, notes)
    positions = np.flatnonzero(usable)
    frame, y = take_rows(frame, positions), days[positions].astype(np.intp)
    people = _people(parent, frame, id_column, notes)
    if (headcount := count_people(people)) < MIN_UPDATE_PEOPLE:
        raise InputError(
            f"an update needs at least {MIN_UPDATE_PEOPLE} people with a known {response.name}, "
            f"and the table has {headcount}; until then, use the model as it is"
        )
    parent.kind.check_headcount(y, people, response.name)
    _refuse_seen_rows(parent, frame, y)
    parent = with_new_labels(parent, frame, people, notes)
    answers = parent.reader.read_table(frame)
    if answers.problems:
        first, others = min(answers.problems), len(answers.problems) - 1
        raise InputError(
            f"row {row_number(frame, first)}, {str(answers.problems[first]).rsplit(';', 1)[0]}"
            + (f" ({others:,} more rows are refused)" if others else "")
            + "; write it as in the training table, or leave the cell empty"
        )
    data = Dataset(parent.questionnaire, answers, parent.kind, y, people, positions, tuple(notes))
    return parent, replace(data, dependence=groupings_of(parent, answers))


def tables_learned(model: Model) -> tuple[str, ...]:
    """The fingerprints of every table that a model or its ancestors learned from."""
    return (*(model.parent.tables if model.parent else ()), *filter(None, [model.fingerprint]))


def _read_days(parent: Model, frame: pd.DataFrame, notes: list[str]) -> Array:
    require_outcome(parent, frame)
    response, note = parent.questionnaire.response, read_note(find_column(frame, NOTE_COLUMN))
    recorded = read_numbers(frame, response.name, response.missing_codes)
    for found in () if note else find_sentinels(recorded):
        if found.clear and found.code > 9 and (found.heaped or found.code > response.max_days > 1):
            cause = f"{found.code} looks like a code, not days; replace it, or empty the cell"
            refuse_rows(frame, recorded == found.code, response.name, cause)
    if parts := np.count_nonzero(recorded % 1 > 0):
        notes.append(f"{response.name}: rounded part days in {parts:,} rows, with halves up.")
    days = read_days(frame, response)
    cause = f"more than the model's max_days ({response.max_days}); correct it, or train anew"
    refuse_rows(frame, days > response.max_days, response.name, cause)
    return days


def _unseen_years(
    parent: Model, frame: pd.DataFrame, usable: Array, notes: list[str]
) -> tuple[Model, Array]:
    """The rows that would not count twice, and the parent with its period extended to them."""
    register = parent.questionnaire.register
    if not (register and register.years) or find_column(frame, YEAR) is None:
        return parent, usable
    years, (first, last) = read_numbers(frame, YEAR), register.years
    later = unseen_years(frame, usable, last, notes)
    if not (years[later] > last).any():
        return parent, usable
    register = replace(register, years=(first, int(years[later].max())))
    return replace(parent, questionnaire=replace(parent.questionnaire, register=register)), later


def _people(parent: Model, frame: pd.DataFrame, named: str | None, notes: list[str]) -> Array:
    if named:
        return number_people(require_column(frame, named))
    stored = parent.questionnaire.id_column
    for name in filter(None, (stored, *filter(names_person_id, map(str, frame.columns)))):
        if (ids := find_column(frame, name)) is not None:
            if name != stored:
                notes.append(f"Took {ids.name} as the id of each person; if it is not, give --id.")
            return number_people(ids)
    if stored:
        raise InputError(f"the table has no column named {stored}; name each row's person: --id")
    return np.arange(len(frame))


def _refuse_seen_rows(parent: Model, frame: pd.DataFrame, y: Array) -> None:
    """The whole table, or a register's years up to or from any one, may have been learned."""
    answers, seen = parent.reader.read_table(frame), set(tables_learned(parent))
    years = np.zeros(len(y))
    if parent.questionnaire.register and find_column(frame, YEAR) is not None:
        years = np.nan_to_num(read_numbers(frame, YEAR))
    edges = np.unique(years)[-_CHECKED_YEARS:]
    for inside in (*(years <= edge for edge in edges), *(years >= edge for edge in edges[1:])):
        table = parent.questionnaire.names, answers.take(np.flatnonzero(inside)), y[inside]
        # The registry's digest, which is all that release 0.1.0 kept, depends on the rows' order.
        if seen & {unordered_fingerprint(*table), fingerprint(*table)}:
            raise InputError(
                "the model has already learned from this table; an update needs new rows"
            )
