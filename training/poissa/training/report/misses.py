"""Where the forecasts are wrong: observed over expected and group totals, in words and tables."""

import math
from dataclasses import astuple, fields

from poissa.training.evaluation.evidence import Breakdown, Evidence, Miss
from poissa.training.evaluation.ratios import TOO_LOW, Ratio
from poissa.training.evaluation.totals import BackTest
from poissa.training.report.blocks import Field, Table
from poissa.training.report.wording import case_name, event_name

_SHOWN_MISSES, _SHOWN_OUTCOMES = 5, 4


def miss_sentences(evidence: Evidence) -> list[str]:
    """The first few clear misses; those of the whole table come first."""
    sentences = [_sentence(miss, evidence) for miss in evidence.misses[:_SHOWN_MISSES]]
    if more := evidence.misses[_SHOWN_MISSES:]:
        sentences.append(
            f"The tables of observed over expected mark more clear misses: {len(more)}."
        )
    return sentences


def no_miss_sentences(evidence: Evidence) -> list[str]:
    if evidence.misses:
        return []
    where = ", overall or in a group" if any(each.groups for each in evidence.breakdowns) else ""
    return [f"The forecasts are not clearly too high or too low{where}."]


def _sentence(miss: Miss, evidence: Evidence) -> str:
    ratio, overall = miss.ratio, evidence.overall
    where = f"Where {miss.column} is {miss.group}" if miss.column else "Overall"
    if ratio.threshold is None:
        what, per, style = "days", miss.rows, ".1f"
        forecast = f"{ratio.expected / per:.1f} days on average"
    else:
        what, per, style = case_name(ratio.threshold, evidence.last_day), 1, ",.0f"
        unit = "people" if overall.rows == overall.people else "rows"
        forecast = f"{ratio.expected:,.0f} {unit}"
    if math.isnan(ratio.observed):
        observed = f"clearly {'more' if ratio.miss == TOO_LOW else 'fewer'}"
    else:
        observed = (
            f"{ratio.observed / per:{style}}, which is {ratio.ratio:.2f} times as many "
            f"(95% interval {ratio.low:.2f} to {ratio.high:.2f})"
        )
    return (
        f"{where}, the forecasts of {what} are {ratio.miss}: the model expected {forecast}, and "
        f"there were {observed}."
    )


def _outcome_name(ratio: Ratio, evidence: Evidence) -> str:
    return "Days" if ratio.threshold is None else event_name(ratio.threshold, evidence.last_day)


def ratio_table(evidence: Evidence) -> Table:
    columns = (
        Field("outcome", "Outcome"),
        Field("observed", "Observed", ",.0f"),
        Field("expected", "Expected", ",.0f"),
        Field("ratio", "Ratio", ".2f"),
        Field("low", "95% low", ".2f"),
        Field("high", "95% high", ".2f"),
        Field("miss", "Clear miss"),
    )
    rows = [
        (_outcome_name(r, evidence), *astuple(r)[1:])
        for r in evidence.overall.observed_over_expected
    ]
    caption = (
        "Above 1, the forecasts are too low. A clear miss is over 10% off, and beyond chance even "
        "though many ratios were looked at; one interval in 20 may leave out 1 by chance alone."
    )
    return Table("observed-over-expected", "Observed over expected", columns, rows, caption)


def group_ratio_table(breakdown: Breakdown, evidence: Evidence) -> Table:
    shown = [group.figures.observed_over_expected[:_SHOWN_OUTCOMES] for group in breakdown.groups]
    names = [_outcome_name(ratio, evidence) for ratio in shown[0]]
    return Table(
        f"observed-over-expected-by-{breakdown.column}",
        f"Observed over expected by {breakdown.column} (95% interval; * is a clear miss)",
        [Field("group", "Group"), *(Field(name, name) for name in names)],
        [
            (group.name, *map(_cell, ratios))
            for group, ratios in zip(breakdown.groups, shown, strict=True)
        ],
    )


def _cell(ratio: Ratio) -> str:
    if math.isnan(ratio.ratio):
        return f"{ratio.miss}*" if ratio.miss else "–"
    return f"{ratio.ratio:.2f} ({ratio.low:.2f}–{ratio.high:.2f})" + "*" * bool(ratio.miss)


def ratio_file(evidence: Evidence) -> Table:
    """Every group's ratios as numbers, for a CSV file only."""
    rows = [
        (breakdown.column, group.name, _outcome_name(ratio, evidence), *astuple(ratio)[1:])
        for breakdown in evidence.breakdowns
        for group in breakdown.groups
        for ratio in group.figures.observed_over_expected
    ]
    keys = "column", "group", "outcome", *(field.name for field in fields(Ratio)[1:])
    return Table("observed-over-expected-in-groups", "", list(map(Field, keys)), rows)


def totals_sentence(test: BackTest) -> str:
    if not test.checked:
        return (
            f"No total by {test.column} could be checked: that needs 10 people, each listed once "
            "in a group, or once in each year of a column named year."
        )
    each = "" if test.groups else " and year"
    return (
        f"By {test.column}{each}, the 90% interval of total days held for {test.held:,} of "
        f"{test.checked:,} groups ({test.held / test.checked:.0%})."
    )


def totals_table(test: BackTest) -> Table:
    columns = (
        Field("group", "Group"),
        Field("people", "People", ","),
        Field("observed", "Observed", ","),
        Field("forecast", "Forecast", ",.0f"),
        Field("low", "90% low", ",.0f"),
        Field("high", "90% high", ",.0f"),
        Field("held", "Held"),
    )
    rows = [(*astuple(total)[:-1], "yes" if total.held else "no") for total in test.groups]
    return Table(f"totals-by-{test.column}", f"Total days by {test.column}", columns, rows)
