"""The evidence on a model: figures for all rows and for groups, and a histogram of days."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from poissa.invitations import Capacity, Risk
from poissa.model.arrays import Array
from poissa.model.history.features import PREVIOUS
from poissa.model.history.rules import WORK_SHARE
from poissa.model.privacy import (
    enough_on_both_sides,
    enough_people,
    isolate_few,
    none_or_enough,
    safe_edges,
)
from poissa.model.questionnaire import Question
from poissa.text import fold
from poissa.training.evaluation.bins import bin_of
from poissa.training.evaluation.events import CUTOFFS
from poissa.training.evaluation.figures import Figures, figures_of
from poissa.training.evaluation.groups import (
    Subgroups,
    contract_columns,
    group_answers,
    hidden_groups,
    usual_columns,
)
from poissa.training.evaluation.invitations import (
    USUAL_CAPACITY,
    InvitationPlan,
    Invitations,
    Ranking,
    judge_invitations,
)
from poissa.training.evaluation.ratios import Ratio, RatioJudge
from poissa.training.evaluation.rows import (
    RowScores,
    ScoredRows,
    score,
    score_baseline,
    scored_rows,
)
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
    invitations: Invitations | None = None


def gather_evidence(
    rows: ScoredRows,
    expected: Array,
    thresholds: Sequence[int],
    groupings: Sequence[Subgroups],
    seed: int,
    plan: InvitationPlan | None = None,
) -> Evidence:
    cutoffs = _safe_cutoffs(dict.fromkeys(thresholds, CUTOFFS), rows)
    invited = None if plan is None else plan.ranking(plan.risks).invited
    if invited is not None:
        cutoffs = _cutoffs_apart(cutoffs, invited, rows)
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
    few_absent = [] if enough_people(rows.people[rows.y > 0]) else [None]
    overall = figures_of(rows, cutoffs, [*rare, *few_absent], judge, seed)
    histogram = _histogram(rows, expected, thresholds)
    invitations = None
    if plan and invited is not None:
        overall = _top_shares_apart(overall, invited, rows)
        for grouping in plan.groupings:
            if not _reason_to_hide(grouping, shown, rows.people):
                shown.append(grouping)
        invitations = judge_invitations(plan, rows, thresholds, last_day > 1, shown, seed)
    misses = _misses(overall, breakdowns)
    return Evidence(overall, histogram, breakdowns, last_day, misses, invitations)


def held_out_evidence(pieces: Sequence[HeldOut], seed: int = 0) -> Evidence:
    """The evidence from validation: each row is forecast by a model fitted without it."""
    questionnaire = pieces[0].data.questionnaire
    last_day = questionnaire.response.max_days
    thresholds = [days for days in THRESHOLDS if days <= last_day]
    scored = [score(p.model, p.data.answers, p.data.y, thresholds, last_day) for p in pieces]
    plain = []
    for piece in pieces:
        baseline = piece.baseline
        # An update's baseline has no questions, and so takes no answers.
        data = piece.data if baseline.questionnaire.questions else piece.data.asking(())
        plain.append(
            score_baseline(
                baseline, baseline.components, data.answers, data.y, thresholds, last_day
            )
        )
    rows = scored_rows(
        np.concatenate([piece.data.y for piece in pieces]),
        np.concatenate([piece.data.people for piece in pieces]),
        RowScores(np.hstack([scores.table for scores, _ in scored])),
        RowScores(np.hstack([scores.table for scores in plain])),
        seed,
    )
    names = questionnaire.names
    codes = dict(zip(names, np.vstack([p.data.answers.codes for p in pieces]).T, strict=True))

    def grouped(columns: Sequence[str]) -> list[Subgroups]:
        questions = (questionnaire.questions[names.index(name)] for name in columns)
        return [group_answers(each, codes[each.name], rows.people) for each in questions]

    contracts = grouped(contract_columns(names))
    shares = [p.data.answers.work_share for p in pieces if p.data.answers.work_share is not None]
    if shares and WORK_SHARE not in names:
        question = Question(WORK_SHARE, "numeric")
        contracts.append(group_answers(question, np.concatenate(shares), rows.people))
    previous = next((codes[name] for name in names if fold(name) == PREVIOUS), None)
    risk, risks = Risk(thresholds[-1]), rows.model.chances[-1]
    plan = InvitationPlan(USUAL_CAPACITY, risk, risks, previous, 0 * rows.y, contracts)
    expected = np.sum([counts for _, counts in scored], axis=0)
    return gather_evidence(rows, expected, thresholds, grouped(usual_columns(names)), seed, plan)


def _breakdown(
    grouping: Subgroups, rows: ScoredRows, cutoffs: dict[int, Array], judge: RatioJudge, seed: int
) -> Breakdown:
    parts = [rows.take(members) for members in grouping.members()]
    # The same cutoffs for every group, or the total less the others would give a hidden one.
    for part in parts:
        cutoffs = _safe_cutoffs(cutoffs, part)
    hidden: dict[int | None, Array] = {
        days: hidden_groups(rows.y >= days, rows.people, grouping) for days in cutoffs
    }
    hidden[None] = hidden_groups(rows.y > 0, rows.people, grouping, both_sides=False)
    figures = (
        figures_of(part, cutoffs, [key for key in hidden if hidden[key][index]], judge, seed)
        for index, part in enumerate(parts)
    )
    return Breakdown(grouping.column, tuple(map(Group, grouping.names, figures)))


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


def _cutoffs_apart(cutoffs: dict[int, Array], invited: Array, rows: ScoredRows) -> dict[int, Array]:
    """Less those whose flagged rows differ from the invited by only a few people."""
    return {
        days: np.array(
            [c for c in candidates if none_or_enough(rows.people[(chance >= c) != invited])]
        )
        for (days, candidates), chance in zip(cutoffs.items(), rows.model.chances, strict=True)
    }


def _top_shares_apart(figures: Figures, invited: Array, rows: ScoredRows) -> Figures:
    """Likewise hides the days of a top share that is nearly the same people as the invited."""
    shares = []
    for share in figures.top_shares:
        top = Ranking(rows.model.mean_days, 0 * rows.y, Capacity(100 * share.top, True)).invited
        apart = none_or_enough(rows.people[top != invited])
        shares.append(share if apart else replace(share, days=math.nan))
    return replace(figures, top_shares=tuple(shares))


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
