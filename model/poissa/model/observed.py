"""The observed response of a table, checked."""

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import find_column, recode_column, row_number
from poissa.model.arrays import Array
from poissa.model.questionnaire import Question, Response


def refuse_rows(frame: pd.DataFrame, wrong: Array, column: str, cause: str) -> None:
    """Raise for the first wrong row, if there is one."""
    if count := np.count_nonzero(wrong):
        more = f" ({count - 1:,} more rows like it)" if count > 1 else ""
        row = row_number(frame, int(np.argmax(wrong)))
        raise InputError(f"row {row}, {column}: {cause}{more}")


def require_column(frame: pd.DataFrame, name: str) -> pd.Series:
    column = find_column(frame, name)
    if column is None:
        # The table's own names are not listed: with no header row they would be answers.
        raise InputError(f"the table has no column named {name}")
    return column


def read_numbers(frame: pd.DataFrame, name: str, missing_codes: tuple[str, ...] = ()) -> Array:
    """A numeric column, with NaN for its empty cells."""
    column = require_column(frame, name)
    if column.dtype.kind == "b":
        column = column.astype("Float64")
    numbers, flags = recode_column(Question(name, "numeric", missing_codes=missing_codes), column)
    refuse_rows(frame, flags > 0, name, "not a number")
    return numbers


def read_days(frame: pd.DataFrame, response: Response) -> Array:
    """Whole days as the model counts them, halves rounded up; NaN where they are not known."""
    days = read_numbers(frame, response.name, response.missing_codes)
    refuse_rows(frame, days < 0, response.name, "days cannot be negative")
    if response.any_only:
        return np.asarray(np.sign(np.floor(days + 0.5)))
    if response.rescaled_by:
        # Kahilakoski (2011), section 9.3.
        potential = read_numbers(frame, response.rescaled_by)
        unknown = np.isnan(days) | ((days == 0) & (potential == 0))
        wrong = ~(unknown | (potential > 0))
        refuse_rows(frame, wrong, response.rescaled_by, "must be a number above 0")
        potential = np.where(unknown, np.nan, potential)
        days = days * response.full_year / potential
    return np.floor(days + 0.5)
