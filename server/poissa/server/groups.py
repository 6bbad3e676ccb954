"""ForecastGroup."""

from grpc import StatusCode

from poissa.server.refusal import Refusal
from poissa.server.served import Served
from poissa.v1 import absence_pb2 as pb


def forecast_group(served: Served, request: pb.ForecastGroupRequest) -> pb.ForecastGroupResponse:
    raise Refusal(StatusCode.UNIMPLEMENTED, "UNIMPLEMENTED", "it has no group forecasts yet")
