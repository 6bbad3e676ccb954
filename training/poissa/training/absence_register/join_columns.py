"""Which column is the person in each table. A wrong choice gives absence to the wrong people."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.text import words
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Columns
from poissa.training.data.identifiers import may_number_rows, names_person_id

_MANY_SPELLS = 20  # among this many, someone is all but sure to have two


def with_join_columns(answers: Fields, register: Fields) -> Columns:
    """The columns, with the person named in both tables; InputError unless that is certain."""
    given = answers.columns
    theirs = {words(name) for name in register.frame.columns}
    shared = [
        name
        for name in answers.frame.columns
        if words(name) in theirs
        and not may_number_rows(name)
        and (
            words(name) == words(given.register_id) if given.register_id else names_person_id(name)
        )
    ]
    columns = replace(given, id=shared[0]) if given.id is None and len(shared) == 1 else given
    answers, register = replace(answers, columns=columns), replace(register, columns=columns)
    of_answers, other = answers.require("id"), register.require("register_id")
    ids, absentees = answers.frame[of_answers], register.frame[other]
    if given.id is None and may_number_rows(of_answers):
        # A row counter is the person only if the register calls it the same, and has no rival.
        rivals = _rivals(answers, of_answers) or _holding(answers, of_answers, absentees)
        if rivals or (_counts_rows(ids) and not may_number_rows(other)):
            raise _doubt(answers, of_answers, rivals, "--id")
    if given.register_id is None and may_number_rows(other):
        rivals, rows = _rivals(register, other), len(absentees)
        unique = absentees.is_unique and (rows >= _MANY_SPELLS or _counts_rows(absentees, 3))
        if rivals or unique:
            raise _doubt(register, other, rivals, "--register-id-column")
    return replace(columns, id=of_answers)


def _rivals(table: Fields, column: str) -> list[str]:
    return [name for name in table.frame.columns if name != column and names_person_id(name)]


def _holding(table: Fields, column: str, ids: pd.Series) -> list[str]:
    """Other columns that differ for nearly every row, and hold most of the register's ids."""
    if not _counts_rows(table.frame[column]):
        return []
    some = pd.Series(ids.dropna().unique()[:1000]).astype(str)
    return [
        str(name)
        for name, cells in table.frame.items()
        if name != column
        and cells.iloc[:1000].nunique() > 0.9 * min(len(cells), 1000)
        and some.isin(cells.astype(str)).mean() > 0.5
    ]


def _counts_rows(ids: pd.Series, at_least: int = 2) -> bool:
    """Whether the values go 1, 2, 3, ... in the order of the rows, with few gaps."""
    text = ids.iloc[:1000].astype(str)
    unpadded = text.mask(text.str.match(r"0\d"))  # no counter writes 0041
    steps = np.diff(pd.to_numeric(unpadded, errors="coerce").to_numpy(float))
    return len(ids) >= at_least and bool((steps > 0).all() and np.median(steps) == 1)


def _doubt(table: Fields, column: str, rivals: list[str], flag: str) -> InputError:
    others = f"; choose among {[column, *rivals]}" if rivals else ""
    return InputError(
        f"{table.label}: column {column} may number the rows and not the people{others}. "
        f"Name the person's column with {flag}"
    )
