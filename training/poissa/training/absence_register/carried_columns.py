"""The columns that pass from the questionnaire and the contracts into the table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.model.history.rules import PLANNED, POTENTIAL, RESPONSES, YEAR
from poissa.model.history.table_note import NOTE_COLUMN
from poissa.model.history.timeline import Ints
from poissa.model.questionnaire import level_key
from poissa.text import words
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.inputs import Inputs
from poissa.training.data.identifiers import may_number_rows
from poissa.training.data.levels import count_answers, tick_box_levels

_ADDED = {*map(words, (*RESPONSES.values(), PLANNED, POTENTIAL, *HISTORY_COLUMNS, NOTE_COLUMN))}


def carried_columns(inputs: Inputs, answer: Ints, contract: Ints | None) -> dict[str, pd.Series]:
    """Each row's answers and, given its contract, what that says. A contract is the more recent."""
    columns: dict[str, pd.Series] = {}
    if answers := inputs.answers:
        for name in _questions(answers, holds_employment=inputs.roster is None):
            spelled = _with_unticked(name, answers.frame[name], inputs.respondent)
            columns[_new_name(answers, name)] = _rows(spelled, answer)
    if (roster := inputs.roster) and contract is not None:
        for name in inputs.contracts.other_columns:
            asked = (known for known in columns if words(known) == words(name))
            columns[next(asked, _new_name(roster, name))] = _rows(roster.frame[name], contract)
    return columns


def stated_orders(columns: dict[str, pd.Series]) -> dict[str, tuple[str, ...]]:
    """The order of each ordinal column, which a CSV or Excel file would not keep."""
    return {
        name: tuple(map(str, column.dtype.categories))
        for name, column in columns.items()
        if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    }


def stated_labels(inputs: Inputs, columns: dict[str, pd.Series]) -> dict[str, str]:
    """Likewise the variable labels of an SPSS or Stata file."""
    tables = filter(None, (inputs.answers, inputs.roster))
    labels = (pair for table in tables for pair in table.frame.attrs.get("labels", {}).items())
    return {name: label for name, label in labels if name in columns}


def _questions(answers: Fields, holds_employment: bool) -> list[str]:
    """Dates are no predictors, and the end of employment is not known in time."""
    if not holds_employment:  # the names that the user gave belong to the other table
        unnamed = replace(
            answers.columns,
            employment_start=None,
            employment_end=None,
            planned_end=None,
            work_share=None,
        )
        answers = replace(answers, columns=unnamed)
    roles = ("id", "date", "employment_start", "employment_end", "planned_end", "work_share")
    dropped = set(map(answers.find, roles))
    # A row counter beside the id could be taken for the person in training.
    return [n for n in answers.frame.columns if n not in dropped and not may_number_rows(n)]


def _new_name(table: Fields, name: str) -> str:
    if words(name) in _ADDED:
        raise InputError(f"{table.label}: column {name} would be overwritten; rename it")
    return f"{table.label}_{name}" if words(name) == YEAR else name


def _with_unticked(name: str, column: pd.Series, person: Ints) -> pd.Series:
    """A tick box with its blanks spelled out, since a non-respondent's blank is no "no"."""
    some = column.dropna().iloc[:100]
    if not (column.hasnans and all(map(np.isscalar, some)) and 0 < some.nunique() <= 3):
        return column
    levels = tick_box_levels(name, column, count_answers(column, person, ()))
    if not levels:
        return column
    ticked = [cell for cell in column.dropna().unique() if level_key(cell) == level_key(levels[1])]
    return column.astype(object).mask(column.isin(ticked), levels[1]).fillna(levels[0])


def _rows(column: pd.Series, positions: Ints) -> pd.Series:
    """The cells at these positions, and an empty one for -1."""
    if column.dtype.kind in "iub" and (positions < 0).any():
        column = column.convert_dtypes()
    return pd.Series(column.array.take(positions, allow_fill=True), copy=False)
