"""Day counts for everyone at once, at a cost that follows the spells and not the days.

All people's calendars are laid end to end on one axis and cut wherever anything starts or
stops. Nothing changes within a piece, so it counts as its length times its level.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from poissa.reprs import brief_repr

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

DAY_ZERO = np.datetime64("1890-01-01")
ORDINAL_ZERO = date(1890, 1, 1).toordinal()
NEVER = 2**17 - 1  # a day in the year 2248
STRIDE = NEVER + 1  # the length of each person's calendar on the axis
# Sorting and indexing slow down once the arrays outgrow the processor's cache.
_PEOPLE_AT_ONCE = 1_024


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


@brief_repr
@dataclass(frozen=True)
class Absences:
    periods: Periods
    is_sickness: Flags
    # Hours give a share of a full-time day; other levels are shares of the person's own day.
    from_hours: Flags
    chapter: NDArray[np.int8]  # of the diagnosis: 1, 2, ... as in CHAPTERS, and 0 for any other

    def __getitem__(self, rows: Flags | Ints) -> Self:
        kinds = self.is_sickness[rows], self.from_hours[rows], self.chapter[rows]
        return type(self)(self.periods[rows], *kinds)


def day_number(day: date) -> int:
    return min(max(day.toordinal() - ORDINAL_ZERO, 0), NEVER - 1)


def days_before(weekmask: str, holidays: Ints) -> Ints:
    """For every day, how many counted days precede it."""
    calendar = DAY_ZERO + np.arange(NEVER)
    counted = np.is_busday(calendar, weekmask=weekmask, holidays=DAY_ZERO + holidays)
    return np.concatenate([[0], np.cumsum(counted)])


@cache
def years_later(years: int) -> Ints:
    """For every day, the same date that many years later; 29 February becomes the 28th."""
    days = DAY_ZERO + np.arange(STRIDE)
    months = days.astype("M8[M]")
    first, after = ((months + 12 * years + step).astype("M8[D]") for step in (0, 1))
    moved = np.minimum(first + (days - months.astype("M8[D]")), after - 1)
    return np.asarray(moved - DAY_ZERO, np.int64).clip(0, NEVER)


def few_at_a_time(people: int, *persons: Ints) -> Iterator[tuple[Ints, ...]]:
    """For each block of the people below that number, the rows of each table that are theirs."""
    blocks = (people - 1) // _PEOPLE_AT_ONCE + 1

    def split(person: Ints) -> list[Ints]:
        block = (person // _PEOPLE_AT_ONCE).astype(np.uint16)  # narrow keys get a radix sort
        ends = np.cumsum(np.bincount(block, minlength=blocks))
        return np.split(np.argsort(block, kind="stable"), ends)[:blocks]

    return zip(*map(split, persons), strict=True)


def ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every position in the half-open ranges: the range that it is in, and the position."""
    sizes = stop - first
    owner = np.arange(len(sizes)).repeat(sizes)
    return owner, np.arange(len(owner)) + (stop - sizes.cumsum())[owner]


class Timeline:
    """The pieces of some people's calendars, with levels as shares of the person's own day.

    Args:
        person: (rows,) whose each column of `marks` is.
        marks: (k, rows) days to cut at as well. `self.marks` holds the pieces that they start.
        contracts: When people are employed, at their share of full time.
        absences: Sickness and leave.
        counted: From `days_before`.
    """

    def __init__(
        self, person: Ints, marks: Ints, contracts: Periods, absences: Absences, counted: Ints
    ) -> None:
        away = absences.periods
        edges = [(person * STRIDE + marks).ravel()]
        edges += [p.person * STRIDE + day for p in (contracts, away) for day in (p.start, p.stop)]
        self.cuts, places = np.unique(np.concatenate(edges), return_inverse=True)
        self.marks = places[: marks.size].reshape(marks.shape)
        employment = places[marks.size : marks.size + 2 * len(contracts.person)].reshape(2, -1)
        self.spells = places[marks.size + employment.size :].reshape(2, -1)  # first piece, stop
        # The piece between two people is no one's: it has no work, so its length does not matter.
        self.start = self.cuts % STRIDE
        self.stop = np.concatenate([self.start[1:], self.start[-1:]])
        self._counted = counted
        self.length = counted[self.stop] - counted[self.start]

        work = _highest_level(employment, contracts.level, len(self.cuts))
        self.employed = work > 0

        def lost(rows: Flags) -> Floats:
            shares, hours = rows & ~absences.from_hours, rows & absences.from_hours
            level = _highest_level(self.spells[:, shares], away.level[shares], len(work))
            if hours.any():
                full_time = _highest_level(self.spells[:, hours], away.level[hours], len(work))
                level = np.maximum(level, full_time / np.maximum(work, 1e-9))
            return level

        sickness = lost(absences.is_sickness)
        self.potential = np.maximum(self.employed - lost(~absences.is_sickness), 0)
        self.absent = np.minimum(sickness, self.potential)
        # Leave during a long illness does not make it two.
        self.sick = np.flatnonzero(self.employed & (sickness > 0))

    def days(self, levels: Floats | Flags, first: Ints, stop: Ints) -> Floats:
        """The counted days at these levels, in each range of pieces."""
        days = levels * self.length
        before = days.cumsum() - days
        # Floating-point dust must not tip a half day to either side.
        return np.asarray(before[stop] - before[first], float).round(6)

    def depth(self, rows: Flags) -> Ints:
        """For each piece, how many of these absences hold it."""
        return _depth(self.spells[:, rows], len(self.cuts))

    @cached_property
    def onset(self) -> Ints:
        """For each of the `sick` pieces, the day that its spell began.

        Spells with no counted day between them, such as Friday's and Monday's, are one. Only
        earlier pieces decide this.
        """
        start, person = self.start[self.sick], self.cuts[self.sick] // STRIDE
        begins = np.ones(len(start), bool)
        at_work = self._counted[start[1:]] > self._counted[self.stop[self.sick[:-1]]]
        begins[1:] = at_work | (person[1:] != person[:-1])
        return np.asarray(start[begins][begins.cumsum() - 1])


def _depth(spans: Ints, pieces: int) -> Ints:
    change = np.bincount(spans[0], minlength=pieces) - np.bincount(spans[1], minlength=pieces)
    return np.asarray(change.cumsum())


def _highest_level(spans: Ints, levels: Floats, pieces: int) -> Floats:
    """For each piece, the highest level among the (2, n) half-open ranges that hold it.

    A sparse table run backwards: a range is two overlapping blocks of 2**k pieces, and each
    block hands its level down to its halves. Deeply nested spells cost no more than others.
    """
    if (levels == 1).all():
        return np.minimum(_depth(spans, pieces), 1.0)
    first, stop = spans
    powers = np.frexp(stop - first)[1] - 1
    highest = np.zeros(pieces)
    for power in range(powers.max(initial=-1), -1, -1):
        size = 2**power
        highest[size:] = np.maximum(highest[size:], highest[:-size])
        rows = powers == power
        np.maximum.at(highest, first[rows], levels[rows])
        np.maximum.at(highest, stop[rows] - size, levels[rows])
    return highest
