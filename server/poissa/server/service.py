"""The calls of poissa.v1.AbsenceService: each converts, delegates and converts back."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import grpc
import numpy as np

from poissa.errors import PoissaError
from poissa.model import Model, Request
from poissa.model.answers import Answers
from poissa.model.arrays import blocks
from poissa.server.batching import BATCH_RECORDS, Batcher, Job, records_in_shadow, score
from poissa.server.calls import Call, Gate, parse
from poissa.server.describe import describe
from poissa.server.groups import forecast_group
from poissa.server.inbox import Inbox
from poissa.server.records import (
    EFFECTS_NOTE,
    MAX_RECORDS,
    check_reply_size,
    read_observed_days,
    read_options,
)
from poissa.server.security import Scope
from poissa.server.served import Served
from poissa.server.tables import forecast_slices, match_columns, read_arrow, read_rows
from poissa.v1 import absence_pb2 as pb

T = TypeVar("T")

SERVICE = pb.DESCRIPTOR.services_by_name["AbsenceService"].full_name
# A quiet worker scores a few records on its event loop, which spares two changes of thread.
# A busy one must not: it would take no calls in meanwhile, and so never form a batch.
_ON_LOOP_RECORDS = 4
_QUIET_CALLS = 16  # in a row, each with nothing else in progress
_GROUP_WEIGHT = 128  # in queued records: about the work of simulating a small team


class Service:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._batcher, self._lone_calls = Batcher(), 0
        # Tables and groups have their own thread, so that single records never wait behind them.
        self._bulk = ThreadPoolExecutor(1, "bulk")

    def handlers(self) -> dict[str, Any]:
        """The gRPC handlers. They take bytes, so a request is parsed only for a known caller."""
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
        methods: dict[str, tuple[Any, Scope, Any]] = {
            "Predict": (unary, "individual", self._predict),
            "PredictStream": (stream, "individual", self._predict_stream),
            "PredictTable": (stream, "individual", self._predict_table),
            "ForecastGroup": (unary, "group", self._forecast_group),
            "GetModel": (unary, "group", self._get_model),
            "MatchColumns": (unary, "group", self._match_columns),
        }
        return {
            name: kind(self._gate.guard(name, scope, answer))
            for name, (kind, scope, answer) in methods.items()
        }

    def close(self) -> None:
        self._batcher.close()
        self._bulk.shutdown()

    async def _predict(self, call: Call, message: bytes) -> bytes:
        parsed = parse(pb.PredictRequest, message)
        pending = _Pending(await call.model(parsed), parsed, call.arrival)
        alone = not self._gate.queue.total and self._batcher.is_idle()
        self._lone_calls = self._lone_calls + 1 if alone else 0
        call.join_queue(len(pending.records), len(message))
        if self._lone_calls > _QUIET_CALLS and 0 < len(pending.records) <= _ON_LOOP_RECORDS:
            job = Job(pending.served, pending.request, pending.records, pending.reply.results)
            (pending.refused,) = score([job])
        else:
            await self._score([pending])
        return pending.finish(call)

    async def _predict_stream(self, call: Call, _: object) -> None:
        with Inbox(call) as inbox:
            async for messages in inbox:
                turn: list[_Pending] = []
                size = 0
                for message, arrival in messages:
                    try:
                        parsed = parse(pb.PredictRequest, message)
                        turn.append(_Pending(await call.model(parsed), parsed, arrival))
                    except PoissaError:
                        # The requests before a bad one still get their replies.
                        await self._reply(call, turn)
                        raise
                    size += len(turn[-1].records)
                    # A turn must not gather versions, which it would keep in memory.
                    if size >= BATCH_RECORDS or turn[-1].served is not turn[0].served:
                        await self._reply(call, turn)
                        turn, size = [], 0
                await self._reply(call, turn)

    async def _reply(self, call: Call, turn: list["_Pending"]) -> None:
        await self._score(turn)
        for pending in turn:
            await call.context.write(pending.finish(call))

    async def _score(self, turn: list["_Pending"]) -> None:
        """Small requests go to the batcher at once, and a large one a batch at a time."""
        longest = max((len(pending.records) for pending in turn), default=0)
        for rows in blocks(longest, BATCH_RECORDS):
            jobs = [
                (p, self._batcher.submit(p.served, p.request, p.records[rows], p.reply.results))
                for p in turn
                if len(p.records) > rows.start
            ]
            try:
                for pending, done in jobs:
                    pending.refused += await done
            finally:
                for _, done in jobs:
                    if not done.cancel() and not done.cancelled():
                        done.exception()  # marks it as seen, or asyncio would log its text

    async def _predict_table(self, call: Call, _: object) -> None:
        choice, request = None, None
        with Inbox(call) as inbox:
            async for messages in inbox:
                for message, arrival in messages:
                    batch = parse(pb.PredictTableRequest, message)
                    # A table keeps to its first version through a swap, but not a deletion.
                    batch.model, batch.version = choice or (batch.model, batch.version)
                    served = await call.model(batch)
                    choice = served.name, served.version
                    request = request or read_options(batch.options)
                    reply = pb.PredictTableResponse(
                        model_name=served.name,
                        model_version=served.version,
                        effects_note=_note(request),
                    )
                    slices = forecast_slices(served, batch, request)
                    while done := await self._in_bulk(next, slices, None):
                        rows, refused, chunks = done
                        for reply.arrow_ipc in chunks:
                            await call.context.write(reply.SerializeToString())
                        call.count(served, rows, refused, arrival)
                    if batch.observed_days:
                        await self._in_steps(_table_in_shadow(served, batch))

    async def _forecast_group(self, call: Call, message: bytes) -> bytes:
        served = await call.model(request := parse(pb.ForecastGroupRequest, message))
        call.join_queue(_GROUP_WEIGHT + len(request.records), len(message))
        steps = forecast_group(served, request, call.groups_only)
        reply: pb.ForecastGroupResponse | None = None
        while reply is None:
            reply = await self._in_bulk(next, steps)
        if (days := read_observed_days(request.records)) is not None:
            await self._in_steps(records_in_shadow(served, request.records, days))
        reply.model_name = served.name
        call.count(
            served, reply.members + reply.refused_members, reply.refused_members, call.arrival
        )
        return reply.SerializeToString()

    async def _get_model(self, call: Call, message: bytes) -> bytes:
        return describe(await call.model(parse(pb.GetModelRequest, message))).SerializeToString()

    async def _match_columns(self, call: Call, message: bytes) -> bytes:
        served = await call.model(request := parse(pb.MatchColumnsRequest, message))
        call.join_queue(0, len(message))
        reply = await self._in_bulk(match_columns, served.model, request.names)
        reply.model_name, reply.model_version = served.name, served.version
        return reply.SerializeToString()

    async def _in_steps(self, steps: Iterator[bool]) -> None:
        while await self._in_bulk(next, steps, False):
            pass

    async def _in_bulk(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._bulk, work, *arguments)


class _Pending:
    """A request of records and its reply. Predict's and PredictStream's messages are alike."""

    def __init__(self, served: Served, parsed: pb.PredictRequest, arrival: float) -> None:
        self.served, self.records = served, parsed.records[: MAX_RECORDS + 1]
        self.request = read_options(parsed.options)
        check_reply_size(served, self.records, self.request)
        self.reply = pb.PredictResponse(
            model_name=served.name, model_version=served.version, effects_note=_note(self.request)
        )
        self.refused, self._arrival = 0, arrival

    def finish(self, call: Call) -> bytes:
        call.count(self.served, len(self.records), self.refused, self._arrival)
        return self.reply.SerializeToString()


def _table_in_shadow(served: Served, batch: pb.PredictTableRequest) -> Iterator[bool]:
    def read(model: Model) -> Answers:
        return read_rows(model, read_arrow(batch.arrow_ipc), batch.histories)

    days = np.floor(np.array(batch.observed_days) + 0.5)
    yield from served.shadow.compare(served.model, served.version, read, days)


def _note(request: Request) -> str:
    return EFFECTS_NOTE if request.effects else ""
