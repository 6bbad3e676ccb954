"""ForecastGroup: a request's members to the model's team forecast, and back."""

import math

from grpc import StatusCode

from poissa.errors import InputError
from poissa.model import Model, Request
from poissa.model.answers import Answers
from poissa.model.team import TEAM_QUANTILES, SmallTeamError, forecast_team
from poissa.server.records import MAX_RECORDS, read_observed_days, read_records
from poissa.server.refusal import Refusal, over_limit
from poissa.server.served import Served
from poissa.server.tables import read_arrow
from poissa.v1 import absence_pb2 as pb


def forecast_group(served: Served, request: pb.ForecastGroupRequest) -> pb.ForecastGroupResponse:
    model, answers = served.model, _members(served.model, request)
    quantiles, thresholds = tuple(request.quantiles), tuple(request.thresholds_days)
    if not request.omit_defaults:
        quantiles, thresholds = quantiles or TEAM_QUANTILES, thresholds or Request.thresholds
    try:
        team = forecast_team(model, answers, quantiles=quantiles, thresholds=thresholds)
    except SmallTeamError as error:
        raise Refusal(StatusCode.INVALID_ARGUMENT, "GROUP_TOO_SMALL", str(error)) from None
    forecasts = model.forecast(answers, Request((), ()))
    served.monitor.watch(forecasts, read_observed_days(request.records))
    reply = pb.ForecastGroupResponse(
        model_version=served.version,
        members=team.members,
        refused_members=team.refused,
        expected_members_with_any_absence=team.expected_any,
    )
    if not math.isnan(team.mean_days):
        reply.mean_days, reply.sd_days = team.mean_days, team.sd_days
        for level, days in team.quantiles.items():
            reply.quantiles.add(level=level, days=int(days))
        for days, members in team.expected_at_least.items():
            reply.long_absences.add(threshold_days=days, expected_members=members)
    return reply


def _members(model: Model, request: pb.ForecastGroupRequest) -> Answers:
    if request.arrow_ipc:
        if request.records:
            raise InputError("give the members as records or as arrow_ipc, not both")
        return model.reader.read_table(read_arrow(request.arrow_ipc))
    if len(request.records) > MAX_RECORDS:
        raise over_limit("TOO_MANY_RECORDS", f"send more than {MAX_RECORDS:,} members as arrow_ipc")
    ids = [record.id for record in request.records if record.id]
    if len(set(ids)) < len(ids):
        raise InputError("two members have the same id; list each person once")
    return read_records(model, request.records)
