"""One training row for each questionnaire, and an account of every row left out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame
from poissa.reprs import brief_repr
from poissa.text import words
from poissa.training.absence_register.dates import BLANK, day_number, read_dates
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.join_columns import with_join_columns
from poissa.training.absence_register.people import People
from poissa.training.absence_register.settings import Columns, Rules
from poissa.training.absence_register.spell_types import kept_rows
from poissa.training.absence_register.spells import (
    Spells,
    read_contracts,
    read_spells,
)
from poissa.training.absence_register.timeline import (
    DAY_ZERO,
    NEVER,
    Flags,
    Floats,
    Ints,
    Periods,
    count_days,
)
from poissa.training.absence_register.unused_columns import unused_columns
from poissa.training.absence_register.working_days import working_days_before
from poissa.training.data.identifiers import may_number_rows

_ADDED = ("absence_days", "potential_days", "previous_absence_days")
_USUAL_COLUMNS, _USUAL_RULES = Columns(), Rules()


@dataclass(frozen=True)
class Counts:
    questionnaires: int
    rows: int  # in the training table
    sickness_spells: int
    other_spells: int
    open_spells: int
    spells_on_days_off: int  # sickness that touches no counted day, such as a Saturday alone
    without_spells: int  # rows whose person the spell table never mentions
    partly_covered: int  # rows whose response year reaches outside the register's period
    without_previous_year: int
    not_in_register: int  # left out
    no_potential_days: int  # left out
    register_people_without_questionnaire: int
    unused_spell_columns: list[str]
    cut_by_clock: int  # spells whose times of day make them shorter than their dates
    joined_on: dict[str, str]  # the person's column in each table


@brief_repr
@dataclass(frozen=True)
class Prepared:
    table: pd.DataFrame
    counts: Counts
    left_out: pd.DataFrame  # file, row, reason: no ids


def prepare_table(
    questionnaire: pd.DataFrame,
    spells: pd.DataFrame,
    *,
    employment: pd.DataFrame | None = None,
    holidays: pd.DataFrame | None = None,
    columns: Columns = _USUAL_COLUMNS,
    rules: Rules = _USUAL_RULES,
) -> Prepared:
    """Add each respondent's absence days and potential days to their answers.

    `holidays` has dates in its first column. Messages cite the frames' indexes as row numbers.
    """
    require_frame(questionnaire, "questionnaire")
    require_frame(spells, "spells")
    for name, optional in (("employment", employment), ("holidays", holidays)):
        if optional is not None:
            require_frame(optional, name)
    answers = Fields("questionnaire", questionnaire, columns)
    register = Fields("spells", spells, columns)
    if questionnaire.empty:
        raise InputError("questionnaire: no rows")
    for name in questionnaire.columns:
        if words(name) in map(words, _ADDED):
            raise InputError(f"questionnaire: column {name} would be overwritten; rename it")
    columns = with_join_columns(answers, register)
    answers, register = replace(answers, columns=columns), replace(register, columns=columns)
    joined_on = {
        answers.label: answers.require("id"),
        register.label: register.require("register_id"),
    }
    people = People(answers, rules.loose_ids)
    answered = _questionnaire_days(answers, people, rules)
    absentee = people.match(register)
    working = working_days_before(holidays, rules)
    counted = working if rules.days == "working" else np.arange(NEVER + 1)
    happened = kept_rows(register, rules)
    real = register if happened.all() else replace(register, frame=spells[happened])
    read = read_spells(real, absentee[happened], rules, working)
    has_spells = np.isin(people.of_row, absentee)
    if not has_spells.any():
        raise InputError(
            "no id in the questionnaire is among the spells; check --id and --register-id-column"
        )
    left_out = [
        _rows(register, happened & (absentee >= people.count), "no questionnaire"),
        _rows(register, ~happened, "not among --keep"),
    ]

    if employment is None:
        contracts = read_contracts(answers, people.of_row, rules, own_table=False)
        covered = has_spells | (rules.unlisted == "zero")
        if rules.unlisted is None:
            answers.refuse(
                ~covered,
                answers.require("id"),
                "the person is not among the spells; give --unlisted zero if the register covers "
                "everyone who answered, --unlisted exclude if it does not cover these people, or "
                "list those it covers with --employment",
            )
    else:
        roster = Fields("employment", employment, columns)
        contracts = read_contracts(roster, people.match(roster), rules, own_table=True)
        joined_on[roster.label] = roster.require("register_id")
        covered = np.isin(people.of_row, contracts.person)
        left_out.append(_rows(roster, contracts.person >= people.count, "no questionnaire"))

    before, after = (_years_later(answered, years) for years in (-1, 1))
    years = [(before, answered)]
    if rules.window == "after":
        years.insert(0, (answered, after))
    starts, stops = np.array(years).transpose(1, 0, 2)  # (years, rows); the response first
    first, stop = _register_period(answers, read, starts, stops, covered, rules)
    windows = Periods(
        np.tile(people.of_row, len(years)),
        starts.clip(first, stop).ravel(),
        stops.clip(first, stop).ravel(),
        np.ones(starts.size),
    )
    totals = count_days(windows, contracts, read.absences, counted)
    absent = _round(totals.absent, rules).reshape(starts.shape)
    # Rounded up, so that absence days never exceed them under any rounding rule.
    potential = np.ceil(totals.potential).astype(np.int64).reshape(starts.shape)
    kept = covered & (potential[0] > 0)
    if not kept.any():
        raise InputError(
            "no respondent has a potential day in the register; check that the ids match, "
            "and the questionnaire, register and employment dates"
        )
    left_out.append(_rows(answers, ~covered, "not in the register"))
    left_out.append(_rows(answers, covered & ~kept, "no potential days"))

    table = _answers_only(answers, employment is None).assign(
        absence_days=absent[0], potential_days=potential[0]
    )
    unknown = np.zeros_like(kept)
    if rules.window == "after":
        # Part of a year would pass for a healthy whole year.
        employed = totals.employed.reshape(starts.shape)[1]
        unknown = (employed < counted[answered] - counted[before]) | (potential[1] == 0)
        table["previous_absence_days"] = np.where(unknown, np.nan, absent[1])

    periods, sick = read.absences.periods, read.absences.is_sickness
    counts = Counts(
        questionnaires=len(kept),
        rows=int(kept.sum()),
        sickness_spells=int(sick.sum()),
        other_spells=int((~sick).sum()),
        open_spells=read.open_ended,
        spells_on_days_off=int((sick & (counted[periods.start] == counted[periods.stop])).sum()),
        without_spells=int((kept & ~has_spells).sum()),
        partly_covered=int((kept & ((starts[0] < first) | (stops[0] > stop))).sum()),
        without_previous_year=int((kept & unknown).sum()),
        not_in_register=int((~covered).sum()),
        no_potential_days=int((covered & ~kept).sum()),
        register_people_without_questionnaire=max(
            int(absentee.max(initial=0)) + 1 - people.count, 0
        ),
        unused_spell_columns=unused_columns(register, rules),
        cut_by_clock=read.cut_by_clock,
        joined_on=joined_on,
    )
    return Prepared(table[kept], counts, pd.concat(left_out, ignore_index=True))


def _questionnaire_days(answers: Fields, people: People, rules: Rules) -> Ints:
    if rules.questionnaire_date:
        days = np.full(len(answers.frame), day_number(rules.questionnaire_date))
    elif (column := answers.find("date")) is None:
        raise InputError(
            "questionnaire: no column questionnaire_date; name yours with --date-column, "
            "or give one date for everyone with --questionnaire-date"
        )
    else:
        (days,) = read_dates(answers, [column], rules)
        answers.refuse((days == BLANK) | (days == NEVER), column, "the date is missing")
    repeated = pd.Index(people.of_row * NEVER + days).duplicated()
    answers.refuse(repeated, answers.require("id"), "an earlier row has the same id and date")
    return days


def _years_later(days: Ints, years: int) -> Ints:
    moved = pd.DatetimeIndex(DAY_ZERO + days) + pd.DateOffset(years=years)
    return np.asarray(moved.to_numpy("datetime64[D]") - DAY_ZERO, np.int64).clip(0, NEVER)


def _register_period(
    answers: Fields, spells: Spells, starts: Ints, stops: Ints, covered: Flags, rules: Rules
) -> tuple[int, int]:
    """The first day that the register covers, and the day after its last.

    No spells in a month can mean health or no data, so beyond the spells the user must say.
    """
    months = (DAY_ZERO + np.array([spells.earliest_end, spells.latest_start])).astype("M8[M]")
    first, stop = ((months + np.arange(2)).astype("M8[D]") - DAY_ZERO).astype(int).tolist()
    outside, flags = np.zeros_like(covered), []
    for flag, given, beyond in (
        ("--register-start", rules.register_start, (starts < first).any(axis=0)),
        ("--register-end", rules.register_end, (stops > stop).any(axis=0)),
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
    return (
        day_number(rules.register_start) if rules.register_start else 0,
        day_number(rules.register_end) + 1 if rules.register_end else NEVER,
    )


def _round(days: Floats, rules: Rules) -> Ints:
    whole = {"nearest": np.floor(days + 0.5), "up": np.ceil(days), "down": np.floor(days)}
    return np.asarray(whole[rules.rounding], np.int64)


def _answers_only(answers: Fields, holds_employment: bool) -> pd.DataFrame:
    """The id first. Dates are no predictors, and the end of employment is not known in time."""
    if not holds_employment:  # the names that the user gave belong to the other table
        unnamed = replace(answers.columns, employment_start=None, employment_end=None)
        answers = replace(answers, columns=unnamed)
    roles = ("date", "employment_start", "employment_end")
    id_column = answers.require("id")
    # A row counter beside the id could be taken for the person in training.
    dropped = {
        id_column,
        *filter(may_number_rows, answers.frame.columns),
        *(answers.find(role) for role in roles),
    }
    return answers.frame[[id_column, *(n for n in answers.frame.columns if n not in dropped)]]


def _rows(table: Fields, rows: Flags, reason: str) -> pd.DataFrame:
    return pd.DataFrame({"file": table.label, "row": table.frame.index[rows], "reason": reason})
