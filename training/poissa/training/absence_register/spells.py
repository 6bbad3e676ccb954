"""The register's rows as periods: their dates, their kind and their share of a day."""

from dataclasses import dataclass, replace

import numpy as np

from poissa.errors import InputError
from poissa.reprs import brief_repr
from poissa.text import fold
from poissa.training.absence_register.dates import BLANK, read_dates
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Rules
from poissa.training.absence_register.timeline import NEVER, Absences, Flags, Ints, Periods

_SMALLEST_NAMED_GROUP = 10


@brief_repr
@dataclass(frozen=True)
class Spells:
    absences: Absences
    open_ended: int
    # The register was surely being kept between these days. The earliest start and the latest
    # end prove less, since a long leave reaches far outside the period that was exported,
    # and only sickness is never booked ahead.
    earliest_end: int
    latest_start: int


def read_spells(table: Fields, person: Ints, rules: Rules, working: Ints) -> Spells:
    """`working` counts the working days before each day."""
    start_column, end_column = table.require("start"), table.require("end")
    start, end = read_dates(table, [start_column, end_column], rules.date_order)
    hours, _ = table.numbers(table.find("hours"), "h")
    share = table.shares(table.find("share"))
    from_hours = ~np.isnan(hours)

    # A row with an id alone says that the register covers this person.
    dated = (start != BLANK) | (end != BLANK) | (hours > 0)
    table.refuse(dated & (start == BLANK) | (start == NEVER), start_column, "no start date")
    table.refuse((end != BLANK) & (end < start), end_column, "the spell ends before it starts")
    is_sickness = (
        dated if rules.all_sickness else _sickness(table, person, dated, rules.sickness_types)
    )

    one_day = (end == BLANK) & (from_hours | (rules.open_spells == "one-day"))
    is_open = dated & ~one_day & ((end == BLANK) | (end == NEVER))
    stop = np.where(is_open, NEVER, np.where(one_day, start, end) + 1)
    table.refuse(is_open & from_hours, end_column, "hours need an end date")
    kept = dated.copy()
    if is_open.any():
        # An export often holds a spell twice: as it was opened, and as it was closed.
        opening = (person * (NEVER + 1) + start) * 2 + is_sickness
        affected = dated & np.isin(person, person[is_open])
        kept[is_open] = ~np.isin(opening[is_open], opening[affected & ~is_open])
        is_open &= kept
    if is_open.any() and rules.open_spells is None:
        latest = np.zeros(person.max() + 1, np.int64)
        np.maximum.at(latest, person, start)
        table.refuse(
            is_open & (start < latest[person]),
            end_column,
            "no end date, yet the person has a later spell; add the date, "
            "or give --open-spells one-day or --open-spells ongoing",
        )

    table.refuse(hours > 24 * (stop - start), table.find("hours"), "over 24 hours a day")
    scheduled = np.maximum(working[stop] - working[start], 1) * rules.hours_per_day
    level = np.where(from_hours, np.minimum(hours / scheduled, 1), share)
    absences = Absences(
        Periods(person, start, stop, level)[kept], is_sickness[kept], from_hours[kept]
    )
    earliest_end = int(stop[kept].min(initial=NEVER)) - 1
    latest_start = int(start[is_sickness].max(initial=0))
    return Spells(absences, int(is_open.sum()), earliest_end, latest_start)


def read_contracts(table: Fields, person: Ints, rules: Rules, own_table: bool) -> Periods:
    """Employment periods; a blank date sets no limit. A table of its own may say start and end."""

    def date_column(role: str) -> str | None:
        plain = Fields(table.label, table.frame, replace(table.columns, start=None, end=None))
        return table.find(f"employment_{role}") or (plain.find(role) if own_table else None)

    columns = [date_column("start"), date_column("end")]
    known = {*columns, table.find("work_share"), table.find("register_id")} if own_table else None
    if known and columns[0] is None and set(table.frame.columns) - known:
        table.require("employment_start")  # it is probably there under another name
    start, end = read_dates(table, columns, rules.date_order)
    table.refuse((end != BLANK) & (end < start), columns[1], "employment ends before it starts")
    stop = np.where(end == BLANK, NEVER, np.minimum(end + 1, NEVER))
    return Periods(person, np.maximum(start, 0), stop, table.shares(table.find("work_share")))


def unused_columns(table: Fields) -> list[str]:
    used = {table.find(role) for role in ("register_id", "start", "end", "type", "share", "hours")}
    return [name for name in table.frame.columns if name not in used]


def _type_key(name: str) -> str:
    return fold(name.replace("_", " ")).strip(" .,;:")


def _sickness(table: Fields, person: Ints, dated: Flags, wanted: tuple[str, ...]) -> Flags:
    column = table.require("type") if wanted else table.find("type")
    if column is None and any(table.frame[name].nunique() > 1 for name in unused_columns(table)):
        raise InputError(
            f"{table.label}: one of the columns {unused_columns(table)} may tell sickness from "
            "other leave; name it with --type-column, or give --all-sickness"
        )
    text, positions = table.distinct(column)
    names, merged = np.unique([_type_key(cell) for cell in text], return_inverse=True)
    kind = merged[positions]
    present = np.flatnonzero(np.bincount(kind[dated]))

    def listing() -> str:
        # A rare type, or free text, could point at one person.
        pairs = np.unique(kind[dated] << 32 | person[dated])
        people = np.bincount(pairs >> 32, minlength=len(names))
        common = [str(name) for name in names[people >= _SMALLEST_NAMED_GROUP] if name]
        return f"; types that {_SMALLEST_NAMED_GROUP} or more people have: {common[:30]}"

    if not wanted:
        if len(present) > 1:
            raise InputError(
                f"{table.label}, column {column}: {len(present)} types of absence; give "
                f"--sickness-type once for each that counts as sickness, or --all-sickness"
                f"{listing()}"
            )
        return dated
    for name in wanted:
        if _type_key(name) not in names[present]:
            raise InputError(f"{table.label}: no spell has --sickness-type {name}{listing()}")
    table.refuse(dated & (names == "")[kind], column, "the type is missing")
    is_sickness: Flags = np.isin(names, [_type_key(name) for name in wanted])[kind]
    return is_sickness
