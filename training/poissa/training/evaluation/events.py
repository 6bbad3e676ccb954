"""Forecasts of one event, "at least k days": ranking, calibration and usefulness."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from poissa.model.arrays import Array
from poissa.model.families.bernoulli import Bernoulli
from poissa.model.privacy import (
    MIN_PEOPLE,
    enough_on_both_sides,
    people_per_class,
    safe_edges,
)
from poissa.training.evaluation.bins import bin_means, bin_of
from poissa.training.inference.maximum_likelihood import LogLikelihood, newton_ascent

CUTOFFS = np.r_[1:20, 20:40:2, 40:96:5] / 100
_CALIBRATION_BINS = 10
_Z95 = 1.96


@dataclass(frozen=True)
class CalibrationBin:
    rows: int
    forecast: float
    observed: float
    low: float  # of the observed share's 95% interval
    high: float


@dataclass(frozen=True)
class Decision:
    """Acting on every row whose forecast chance reaches the cutoff."""

    cutoff: float
    flagged: float  # the share of rows
    net_benefit: float
    net_benefit_all: float  # of acting on everyone


@dataclass(frozen=True)
class Event:
    """The figures are NaN or empty when fewer than ten people are on either side."""

    days: int
    observed: float = math.nan
    forecast: float = math.nan
    auc: float = math.nan
    auc_se: float = math.nan
    brier: float = math.nan
    baseline_brier: float = math.nan
    slope: float = math.nan
    calibration: tuple[CalibrationBin, ...] = ()
    decisions: tuple[Decision, ...] = ()


def judge_event(
    days: int, y: Array, people: Array, chance: Array, baseline: Array | None, cutoffs: Array
) -> Event:
    happened = y >= days
    if not enough_on_both_sides(happened, people):
        return Event(days)
    return Event(
        days,
        float(happened.mean()),
        float(chance.mean()),
        *auc(chance, happened, people),
        brier=float(np.mean((chance - happened) ** 2)),
        baseline_brier=math.nan if baseline is None else float(np.mean((baseline - happened) ** 2)),
        slope=calibration_slope(chance, happened),
        calibration=_calibration(chance, happened, people),
        decisions=_decisions(chance, happened, cutoffs),
    )


def auc(score: Array, happened: Array, people: Array) -> tuple[float, float]:
    """The area under the ROC curve, and its standard error (DeLong et al. 1988) by person."""
    rank = np.unique(score, return_inverse=True)[1]
    cases, others = np.bincount(rank, happened), np.bincount(rank, ~happened)
    beats = (np.cumsum(others) - others / 2) / others.sum()
    beaten = 1 - (np.cumsum(cases) - cases / 2) / cases.sum()
    area = float(cases @ beats / cases.sum())
    influence = np.where(
        happened, (beats[rank] - area) / cases.sum(), (beaten[rank] - area) / others.sum()
    )
    return area, float(np.linalg.norm(np.bincount(people, influence)))


def calibration_slope(chance: Array, happened: Array) -> float:
    """The slope of a logistic regression on the forecast's logit (Cox 1958); NaN if it has none."""
    logits = logit(np.clip(chance, 1e-9, 1 - 1e-9))
    cases, others = logits[happened], logits[~happened]
    if cases.min() >= others.max() or others.min() >= cases.max():
        return math.nan
    y = happened.astype(np.intp)
    x = np.array([np.ones(len(y)), (logits - logits.mean()) / logits.std()])
    objective = LogLikelihood(Bernoulli(), y, x, np.zeros((1, len(y))))
    start = objective.point(np.append(Bernoulli().start(y), 0.0))
    optimum = newton_ascent(objective, start, tolerance=1e-9)
    return float(optimum.point.theta[1] / logits.std()) if optimum.converged else math.nan


def _calibration(chance: Array, happened: Array, people: Array) -> tuple[CalibrationBin, ...]:
    # A bin needs several events for its share to mean anything.
    rarer = min(happened.sum(), (~happened).sum())
    count = int(np.clip(rarer // MIN_PEOPLE, 3, _CALIBRATION_BINS))
    edges = np.unique(np.quantile(chance, np.arange(1, count) / count))
    bins = bin_of(chance, safe_edges(edges, chance, people))
    rows, observed = np.bincount(bins), bin_means(bins, happened)
    # Wilson's interval, counting each person once.
    n = people_per_class(bins, people, len(rows))
    centre = (observed + _Z95**2 / (2 * n)) / (1 + _Z95**2 / n)
    half = _Z95 * np.sqrt(observed * (1 - observed) / n + (_Z95 / (2 * n)) ** 2) / (1 + _Z95**2 / n)
    columns = rows, bin_means(bins, chance), observed, centre - half, centre + half
    return tuple(map(CalibrationBin, *(column.tolist() for column in columns)))


def _decisions(chance: Array, happened: Array, cutoffs: Array) -> tuple[Decision, ...]:
    """Net benefit: true positives less false ones at the cutoff's odds (Vickers and Elkin 2006)."""
    bins = bin_of(chance, cutoffs)
    flagged, true = (
        np.cumsum(np.bincount(bins, weights, len(cutoffs) + 1)[::-1])[::-1][1:] / len(chance)
        for weights in (None, happened)
    )
    odds, share = cutoffs / (1 - cutoffs), happened.mean()
    columns = cutoffs, flagged, true - (flagged - true) * odds, share - (1 - share) * odds
    return tuple(map(Decision, *(column.tolist() for column in columns)))
