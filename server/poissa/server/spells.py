"""A record's spells to its history, by the rules that its model stores. Nothing is kept."""

from collections.abc import Iterable
from datetime import date

import numpy as np

from poissa.model.answers import Derived, RecordProblem
from poissa.model.history.features import history, history_columns, planned_days
from poissa.model.history.rules import (
    PLANNED,
    POTENTIAL,
    RegisterRules,
    chapter_of,
    resembles,
    type_key,
)
from poissa.model.history.timeline import (
    NEVER,
    ORDINAL_ZERO,
    Absences,
    Periods,
    years_later,
)
from poissa.v1 import absence_pb2 as pb

MAX_SPELLS = 1000
_MAX_TEXT = 200  # characters of a type or a diagnosis
_EARLIEST, _LATEST = (date(year, 1, 1).toordinal() - ORDINAL_ZERO for year in (1900, 2099))
_NO_END = ("2099-", "2999-", "4712-", "9999-")  # how HR systems write it
_LEAVE = -1  # in place of a chapter

_TOO_MANY = RecordProblem("TOO_MANY_SPELLS", "", f"a record holds at most {MAX_SPELLS:,} spells")
_NO_RULES = RecordProblem(
    "SPELLS_NOT_TAKEN", "", "this model was not trained on a history from `poissa prepare`"
)


class _Unusable(Exception):
    """A history that cannot be read. The text names the field, and never what it holds."""


def derive_history(
    rules: RegisterRules | None, histories: Iterable[tuple[int, pb.History]]
) -> Derived:
    """The history columns and planned days of each (row, history)."""
    if rules is None or rules.window != "after":
        return Derived(problems={row: _NO_RULES for row, _ in histories})
    reader = _Reader(rules)
    problems = {}
    for row, message in histories:
        if len(message.spells) > MAX_SPELLS:
            problems[row] = _TOO_MANY
            continue
        try:
            reader.add(row, message)
        except _Unusable as cause:
            problems[row] = RecordProblem("BAD_HISTORY", "", f"history.{cause}")
    if not reader.people:
        return Derived(problems=problems)

    rows, as_of, joined, leaves = np.array(reader.people).T
    person, start, stop, kind = np.array(reader.spells, np.int64).reshape(-1, 4).T
    periods = Periods(person, start, stop, np.array(reader.shares))
    absences = Absences(periods, kind != _LEAVE, kind < _LEAVE, kind.astype(np.int8))
    whole = np.ones(len(rows))
    follow_up = Periods(rows, as_of, np.minimum(years_later(1)[as_of], leaves), whole)
    planned = planned_days(follow_up, as_of, absences, rules.counted)
    values = history(rows, as_of, Periods(rows, joined, leaves, whole), absences, rules)
    names = (*history_columns(rules), PLANNED, POTENTIAL)
    return Derived(rows, names, np.concatenate([values, [planned, planned]]), problems)


class _Reader:
    """Gathers a batch's histories as day numbers."""

    def __init__(self, rules: RegisterRules) -> None:
        self.people: list[tuple[int, int, int, int]] = []  # row, as_of, employment's start and stop
        self.spells: list[int] = []  # of each in turn: row, start, stop, chapter
        self.shares: list[float] = []
        self._rules, self._first = rules, _day(rules.start, "start")
        self._kinds: dict[tuple[str, str], int] = {}

    def add(self, row: int, message: pb.History) -> None:
        as_of = _day(message.as_of, "as_of")
        joined = _day(message.employment_start, "employment_start")
        leaves = _stop(message.employment_end, "employment_end")
        if not joined <= as_of < leaves:
            raise _Unusable("as_of: the person is not employed on that day")
        spells: list[int] = []
        shares: list[float] = []
        for spell in message.spells[:]:
            try:
                start, stop = _day(spell.start, "start"), _stop(spell.end, "end")
                if stop <= start:
                    raise _Unusable("end: the spell ends before it starts")
                share = spell.share or (0.0 if spell.HasField("share") else 1.0)
                if not 0 <= share <= 1:
                    raise _Unusable("share: expected a fraction from 0 to 1")
                if (kind := self._kinds.get(texts := (spell.type, spell.diagnosis))) is None:
                    kind = self._kinds[texts] = self._kind(*texts)
            except _Unusable as cause:
                raise _Unusable(f"spells[{len(shares)}].{cause}") from None
            spells += row, start, stop, kind
            shares.append(share)
        if NEVER in spells[2::4]:
            _settle_open_spells(spells, shares, as_of)
        self.people.append((row, as_of, min(max(joined, self._first), as_of), leaves))
        self.spells += spells
        self.shares += shares

    def _kind(self, name: str, diagnosis: str) -> int:
        """_LEAVE, or the chapter of a sickness."""
        if max(len(name), len(diagnosis)) > _MAX_TEXT:
            raise _Unusable(f"type: it and the diagnosis have at most {_MAX_TEXT} characters")
        sickness = self._rules.sickness_types
        if not name or not sickness or name in sickness or (key := type_key(name)) in sickness:
            return chapter_of(diagnosis)
        if key not in self._rules.leave_types and any(resembles(key, each) for each in sickness):
            raise _Unusable("type: it resembles a sickness type; spell it as GetModel does")
        return _LEAVE


def _settle_open_spells(spells: list[int], shares: list[float], as_of: int) -> None:
    """As in `prepare`: a closed spell replaces its opening, and an open one must be the last."""
    starts, stops, kinds = spells[1::4], spells[2::4], spells[3::4]
    openings = [(start, kind == _LEAVE) for start, kind in zip(starts, kinds, strict=True)]
    closed = {opening for opening, stop in zip(openings, stops, strict=True) if stop != NEVER}
    latest = max((start for start in starts if start < as_of), default=0)
    for number, stop in enumerate(stops):
        if stop == NEVER and openings[number] in closed:
            shares[number] = 0.0
        elif stop == NEVER and starts[number] < latest:
            raise _Unusable(f"spells[{number}].end: missing, yet the person has a later spell")


def _day(text: str, field: str) -> int:
    try:
        day = date.fromisoformat(text).toordinal() - ORDINAL_ZERO
    except ValueError:
        day = 0
    if not _EARLIEST <= day < _LATEST:
        raise _Unusable(f"{field}: expected a date such as 2024-01-31")
    return day


def _stop(last_day: str, field: str) -> int:
    return _day(last_day, field) + 1 if last_day and not last_day.startswith(_NO_END) else NEVER
