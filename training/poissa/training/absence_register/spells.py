"""The register's rows as periods: their dates, their kind and their share of a day."""

from dataclasses import dataclass

import numpy as np

from poissa.errors import InputError
from poissa.model.history.timeline import NEVER, Absences, Flags, Floats, Ints, Periods
from poissa.training.absence_register.dates import BLANK, read_moments
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.part_days import add_same_day, read_half_days
from poissa.training.absence_register.settings import Rules
from poissa.training.absence_register.spell_types import read_diagnoses, sickness_rows
from poissa.training.absence_register.unused_columns import (
    check_spell_columns,
)


@dataclass(frozen=True)
class Spells:
    absences: Absences
    open_ended: int
    cut_by_clock: int  # spells whose times of day make them shorter than their dates
    sickness_types: tuple[str, ...]
    wanted: Flags  # the absences whose diagnosis counts towards the outcome
    has_chapters: bool


def read_spells(table: Fields, person: Ints, rules: Rules, working: Ints) -> Spells:
    """`working` counts the working days before each day."""
    start_column = table.require("start")
    if (end_column := table.find("end")) is None and table.find("days") is None:
        raise InputError(
            f"{table.label}: no column end; name yours with --end-column, or one of each spell's "
            "days with --days-column"
        )
    (start, written_end), clock = read_moments(table, [start_column, end_column], rules)
    hours, _ = table.numbers(table.find("hours"), "h")
    days, _ = table.numbers(table.find("days"), "d")
    if end_column is None:
        table.refuse((start != BLANK) & np.isnan(days), table.find("days"), "the days are missing")
        written_end = _last_days(start, days, working if rules.days == "working" else None)

    # A row with an id alone says that the register covers this person.
    dated = (start != BLANK) | (written_end != BLANK) | (hours > 0) | (days > 0)
    table.refuse(dated & (start == BLANK) | (start == NEVER), start_column, "no start date")
    backwards = (written_end != BLANK) & (written_end < start)
    table.refuse(backwards, end_column, "the spell ends before it starts")
    end = written_end - _ends_overnight(table, start, written_end, clock, rules)
    is_sickness, sickness_types = sickness_rows(table, person, dated, rules)
    chapter, wanted, has_chapters = read_diagnoses(table, is_sickness, rules)

    half, halves_clock = read_half_days(table, clock)
    measured = ~np.isnan(hours) | half | (days <= 1)
    one_day = (end == BLANK) & (measured | (rules.open_spells == "one-day"))
    is_open = dated & ~one_day & ((end == BLANK) | (end == NEVER))
    stop = np.where(is_open, NEVER, np.where(one_day, start, end) + 1)
    table.refuse(is_open & ~np.isnan(hours), end_column, "hours need an end date")
    table.refuse(hours > 24 * (stop - start), table.find("hours"), "over 24 hours a day")
    check_spell_columns(table, person, [stop - start, working[stop] - working[start]], rules)
    kept = dated & ~_superseded(table, person, start, is_open, is_sickness, rules)

    # The amount comes from the first of: hours, days, a half-day mark, a share, clock times.
    share = table.shares(table.find("share"))
    unmeasured = np.isnan(hours) & (np.isnan(days) | is_open)
    table.refuse(
        unmeasured & half & (stop - start > 1),
        table.find("half_day"),
        "a half day in a spell of several days; give the spell's total with --days-column",
    )
    on_clock = (clock[1] - clock[0]) / 60
    brief = (start == written_end) & (clock[0] != BLANK) & (on_clock > 0)
    brief &= unmeasured & ~half & (share == 1) & (on_clock < rules.hours_per_day)
    scheduled = np.maximum(working[stop] - working[start], 1)
    counted = scheduled if rules.days == "working" else np.maximum(stop - start, 1)
    full_days = np.where(brief, on_clock, hours) / rules.hours_per_day / scheduled
    full_days = np.where(np.isnan(full_days), days / counted, full_days)
    from_hours = ~np.isnan(hours) | brief
    level = (
        np.where(~unmeasured | brief, np.minimum(full_days, 1), np.where(half, 0.5, share)) * kept
    )
    absences = Absences(Periods(person, start, stop, level), is_sickness, from_hours, chapter)
    level[:] = add_same_day(table, absences, halves_clock, rules)
    return Spells(
        absences if kept.all() else absences[kept],
        open_ended=int((is_open & kept).sum()),
        cut_by_clock=int((kept & (brief | (end < written_end))).sum()),
        sickness_types=sickness_types,
        wanted=wanted[kept],
        has_chapters=has_chapters,
    )


def _last_days(start: Ints, days: Floats, working: Ints | None) -> Ints:
    """Where spells end, if their days follow one another: working days, or else calendar days."""
    whole = np.ceil(np.nan_to_num(days)).clip(1, NEVER).astype(np.int64)
    stop = start + whole if working is None else working.searchsorted(working[start] + whole)
    return np.where(start == BLANK, BLANK, np.minimum(stop, NEVER) - 1)


def _ends_overnight(table: Fields, start: Ints, end: Ints, clock: Ints, rules: Rules) -> Flags:
    """Spells whose last date is no day of absence: they end no later in the day than they began.

    So a night shift counts on the date that it starts, and so does midnight to midnight.
    """
    timed = (clock[1] != BLANK) & (end != BLANK) & (end != NEVER)
    gained = clock[1] - np.maximum(clock[0], 0)
    longer, same_time = timed & (end > start), timed & (gained == 0)
    # Some systems write every date with one time, and then the last date is included.
    included = rules.end_time == "inclusive"
    if rules.end_time is None:
        included = bool((same_time & (end == start)).any())
        if not included and not (timed & ~same_time).any():
            table.refuse(
                longer,
                table.find("end"),
                "spells start and end at the same time of day; give --end-time inclusive if the "
                "last date is a day of absence, or --end-time exclusive if the spell stops there",
            )
    overnight: Flags = longer & ((gained < 0) | (same_time & (not included)))
    return overnight


def _superseded(
    table: Fields, person: Ints, start: Ints, is_open: Flags, is_sickness: Flags, rules: Rules
) -> Flags:
    """An export often holds a spell twice: as it was opened, and as it was closed."""
    superseded = np.zeros_like(is_open)
    if not is_open.any():
        return superseded
    opening = (person * (NEVER + 1) + start) * 2 + is_sickness
    closed = (start != BLANK) & ~is_open & np.isin(person, person[is_open])
    superseded[is_open] = np.isin(opening[is_open], opening[closed])
    if rules.open_spells is None:
        latest = np.zeros(person.max() + 1, np.int64)
        np.maximum.at(latest, person, start)
        table.refuse(
            is_open & ~superseded & (start < latest[person]),
            table.find("end"),
            "no end date, yet the person has a later spell; add the date, "
            "or give --open-spells one-day or --open-spells ongoing",
        )
    return superseded
