"""The sections on forecast quality, shared by the training report and the evaluation page."""

import math
from dataclasses import astuple

from poissa.training.evaluation.evidence import Breakdown, Evidence
from poissa.training.report import charts, misses
from poissa.training.report import evidence_tables as tables
from poissa.training.report.blocks import (
    Block,
    Field,
    Figure,
    Folded,
    Heading,
    Section,
    Table,
)
from poissa.training.report.wording import BASELINE, case_name, event_name, verdict

_PLOTTED_GROUPS = 6


def baseline_verdict(evidence: Evidence, baseline_is_best: bool) -> list[str]:
    if not (gain := evidence.overall.mlpd_gain):
        return []
    if baseline_is_best:
        return [verdict(gain, "The model", f"the baseline, {BASELINE}")]
    return [
        "This model was stored with a negative binomial as its baseline. A gain over that may "
        "come from a better-shaped distribution and not from the answers; train again to tell.",
        verdict(gain, "The model", "that negative binomial"),
    ]


def quality_section(evidence: Evidence, source: str, baseline_is_best: bool = True) -> Section:
    overall = evidence.overall
    blocks: list[Block] = [
        source,
        *baseline_verdict(evidence, baseline_is_best),
        tables.baseline_table(overall),
        misses.ratio_table(evidence),
    ]
    if evidence.last_day > 1:
        blocks += _spread(evidence)
    happen = "be absent" if evidence.last_day > 1 else "have the outcome"
    blocks += [Heading(f"Who will {happen}?"), tables.threshold_table(evidence)]
    events = [
        (event_name(event.days, evidence.last_day), event)
        for event in overall.thresholds
        if event.calibration
    ]
    if events:
        calibrated = (
            "Rows are grouped by forecast chance. Each point is the share of a group that had the "
            "event, with its 95% interval. Points on the dashed line mean that the chances can "
            "be taken at face value."
        )
        useful = (
            "Net benefit per 100 rows: the true cases reached, less the false alarms weighted by "
            "the odds at which you would act. The model is worth using where its line lies above "
            "both of the others."
        )
        blocks += [
            Figure("calibration", "Calibration", charts.calibration(events), calibrated),
            Figure("decision-curves", "Decision curves", charts.decision_curves(events), useful),
        ]
    blocks += [tables.top_share_table(evidence), *tables.plotted_tables(evidence)]
    return Section("How good the forecasts are", blocks)


def _spread(evidence: Evidence) -> list[Block]:
    days = (
        "Days that few people had are merged, so bars differ in how many days they cover. The "
        "scale is a square root, which keeps rare, long absences visible."
    )
    pit = (
        "The randomised probability integral transform (PIT). Level bars mean that forecasts have "
        "the right spread. High bars at both ends mean that they are too narrow, and a slope "
        "that they are too high or too low."
    )
    columns = list(map(Field, ("first_day", "last_day", "observed", "forecast")))
    overall, bins = evidence.overall, evidence.histogram
    hidden = math.isnan(overall.observed_mean)
    observed = "" if hidden else f", and {overall.observed_mean:.1f} were observed"
    return [
        Heading("Is the spread right?"),
        f"The forecasts average {overall.forecast_mean:.1f} days{observed}.",
        Figure("days", "Observed and forecast days", charts.histogram(bins), days),
        Table("days", "", columns, list(map(astuple, bins))),
        Figure("pit", "Outcomes within their forecasts", charts.pit_histogram(overall.pit), pit),
        tables.coverage_table(overall),
    ]


def groups_section(evidence: Evidence) -> Section:
    blocks: list[Block] = []
    for breakdown in evidence.breakdowns:
        if breakdown.hidden:
            blocks.append(hidden_note(breakdown))
        else:
            blocks += [
                *group_tables(breakdown, evidence),
                *_group_plots(breakdown, evidence.last_day),
            ]
    if any(breakdown.groups for breakdown in evidence.breakdowns):
        blocks.append(misses.ratio_file(evidence))
    introduction = (
        "A model can do well overall and badly for one group. Compare observed with forecast, "
        "and read gains beside their standard errors: small groups are noisy. Groups of fewer "
        "than 10 people are merged with others, and a dash means too few people for that figure."
    )
    return Section("Does it work for every group?", [introduction, *blocks] if blocks else [])


def group_tables(breakdown: Breakdown, evidence: Evidence) -> list[Table]:
    return [tables.group_table(breakdown, evidence), misses.group_ratio_table(breakdown, evidence)]


def hidden_note(breakdown: Breakdown) -> str:
    return f"There are no figures by {breakdown.column}: {breakdown.hidden}."


def _group_plots(breakdown: Breakdown, last_day: int) -> list[Block]:
    largest = sorted(breakdown.groups, key=lambda group: -group.figures.rows)[:_PLOTTED_GROUPS]
    groups, column = [group for group in breakdown.groups if group in largest], breakdown.column
    plots: list[Block] = []
    for same in zip(*(group.figures.thresholds for group in groups), strict=True):
        events = [(g.name, e) for g, e in zip(groups, same, strict=True) if e.calibration]
        if not events:
            continue
        for kind, chart in (
            ("Calibration", charts.calibration),
            ("Decisions", charts.decision_curves),
        ):
            title = f"{kind} by {column}: {case_name(same[0].days, last_day)}"
            plots.append(Figure(f"{kind}-{same[0].days}-by-{column}", title, chart(events)))
    which = " (its largest groups)" if len(groups) < len(breakdown.groups) else ""
    return [Folded(f"Calibration and decision curves by {column}{which}", plots)] if plots else []
