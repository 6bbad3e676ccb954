"""What inviting the highest risks would have reached, beside inviting last year's most absent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from poissa.invitations import Capacity, Risk
from poissa.model.arrays import Array
from poissa.model.privacy import count_people, enough_on_both_sides, enough_people, none_or_enough
from poissa.reprs import brief_repr
from poissa.training.evaluation.groups import Subgroups, hidden_groups
from poissa.training.evaluation.rows import ScoredRows

USUAL_CAPACITY = Capacity(8, percent=True)
_FEWEST_DRAWS, _MOST_DRAWS, _ROWS_TIMES_DRAWS = 200, 1000, 4_000_000


@dataclass(frozen=True)
class Interval:
    """A figure with its 95% interval; all NaN when it would tell of too few people."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class CasesReached:
    """A case is a row with at least `days` days."""

    days: int
    sensitivity: Interval = Interval()  # the share of the cases who were invited
    predictive_value: Interval = Interval()  # the share of the invited who became cases
    number_to_invite: Interval = Interval()  # for one case


@dataclass(frozen=True)
class Reach:
    cases: tuple[CasesReached, ...]
    share_of_days: Interval


@dataclass(frozen=True)
class InvitationRate:
    column: str
    group: str
    people: int
    rate: float  # NaN if fewer than ten people were invited


@dataclass(frozen=True)
class Invitations:
    capacity: str
    ranked_by: str  # a forecast column
    invited: int  # rows
    model: Reach
    last_year: Reach | None  # of inviting as many by last year's days, if those are known
    # The model's figures less last year's, in the same resamples; only the shares are filled in.
    gain: Reach | None
    rates: tuple[InvitationRate, ...]


@brief_repr
@dataclass(frozen=True)
class InvitationPlan:
    """Whom a capacity would have invited among the scored rows."""

    capacity: Capacity
    risk: Risk
    risks: Array
    previous_days: Array | None  # NaN, as for a new employee, ranks last
    periods: Array  # each has the whole capacity
    groupings: Sequence[Subgroups]  # beside those that the other figures are broken down by

    def ranking(self, scores: Array) -> "Ranking":
        return Ranking(scores, self.periods, self.capacity)


class Ranking:
    """Rows with equal scores share their places, which is what drawing lots does on average."""

    def __init__(self, scores: Array, periods: Array, capacity: Capacity) -> None:
        self._periods = []
        for period in np.unique(periods):
            rows = np.flatnonzero(periods == period)
            tie = np.unique(-scores[rows], return_inverse=True)[1]
            self._periods.append((rows, tie, capacity.places(len(rows)) / len(rows)))
        self.invited = self.chances(np.ones(len(scores)))

    def chances(self, weights: Array) -> Array:
        """Each row's chance of an invitation, when it stands for `weights` rows."""
        chances = np.empty(len(weights))
        for rows, tie, share in self._periods:
            sizes = np.bincount(tie, weights[rows])
            through = sizes.cumsum()
            room = np.round(share * through[-1] - (through - sizes), 7)
            chances[rows] = np.clip(room / sizes, 0, 1)[tie]
        return chances


def judge_invitations(
    plan: InvitationPlan,
    rows: ScoredRows,
    thresholds: Sequence[int],
    has_days: bool,
    groupings: Sequence[Subgroups],
    seed: int,
) -> Invitations:
    """Intervals are from a Bayesian bootstrap over people, in which the cutoff is found anew."""
    rankings = [plan.ranking(plan.risks)]
    invited = rankings[0].invited
    if plan.previous_days is not None and np.isfinite(plan.previous_days).any():
        rankings.append(plan.ranking(np.nan_to_num(plan.previous_days, nan=-1)))
    outcomes = np.array([*(rows.y >= days for days in thresholds), rows.y], dtype=float)
    rng = np.random.default_rng(seed)
    count = int(np.clip(_ROWS_TIMES_DRAWS // len(rows.y), _FEWEST_DRAWS, _MOST_DRAWS))
    draws = [_shares(rankings, outcomes, np.ones(len(rows.y)))]
    for _ in range(count):
        weights = rng.exponential(size=rows.people.max() + 1)[rows.people]
        draws.append(_shares(rankings, outcomes, weights))
    shares = np.moveaxis(np.array(draws), 0, -1)  # (rankings, 2, outcomes, 1 + draws)

    for ranking, figures in zip(rankings, shares, strict=True):
        # Two lists that differ by a few people would give those people's days by subtraction.
        apart = none_or_enough(rows.people[ranking.invited != invited])
        shown = [apart and _may_show(ranking.invited, each, rows.people) for each in outcomes[:-1]]
        shown.append(apart and has_days and _may_show_days(ranking.invited, rows))
        figures[:, ~np.array(shown)] = np.nan
    reaches = [_reach(thresholds, figures) for figures in shares]
    gain = _reach(thresholds, shares[0] - shares[1], invert=False) if reaches[1:] else None
    return Invitations(
        str(plan.capacity),
        plan.risk.column,
        round(float(invited.sum())),
        reaches[0],
        reaches[1] if gain else None,
        gain,
        tuple(rate for grouping in groupings for rate in _rates(invited, rows.people, grouping)),
    )


def _shares(rankings: Sequence[Ranking], outcomes: Array, weights: Array) -> Array:
    """(rankings, 2, outcomes) what was reached, over all that there was and over the invited."""
    totals, shares = np.maximum(outcomes @ weights, 1e-12), []
    for ranking in rankings:
        invited = weights * ranking.chances(weights)
        reached = outcomes @ invited
        shares.append([reached / totals, reached / max(invited.sum(), 1e-12)])
    return np.array(shares)


def _may_show(invited: Array, outcome: Array, people: Array) -> bool:
    """Whether the counts of cases and of others, invited and not, are each of enough people."""
    cases = outcome > 0
    if not (enough_on_both_sides(cases, people) and enough_people(people[cases & (invited > 0)])):
        return False
    cells = cases & (invited < 1), ~cases & (invited > 0), ~cases & (invited < 1)
    return all(none_or_enough(people[cell]) for cell in cells)


def _may_show_days(invited: Array, rows: ScoredRows) -> bool:
    absent = rows.y > 0
    return enough_people(rows.people[absent & (invited > 0)]) and none_or_enough(
        rows.people[absent & (invited < 1)]
    )


def _reach(thresholds: Sequence[int], shares: Array, invert: bool = True) -> Reach:
    of_all, of_invited = shares
    cases = []
    for days, found, hits in zip(thresholds, of_all, of_invited, strict=False):
        value = _interval(hits)
        needed = Interval()
        if invert:
            needed = Interval(1 / value.value, 1 / value.high, 1 / max(value.low, 1e-9))
        cases.append(CasesReached(days, _interval(found), value, needed))
    return Reach(tuple(cases), _interval(of_all[-1]))


def _interval(draws: Array) -> Interval:
    """The first is the table's own figure, and the others are those of its resamples."""
    return Interval(float(draws[0]), *np.quantile(draws[1:], [0.025, 0.975]).tolist())


def _rates(invited: Array, people: Array, grouping: Subgroups) -> list[InvitationRate]:
    """Groups whose own rates would tell of a few people share one, which the total gives anyway."""
    hidden, rates = hidden_groups(invited > 0, people, grouping), []
    for name, rows, hide in zip(grouping.names, grouping.members(), hidden, strict=True):
        few = not enough_people(people[rows][invited[rows] > 0])
        if few or not hide:
            rate = math.nan if hide else float(invited[rows].mean())
            rates.append(InvitationRate(grouping.column, name, count_people(people[rows]), rate))
    rest = hidden[grouping.of_row]
    if enough_on_both_sides(invited[rest] > 0, people[rest]):
        name = " + ".join(compress(grouping.names, hidden))
        headcount, rate = count_people(people[rest]), float(invited[rest].mean())
        rates.append(InvitationRate(grouping.column, name, headcount, rate))
    return rates
