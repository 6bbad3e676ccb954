"""What inviting the highest risks would have reached, in words and tables."""

import math
from dataclasses import astuple

from poissa.invitations import Risk
from poissa.training.evaluation.evidence import Evidence
from poissa.training.evaluation.invitations import Interval, InvitationRate, Invitations, Reach
from poissa.training.report.blocks import Block, Field, Section, Table
from poissa.training.report.wording import FEW, case_name, event_name, signed

_MEASURES = {
    "sensitivity": "cases reached (sensitivity)",
    "predictive_value": "invited who became cases (predictive value)",
    "number_to_invite": "number to invite for one case",
}


def invitations_section(evidence: Evidence) -> Section:
    if not evidence.invitations:
        return Section("Whom to invite", [])
    blocks: list[Block] = [
        "These figures tell whom an invitation would reach, and not whether it would help them.",
        *tables(evidence),
        _numbers(evidence.invitations),
    ]
    return Section("Whom to invite", blocks)


def sentences(evidence: Evidence) -> list[str]:
    if not (found := evidence.invitations):
        return []
    risk = Risk.parse(found.ranked_by, evidence.last_day)
    opening = f"Inviting the {found.capacity} who rank highest by {risk}"
    shown = [n for n, case in enumerate(found.model.cases) if _is_shown(case.sensitivity)]
    if not shown:
        text = f"{opening}: there are too few people to show how many cases that reaches."
        return [text, *_days_sentence(found)]
    index = next((n for n in shown if found.model.cases[n].days == risk.days), shown[-1])
    case = found.model.cases[index]
    what = case_name(case.days, evidence.last_day)
    text = (
        f"{opening} would have reached {case.sensitivity.value:.0%} of those who went on to have "
        f"{what} (95% interval {case.sensitivity.low:.0%} to {case.sensitivity.high:.0%}); a "
        f"random pick reaches {found.invited / evidence.overall.rows:.0%}. One in "
        f"{case.number_to_invite.value:.1f} of the invited had it."
    )
    if found.last_year and found.gain and _is_shown(gain := found.gain.cases[index].sensitivity):
        text += (
            " Inviting those most absent last year would have reached "
            f"{found.last_year.cases[index].sensitivity.value:.0%}: {_verdict(gain)}."
        )
    return [text, *_days_sentence(found)]


def _days_sentence(found: Invitations) -> list[str]:
    """Days are many more than cases, so they can show a difference that cases cannot."""
    if not _is_shown(days := found.model.share_of_days):
        return []
    text = f"Those whom the model invited had {days.value:.1%} of all days"
    if found.last_year and found.gain and _is_shown(gain := found.gain.share_of_days):
        share = found.last_year.share_of_days.value
        text += f", and last year's most absent {share:.1%}: {_verdict(gain)}"
    return [f"{text}."]


def _verdict(gain: Interval) -> str:
    if gain.low > 0:
        return "the model does clearly better"
    return "the model does clearly worse" if gain.high < 0 else "the two are not clearly different"


def tables(evidence: Evidence) -> list[Table]:
    if not (found := evidence.invitations):
        return []
    columns = [Field("figure", "Figure"), Field("model", "By the model", "s")]
    if found.last_year:
        columns += [Field("last_year", "Most absent last year", "s"), Field("gain", "Gain", "s")]
    rows = []
    for (days, measure), intervals in _figures(found).items():
        # Nearly everyone has some absence, so it is no reason for an invitation.
        if evidence.last_day > 1 and days == 1 and found.ranked_by != "p_any":
            continue
        if days is None:
            label = "Share of all days reached"
        elif evidence.last_day > 1:
            label = f"{event_name(days, evidence.last_day)}: {_MEASURES[measure]}"
        else:
            label = _MEASURES[measure].capitalize()
        if days or evidence.last_day > 1:
            cells = (_cell(each, measure, gain=n == 2) for n, each in enumerate(intervals))
            rows.append((label, *cells))
    caption = (
        "In brackets are 95% intervals; a gain is in percentage points. Equal risks share their "
        f"places. A dash means that {FEW} people would be behind the figure, or behind a "
        "subtraction from it."
    )
    title = f"Inviting {found.capacity}: {found.invited:,} invitations"
    return [Table("invitations", title, columns, rows, caption), *_rates(found)]


def _figures(found: Invitations) -> dict[tuple[int | None, str], list[Interval]]:
    """By threshold and measure: the model's figure, and any of last year's and of the gain."""
    reaches: list[Reach] = list(filter(None, (found.model, found.last_year, found.gain)))
    figures: dict[tuple[int | None, str], list[Interval]] = {
        (cases[0].days, measure): [getattr(case, measure) for case in cases]
        for cases in reversed(list(zip(*(reach.cases for reach in reaches), strict=True)))
        for measure in _MEASURES
    }
    return figures | {(None, "share_of_days"): [reach.share_of_days for reach in reaches]}


def _is_shown(interval: Interval) -> bool:
    return not math.isnan(interval.value)


def _cell(interval: Interval, measure: str, gain: bool) -> str:
    if gain and measure == "number_to_invite":
        return ""
    if not _is_shown(interval):
        return "–"
    if gain:
        return "{} ({} to {})".format(*(signed(100 * each, ".0f") for each in astuple(interval)))
    if measure == "number_to_invite":
        return "{:.1f} ({:.1f}–{:.1f})".format(*astuple(interval))
    return "{:.0f}% ({:.0f}–{:.0f})".format(*(100 * each for each in astuple(interval)))


def _rates(found: Invitations) -> list[Table]:
    def shown(rate: InvitationRate) -> float | str:
        return f"{FEW} people" if math.isnan(rate.rate) else rate.rate

    columns = (
        Field("column", "By"),
        Field("group", "Group"),
        Field("people", "People", ","),
        Field("invited", "Invited", ".1%"),
    )
    rows = [(rate.column, rate.group, rate.people, shown(rate)) for rate in found.rates]
    caption = (
        "Rates differ wherever risks do; check that a difference is one you can defend. Groups "
        "are joined by + where subtraction would otherwise give a small count."
    )
    return [Table("invitation-rates", "Who is invited", columns, rows, caption)] if rows else []


def _numbers(found: Invitations) -> Table:
    """The figures uncut, for a CSV file only."""
    rows = [
        (rule, days, measure, *astuple(interval))
        for (days, measure), intervals in _figures(found).items()
        for rule, interval in zip(("model", "last_year", "gain"), intervals, strict=False)
    ]
    keys = "rule", "days", "measure", "value", "low95", "high95"
    return Table("invitation-figures", "", list(map(Field, keys)), rows)
