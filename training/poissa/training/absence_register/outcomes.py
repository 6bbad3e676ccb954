"""What happened in each row's follow-up."""

from dataclasses import replace

import numpy as np

from poissa.model.history.rules import FREQUENT_SPELLS, RegisterRules
from poissa.model.history.timeline import (
    NEVER,
    Absences,
    Flags,
    Floats,
    Ints,
    Periods,
    Timeline,
    ranges,
)

# In place of an outcome, why a row has none.
OFF_SICK, UNDECIDED = -1.0, -2.0


def outcomes(
    follow_up: Periods,
    contracts: Periods,
    absences: Absences,
    wanted: Flags,
    rules: RegisterRules,
    register_stop: int,
) -> tuple[Floats, Floats]:
    """Each row's outcome, and its potential days. Of the sickness, only the `wanted` counts."""
    away = absences.periods
    stop = np.where(away.stop == NEVER, np.maximum(register_stop, away.start), away.stop)
    absences = replace(absences, periods=replace(away, stop=stop))
    marks = np.array([follow_up.start, follow_up.stop])

    def timeline(some: Absences) -> Timeline:
        return Timeline(follow_up.person, marks, contracts, some, rules.counted)

    line = timeline(absences[wanted | ~absences.is_sickness])
    # Rounded up, so that absence days never exceed them under any rounding rule.
    potential = np.ceil(line.days(line.potential, *line.marks))
    if rules.outcome == "days":
        return rules.round(line.days(line.absent, *line.marks)), potential

    row, sick = _sick_pieces(line)
    onset, rows = line.onset[sick], len(potential)
    new = onset == line.start[line.sick[sick]]
    if rules.outcome == "frequent":
        return (np.bincount(row, new, rows) >= FREQUENT_SPELLS).astype(float), potential

    # A spell belongs to the year that it began in, however far it reaches into the next.
    begins = line.onset == line.start[line.sick]
    ends = line.stop[line.sick][np.roll(begins, -1)][begins.cumsum() - 1][sick]
    long = np.bincount(row, new & (ends - onset >= rules.long_spell_days), rows) > 0
    cut_short = np.bincount(row, new & (ends == register_stop), rows) > 0
    result = np.where(long, 1.0, np.where(cut_short, UNDECIDED, 0.0))
    everything = timeline(absences) if rules.diagnoses else line
    row, sick = _sick_pieces(everything)
    result[row[everything.onset[sick] < follow_up.start[row]]] = OFF_SICK
    return result, potential


def _sick_pieces(line: Timeline) -> tuple[Ints, Ints]:
    """Those of each follow-up: its row, and their positions in `line.sick`."""
    return ranges(*line.sick.searchsorted(line.marks))
