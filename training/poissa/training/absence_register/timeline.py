"""Day counts for everyone at once, at a cost that follows the spells and not the days.

All people's calendars are laid end to end on one axis and cut wherever anything starts or
stops. Nothing changes within a piece, so it counts as its length times its level.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from poissa.reprs import brief_repr

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

DAY_ZERO = np.datetime64("1890-01-01")
NEVER = 2**17 - 1  # a day in the year 2248
# Sorting and indexing slow down once the arrays outgrow the processor's cache.
_PEOPLE_AT_ONCE = 2_048


@brief_repr
@dataclass(frozen=True)
class Periods:
    """Days start <= day < stop of a person, counted from DAY_ZERO, each at a level in 0..1."""

    person: Ints
    start: Ints
    stop: Ints
    level: Floats

    def __getitem__(self, rows: Flags | Ints) -> Self:
        return type(self)(self.person[rows], self.start[rows], self.stop[rows], self.level[rows])


@dataclass(frozen=True)
class Absences:
    periods: Periods
    is_sickness: Flags
    # Hours give a share of a full-time day; other levels are shares of the person's own day.
    from_hours: Flags


@dataclass(frozen=True)
class Totals:
    """Full-time days in each window, not yet rounded to whole days."""

    absent: Floats
    potential: Floats
    employed: Floats  # counted days with any contract, whatever its share


def days_before(weekmask: str, holidays: Ints) -> Ints:
    """For every day, how many counted days precede it."""
    calendar = DAY_ZERO + np.arange(NEVER)
    counted = np.is_busday(calendar, weekmask=weekmask, holidays=DAY_ZERO + holidays)
    return np.concatenate([[0], np.cumsum(counted)])


def count_days(windows: Periods, contracts: Periods, absences: Absences, counted: Ints) -> Totals:
    """Add up each window; `counted` comes from `days_before`."""
    totals = np.zeros((3, len(windows.person)))
    groups = int(windows.person.max()) // _PEOPLE_AT_ONCE + 1
    grouped = (_group_rows(p.person, groups) for p in (windows, contracts, absences.periods))
    for asked, employed, away in zip(*grouped, strict=True):
        own = Absences(
            absences.periods[away], absences.is_sickness[away], absences.from_hours[away]
        )
        totals[:, asked] = _count_group(windows[asked], contracts[employed], own, counted)
    # Floating-point dust must not tip a half day to either side.
    return Totals(*totals.round(6))


def _group_rows(person: Ints, groups: int) -> list[Ints]:
    group = (person // _PEOPLE_AT_ONCE).astype(np.uint16)  # narrow keys get a radix sort
    ends = np.cumsum(np.bincount(group, minlength=groups))
    return np.split(np.argsort(group, kind="stable"), ends)[:groups]


def _count_group(windows: Periods, contracts: Periods, absences: Absences, counted: Ints) -> Floats:
    layers = (windows, contracts, absences.periods)
    edges = [p.person * (NEVER + 1) + np.stack([p.start, p.stop]) for p in layers]
    cuts, places = np.unique(np.hstack(edges).ravel(), return_inverse=True)
    asked, employed, away = np.split(
        places.reshape(2, -1), np.cumsum([len(p.person) for p in layers[:2]]), axis=1
    )
    work = _highest_level(employed, contracts.level, len(cuts))

    def lost(rows: Flags) -> Floats:
        relative, absolute = (
            _highest_level(away[:, kind], absences.periods.level[kind], len(cuts))
            for kind in (rows & ~absences.from_hours, rows & absences.from_hours)
        )
        return np.maximum(work * relative, absolute)

    potential = np.maximum(work - lost(~absences.is_sickness), 0)
    absent = np.minimum(lost(absences.is_sickness), potential)
    lengths = np.diff(counted[cuts % (NEVER + 1)])  # a piece between two people has no work
    running = np.zeros((3, len(cuts)))
    np.cumsum(np.stack([absent, potential, work > 0])[:, :-1] * lengths, 1, out=running[:, 1:])
    return running[:, asked[1]] - running[:, asked[0]]


def _highest_level(ranges: Ints, levels: Floats, pieces: int) -> Floats:
    """For each piece, the highest level among the (2, n) half-open ranges that hold it.

    A sparse table run backwards: a range is two overlapping blocks of 2**k pieces, and each
    block hands its level down to its halves. Deeply nested spells cost no more than others.
    """
    first, stop = ranges
    powers = np.frexp(stop - first)[1] - 1
    highest = np.zeros(pieces)
    for power in range(powers.max(initial=-1), -1, -1):
        size = 2**power
        highest[size:] = np.maximum(highest[size:], highest[:-size])
        rows = powers == power
        np.maximum.at(highest, first[rows], levels[rows])
        np.maximum.at(highest, stop[rows] - size, levels[rows])
    return highest
