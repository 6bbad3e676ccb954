"""What the supervisor and a worker say to each other, as lines of JSON on the worker's pipes."""

from typing import Literal, TypeAlias

from pydantic import BaseModel

from poissa.server.fetched_version import FetchedVersion
from poissa.server.metrics import Sample
from poissa.server.settings import Settings

Role: TypeAlias = Literal["current", "challenger"]
Failure: TypeAlias = Literal["not registered", "unavailable"]


class Start(BaseModel):
    """The first line to a worker. Orders follow, and the end of its input tells it to drain."""

    settings: Settings
    address: str


class Assign(BaseModel):
    """Give a version a role in its model, or leave the role empty."""

    name: str
    role: Role
    file: FetchedVersion | None


class Pinned(BaseModel):
    """The version that a worker asked for, or why it cannot have it or keep it."""

    name: str
    version: int
    found: FetchedVersion | Failure


class Order(BaseModel):
    """Every order is answered by a report."""

    number: int = 0
    assign: Assign | None = None
    pinned: Pinned | None = None
    listen: bool = False


class Report(BaseModel):
    order: int  # the latest one answered
    listening: bool
    ready: bool
    current: dict[str, int]  # the version of each model that has one
    others: list[tuple[str, int]]  # the other versions that requests can reach
    wanted: list[tuple[str, int]]  # those that requests have pinned since the last report
    counts: list[Sample]  # since the last report
    gauges: list[Sample]
    certificate_expiry: float | None


def as_line(message: BaseModel) -> bytes:
    return message.model_dump_json().encode() + b"\n"
