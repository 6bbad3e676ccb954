"""The table to train on or to forecast from, and an account of every row left out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame
from poissa.model.history.features import OPEN, PREVIOUS, history, history_columns, planned_days
from poissa.model.history.rules import (
    PLANNED,
    POTENTIAL,
    RESPONSES,
    WORK_SHARE,
    YEAR,
    RegisterRules,
    diagnosis_key,
    type_key,
)
from poissa.model.history.table_note import NOTE_COLUMN, TableNote
from poissa.model.history.timeline import (
    DAY_ZERO,
    NEVER,
    Flags,
    Floats,
    Ints,
    day_number,
    few_at_a_time,
    years_later,
)
from poissa.reprs import brief_repr
from poissa.training.absence_register import baselines, coverage
from poissa.training.absence_register.baselines import Baselines
from poissa.training.absence_register.carried_columns import (
    carried_columns,
    stated_labels,
    stated_orders,
)
from poissa.training.absence_register.coverage import Coverage
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.holiday_list import read_holidays
from poissa.training.absence_register.inputs import Inputs, read_inputs
from poissa.training.absence_register.outcomes import OFF_SICK, UNDECIDED, outcomes
from poissa.training.absence_register.settings import Columns, Rules
from poissa.training.absence_register.unused_columns import unused_columns

_USUAL_COLUMNS, _USUAL_RULES = Columns(), Rules()


@dataclass(frozen=True)
class Counts:
    questionnaires: int
    rows: int  # in the table
    people: int
    sickness_spells: int
    other_spells: int
    open_spells: int
    spells_on_days_off: int  # sickness that touches no counted day, such as a Saturday alone
    without_spells: int  # rows whose person the spell table never mentions
    without_answers: int  # rows with no earlier questionnaire, where there is such a table
    partly_covered: int  # rows whose response year reaches outside the register's period
    without_previous_year: int
    not_in_register: int  # left out
    no_potential_days: int  # left out
    off_sick_at_baseline: int  # left out of long-spell
    outcome_not_yet_known: int  # left out of long-spell: the register ends during a short spell
    register_people_without_questionnaire: int
    unused_spell_columns: list[str]
    cut_by_clock: int  # spells whose times of day make them shorter than their dates
    joined_on: dict[str, str]  # the person's column in each table
    register_period: list[str]  # its first and last day


@brief_repr
@dataclass(frozen=True)
class Prepared:
    table: pd.DataFrame
    counts: Counts
    left_out: pd.DataFrame  # file, row, reason: no ids
    rules: RegisterRules  # as the table carries them


def prepare_table(
    questionnaire: pd.DataFrame | None,
    spells: pd.DataFrame,
    *,
    employment: pd.DataFrame | None = None,
    holidays: pd.DataFrame | None = None,
    columns: Columns = _USUAL_COLUMNS,
    rules: Rules = _USUAL_RULES,
) -> Prepared:
    """A row for each questionnaire or, as `rules` say, for each employed person and year.

    Messages cite the frames' indexes as row numbers.

    Args:
        questionnaire: A row for each respondent. With `every_year` or `as_of`, it may be None.
        spells: A row for each absence.
        employment: A row for each contract of everyone whom the register covers.
        holidays: Public holidays, in its first column of dates.
        columns: The columns whose names are not the usual ones.
        rules: Which rows to make, and how to count.

    Example:
        >>> from poissa.training.absence_register import Rules, simulate_workforce
        >>> staff = simulate_workforce(200, first_year=2022, years=3)
        >>> rules = Rules(every_year=True, sickness_types=("sickness",))
        >>> prepared = prepare_table(None, staff.spells, employment=staff.employment, rules=rules)
        >>> prepared.table["year"].unique().tolist()
        [2022, 2023, 2024]
    """
    require_frame(spells, "spells")
    optional = {"questionnaire": questionnaire, "employment": employment, "holidays": holidays}
    for name, frame in optional.items():
        if frame is not None:
            require_frame(frame, name)
    if questionnaire is None and not rules.of_workforce:
        raise InputError("give --questionnaire, or --every-year or --as-of, which need none")
    days_off = () if holidays is None else read_holidays(holidays, rules)
    inputs = read_inputs(questionnaire, spells, employment, days_off, columns, rules)
    period, rows = _baselines(inputs, rules)
    counting = _register_rules(inputs, rules, period, days_off)
    measured = _measure(inputs, rows, period, counting, with_outcome=rules.as_of is None)

    covered = inputs.covered[rows.person]
    outcome = measured.get(RESPONSES[rules.outcome], np.zeros(len(covered)))
    if rules.outcome == "long-spell" and OPEN in measured:
        outcome = np.where(measured[OPEN] > 0, OFF_SICK, outcome)
    # A forecast cannot know who will turn out to have no potential days, so training keeps them.
    at_risk = covered & (measured[PLANNED if rules.of_workforce else POTENTIAL] > 0)
    reasons = {
        "not in the register": ~covered,
        "no potential days": covered & ~at_risk,
        "off sick at the baseline": at_risk & (outcome == OFF_SICK),
        "outcome not yet known": at_risk & (outcome == UNDECIDED),
    }
    kept = at_risk & (outcome >= 0)
    if not kept.any():
        raise InputError(
            f"no {'one' if rules.of_workforce else 'respondent'} has a potential day in the "
            "register; check that the ids match, and the dates of every file"
        )
    left_out = _left_out(inputs, rows, reasons, rules)
    answer = np.flatnonzero(kept)
    if not kept.all():
        rows = rows[kept]
        for name, values in measured.items():
            measured[name] = values[kept]
    if rules.of_workforce and inputs.answers:
        answer = baselines.latest_answers(rows, inputs.respondent, inputs.answered)
    table = _table(inputs, rows, answer, measured, counting, rules)

    absences, counted = inputs.spells.absences, counting.counted
    periods, sick = absences.periods, absences.is_sickness
    other_end = years_later(1 if rules.window == "after" else -1)[rows.day]
    partly = np.minimum(rows.day, other_end) < period.first
    partly |= np.maximum(rows.day, other_end) > period.stop
    excluded = [int(rows.sum()) for rows in reasons.values()]
    counts = Counts(
        questionnaires=len(inputs.respondent),
        rows=len(table),
        people=int(np.count_nonzero(np.bincount(rows.person))),
        sickness_spells=int(sick.sum()),
        other_spells=int((~sick).sum()),
        open_spells=inputs.spells.open_ended,
        spells_on_days_off=int((sick & (counted[periods.start] == counted[periods.stop])).sum()),
        without_spells=int((~inputs.has_spells[rows.person]).sum()),
        without_answers=int((answer < 0).sum()),
        partly_covered=0 if rules.of_workforce else int(partly.sum()),
        without_previous_year=int(np.isnan(measured.get(PREVIOUS, 0.0)).sum()),
        not_in_register=excluded[0],
        no_potential_days=excluded[1],
        off_sick_at_baseline=excluded[2],
        outcome_not_yet_known=excluded[3],
        register_people_without_questionnaire=int(
            inputs.has_spells[inputs.people.count :].sum() if inputs.answers else 0
        ),
        unused_spell_columns=unused_columns(inputs.register, rules),
        cut_by_clock=inputs.spells.cut_by_clock,
        joined_on=inputs.joined_on,
        register_period=[str(DAY_ZERO + day) for day in (period.first, period.stop - 1)],
    )
    return Prepared(table, counts, left_out, counting)


def _baselines(inputs: Inputs, rules: Rules) -> tuple[Coverage, Baselines]:
    if rules.as_of:
        period = coverage.up_to(day_number(rules.as_of), inputs.spells, rules)
        return period, baselines.of_one_day(day_number(rules.as_of), inputs.contracts, period)
    if rules.every_year:
        period = coverage.whole_register(inputs.spells, rules)
        return period, baselines.of_every_year(inputs.contracts, period)
    assert inputs.answers
    person, day = inputs.respondent, inputs.answered
    years = years_later(-1)[day], years_later(int(rules.window == "after"))[day]
    period = coverage.around_questionnaires(
        inputs.answers, inputs.spells, *years, inputs.covered[person], rules
    )
    return period, baselines.of_questionnaires(person, day, inputs.contracts, period, rules.window)


def _register_rules(
    inputs: Inputs, rules: Rules, period: Coverage, holidays: tuple[str, ...]
) -> RegisterRules:
    start = str(DAY_ZERO + period.first)
    return RegisterRules(
        start=start,
        outcome=rules.outcome,
        window=rules.window,
        long_spell_days=rules.long_spell_days,
        diagnoses=tuple(sorted(set(map(diagnosis_key, rules.diagnoses)))),
        days=rules.days,
        rounding=rules.rounding,
        country=rules.country or "",
        holidays=tuple(day for day in holidays if day >= start and rules.days == "working"),
        sickness_types=inputs.spells.sickness_types,
        leave_types=tuple(map(type_key, rules.leave_types)),
        chapters=inputs.spells.has_chapters,
    )


def _measure(
    inputs: Inputs, rows: Baselines, period: Coverage, rules: RegisterRules, with_outcome: bool
) -> dict[str, Floats]:
    """The columns that come from the spells, by name."""
    names = [RESPONSES[rules.outcome], POTENTIAL] * with_outcome
    names += [PLANNED, *history_columns(rules)] * (rules.window == "after")
    columns = {name: np.zeros(len(rows.person)) for name in names}
    jobs, spells = inputs.contracts.periods, inputs.spells
    jobs = replace(jobs, start=np.maximum(jobs.start, period.first))
    jobs = jobs[jobs.start < jobs.stop]
    persons = rows.person, jobs.person, spells.absences.periods.person
    for asked, employed, away in few_at_a_time(len(inputs.covered), *persons):
        if not len(asked):
            continue
        some, contracts, absences = rows[asked], jobs[employed], spells.absences[away]
        values: list[Any] = []
        if with_outcome:
            wanted = spells.wanted[away]
            values += outcomes(some.follow_up, contracts, absences, wanted, rules, period.stop)
        if rules.window == "after":
            values.append(planned_days(some.follow_up, some.day, absences, rules.counted))
            # Days after the register's end are unknown, and must not pass for healthy.
            known = np.minimum(some.day, period.stop)
            values += list(history(some.person, known, contracts, absences, rules))
        for name, column in zip(names, values, strict=True):
            columns[name][asked] = column
    return columns


def _table(
    inputs: Inputs,
    rows: Baselines,
    answer: Ints,
    measured: dict[str, Floats],
    counting: RegisterRules,
    rules: Rules,
) -> pd.DataFrame:
    carried = carried_columns(inputs, answer, rows.contract if rules.of_workforce else None)
    columns: dict[str, Any] = {inputs.id_column: inputs.people.spellings.array.take(rows.person)}
    if inputs.answers and not rules.of_workforce:
        columns[inputs.id_column] = inputs.answers.frame[inputs.id_column].array.take(answer)
    columns |= carried
    whole = (*RESPONSES.values(), POTENTIAL, PLANNED)
    columns |= {name: v.astype(np.int64) if name in whole else v for name, v in measured.items()}
    jobs = inputs.contracts.periods
    if inputs.contracts.has_shares:
        columns[WORK_SHARE] = jobs.level[rows.contract]
    if rules.as_of:
        # For a model that was told to take the potential days as its exposure.
        columns[POTENTIAL] = columns[PLANNED]
        joined = np.full(len(inputs.covered), NEVER)
        np.minimum.at(joined, jobs.person, jobs.start)
        columns["as_of"] = _dates(rows.day)
        columns["employment_start"] = _dates(np.maximum(joined[rows.person], _day(counting.start)))
        ends_early = rows.stop < years_later(1)[rows.day]
        columns["employment_end"] = _dates(rows.stop - 1).where(ends_early)
    else:
        columns[YEAR] = (DAY_ZERO + rows.day).astype("M8[Y]").astype(np.int64) + 1970
    note = TableNote(
        counting, inputs.id_column, stated_orders(carried), stated_labels(inputs, carried)
    )
    columns[NOTE_COLUMN] = note.cells(len(rows.day))
    table = pd.DataFrame(columns, copy=False)
    if inputs.answers and not rules.of_workforce:
        table.index = inputs.answers.frame.index[answer]
    return table


def _day(text: str) -> int:
    return int((np.datetime64(text) - DAY_ZERO).astype(int))


def _dates(days: Ints) -> pd.Series:
    distinct, positions = np.unique(days, return_inverse=True)
    return pd.Series(pd.array((DAY_ZERO + distinct).astype(str), "str").take(positions))


def _left_out(
    inputs: Inputs, rows: Baselines, reasons: dict[str, Flags], rules: Rules
) -> pd.DataFrame:
    """A row that was never made is listed by its questionnaire, or else by its contract."""
    answers, roster, register = inputs.answers, inputs.roster, inputs.register
    parts = []
    if rules.of_workforce:
        unknown = inputs.happened & ~inputs.covered[inputs.absentee]
        parts.append(_rows(register, unknown, "no contract"))
        if answers:
            parts.append(_rows(answers, ~inputs.covered[inputs.respondent], "not in the register"))
        if roster:
            parts += [_rows(roster, rows.contract[out], why) for why, out in reasons.items()]
    elif answers:
        count = inputs.people.count
        unknown = inputs.happened & (inputs.absentee >= count)
        parts.append(_rows(register, unknown, "no questionnaire"))
        if roster:
            parts.append(
                _rows(roster, inputs.contracts.periods.person >= count, "no questionnaire")
            )
        parts += [_rows(answers, out, why) for why, out in reasons.items()]
    parts.insert(1, _rows(register, ~inputs.happened, "not among --keep"))
    return pd.concat(parts, ignore_index=True)


def _rows(table: Fields, rows: Flags | Ints, reason: str) -> pd.DataFrame:
    return pd.DataFrame({"file": table.label, "row": table.frame.index[rows], "reason": reason})
