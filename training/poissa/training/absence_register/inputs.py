"""The questionnaire, the spells and the contracts, read and matched by person."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.history.rules import working_days_before
from poissa.model.history.timeline import NEVER, Flags, Ints, day_number
from poissa.reprs import brief_repr
from poissa.training.absence_register.contracts import Contracts, no_contracts, read_contracts
from poissa.training.absence_register.dates import BLANK, read_dates
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.join_columns import with_join_columns
from poissa.training.absence_register.people import People
from poissa.training.absence_register.settings import Columns, Rules
from poissa.training.absence_register.spell_types import kept_rows
from poissa.training.absence_register.spells import Spells, read_spells


@brief_repr
@dataclass(frozen=True)
class Inputs:
    """The tables, with the person of each of their rows."""

    people: People
    register: Fields
    absentee: Ints
    happened: Flags  # the spells that --keep lets through
    spells: Spells
    answers: Fields | None
    respondent: Ints
    answered: Ints  # the day
    roster: Fields | None
    contracts: Contracts
    covered: Flags  # by person: whether the register would list their spells
    has_spells: Flags  # by person
    joined_on: dict[str, str]

    @property
    def id_column(self) -> str:
        return next(iter(self.joined_on.values()))


def read_inputs(
    questionnaire: pd.DataFrame | None,
    spells: pd.DataFrame,
    employment: pd.DataFrame | None,
    holidays: tuple[str, ...],
    columns: Columns,
    rules: Rules,
) -> Inputs:
    frames = {"questionnaire": questionnaire, "employment": employment, "spells": spells}
    for label, frame in frames.items():
        if frame is not None and frame.columns.has_duplicates:
            name = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"{label}: column {name} is there twice; keep one")
    label, frame = next((label, frame) for label, frame in frames.items() if frame is not None)
    if frame.empty:
        raise InputError(f"{label}: no rows")
    if questionnaire is None and columns.register_id:
        columns = replace(columns, id=columns.register_id)
    columns = with_join_columns(Fields(label, frame, columns), Fields("spells", spells, columns))
    first, register = Fields(label, frame, columns), Fields("spells", spells, columns)
    joined_on = {label: first.require("id"), register.label: register.require("register_id")}
    people = People(first, rules.loose_ids)
    answers = None if questionnaire is None else first
    respondent = people.of_row[: len(frame) if answers else 0]
    answered = _questionnaire_days(answers, respondent, rules) if answers else respondent

    absentee, happened = people.match(register), kept_rows(register, rules)
    real = register if happened.all() else replace(register, frame=spells[happened])
    working = working_days_before(rules.country or "", holidays)
    read = read_spells(real, absentee[happened], rules, working)
    if not (absentee < people.count).any():
        raise InputError(
            f"no id in the {label} is among the spells; check --id and --register-id-column"
        )

    roster = None if employment is None else Fields("employment", employment, columns)
    if roster:
        employee = people.match(roster) if answers else people.of_row
        contracts = read_contracts(roster, employee, rules, own_table=True)
        joined_on[roster.label] = roster.require("register_id")
        if not len(employee):
            raise InputError("employment: no rows")
    elif answers:
        contracts = read_contracts(answers, respondent, rules, own_table=False)
    else:
        contracts = no_contracts()
    has_spells = np.bincount(absentee, minlength=len(people.ids)) > 0
    if roster:
        covered = np.bincount(contracts.periods.person, minlength=len(people.ids)) > 0
    else:
        covered = has_spells | (rules.unlisted == "zero")
        if rules.unlisted is None:
            _ask_about_unlisted(answers, covered[respondent], rules)
        others = np.arange(people.count if answers else 0, len(people.ids))
        contracts = contracts.with_always_employed(others)
    return Inputs(
        people,
        register,
        absentee,
        happened,
        read,
        answers,
        respondent,
        answered,
        roster,
        contracts,
        covered,
        has_spells,
        joined_on,
    )


def _ask_about_unlisted(answers: Fields | None, listed: Flags, rules: Rules) -> None:
    if rules.of_workforce or answers is None:
        raise InputError(
            "the spells cannot tell who was employed when, or who was never absent; list everyone "
            "with --employment, or give --unlisted zero if the files name the whole staff, all "
            "employed throughout"
        )
    answers.refuse(
        ~listed,
        answers.require("id"),
        "the person is not among the spells; give --unlisted zero if the register covers "
        "everyone who answered, --unlisted exclude if it does not cover these people, or "
        "list those it covers with --employment",
    )


def _questionnaire_days(answers: Fields, person: Ints, rules: Rules) -> Ints:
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
    repeated = pd.Index(person * NEVER + days).duplicated()
    answers.refuse(repeated, answers.require("id"), "an earlier row has the same id and date")
    return days
