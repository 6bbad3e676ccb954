"""The evidence on a model: figures for all rows and for groups, and a histogram of days."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from poissa.model.arrays import Array
from poissa.model.privacy import isolate_few, safe_edges
from poissa.training.evaluation.bins import bin_of
from poissa.training.evaluation.events import CUTOFFS
from poissa.training.evaluation.figures import Figures, figures_of
from poissa.training.evaluation.groups import Subgroups, group_answers, usual_columns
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
class Evidence:
    overall: Figures
    histogram: tuple[DayBin, ...]
    breakdowns: tuple[Breakdown, ...]
    last_day: int  # more days count as this many; 1 when only any absence is forecast


def gather_evidence(
    rows: ScoredRows,
    expected: Array,
    thresholds: Sequence[int],
    groupings: Sequence[Subgroups],
    seed: int,
) -> Evidence:
    cutoffs = _safe_cutoffs(dict.fromkeys(thresholds, CUTOFFS), rows)
    breakdowns, shown = [], list[Subgroups]()
    for grouping in groupings:
        if hidden := _reason_to_hide(grouping, shown, rows.people):
            breakdowns.append(Breakdown(grouping.column, (), hidden))
            continue
        shown.append(grouping)
        parts, shared = [rows.take(members) for members in grouping.members()], cutoffs
        # The same cutoffs for every group, or the total less the others would give a hidden one.
        for part in parts:
            shared = _safe_cutoffs(shared, part)
        figures = (figures_of(part, shared, seed) for part in parts)
        breakdowns.append(Breakdown(grouping.column, tuple(map(Group, grouping.names, figures))))
    histogram = _histogram(rows, expected, thresholds)
    return Evidence(
        figures_of(rows, cutoffs, seed), histogram, tuple(breakdowns), len(expected) - 1
    )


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
