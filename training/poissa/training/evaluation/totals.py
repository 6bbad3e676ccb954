"""A back-test of team forecasts: how often a group's total days fell inside its interval."""

from dataclasses import dataclass

import numpy as np

from poissa.model import Model
from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.model.privacy import count_people
from poissa.model.team import SmallTeamError, forecast_team
from poissa.training.evaluation.groups import Subgroups

_ENDS = 0.05, 0.95


@dataclass(frozen=True)
class GroupTotal:
    name: str
    people: int
    observed: int
    forecast: float
    low: float  # of its 90% interval
    high: float
    held: bool


@dataclass(frozen=True)
class BackTest:
    column: str
    checked: int  # totals: one for each group and period of ten people or more, each listed once
    held: int
    # Empty for several periods: a group's days less its periods' could be those of a few people.
    groups: tuple[GroupTotal, ...]


def back_test(
    model: Model, answers: Answers, y: Array, people: Array, periods: Array, grouping: Subgroups
) -> BackTest:
    """Each group is forecast in each period as `predict --by` would forecast it."""
    totals = []
    for name, members in zip(grouping.names, grouping.members(), strict=True):
        for period in np.unique(periods[members]):
            rows = members[periods[members] == period]
            if count_people(people[rows]) < len(rows):
                continue
            try:
                team = forecast_team(model, answers.take(rows), quantiles=_ENDS, thresholds=())
            except SmallTeamError:
                continue
            days, (low, high) = int(y[rows].sum()), team.quantiles.values()
            totals.append(
                GroupTotal(name, len(rows), days, team.mean_days, low, high, low <= days <= high)
            )
    listed = () if periods.any() else tuple(totals)
    return BackTest(grouping.column, len(totals), sum(total.held for total in totals), listed)
