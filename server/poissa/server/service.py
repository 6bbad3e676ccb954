"""The calls of poissa.v1.AbsenceService: each converts, delegates and converts back."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import grpc

from poissa.errors import PoissaError
from poissa.model import Request
from poissa.model.arrays import blocks
from poissa.server.batching import BATCH_RECORDS, Batcher, Job, score
from poissa.server.calls import Call, Gate, parse
from poissa.server.describe import describe
from poissa.server.groups import forecast_group
from poissa.server.inbox import Inbox
from poissa.server.records import EFFECTS_NOTE, MAX_RECORDS, check_reply_size, read_options
from poissa.server.security import Scope
from poissa.server.served import Served
from poissa.server.tables import forecast_slices, match_columns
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
        pending = _Pending(call.model(), message, call.arrival)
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
                        turn.append(_Pending(call.model(), message, arrival))
                    except PoissaError:
                        # The requests before a bad one still get their replies.
                        await self._reply(call, turn)
                        raise
                    size += len(turn[-1].records)
                    if size >= BATCH_RECORDS:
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
        served, request = call.model(), None
        with Inbox(call) as inbox:
            async for messages in inbox:
                for message, arrival in messages:
                    self._gate.model()  # a table outlasts a swap, but not a withdrawal
                    batch = parse(pb.PredictTableRequest, message)
                    request = request or read_options(batch.options)
                    reply = pb.PredictTableResponse(
                        model_version=served.version, effects_note=_note(request)
                    )
                    slices = forecast_slices(served, batch, request)
                    while done := await self._in_bulk(next, slices, None):
                        rows, refused, chunks = done
                        for reply.arrow_ipc in chunks:
                            await call.context.write(reply.SerializeToString())
                        call.count(rows, refused, arrival)

    async def _forecast_group(self, call: Call, message: bytes) -> bytes:
        request, served = parse(pb.ForecastGroupRequest, message), call.model()
        call.join_queue(_GROUP_WEIGHT + len(request.records), len(message))
        steps = forecast_group(served, request, call.groups_only)
        reply: pb.ForecastGroupResponse | None = None
        while reply is None:
            reply = await self._in_bulk(next, steps)
        call.count(reply.members + reply.refused_members, reply.refused_members, call.arrival)
        return reply.SerializeToString()

    async def _get_model(self, call: Call, message: bytes) -> bytes:
        parse(pb.GetModelRequest, message)
        return describe(call.model()).SerializeToString()

    async def _match_columns(self, call: Call, message: bytes) -> bytes:
        request, served = parse(pb.MatchColumnsRequest, message), call.model()
        call.join_queue(0, len(message))
        reply = await self._in_bulk(match_columns, served.model, request.names)
        reply.model_version = served.version
        return reply.SerializeToString()

    async def _in_bulk(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._bulk, work, *arguments)


class _Pending:
    """A request of records and its reply. Predict's and PredictStream's messages are alike."""

    def __init__(self, served: Served, message: bytes, arrival: float) -> None:
        parsed = parse(pb.PredictRequest, message)
        self.served, self.records = served, parsed.records[: MAX_RECORDS + 1]
        self.request = read_options(parsed.options)
        check_reply_size(served, self.records, self.request)
        self.reply = pb.PredictResponse(
            model_version=served.version, effects_note=_note(self.request)
        )
        self.refused, self._arrival = 0, arrival

    def finish(self, call: Call) -> bytes:
        call.count(len(self.records), self.refused, self._arrival)
        return self.reply.SerializeToString()


def _note(request: Request) -> str:
    return EFFECTS_NOTE if request.effects else ""
