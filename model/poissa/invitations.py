"""Whom to invite: those with the highest risk, as many as there is capacity for."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame

LONG_ABSENCE_DAYS = 30
# Forecasts that differ only by rounding error must tie.
_DECIMALS = 11


@dataclass(frozen=True)
class Capacity:
    """How many can be invited: a percentage of the people, or a count."""

    amount: float
    percent: bool

    @classmethod
    def parse(cls, capacity: str | int) -> Self:
        text = "".join(str(capacity).split()).replace(",", ".")
        if re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?%", text) and 0 < float(text[:-1]) <= 100:
            return cls(float(text[:-1]), True)
        if re.fullmatch("[0-9]{1,9}", text) and int(text) > 0:
            return cls(int(text), False)
        raise InputError("invite: give a percentage such as 8%, or a number of people such as 120")

    def places(self, people: int) -> int:
        """Rounded down, since capacity is a limit."""
        places = self.amount * people / 100 if self.percent else self.amount
        return min(math.floor(places + 1e-9), people)

    def __str__(self) -> str:
        return f"{self.amount:g}%" if self.percent else f"{self.amount:,.0f}"


@dataclass(frozen=True)
class Risk:
    """What people are ranked by: the chance of `days` or more or, with None, the expected days."""

    days: int | None = LONG_ABSENCE_DAYS

    @classmethod
    def parse(cls, column: str | None, max_days: int) -> Self:
        """From the name of a forecast column, for a model whose forecasts end at `max_days`."""
        if column is None:
            return cls(next(days for days in (LONG_ABSENCE_DAYS, 10, 1) if days <= max_days))
        if column == "p_any":
            return cls(1)
        if max_days == 1:
            raise InputError("invite by: this model forecasts only one chance, p_any")
        if column == "mean_days":
            return cls(None)
        found = re.fullmatch("p_ge_([1-9][0-9]{0,5})", column)
        if not found or int(found[1]) > max_days:
            raise InputError(f"invite by: give mean_days, p_any, or p_ge_1 to p_ge_{max_days}")
        return cls(int(found[1]))

    @property
    def column(self) -> str:
        return {None: "mean_days", 1: "p_any"}.get(self.days, f"p_ge_{self.days}")

    @property
    def thresholds(self) -> tuple[int, ...]:
        """What a forecast must be asked for, to have the column."""
        return () if self.days in (None, 1) else (int(self.days or 0),)

    def __str__(self) -> str:
        if self.days is None:
            return "the expected days"
        return (
            "the forecast chance" if self.days == 1 else f"the chance of {self.days} or more days"
        )


def invite(
    forecasts: pd.DataFrame,
    capacity: str | int,
    *,
    by: str | None = None,
    id_column: str | None = None,
) -> pd.Series:
    """Whether to invite each row's person. A row with no forecast is neither invited nor counted.

    Args:
        forecasts: What `Model.predict` or `Client.predict` returned, with a row for each person.
        capacity: A percentage such as "8%", which is rounded down, or a number of people.
        by: The column to rank by. By default `p_ge_30`, or `p_any` if the model has no days.
        id_column: The column that names the person. With it, no one may have two rows, and the
            lots that are drawn between equal risks do not depend on the order of the rows.

    Example:
        >>> int(invite(model.predict(frame), "8%", id_column="employee_id").sum())
        32
    """
    require_frame(forecasts)
    limit = Capacity.parse(capacity)
    if by is None:
        has_days = "mean_days" in forecasts and forecasts["mean_days"].notna().any()
        by = Risk().column if has_days else "p_any"
    for name in filter(None, (by, id_column)):
        if name not in forecasts:
            raise InputError(f"the forecasts have no column named {name}")
    if forecasts[by].dtype.kind != "f":
        raise InputError(f"column {by}: not a forecast to rank by")
    risk = forecasts[by].to_numpy(dtype=float, na_value=np.nan).round(_DECIMALS)
    known = np.flatnonzero(~np.isnan(risk))
    if len(known) > 1 and np.ptp(risk[known]) == 0:
        raise InputError(f"everyone has the same {by}, so it cannot tell whom to invite")
    # A file is often sorted by unit or age, so its order must not break ties.
    lots = pd.util.hash_array(np.arange(len(risk)))
    if id_column:
        ids = forecasts[id_column].astype("str").fillna("").str.strip().to_numpy(dtype=object)
        _refuse_repeats(ids, forecasts.index, id_column)
        lots = np.where(ids == "", lots, pd.util.hash_array(ids))
    invited = np.zeros(len(risk), dtype=bool)
    invited[known[np.lexsort((lots[known], -risk[known]))[: limit.places(len(known))]]] = True
    return pd.Series(invited, forecasts.index, name="invite")


def _refuse_repeats(ids: np.ndarray, index: pd.Index, column: str) -> None:
    repeated = pd.Index(ids).duplicated() & (ids != "")
    if repeated.any():
        # Only a file's own numbering is shown: any other index could hold ids.
        row = index[repeated.argmax()] if index.name == "row" else repeated.argmax() + 1
        raise InputError(
            f"row {row}, {column}: an earlier row has the same id; list each person once"
        )
