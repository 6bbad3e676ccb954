"""What the supervisor and a worker say to each other, as lines of JSON on the worker's pipes."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from poissa.server.metrics import Sample
from poissa.server.release import Release
from poissa.server.settings import Settings


class Start(BaseModel):
    """The first line to a worker. The end of its input tells it to drain."""

    settings: Settings
    address: str
    release: Release | None


class Order(BaseModel):
    """Every order is answered by a report; one with `swap` first serves `release`, or nothing."""

    number: int = 0
    swap: bool = False
    release: Release | None = None


class Report(BaseModel):
    order: int  # the latest one answered
    version: int
    counts: list[Sample]  # since the last report
    gauges: list[Sample]


def as_line(message: BaseModel) -> bytes:
    return message.model_dump_json().encode() + b"\n"


def memory_gauge() -> list[Sample]:
    """This process's resident memory; no sample on systems without /proc."""
    with suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return [(("resident_memory_bytes",), pages * os.sysconf("SC_PAGE_SIZE"))]
    return []
