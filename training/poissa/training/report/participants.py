"""The study, as TRIPOD+AI asks for it: outcome, period, participant flow and sample size."""

import numpy as np

from poissa.model.privacy import count_people, enough, enough_on_both_sides, none_or_enough
from poissa.model.questionnaire import Questionnaire
from poissa.training.evaluation.evidence import THRESHOLDS
from poissa.training.report.blocks import Block, Facts, Field, Table
from poissa.training.report.subject import Subject
from poissa.training.report.wording import case_name, count, listed


def outcome(questionnaire: Questionnaire) -> str:
    if rules := questionnaire.register:
        year = "the year ahead" if rules.window == "after" else "the year before the questionnaire"
        return f"{rules.definition[0].upper()}{rules.definition[1:]}, in {year}."
    response = questionnaire.response
    if response.max_days == 1:
        return f"Whether there is any absence, as the column {response.name} records it."
    scaled = f", rescaled to a year of {response.full_year:g} days" * bool(response.rescaled_by)
    return f"Days of absence, as the column {response.name} records them{scaled}."


def blocks(subject: Subject) -> list[Block]:
    questionnaire = subject.data.questionnaire
    rules, last_day = questionnaire.register, questionnaire.response.max_days
    definition = outcome(questionnaire)
    if last_day > 1:
        definition += f" A threshold such as 30 days is of the total, and totals end at {last_day}."
    elif rules and rules.outcome != "days":
        definition += " Tables and figures call this the outcome."
    period = "The table does not record it. State it, and the setting, when you pass this on."
    facts = [
        ("Outcome", definition),
        ("Period", f"It learned from {rules.period}." if rules else period),
        ("Sample size", _sample_size(subject)),
    ]
    return [Facts(facts), _flow(subject)]


def _sample_size(subject: Subject) -> str:
    data = subject.data
    last_day, predictors = data.questionnaire.response.max_days, len(data.questionnaire.questions)
    pieces = subject.training.held_out
    rest = ~np.isin(data.positions, np.concatenate([piece.data.positions for piece in pieces]))
    cases = {
        case_name(days, last_day): int((data.y >= days).sum())
        for days in THRESHOLDS
        if days <= last_day
        and enough_on_both_sides(data.y >= days, data.people)
        # The held-out rows' count is shown too, and could be subtracted from this one.
        and none_or_enough(data.people[rest & (data.y >= days)])
    }
    text = f"It learned from {len(data):,} rows."
    if cases:
        text += f" Of these, {listed([f'{rows:,} had {name}' for name, rows in cases.items()])}."
    if cases and predictors:
        name, rows = list(cases.items())[-1]
        text += f" That is {rows / predictors:,.1f} cases of {name} for each predictor."
    return text


def _flow(subject: Subject) -> Table:
    data, tested = subject.data, subject.evidence.overall
    usable = subject.training.data
    rows: list[tuple[str, str, int | None]] = []
    # The whole table less the rows used would give a count that is too small to show.
    if all(enough(number) for _, number in data.left_out):
        total = len(usable) + sum(number for _, number in data.left_out)
        people = None if data.left_out else count_people(usable.people)
        rows.append(("In the table", f"{total:,}", people))
    rows += [(f"Left out: no {lacking}", count(number), None) for lacking, number in data.left_out]
    if aside := len(usable) - len(data):
        rows.append(("Set aside at random, for privacy", f"{aside:,}", None))
    rows += [
        ("Learned from, by the final model", f"{len(data):,}", subject.people),
        ("Held out and forecast, to test it", f"{tested.rows:,}", tested.people),
    ]
    columns = Field("step", "Step"), Field("rows", "Rows", "s"), Field("people", "People", ",")
    caption = (
        "People who never reached the table are not counted here. Each version sets aside other "
        "people, so that two versions do not reveal someone who is in only one of them."
    )
    return Table("participant-flow", "Participant flow", columns, rows, caption)
