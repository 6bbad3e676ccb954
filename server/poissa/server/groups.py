"""ForecastGroup: a request's members to the model's team forecast, and back."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from grpc import StatusCode

from poissa.errors import InputError
from poissa.ids import require_distinct_ids
from poissa.model import Model, Request
from poissa.model.answers import Answers, find_column
from poissa.model.arrays import blocks
from poissa.model.privacy import MIN_PEOPLE
from poissa.model.team import (
    SLICE_MEMBERS,
    TEAM_QUANTILES,
    SmallTeamError,
    Team,
    TeamForecast,
    count_different,
)
from poissa.server.records import MAX_RECORDS, read_observed_days, read_records
from poissa.server.refusal import Refusal, over_limit
from poissa.server.served import Served
from poissa.server.tables import read_arrow, read_rows
from poissa.v1 import absence_pb2 as pb


def forecast_group(
    served: Served, request: pb.ForecastGroupRequest, answers: Answers, groups_only: bool
) -> Iterator[pb.ForecastGroupResponse | None]:
    """Yields None between steps, where other calls get a turn, and then the reply."""
    model = served.model
    quantiles, thresholds = tuple(request.quantiles), tuple(request.thresholds_days)
    if not request.omit_defaults:
        quantiles, thresholds = quantiles or TEAM_QUANTILES, thresholds or Request.thresholds
    try:
        if groups_only:
            _check_variety(answers)
        team = Team(model, answers, Request(quantiles, thresholds))
    except SmallTeamError as error:
        # A feed with a new coding leaves every group too small, and must still show in the metrics.
        _watch_refused(served, answers)
        message = str(error)
        if refusals := _refusals(answers):
            causes = (f"{c.members:,} for {c.reason} {c.question}".strip() for c in refusals[:5])
            message += f"; refused: {', '.join(causes)}"
        raise Refusal(StatusCode.INVALID_ARGUMENT, "GROUP_TOO_SMALL", message) from None
    observed = read_observed_days(request.records)
    for rows, forecasts in team.slices():
        served.monitor.watch(forecasts, None if observed is None else observed[rows])
        yield None
    reply = _reply(team.forecast(), served)
    reply.refusals.extend(_refusals(answers))
    yield reply


def _refusals(answers: Answers) -> list[pb.RefusalCount]:
    """Commonest first, and then by name: the order of the members would tell whose each was."""
    counts = Counter((problem.question, problem.reason) for problem in answers.problems.values())
    return [
        pb.RefusalCount(question=question, reason=reason, members=members)
        for (question, reason), members in sorted(counts.items(), key=lambda c: (-c[1], c[0]))
    ]


def _watch_refused(served: Served, answers: Answers) -> None:
    positions = np.flatnonzero(~answers.accepted)
    for part in blocks(len(positions), SLICE_MEMBERS):
        problems = {n: answers.problems[row] for n, row in enumerate(positions[part].tolist())}
        refused = replace(answers.take(positions[part]), problems=problems)
        served.monitor.watch(served.model.empty_forecasts(refused, Request((), ())))


def _check_variety(answers: Answers) -> None:
    """Refuse a group made of copies, whose total would reveal one record's forecast.

    A model with few questions allows few different records, so it needs fewer.
    """
    needed = min(MIN_PEOPLE, answers.codes.shape[1])
    if count_different(answers) < needed:
        raise SmallTeamError(f"a group needs at least {needed} people whose answers differ")


def _reply(team: TeamForecast, served: Served) -> pb.ForecastGroupResponse:
    reply = pb.ForecastGroupResponse(
        model_name=served.name,
        model_version=served.version,
        members=team.members,
        refused_members=team.refused,
        expected_members_with_any_absence=team.expected_any,
    )
    if not math.isnan(team.mean_days):
        reply.mean_days, reply.sd_days = team.mean_days, team.sd_days
        if team.mean_full_time_days is not None:
            reply.mean_full_time_days = team.mean_full_time_days
        for level, days in team.quantiles.items():
            reply.quantiles.add(level=level, days=int(days))
        for days, members in team.expected_at_least.items():
            reply.long_absences.add(threshold_days=days, expected_members=members)
    return reply


def read_members(model: Model, request: pb.ForecastGroupRequest) -> Answers:
    if request.arrow_ipc:
        if request.records:
            raise InputError("give the members as records or as arrow_ipc, not both")
        frame, id_column = read_arrow(request.arrow_ipc), model.questionnaire.id_column
        if id_column and (ids := find_column(frame, id_column)) is not None:
            require_distinct_ids(ids.dropna().tolist())
        return read_rows(model, frame, request.histories)
    if request.histories:
        raise InputError("histories go with arrow_ipc; a record has its own history")
    if len(request.records) > MAX_RECORDS:
        raise over_limit("TOO_MANY_RECORDS", f"send more than {MAX_RECORDS:,} members as arrow_ipc")
    require_distinct_ids([record.id for record in request.records])
    return read_records(model, request.records)
