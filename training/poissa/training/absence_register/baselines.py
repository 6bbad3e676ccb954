"""Which rows the table has: whose they are, the day each starts from, and how long it runs."""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Self

import numpy as np

from poissa.errors import InputError
from poissa.model.history.timeline import DAY_ZERO, STRIDE, Flags, Ints, Periods, years_later
from poissa.reprs import brief_repr
from poissa.training.absence_register.contracts import NONE, Contracts
from poissa.training.absence_register.coverage import Coverage


@brief_repr
@dataclass(frozen=True)
class Baselines:
    person: Ints
    day: Ints
    start: Ints  # of the follow-up
    stop: Ints
    contract: Ints  # the first in force during it, or NONE

    def __getitem__(self, rows: Flags | Ints) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def follow_up(self) -> Periods:
        return Periods(self.person, self.start, self.stop, np.ones(len(self.person)))


def of_questionnaires(
    person: Ints, answered: Ints, contracts: Contracts, coverage: Coverage, window: str
) -> Baselines:
    """The year after each questionnaire, or the year before it, cut to the register's period."""
    year = np.sort([answered, years_later(1 if window == "after" else -1)[answered]], axis=0)
    start, stop = year.clip(coverage.first, coverage.stop)
    contract = contracts.first_in(person, start, stop)
    if window == "before":
        return Baselines(person, answered, start, stop, contract)
    return Baselines(person, answered, *_as_agreed(start, stop, contract, contracts), contract)


def of_every_year(contracts: Contracts, coverage: Coverage) -> Baselines:
    """Each whole calendar year of each employed person, from 1 January or the day they joined."""
    years = (DAY_ZERO + np.array([coverage.first - 1, coverage.stop])).astype("M8[Y]")
    januaries = (np.arange(years[0] + 1, years[1] + 1).astype("M8[D]") - DAY_ZERO).astype(int)
    if len(januaries) < 2:
        raise InputError(
            "--every-year needs a whole calendar year of spells; if the register covers one, "
            "say so with --register-start and --register-end"
        )
    everyone, parts = contracts.people, []
    for first, after in pairwise(januaries):
        start, stop = np.full(len(everyone), first), np.full(len(everyone), after)
        contract = contracts.first_in(everyone, start, stop)
        start, stop = _as_agreed(start, stop, contract, contracts)
        parts.append(np.array([everyone, start, stop, contract])[:, contract != NONE])
    person, start, stop, contract = np.hstack(parts)
    return Baselines(person, start, start, stop, contract)


def of_one_day(as_of: int, contracts: Contracts, coverage: Coverage) -> Baselines:
    """The year from that day, for everyone employed on it, up to any end that is already known."""
    periods = contracts.periods
    person = contracts.people
    day = np.full(len(person), as_of)
    contract = contracts.first_in(person, day, day + 1)
    start, stop = _as_agreed(day, years_later(1)[day], contract, contracts)
    # An end beyond the register was known ahead. One within it may have been a resignation.
    last = np.zeros(person.max(initial=0) + 1, np.int64)
    np.maximum.at(last, periods.person, periods.stop * (periods.start < years_later(1)[as_of]))
    stop = np.where(last[person] > coverage.stop, np.minimum(stop, last[person]), stop)
    return Baselines(person, day, start, stop, contract)[contract != NONE]


def latest_answers(rows: Baselines, person: Ints, answered: Ints) -> Ints:
    """For each row, its person's latest questionnaire up to the baseline, or NONE."""
    keys = person * STRIDE + answered
    order = keys.argsort()
    place = keys[order].searchsorted(rows.person * STRIDE + rows.day, "right") - 1
    return np.where((place >= 0) & (person[order[place]] == rows.person), order[place], NONE)


def _as_agreed(start: Ints, stop: Ints, contract: Ints, contracts: Contracts) -> tuple[Ints, Ints]:
    """The periods, cut to start with their contracts and to stop with a fixed term."""
    start = np.where(contract == NONE, stop, np.maximum(start, contracts.periods.start[contract]))
    term = contracts.planned_stop[contract]
    return start, np.where(term > start, np.minimum(stop, term), stop)
