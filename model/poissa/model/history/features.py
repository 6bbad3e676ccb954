"""What a register knows of a person on the morning of the baseline."""

from functools import cache

import numpy as np

from poissa.model.history.rules import CHAPTERS, RegisterRules
from poissa.model.history.timeline import (
    STRIDE,
    Absences,
    Floats,
    Ints,
    Periods,
    Timeline,
    ranges,
    years_later,
)

YEAR_DAYS = 365.25
HALF_LIVES = (1, 3)  # years
# Observed time, time since a spell and the longest spell look no further back. Otherwise they
# would grow with the register's age, and each forecast would lie outside the training data.
MEMORY_DAYS = 1096
# Less than this many years without a spell say nothing, and a rate is never over less.
SHORT_YEARS = 0.5

PREVIOUS, OBSERVED, OPEN = "previous_absence_days", "history_years", "open_spell_days"
_GENERAL = (
    PREVIOUS,
    OBSERVED,
    *(f"{kind}_rate_{years}y" for kind in ("spell", "day") for years in HALF_LIVES),
    "longest_spell_days",
    "days_since_spell",
    OPEN,
)
HISTORY_COLUMNS = (*_GENERAL, *(f"day_rate_{name}" for name in CHAPTERS))
HISTORY_LABELS = {
    PREVIOUS: "Days absent last year",
    OBSERVED: "Years of history",
    "spell_rate_1y": "Spells a year, recently",
    "spell_rate_3y": "Spells a year, long term",
    "day_rate_1y": "Days absent a year, recently",
    "day_rate_3y": "Days absent a year, long term",
    "longest_spell_days": "Longest spell, in days",
    "days_since_spell": "Days since the last spell",
    "open_spell_days": "Days of a spell still open",
    **{f"day_rate_{name}": f"Days a year, {name}" for name in CHAPTERS},
}


def history_columns(rules: RegisterRules) -> tuple[str, ...]:
    return HISTORY_COLUMNS if rules.chapters else _GENERAL


def history(
    person: Ints, baseline: Ints, observed: Periods, absences: Absences, rules: RegisterRules
) -> Floats:
    """(columns, rows) in the order of `history_columns`; NaN where the register cannot tell.

    `observed` holds the contracts, cut to start no earlier than the register. A rate is
    Σ w(age) events / Σ w(age) years at risk, where w halves with each half-life.
    """
    rows, counted = len(person), rules.counted
    year_ago = years_later(-1)[baseline]
    marks = np.array([0 * baseline, year_ago, baseline])
    line = Timeline(person, marks, observed, absences, counted)
    first, last_year, now = line.marks

    # Part of a year would pass for a healthy whole year.
    whole = line.days(line.employed, last_year, now) == counted[baseline] - counted[year_ago]
    whole &= line.days(line.potential, last_year, now) > 0
    previous = np.where(whole, rules.round(line.days(line.absent, last_year, now)), np.nan)

    row, piece = ranges(first, now)
    day, level = baseline[row], line.potential[piece]
    oldest, newest = day - line.start[piece], day - line.stop[piece]  # ages, in days
    years = np.bincount(row, level * (oldest - newest), rows) / YEAR_DAYS
    decays = [_decay(half_life) for half_life in HALF_LIVES]
    at_risk = [
        np.maximum(
            np.bincount(row, level * (summed[oldest] - summed[newest]), rows) / YEAR_DAYS,
            SHORT_YEARS,
        )
        for _, summed in decays
    ]

    row, sick = ranges(line.sick.searchsorted(first), line.sick.searchsorted(now))
    piece, day = line.sick[sick], baseline[row]
    oldest, newest = day - line.start[piece], day - line.stop[piece]
    onset = day - line.onset[sick]
    begins, lasted, level = onset == oldest, onset - newest, line.absent[piece]
    spells = [np.bincount(row, begins * weight[oldest], rows) for weight, _ in decays]
    lost = [level * (summed[oldest] - summed[newest]) for _, summed in decays]
    rates = [total / time for total, time in zip(spells, at_risk, strict=True)]
    rates += [np.bincount(row, d, rows) / time for d, time in zip(lost, at_risk, strict=True)]

    longest, ongoing = np.zeros((2, rows), np.int64)
    np.maximum.at(longest, row, lasted * (newest < MEMORY_DAYS))
    np.maximum.at(ongoing, row, lasted * (newest == 0))
    # A spell that starts on the baseline is not yet known, and one that ended yesterday is over.
    sickness = absences.is_sickness & (absences.periods.level > 0)
    starting = np.bincount(line.spells[0, sickness], minlength=len(line.cuts))
    ongoing *= line.depth(sickness)[now] > starting[now]
    latest = np.full(rows, STRIDE)
    np.minimum.at(latest, row, newest)
    never = latest == STRIDE
    since = np.minimum(np.where(never, np.rint(years * YEAR_DAYS), latest), MEMORY_DAYS)

    chapters = []
    for number in range(1, 1 + len(CHAPTERS) * rules.chapters):
        held = line.depth(sickness & (absences.chapter == number))[piece] > 0
        chapters.append(np.bincount(row, lost[-1] * held, rows) / at_risk[-1])

    remembered = np.minimum(years, MEMORY_DAYS / YEAR_DAYS)
    table = np.array([previous, remembered, *rates, longest, since, ongoing, *chapters])
    unknown = never & (years < SHORT_YEARS)
    table[2 : len(_GENERAL) - 1, unknown] = table[len(_GENERAL) :, unknown] = np.nan
    return table.round(3)


def planned_days(follow_up: Periods, baseline: Ints, absences: Absences, counted: Ints) -> Ints:
    """The counted days of each follow-up, less any leave that began before its baseline."""
    away = absences.periods
    leave = away[~absences.is_sickness & ~absences.from_hours & (away.level == 1)]
    start = follow_up.start
    if len(leave.person):
        starts = leave.person * STRIDE + leave.start
        order = starts.argsort()
        back = np.maximum.accumulate(np.append(0, (leave.person * STRIDE + leave.stop)[order]))
        origin = follow_up.person * STRIDE
        start = np.maximum(start, back[starts[order].searchsorted(origin + baseline)] - origin)
    return np.asarray(np.maximum(counted[follow_up.stop] - counted[start], 0))


@cache
def _decay(half_life: int) -> tuple[Floats, Floats]:
    """By age in days, where yesterday's is 1: a day's weight, and the sum of those up to it."""
    weight = 0.5 ** (np.arange(STRIDE) / (half_life * YEAR_DAYS))
    return weight, weight.cumsum()
