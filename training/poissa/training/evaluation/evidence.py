"""The evidence on a model: figures for all rows and for groups, and a histogram of days."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from poissa.model.arrays import Array
from poissa.model.privacy import enough_on_both_sides, enough_people, isolate_few, safe_edges
from poissa.training.evaluation.bins import bin_of
from poissa.training.evaluation.events import CUTOFFS
from poissa.training.evaluation.figures import Figures, figures_of
from poissa.training.evaluation.groups import Subgroups, group_answers, usual_columns
from poissa.training.evaluation.ratios import Ratio, RatioJudge
from poissa.training.evaluation.rows import RowScores, ScoredRows, score, scored_rows
from poissa.training.selection.choice import HeldOut

THRESHOLDS = (1, 10, 30)
_DAY_EDGES = np.array([*range(1, 12), 14, 15, 20, 30, 45, 60, 90, 180])


@dataclass(frozen=True)
class DayBin:
    """Shares of the rows with from `first` to `last` days."""

    first: int
    last: int | None  # the last bin is open
    observed: float
    forecast: float


@dataclass(frozen=True)
class Group:
    name: str
    figures: Figures


@dataclass(frozen=True)
class Breakdown:
    column: str
    groups: tuple[Group, ...]
    hidden: str = ""  # why there are no groups


@dataclass(frozen=True)
class Miss:
    """Forecasts that are clearly too high or too low."""

    column: str  # this and the group are empty for the whole table
    group: str
    rows: int
    ratio: Ratio


@dataclass(frozen=True)
class Evidence:
    overall: Figures
    histogram: tuple[DayBin, ...]
    breakdowns: tuple[Breakdown, ...]
    last_day: int  # more days count as this many; 1 when only any absence is forecast
    misses: tuple[Miss, ...]  # the whole table's, and then the groups' from the largest miss


def gather_evidence(
    rows: ScoredRows,
    expected: Array,
    thresholds: Sequence[int],
    groupings: Sequence[Subgroups],
    seed: int,
) -> Evidence:
    cutoffs = _safe_cutoffs(dict.fromkeys(thresholds, CUTOFFS), rows)
    reasons, shown = [], list[Subgroups]()
    for grouping in groupings:
        reasons.append(_reason_to_hide(grouping, shown, rows.people))
        if not reasons[-1]:
            shown.append(grouping)
    last_day = len(expected) - 1
    judge = RatioJudge(rows, thresholds, last_day > 1, 1 + sum(len(each.names) for each in shown))
    breakdowns = tuple(
        Breakdown(grouping.column, (), reason)
        if reason
        else _breakdown(grouping, rows, cutoffs, judge, seed)
        for grouping, reason in zip(groupings, reasons, strict=True)
    )
    rare = [days for days in thresholds if not enough_on_both_sides(rows.y >= days, rows.people)]
    overall = figures_of(rows, cutoffs, rare, judge, seed)
    histogram = _histogram(rows, expected, thresholds)
    return Evidence(overall, histogram, breakdowns, last_day, _misses(overall, breakdowns))


def held_out_evidence(pieces: Sequence[HeldOut], seed: int = 0) -> Evidence:
    """The evidence from validation: each row is forecast by a model fitted without it."""
    questionnaire = pieces[0].data.questionnaire
    last_day = questionnaire.response.max_days
    thresholds = [days for days in THRESHOLDS if days <= last_day]
    scored = [score(p.model, p.data.answers, p.data.y, thresholds, last_day) for p in pieces]
    plain = [score(p.baseline, p.data.answers, p.data.y, thresholds, last_day) for p in pieces]
    rows = scored_rows(
        np.concatenate([piece.data.y for piece in pieces]),
        np.concatenate([piece.data.people for piece in pieces]),
        RowScores(np.hstack([scores.table for scores, _ in scored])),
        RowScores(np.hstack([scores.table for scores, _ in plain])),
        seed,
    )
    groupings = []
    for position in map(questionnaire.names.index, usual_columns(questionnaire.names)):
        codes = np.concatenate([piece.data.answers.codes[:, position] for piece in pieces])
        groupings.append(group_answers(questionnaire.questions[position], codes, rows.people))
    expected = np.sum([counts for _, counts in scored], axis=0)
    return gather_evidence(rows, expected, thresholds, groupings, seed)


def _breakdown(
    grouping: Subgroups, rows: ScoredRows, cutoffs: dict[int, Array], judge: RatioJudge, seed: int
) -> Breakdown:
    parts = [rows.take(members) for members in grouping.members()]
    # The same cutoffs for every group, or the total less the others would give a hidden one.
    for part in parts:
        cutoffs = _safe_cutoffs(cutoffs, part)
    hidden = {days: _hidden_groups(rows.y >= days, rows.people, grouping) for days in cutoffs}
    figures = (
        figures_of(part, cutoffs, [days for days in cutoffs if hidden[days][index]], judge, seed)
        for index, part in enumerate(parts)
    )
    return Breakdown(grouping.column, tuple(map(Group, grouping.names, figures)))


def _hidden_groups(happened: Array, people: Array, grouping: Subgroups) -> Array:
    """The groups with too few people on either side of an event.

    One more joins them if the total less the groups shown would be a count of 1 to 9 people.
    """
    members = grouping.members()
    hidden = np.array([not enough_on_both_sides(happened[rows], people[rows]) for rows in members])
    rest = hidden[grouping.of_row]
    sides = people[rest & happened], people[rest & ~happened]
    if any(len(side) and not enough_people(side) for side in sides):
        hidden[np.where(hidden, np.inf, np.bincount(grouping.of_row, happened)).argmin()] = True
    return hidden


def _misses(overall: Figures, breakdowns: Sequence[Breakdown]) -> tuple[Miss, ...]:
    def found(column: str, group: str, figures: Figures) -> list[Miss]:
        ratios = figures.observed_over_expected
        return [Miss(column, group, figures.rows, ratio) for ratio in ratios if ratio.miss]

    def least_factor(miss: Miss) -> float:
        ratio = miss.ratio
        return 1.0 if math.isnan(ratio.ratio) else max(ratio.low, 1 / ratio.high)

    in_groups = [
        miss
        for breakdown in breakdowns
        for group in breakdown.groups
        for miss in found(breakdown.column, group.name, group.figures)
    ]
    return *found("", "", overall), *sorted(in_groups, key=least_factor, reverse=True)


def _reason_to_hide(grouping: Subgroups, shown: Sequence[Subgroups], people: Array) -> str:
    if len(grouping.names) < 2:
        return "it does not divide the rows into groups of at least 10 people"
    for other in shown:
        if isolate_few(other.of_row, grouping.of_row, people):
            return f"set against the groups of {other.column}, it would single out a few people"
    return ""


def _safe_cutoffs(cutoffs: dict[int, Array], rows: ScoredRows) -> dict[int, Array]:
    return {
        days: safe_edges(candidates, chance, rows.people, keep_empty=True)
        for (days, candidates), chance in zip(cutoffs.items(), rows.model.chances, strict=True)
    }


def _histogram(rows: ScoredRows, expected: Array, thresholds: Sequence[int]) -> tuple[DayBin, ...]:
    # Bars break at the thresholds, whose own shares would otherwise split them by subtraction.
    breaks = safe_edges(np.array(thresholds, dtype=int), rows.y, rows.people).tolist()
    starts = []
    for low, high in pairwise([0, *breaks, len(expected)]):
        inside = (rows.y >= low) & (rows.y < high)
        starts += [low, *safe_edges(_DAY_EDGES, rows.y[inside], rows.people[inside]).tolist()]
    observed = np.bincount(bin_of(rows.y, np.array(starts[1:]))) / len(rows.y)
    forecast = np.add.reduceat(expected, starts) / len(rows.y)
    ends = [*(start - 1 for start in starts[1:]), None]
    return tuple(map(DayBin, starts, ends, observed.tolist(), forecast.tolist()))
