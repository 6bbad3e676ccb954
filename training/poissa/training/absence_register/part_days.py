"""How much of a day a spell takes, and how two parts of one date combine."""

import numpy as np
import pandas as pd

from poissa.model.history.timeline import Absences, Flags, Floats, Ints
from poissa.text import words
from poissa.training.absence_register.dates import BLANK, MINUTES_A_DAY
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Rules

_NOON = MINUTES_A_DAY // 2
_WHOLE = ("", "no", "n", "false", "0", "ei", "e", "full", "full day", "whole day", "all day")
_HALF = ("yes", "y", "true", "1", "x", "kyllä", "k", "half", "half day")
_MORNING = ("am", "a m", "morning", "first half", "aamupäivä")
_AFTERNOON = ("pm", "p m", "afternoon", "second half", "iltapäivä")


def read_half_days(table: Fields, clock: Ints) -> tuple[Flags, Ints]:
    """Which spells are half days, and their (2, n) clock times once AM and PM are filled in."""
    column = table.find("half_day")
    text, positions = table.distinct(column)
    whole, half, morning, afternoon = (
        np.isin([words(cell) for cell in text], marks)[positions]
        for marks in (_WHOLE, _HALF, _MORNING, _AFTERNOON)
    )
    table.refuse(~(whole | half | morning | afternoon), column, "expected yes, no, AM or PM")
    clock = np.where(morning, [[0], [_NOON]], clock)
    return ~whole, np.where(afternoon, [[_NOON], [MINUTES_A_DAY]], clock)


def add_same_day(table: Fields, absences: Absences, clock: Ints, rules: Rules) -> Floats:
    """Each spell's level, with the parts of one date that do not overlap added up.

    Every such part gets the date's total, so the rule that a day counts at its largest share
    then gives that total.
    """
    periods = absences.periods
    level = periods.level.copy()
    rows = np.flatnonzero((periods.stop - periods.start == 1) & (level > 0) & (level < 1))
    keys = (periods.person, periods.start, absences.is_sickness, absences.from_hours)
    parts = pd.DataFrame({"level": level[rows], "first": clock[0, rows], "last": clock[1, rows]})
    parts["date"] = parts.groupby([key[rows] for key in keys]).ngroup()
    parts = parts.set_axis(rows)[parts["date"].duplicated(keep=False).to_numpy()]
    untimed = (parts["first"] == BLANK) | (parts["last"] <= parts["first"])
    unclear = untimed.groupby(parts["date"]).transform("any").astype(bool)
    if rules.same_day is None:
        table.refuse(
            np.isin(np.arange(len(level)), parts.index[unclear]),
            table.require("start"),
            "the person has several part days on this date; give --same-day add if they are "
            "separate, as a morning and an afternoon are, or --same-day largest for repeats",
        )
    # Without times, the parts are laid end to end or on top of one another.
    place = np.arange(len(parts)) * (rules.same_day == "add")
    parts["first"] = np.where(unclear, place, parts["first"])
    parts["last"] = np.where(unclear, place + 1, parts["last"])
    parts = parts.sort_values(["date", "first"])
    reached = parts.groupby("date")["last"].cummax().groupby(parts["date"]).shift(fill_value=0)
    stretch = (parts["first"] >= reached).cumsum().rename("stretch")
    total = parts.groupby(["date", stretch])["level"].max().groupby("date").sum()
    level[parts.index] = np.minimum(parts["date"].map(total), 1)
    return level
