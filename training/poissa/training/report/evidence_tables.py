"""The evidence as tables, for pages and for the terminal."""

import math
from dataclasses import astuple, fields
from typing import Any

from poissa.training.evaluation.events import CalibrationBin, Decision
from poissa.training.evaluation.evidence import Breakdown, Evidence
from poissa.training.evaluation.figures import Figures, PitBin
from poissa.training.report.blocks import Field, Table
from poissa.training.report.wording import event_name, probability
from poissa.training.selection.paired import Difference


def score_table(
    name: str, other: str, figures: Figures, theirs: tuple[float, float], *gains: Difference | None
) -> Table:
    """MLPD and RPS beside those of another model, which is called `other`."""
    labels = "MLPD (higher is better)", "RPS (lower is better)"
    rows = [
        (label, value, rival, *(astuple(gain) if gain else [math.nan] * 3))
        for label, value, rival, gain in zip(
            labels, (figures.mlpd, figures.rps), theirs, gains, strict=True
        )
    ]
    columns = (
        Field("score", "Score"),
        Field("model", "Model", ".3f"),
        Field(other, other.capitalize(), ".3f"),
        Field("gain", "Gain", "+z.3f"),
        Field("gain_se", "Std error", ".3f"),
        Field("p_model_better", "P(better)", probability),
    )
    caption = (
        "MLPD, the mean log predictive density, is the average logarithm of the probability that "
        "the forecast gave to what happened. RPS, the ranked probability score, is the distance "
        "in days between the forecast distribution and what happened. A positive gain favours "
        "the model; P(better) is from a Bayesian bootstrap over people."
    )
    return Table(name, f"Scores against the {other}", columns, rows, caption)


def baseline_table(figures: Figures) -> Table:
    theirs = figures.baseline_mlpd, figures.baseline_rps
    return score_table("scores", "baseline", figures, theirs, figures.mlpd_gain, figures.rps_gain)


def threshold_table(evidence: Evidence) -> Table:
    columns = (
        Field("event", "Event"),
        Field("observed", "Observed", ".1%"),
        Field("forecast", "Forecast", ".1%"),
        Field("auc", "AUC", ".3f"),
        Field("auc_se", "Std error", ".3f"),
        Field("brier", "Brier", ".4f"),
        Field("baseline_brier", "Baseline Brier", ".4f"),
        Field("calibration_slope", "Slope", ".2f"),
    )
    rows = [
        (event_name(event.days, evidence.last_day), *astuple(event)[1:8])
        for event in evidence.overall.thresholds
    ]
    caption = (
        "AUC is the chance that someone who had the event was ranked above someone who did not: "
        "0.5 is a coin toss, and published questionnaire models reach 0.65 to 0.8. The Brier "
        "score is the squared error of the forecast chance. A calibration slope below 1 means "
        "that forecasts are too extreme, and above 1 too timid. A dash means that too few people "
        "had, or did not have, the event."
    )
    return Table("thresholds", "Events", columns, rows, caption)


def coverage_table(figures: Figures) -> Table:
    columns = (
        Field("interval", "Forecast interval", ".0%"),
        Field("randomised", "Held, randomised", ".1%"),
        Field("whole_days", "Held, in whole days", ".1%"),
    )
    caption = (
        "How often the observed days fell inside a central interval. The randomised share should "
        "match the interval. An interval of whole days includes its ends, so it should hold more."
    )
    return Table("coverage", "Intervals", columns, list(map(astuple, figures.coverage)), caption)


def top_share_table(evidence: Evidence) -> Table:
    what = "days" if evidence.last_day > 1 else "cases"
    columns = (
        Field("top", "Highest forecasts", "{:.0%} of rows".format),
        Field("share", f"Their share of all {what}", ".1%"),
        Field("lift", "Times a random pick", ".1f"),
    )
    rows = [(top.top, top.days, top.days / top.top) for top in evidence.overall.top_shares]
    caption = "Rows are ranked by their forecast. A dash means too few people to show."
    return Table("top-shares", f"Where the {what} are", columns, rows, caption)


def group_table(breakdown: Breakdown, evidence: Evidence) -> Table:
    """The figures for each group: the main ones on the page, and all in the CSV file."""
    days = evidence.last_day > 1
    rows = [_group_cells(group.figures, days) for group in breakdown.groups]
    return Table(
        f"by-{breakdown.column}",
        f"By {breakdown.column}",
        [Field("group", "Group"), *(field for field, _ in rows[0])],
        [
            (group.name, *(value for _, value in row))
            for group, row in zip(breakdown.groups, rows, strict=True)
        ],
    )


def _group_cells(figures: Figures, days: bool) -> list[tuple[Field, Any]]:
    gain, se, _ = astuple(figures.mlpd_gain) if figures.mlpd_gain else [math.nan] * 3
    unit, style = ("days", ".1f") if days else ("cases", ".0%")
    cells: list[tuple[Field, Any]] = [
        (Field("rows"), figures.rows),
        (Field("people", "People", ","), figures.people),
        (Field("observed_mean", f"Observed {unit}", style), figures.observed_mean),
        (Field("forecast_mean", f"Forecast {unit}", style), figures.forecast_mean),
        (Field("mlpd"), figures.mlpd),
        (Field("mlpd_gain", "MLPD gain", "+z.3f"), gain),
        (Field("mlpd_gain_se", "Std error", ".3f"), se),
        (Field("rps"), figures.rps),
        (Field("baseline_rps"), figures.baseline_rps),
    ]
    for each in figures.coverage:
        heading = "90% held" if days and each.level == 0.9 else ""
        cells.append((Field(f"coverage_{100 * each.level:.0f}", heading, ".0%"), each.randomised))
    cells += [(Field(f"top_{100 * top.top:.0f}_share"), top.days) for top in figures.top_shares]
    for index, event in enumerate(figures.thresholds):
        heading = f"AUC {event.days}+" if event.days > 1 else "AUC any" if days else "AUC"
        cells += [
            (Field(f"auc_{event.days}", heading if index < 3 else "", ".2f"), event.auc),
            (Field(f"brier_{event.days}"), event.brier),
            (Field(f"slope_{event.days}"), event.slope),
        ]
    return cells


def plotted_tables(evidence: Evidence) -> list[Table]:
    """The numbers behind the plots, for all rows and each group, as CSV files only."""
    sets = [("", "all", evidence.overall)] + [
        (breakdown.column, group.name, group.figures)
        for breakdown in evidence.breakdowns
        for group in breakdown.groups
    ]
    events = [((*key, event.days), event) for *key, figures in sets for event in figures.thresholds]
    bins = [(*key, *astuple(each)) for key, event in events for each in event.calibration]
    decisions = [(*key, *astuple(each)) for key, event in events for each in event.decisions]
    pit = [(*key, *astuple(each)) for *key, figures in sets for each in figures.pit]

    def columns(kind: Any, *first: str) -> list[Field]:
        return list(map(Field, ("column", "group", *first, *(f.name for f in fields(kind)))))

    return [
        Table("calibration", "", columns(CalibrationBin, "days"), bins),
        Table("decision-curves", "", columns(Decision, "days"), decisions),
        Table("pit", "", columns(PitBin), pit),
    ]
