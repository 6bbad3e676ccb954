"""The register's rows as periods: their dates, their kind and their share of a day."""

from dataclasses import dataclass, replace

import numpy as np

from poissa.training.absence_register.dates import BLANK, read_dates, read_moments
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.part_days import add_same_day, read_half_days
from poissa.training.absence_register.settings import Rules
from poissa.training.absence_register.spell_types import sickness_rows
from poissa.training.absence_register.timeline import NEVER, Absences, Flags, Ints, Periods
from poissa.training.absence_register.unused_columns import (
    check_contract_columns,
    check_spell_columns,
)


@dataclass(frozen=True)
class Spells:
    absences: Absences
    open_ended: int
    cut_by_clock: int  # spells whose times of day make them shorter than their dates
    # The register was surely being kept between these days. The earliest start and the latest
    # end prove less, since a long leave reaches far outside the period that was exported,
    # and only sickness is never booked ahead.
    earliest_end: int
    latest_start: int


def read_spells(table: Fields, person: Ints, rules: Rules, working: Ints) -> Spells:
    """`working` counts the working days before each day."""
    start_column, end_column = table.require("start"), table.require("end")
    (start, written_end), clock = read_moments(table, [start_column, end_column], rules)
    hours, _ = table.numbers(table.find("hours"), "h")
    days, _ = table.numbers(table.find("days"), "d")

    # A row with an id alone says that the register covers this person.
    dated = (start != BLANK) | (written_end != BLANK) | (hours > 0) | (days > 0)
    table.refuse(dated & (start == BLANK) | (start == NEVER), start_column, "no start date")
    backwards = (written_end != BLANK) & (written_end < start)
    table.refuse(backwards, end_column, "the spell ends before it starts")
    end = written_end - _ends_overnight(table, start, written_end, clock, rules)
    is_sickness = sickness_rows(table, person, dated, rules)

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
    from_hours = ~unmeasured | brief
    level = np.where(from_hours, np.minimum(full_days, 1), np.where(half, 0.5, share)) * kept
    absences = Absences(Periods(person, start, stop, level), is_sickness, from_hours)
    level = add_same_day(table, absences, halves_clock, rules)
    return Spells(
        Absences(Periods(person, start, stop, level)[kept], is_sickness[kept], from_hours[kept]),
        open_ended=int((is_open & kept).sum()),
        cut_by_clock=int((kept & (brief | (end < written_end))).sum()),
        earliest_end=int(stop[kept].min(initial=NEVER)) - 1,
        latest_start=int(start[is_sickness].max(initial=0)),
    )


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
                table.require("end"),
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
            table.require("end"),
            "no end date, yet the person has a later spell; add the date, "
            "or give --open-spells one-day or --open-spells ongoing",
        )
    return superseded


def read_contracts(table: Fields, person: Ints, rules: Rules, own_table: bool) -> Periods:
    """Employment periods; a blank date sets no limit. A table of its own may say start and end."""

    def date_column(role: str) -> str | None:
        plain = Fields(table.label, table.frame, replace(table.columns, start=None, end=None))
        return table.find(f"employment_{role}") or (plain.find(role) if own_table else None)

    columns = [date_column("start"), date_column("end")]
    known = {*columns, table.find("work_share"), table.find("register_id")} if own_table else None
    if known and columns[0] is None and set(table.frame.columns) - known:
        table.require("employment_start")  # it is probably there under another name
    if known:
        check_contract_columns(table, known, rules)
    start, end = read_dates(table, columns, rules)
    table.refuse((end != BLANK) & (end < start), columns[1], "employment ends before it starts")
    stop = np.where(end == BLANK, NEVER, np.minimum(end + 1, NEVER))
    return Periods(person, np.maximum(start, 0), stop, table.shares(table.find("work_share")))
