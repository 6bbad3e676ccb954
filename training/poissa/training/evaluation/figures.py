"""Every figure for one set of scored rows: the whole table, or one group."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.model.privacy import count_people, enough_people, safe_edges
from poissa.training.evaluation.bins import bin_of
from poissa.training.evaluation.events import Event, judge_event
from poissa.training.evaluation.ratios import Ratio, RatioJudge
from poissa.training.evaluation.rows import ScoredRows
from poissa.training.selection.paired import Difference, PairedComparer

INTERVALS = (0.5, 0.8, 0.9, 0.95)
TOP_SHARES = (0.05, 0.1, 0.2)
_PIT_EDGES = np.arange(1, 10) / 10


@dataclass(frozen=True)
class IntervalCoverage:
    """How often a central forecast interval held the observed days."""

    level: float
    randomised: float  # equals the level when forecasts are right
    whole_days: float  # between the two quantiles, ends included: at least the level


@dataclass(frozen=True)
class PitBin:
    low: float
    high: float
    density: float  # 1 when forecasts are right


@dataclass(frozen=True)
class TopShare:
    top: float  # the share of rows, taken in order of forecast days
    days: float  # their share of the observed days; NaN if too few people


@dataclass(frozen=True)
class Figures:
    """Scores and calibration of one set of rows. With no baseline, gains are NaN or None."""

    rows: int
    people: int
    mlpd: float
    baseline_mlpd: float
    mlpd_gain: Difference | None
    rps: float
    baseline_rps: float
    rps_gain: Difference | None  # the baseline's less the model's, so that more is better
    observed_mean: float  # NaN if it would give away the days or the events of a few people
    forecast_mean: float
    coverage: tuple[IntervalCoverage, ...]
    pit: tuple[PitBin, ...]
    top_shares: tuple[TopShare, ...]
    thresholds: tuple[Event, ...]
    observed_over_expected: tuple[Ratio, ...]


def figures_of(
    rows: ScoredRows,
    cutoffs: Mapping[int, Array],
    hidden: Collection[int | None],
    judge: RatioJudge,
    seed: int,
) -> Figures:
    """The figures of some rows.

    `cutoffs` gives each threshold's decision-curve chances, and `hidden` the thresholds that get
    no figures; None among them stands for the days observed.
    """
    model, baseline = rows.model, rows.baseline
    mlpd_gain = rps_gain = None
    if baseline:
        comparer = PairedComparer(rows.people, seed)
        mlpd_gain = comparer.compare(model.log_density - baseline.log_density)
        rps_gain = comparer.compare(baseline.rps - model.rps)
    events = (
        Event(days)
        if days in hidden
        else judge_event(
            days,
            rows.y,
            rows.people,
            model.chances[index],
            baseline.chances[index] if baseline else None,
            event_cutoffs,
        )
        for index, (days, event_cutoffs) in enumerate(cutoffs.items())
    )
    shown = None not in hidden if judge.has_days else 1 in cutoffs and 1 not in hidden
    return Figures(
        rows=len(rows.y),
        people=count_people(rows.people),
        mlpd=float(model.log_density.mean()),
        baseline_mlpd=float(baseline.log_density.mean()) if baseline else math.nan,
        mlpd_gain=mlpd_gain,
        rps=float(model.rps.mean()),
        baseline_rps=float(baseline.rps.mean()) if baseline else math.nan,
        rps_gain=rps_gain,
        observed_mean=float(rows.y.mean()) if shown else math.nan,
        forecast_mean=float(model.mean_days.mean()),
        coverage=tuple(_coverage(rows, level) for level in INTERVALS),
        pit=_pit_histogram(rows),
        top_shares=top_shares(model.mean_days, rows.y, rows.people),
        thresholds=tuple(events),
        observed_over_expected=judge.ratios(rows, hidden),
    )


def _coverage(rows: ScoredRows, level: float) -> IntervalCoverage:
    low, high = (1 - level) / 2, (1 + level) / 2
    below, through = rows.model.cdf_step
    inside = (rows.pit >= low) & (rows.pit <= high)
    return IntervalCoverage(
        level, float(inside.mean()), float(np.mean((through >= low) & (below < high)))
    )


def _pit_histogram(rows: ScoredRows) -> tuple[PitBin, ...]:
    edges = safe_edges(_PIT_EDGES, rows.pit, rows.people)
    limits = np.r_[0, edges, 1]
    density = np.bincount(bin_of(rows.pit, edges)) / len(rows.pit) / np.diff(limits)
    return tuple(map(PitBin, limits[:-1].tolist(), limits[1:].tolist(), density.tolist()))


def top_shares(forecast: Array, y: Array, people: Array) -> tuple[TopShare, ...]:
    """How much of the absence falls to the rows with the highest forecasts.

    Rows with equal forecasts share their places, so the order of the file plays no part.
    """
    tie = np.unique(-forecast, return_inverse=True)[1]
    rows, days = (np.r_[0, np.cumsum(np.bincount(tie, weights))] for weights in (None, y))
    counts = np.floor(np.array(TOP_SHARES) * len(y) + 1e-9)
    shown = safe_edges(counts, np.argsort(np.argsort(tie, kind="stable")), people)
    if not enough_people(people[y > 0]):
        shown = shown[:0]
    return tuple(
        TopShare(top, float(np.interp(count, rows, days) / y.sum()) if count in shown else math.nan)
        for top, count in zip(TOP_SHARES, counts, strict=True)
    )
