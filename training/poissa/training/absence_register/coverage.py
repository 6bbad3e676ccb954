"""The period that the register covers. No spells in a month can mean health, or no data."""

from dataclasses import dataclass

import numpy as np

from poissa.errors import InputError
from poissa.model.history.timeline import DAY_ZERO, NEVER, Flags, Ints, day_number
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Rules
from poissa.training.absence_register.spells import Spells

_QUIET_DAYS = 180  # a silence this long, and far longer than usual, ends the register
_RECENT_DAYS = 7  # before --as-of, no spell need start in these
_STALE_DAYS = 92


@dataclass(frozen=True)
class Coverage:
    """The days first <= day < stop."""

    first: int
    stop: int


def whole_register(spells: Spells, rules: Rules) -> Coverage:
    """As the user says, or else the months that have spells, less any stray ones far from them."""
    periods = spells.absences.periods
    # A long leave reaches far outside the period that was exported, and only sickness is never
    # booked ahead. So the earliest end and the latest start of sickness prove the most.
    sick = spells.absences.is_sickness
    starts = np.bincount(periods.start[sick], minlength=1)
    if not len(days := np.flatnonzero(starts)):
        if not (rules.register_start and rules.register_end):
            raise InputError("spells: no sickness; give --register-start and --register-end")
        return _stated(Coverage(0, 0), rules)
    gaps = np.diff(days)
    usual = np.median(gaps) if len(gaps) else 0
    run = np.append(0, np.cumsum(gaps > max(_QUIET_DAYS, 30 * usual)))
    busiest = run == np.bincount(run, starts[days]).argmax()
    earlier = days[: busiest.argmax()].max(initial=-1)
    earliest_end = periods.stop[periods.start > earlier].min(initial=NEVER) - 1
    return _stated(_months(min(earliest_end, days[busiest][-1]), days[busiest][-1]), rules)


def around_questionnaires(
    answers: Fields, spells: Spells, starts: Ints, stops: Ints, covered: Flags, rules: Rules
) -> Coverage:
    """As `whole_register`, but the user must say if a year to count lies beyond the spells."""
    periods, sick = spells.absences.periods, spells.absences.is_sickness
    months = _months(periods.stop.min(initial=NEVER) - 1, periods.start[sick].max(initial=0))
    outside, flags = np.zeros_like(covered), []
    for flag, given, beyond in (
        ("--register-start", rules.register_start, starts < months.first),
        ("--register-end", rules.register_end, stops > months.stop),
    ):
        if given is None and (covered & beyond).any():
            outside |= covered & beyond
            flags.append(flag)
    answers.refuse(
        outside,
        answers.require("id"),
        "the years to count reach beyond the months that have spells; say what period the "
        f"register covers with {' and '.join(flags)}",
    )
    first = int(starts[covered].min(initial=whole_register(spells, rules).first))
    return _stated(Coverage(first, months.stop), rules)


def up_to(as_of: int, spells: Spells, rules: Rules) -> Coverage:
    """The register's period, which must come close to the day that forecasts start on."""
    whole = whole_register(spells, rules)
    if whole.first >= as_of:
        raise InputError("the register starts after --as-of; check that, and --register-start")
    if rules.register_end:
        if as_of > whole.stop + _STALE_DAYS:
            raise InputError(f"--as-of is more than {_STALE_DAYS} days after --register-end")
        return whole
    if as_of > whole.stop + _RECENT_DAYS:
        raise InputError(
            "the months that have spells end before --as-of; say how far the register reaches "
            "with --register-end"
        )
    starts = spells.absences.periods.start[spells.absences.is_sickness]
    return Coverage(whole.first, max(as_of, int(starts[starts < whole.stop].max()) + 1))


def _months(first_day: int, last_day: int) -> Coverage:
    months = (DAY_ZERO + np.array([first_day, last_day])).astype("M8[M]") + np.arange(2)
    return Coverage(*(months.astype("M8[D]") - DAY_ZERO).astype(int).tolist())


def _stated(inferred: Coverage, rules: Rules) -> Coverage:
    return Coverage(
        day_number(rules.register_start) if rules.register_start else inferred.first,
        day_number(rules.register_end) + 1 if rules.register_end else inferred.stop,
    )
