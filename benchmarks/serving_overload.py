"""`poissa serve` at twice its capacity, ended by SIGTERM while the load goes on.

    python -m benchmarks.serving_overload ANSWERS.csv --store sqlite:////path/mlflow.db

Calls with effects arrive on a fixed schedule, whatever the server does, and one stream sends as
fast as it is let. The script exits with 1 unless memory stays flat, health answers, and every
record is answered once or plainly refused.
"""

import argparse
import asyncio
import json
import statistics
import time
from collections import Counter
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import pandas as pd
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.serving_harness import METHODS, Poissa, records_of, report, request_bytes, serving
from poissa.registry import Registry
from poissa.v1 import absence_pb2 as pb

_CONNECTIONS = 16
_HEALTH_SECONDS = 1.0  # Kubernetes's default timeout for a probe
_ALLOWED_GROWTH = 0.05


class Trial:
    def __init__(self, server: Poissa, records: list[pb.Record], size: int) -> None:
        self.server, self.size = server, size
        self.channels = [server.channel() for _ in range(_CONNECTIONS)]
        self.methods = [channel.unary_unary(METHODS + "Predict") for channel in self.channels]
        for number, record in enumerate(records):
            record.id = str(number)
        groups = [records[at : at + size] for at in range(0, len(records) - size + 1, size)]
        self.requests = [(request_bytes(g, True), [record.id for record in g]) for g in groups]
        self.outcomes: Counter[str] = Counter()
        self.streamed, self.terminated = 0, False
        self.health_seconds: list[float] = []
        self.megabytes: list[float] = []

    async def call(self, number: int) -> None:
        request, ids = self.requests[number % len(self.requests)]
        try:
            reply = await self.methods[number % _CONNECTIONS](request, timeout=60)
            outcome = "answered" if _answered(reply) == ids else "wrong reply"
        except grpc.aio.AioRpcError as error:
            outcome = error.code().name
            if self.terminated and outcome in ("UNAVAILABLE", "CANCELLED"):
                outcome = "refused after SIGTERM"
        self.outcomes[outcome] += 1

    async def capacity(self, seconds: float = 5) -> float:
        """Calls a second when 64 are always in flight."""
        numbers, began = count(), time.monotonic()

        async def caller() -> None:
            while time.monotonic() < began + seconds:
                await self.call(next(numbers))

        await asyncio.gather(*(caller() for _ in range(64)))
        return self.outcomes["answered"] / (time.monotonic() - began)

    async def offer(self, rate: float, seconds: float) -> int:
        began, sent = time.monotonic(), 0
        async with asyncio.TaskGroup() as calls:
            while (elapsed := time.monotonic() - began) < seconds + 0.5 or not self.terminated:
                if elapsed > seconds and not self.terminated:
                    self.terminated = True
                    self.server.program.process.terminate()
                # In small bursts, or a generator that fell behind would never read its replies.
                for _ in range(min(int(rate * elapsed) - sent, 50)):
                    calls.create_task(self.call(sent := sent + 1))
                await asyncio.sleep(0.002)
        return sent

    def flood_stream(self) -> None:
        """On a blocking channel: the asyncio one drops unread replies when a write fails."""
        requests = (request for request, _ in cycle(self.requests))
        with grpc.insecure_channel(self.server.address) as channel:
            try:
                for reply in channel.stream_stream(METHODS + "PredictStream")(requests):
                    if _answered(reply) != self.requests[self.streamed % len(self.requests)][1]:
                        self.outcomes["wrong reply"] += 1
                    self.streamed += 1
            except grpc.RpcError as error:
                if not self.terminated:
                    self.outcomes[f"stream {error.code().name}"] += 1

    async def watch(self) -> None:
        async with self.server.channel() as channel:
            check = health_pb2_grpc.HealthStub(channel).Check
            while not self.terminated:
                self.megabytes.append(self.server.program.megabytes())
                began = time.monotonic()
                try:
                    reply = await check(health_pb2.HealthCheckRequest(), timeout=10)
                    good = reply.status == reply.SERVING
                except grpc.aio.AioRpcError:
                    good = False
                if not self.terminated:
                    self.health_seconds.append(time.monotonic() - began if good else float("inf"))
                await asyncio.sleep(0.5)


def _answered(reply: bytes) -> list[str]:
    results = pb.PredictResponse.FromString(reply).results
    return [result.id for result in results if result.WhichOneof("outcome")]


async def run(
    server: Poissa, records: list[pb.Record], size: int, seconds: float, audit: Path
) -> None:
    trial = Trial(server, records, size)
    capacity = await trial.capacity()
    before, answered_before = trial.outcomes.total(), trial.outcomes["answered"]
    print(f"capacity {capacity:,.0f} calls/s of {size}; offering twice that for {seconds:g} s")
    sent, *_ = await asyncio.gather(
        trial.offer(2 * capacity, seconds), asyncio.to_thread(trial.flood_stream), trial.watch()
    )
    status = server.program.process.wait(60)
    with audit.open() as entries:
        accepted = sum(json.loads(entry)["records"] for entry in entries)
    received = size * (trial.outcomes["answered"] + trial.streamed)
    quarter = len(trial.megabytes) // 4
    early = statistics.median(trial.megabytes[quarter : 2 * quarter])
    late = statistics.median(trial.megabytes[-quarter:])
    waits = trial.health_seconds
    print(f"offered {sent / seconds / capacity:.2f} times capacity")
    calls, streamed = trial.outcomes["answered"] - answered_before, trial.streamed
    shares = [100 * answers / seconds / capacity for answers in (calls, streamed)]
    print("answered {:.0f}% of capacity in calls, and {:.0f}% on the stream".format(*shares))
    print(f"calls {dict(trial.outcomes)}; stream replies {trial.streamed:,}")
    print(f"memory {early:.0f} MB in the second quarter, {late:.0f} MB in the last")
    print(f"health median {1e3 * statistics.median(waits):.0f} ms, worst {1e3 * max(waits):.0f} ms")
    print(f"records in the audit log {accepted:,}, received {received:,}")
    plain = {"answered", "RESOURCE_EXHAUSTED", "refused after SIGTERM"}
    report(
        {
            "the load was as planned": sent > 1.9 * capacity * seconds,
            "memory is flat": late < early * (1 + _ALLOWED_GROWTH),
            "health answers in time": max(waits) < _HEALTH_SECONDS,
            "each call is answered or plainly refused": set(trial.outcomes) <= plain
            and trial.outcomes.total() == before + sent,
            "every accepted record has its reply": accepted == received,
            "the server exits cleanly": status == 0,
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("answers", type=Path, help="a CSV with the champion's columns")
    parser.add_argument("--store", required=True, help="an MLflow URI, with an absolute path")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--records-per-call", type=int, default=10)
    arguments = parser.parse_args()
    model, _ = Registry(arguments.store).load()
    records = records_of(pd.read_csv(arguments.answers, nrows=2000), model)
    with TemporaryDirectory() as scratch:
        audit = Path(scratch, "audit.log")
        with serving(Path(scratch), arguments.store, "--audit-log", audit) as server:
            asyncio.run(run(server, records, arguments.records_per_call, arguments.seconds, audit))


if __name__ == "__main__":
    main()
