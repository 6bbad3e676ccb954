"""What the client returns when it is not a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from poissa.reprs import brief_repr
from poissa.v1 import absence_pb2 as pb


@brief_repr
class Streamed(NamedTuple):
    """One record's outcome: exactly one of `forecast` and `error` is set."""

    model_version: int
    forecast: pb.Forecast | None
    error: pb.RecordError | None


@dataclass(frozen=True)
class GroupForecast:
    """The fields of `poissa.model.team.TeamForecast`, and the version that made them."""

    members: int
    refused: int
    mean_days: float
    sd_days: float
    quantiles: dict[float, float]
    expected_any: float
    expected_at_least: dict[int, float]
    model_version: int
    mean_full_time_days: float | None = None
    # How many members were refused, by (question, reason). The question may be empty.
    refusals: dict[tuple[str, str], int] = field(default_factory=dict)

    @classmethod
    def from_reply(
        cls, reply: pb.ForecastGroupResponse, quantiles: Sequence[float], thresholds: Sequence[int]
    ) -> Self:
        in_days = reply.HasField("mean_days")
        totals = {quantile.level: float(quantile.days) for quantile in reply.quantiles}
        counts = {long.threshold_days: long.expected_members for long in reply.long_absences}
        return cls(
            members=reply.members,
            refused=reply.refused_members,
            mean_days=reply.mean_days if in_days else math.nan,
            sd_days=reply.sd_days if in_days else math.nan,
            quantiles={level: totals.get(level, math.nan) for level in quantiles},
            expected_any=reply.expected_members_with_any_absence,
            expected_at_least={days: counts.get(days, math.nan) for days in thresholds},
            model_version=reply.model_version,
            mean_full_time_days=reply.mean_full_time_days
            if reply.HasField("mean_full_time_days")
            else None,
            refusals={(each.question, each.reason): each.members for each in reply.refusals},
        )
