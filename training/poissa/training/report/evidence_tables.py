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
    name: str, other: str, own: Figures, theirs: tuple[float, float], *gains: Difference | None
) -> Table:
    """MLPD and RPS beside those of another model, which is called `other`."""
    labels = "MLPD (higher is better)", "RPS (lower is better)"
    rows = [
        (label, value, rival, *(astuple(gain) if gain else [math.nan] * 3))
        for label, value, rival, gain in zip(
            labels, (own.mlpd, own.rps), theirs, gains, strict=True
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


def baseline_table(own: Figures) -> Table:
    theirs = own.baseline_mlpd, own.baseline_rps
    return score_table("scores", "baseline", own, theirs, own.mlpd_gain, own.rps_gain)


def threshold_table(own: Figures) -> Table:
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
    rows = [(event_name(event.days), *astuple(event)[1:8]) for event in own.thresholds]
    caption = (
        "AUC is the chance that someone who had the event was ranked above someone who did not: "
        "0.5 is a coin toss, and published questionnaire models reach 0.65 to 0.8. The Brier "
        "score is the squared error of the forecast chance. A calibration slope below 1 means "
        "that forecasts are too extreme, and above 1 too timid. A dash means that too few people "
        "had, or did not have, the event."
    )
    return Table("thresholds", "Events", columns, rows, caption)


def coverage_table(own: Figures) -> Table:
    columns = (
        Field("interval", "Forecast interval", ".0%"),
        Field("randomised", "Held, randomised", ".1%"),
        Field("whole_days", "Held, in whole days", ".1%"),
    )
    caption = (
        "How often the observed days fell inside a central interval. The randomised share should "
        "match the interval. An interval of whole days includes its ends, so it should hold more."
    )
    return Table("coverage", "Intervals", columns, list(map(astuple, own.coverage)), caption)


def top_share_table(evidence: Evidence) -> Table:
    what = "days" if evidence.last_day > 1 else "absences"
    columns = (
        Field("top", "Highest forecasts", "{:.0%} of rows".format),
        Field("share", f"Their share of all {what}", ".1%"),
        Field("lift", "Times a random pick", ".1f"),
    )
    rows = [(top.top, top.days, top.days / top.top) for top in evidence.overall.top_shares]
    caption = "Rows are ranked by their forecast. A dash means too few people to show."
    return Table("top-shares", f"Where the {what} are", columns, rows, caption)


def group_table(breakdown: Breakdown, evidence: Evidence) -> Table:
    """The page shows the main figures, and the file has them all."""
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


def _group_cells(own: Figures, days: bool) -> list[tuple[Field, Any]]:
    gain, se, _ = astuple(own.mlpd_gain) if own.mlpd_gain else [math.nan] * 3
    unit, style = ("days", ".1f") if days else ("absent", ".0%")
    cells: list[tuple[Field, Any]] = [
        (Field("rows"), own.rows),
        (Field("people", "People", ","), own.people),
        (Field("observed_mean", f"Observed {unit}", style), own.observed_mean),
        (Field("forecast_mean", f"Forecast {unit}", style), own.forecast_mean),
        (Field("mlpd"), own.mlpd),
        (Field("mlpd_gain", "MLPD gain", "+z.3f"), gain),
        (Field("mlpd_gain_se", "Std error", ".3f"), se),
        (Field("rps"), own.rps),
        (Field("baseline_rps"), own.baseline_rps),
    ]
    for each in own.coverage:
        heading = "90% held" if days and each.level == 0.9 else ""
        cells.append((Field(f"coverage_{100 * each.level:.0f}", heading, ".0%"), each.randomised))
    cells += [(Field(f"top_{100 * top.top:.0f}_share"), top.days) for top in own.top_shares]
    for at, event in enumerate(own.thresholds):
        heading = "AUC any" if event.days == 1 else f"AUC {event.days}+"
        cells += [
            (Field(f"auc_{event.days}", heading if at < 3 else "", ".2f"), event.auc),
            (Field(f"brier_{event.days}"), event.brier),
            (Field(f"slope_{event.days}"), event.slope),
        ]
    return cells


def plotted_tables(evidence: Evidence) -> list[Table]:
    """The points of the plots, for all rows and for each group. They are files only."""
    sets = [("", "all", evidence.overall)] + [
        (breakdown.column, group.name, group.figures)
        for breakdown in evidence.breakdowns
        for group in breakdown.groups
    ]
    events = [((*key, event.days), event) for *key, own in sets for event in own.thresholds]
    bins = [(*key, *astuple(each)) for key, event in events for each in event.calibration]
    points = [(*key, *astuple(each)) for key, event in events for each in event.decisions]
    pit = [(*key, *astuple(each)) for *key, own in sets for each in own.pit]

    def columns(kind: Any, *first: str) -> list[Field]:
        return list(map(Field, ("column", "group", *first, *(f.name for f in fields(kind)))))

    return [
        Table("calibration", "", columns(CalibrationBin, "days"), bins),
        Table("decision-curves", "", columns(Decision, "days"), points),
        Table("pit", "", columns(PitBin), pit),
    ]
