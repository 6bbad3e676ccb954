"""The calls of poissa.v1.AbsenceService: each converts, delegates and converts back."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc

from poissa.client.arrow import MAX_MESSAGE_BYTES
from poissa.errors import PoissaError
from poissa.model import Request
from poissa.model.arrays import blocks
from poissa.server.batching import BATCH_RECORDS, Batcher, Job, records_in_shadow
from poissa.server.budget import READING_BYTES, REPLY_COPIES, parsed_bytes
from poissa.server.calls import Call, Gate, parse
from poissa.server.describe import describe
from poissa.server.groups import forecast_group, read_members
from poissa.server.inbox import Inbox
from poissa.server.records import (
    EFFECTS_NOTE,
    MAX_RECORDS,
    read_observed_days,
    read_options,
    reply_bytes,
)
from poissa.server.security import Scope
from poissa.server.served import Served
from poissa.server.tables import answers_bytes, match_columns, read_block
from poissa.v1 import absence_pb2 as pb

T = TypeVar("T")

SERVICE = pb.DESCRIPTOR.services_by_name["AbsenceService"].full_name
# After so many calls in a row with nothing else in progress, a call does not wait for a batch.
_QUIET_CALLS = 16
_GROUP_WEIGHT = 16  # in queued records, beside its members
_TEAM_BYTES, _MEMBER_BYTES = 2**19, 1024  # what a group's forecast keeps between its steps
_TABLE_BYTES = 20 * 10**6  # what a large table holds when its reader stops
_STREAM_BYTES = 2**19  # a stream's own: for what it reads ahead, and a few records


class Service:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._batcher, self._lone_calls = Batcher(lambda: gate.calls_begun), 0
        # Tables and groups have their own thread, so that single records never wait behind them.
        self._bulk = ThreadPoolExecutor(1, "bulk")

    def handlers(self) -> dict[str, Any]:
        """The gRPC handlers. Each reads for itself, so a request is read only for a known caller.

        On the wire, a unary request is a stream of one message.
        """
        unary, stream = grpc.stream_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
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

    async def _predict(self, call: Call) -> bytes:
        alone = not self._gate.queue.total and self._batcher.is_idle()
        self._lone_calls = self._lone_calls + 1 if alone else 0
        message, room = await call.read_request(), call.room
        room.take(records_room := parsed_bytes(len(message)))
        parsed = parse(pb.PredictRequest, message)
        pending = _Pending(await call.model(parsed), parsed, call.arrival, records_room)
        call.join_queue(pending.size)
        room.take(pending.reply_room)
        served, size = pending.served, pending.size
        if self._lone_calls > _QUIET_CALLS and size and self._batcher.is_quick(served, size):
            job = Job(served, pending.request, pending.records, pending.reply.results)
            (pending.refused,) = self._batcher.score([job])
        else:
            await self._score([pending])
        return pending.finish(call)

    async def _predict_stream(self, call: Call) -> None:
        async with Inbox(call, READING_BYTES, _STREAM_BYTES) as inbox:
            async for messages in inbox:
                await self._answer_in_turns(call, messages)

    async def _answer_in_turns(self, call: Call, messages: list[tuple[bytes, float]]) -> None:
        turn: list[_Pending] = []
        room, records = call.room, 0

        async def reply() -> None:
            nonlocal records
            await self._score(turn)
            for pending in turn:
                pending.records = []
                room.give_back(pending.records_room)
            for pending in turn:
                await call.context.write(pending.finish(call))
            room.give_back(sum(pending.reply_room for pending in turn))
            turn.clear()
            records = 0

        async def read(message: bytes, arrival: float) -> _Pending:
            # When memory is short, turns get shorter before the stream waits.
            if not room.try_take(records_room := parsed_bytes(len(message)), may_pass=False):
                await reply()
                await room.wait_for(records_room)
            try:
                parsed = parse(pb.PredictRequest, message)
                pending = _Pending(await call.model(parsed), parsed, arrival, records_room)
            except PoissaError:
                await reply()  # the requests before a bad one still get their replies
                raise
            if not room.try_take(pending.reply_room):
                await reply()
                await room.wait_for(pending.reply_room, in_line=False)
            return pending

        for message, arrival in messages:
            turn.append(await read(message, arrival))
            records += turn[-1].size
            # A turn must not gather versions, which it would keep in memory.
            if records >= BATCH_RECORDS or turn[-1].served is not turn[0].served:
                await reply()
        await reply()

    async def _score(self, turn: list["_Pending"]) -> None:
        """Small requests go to the batcher at once, and a large one a batch at a time."""
        longest = max((pending.size for pending in turn), default=0)
        for rows in blocks(longest, BATCH_RECORDS):
            jobs = [
                (p, self._batcher.submit(p.served, p.request, p.records[rows], p.reply.results))
                for p in turn
                if p.size > rows.start
            ]
            try:
                for pending, done in jobs:
                    pending.refused += await done
            finally:
                for _, done in jobs:
                    if not done.cancel() and not done.cancelled():
                        done.exception()  # marks it as seen, or asyncio would log its text

    async def _predict_table(self, call: Call) -> None:
        table = _Table()
        async with Inbox(call, _TABLE_BYTES, MAX_MESSAGE_BYTES) as inbox:
            async for messages in inbox:
                for position in range(len(messages)):  # a variable would outlast the message's room
                    await self._answer_rows(call, table, *messages[position])

    async def _answer_rows(
        self, call: Call, table: "_Table", message: bytes, arrival: float
    ) -> None:
        batch, room = parse(pb.PredictTableRequest, message), call.room
        room.take(parsed := parsed_bytes(len(message), batch))
        # A table keeps to its first version through a swap, but not a deletion.
        if table.served:
            batch.model, batch.version = table.served.name, table.served.version
        table.served = served = await call.model(batch)
        table.request = request = table.request or read_options(batch.options)
        start: int | None = 0
        while start is not None:
            block = await self._in_bulk(read_block, served, batch, request, start)
            room.take(block.held_bytes)
            room.keep()  # a table that has begun does not lose its place to a later one
            for part in block.slices:
                rows, refused, chunks = await self._in_bulk(block.forecast, part, request)
                while chunks:
                    await call.context.write(_table_reply(served, request, chunks.pop(0)))
                call.count(served, rows, refused, arrival)
            if block.observed is not None:
                await self._in_steps(block.in_shadow(block.observed))
            room.give_back(block.held_bytes)
            start = None if block.is_last else block.rows.stop
            del block
        room.give_back(parsed)

    async def _forecast_group(self, call: Call) -> bytes:
        message, room = await call.read_request(), call.room
        request = parse(pb.ForecastGroupRequest, message)
        room.take(parsed_bytes(len(message), request))
        served = await call.model(request)
        call.join_queue(_GROUP_WEIGHT + len(request.records))
        members = await self._in_bulk(read_members, served.model, request)
        room.take(_TEAM_BYTES + 2 * answers_bytes(members) + _MEMBER_BYTES * len(members))
        steps = forecast_group(served, request, members, call.groups_only)
        reply: pb.ForecastGroupResponse | None = None
        while reply is None:
            reply = await self._in_bulk(next, steps)
        if (days := read_observed_days(request.records)) is not None:
            await self._in_steps(records_in_shadow(served, request.records, days))
        call.count(
            served, reply.members + reply.refused_members, reply.refused_members, call.arrival
        )
        return reply.SerializeToString()

    async def _get_model(self, call: Call) -> bytes:
        message, room = await call.read_request(), call.room
        reply = describe(await call.model(parse(pb.GetModelRequest, message))).SerializeToString()
        room.take(REPLY_COPIES * len(reply))
        return reply

    async def _match_columns(self, call: Call) -> bytes:
        message = await call.read_request()
        call.room.take(parsed_bytes(len(message)))
        served = await call.model(request := parse(pb.MatchColumnsRequest, message))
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

    def __init__(
        self, served: Served, parsed: pb.PredictRequest, arrival: float, records_room: int
    ) -> None:
        self.records_room = records_room
        self.served, self.records = served, parsed.records[: MAX_RECORDS + 1]
        self.size, self.request = len(self.records), read_options(parsed.options)
        self.reply_room = REPLY_COPIES * reply_bytes(served, self.records, self.request)
        self.reply = pb.PredictResponse(
            model_name=served.name, model_version=served.version, effects_note=_note(self.request)
        )
        self.refused, self._arrival = 0, arrival

    def finish(self, call: Call) -> bytes:
        call.count(self.served, self.size, self.refused, self._arrival)
        return self.reply.SerializeToString()


@dataclass
class _Table:
    """What a table's first message settles."""

    served: Served | None = None  # which stays loaded for as long as it is held
    request: Request | None = None


def _table_reply(served: Served, request: Request, chunk: bytes) -> bytes:
    """A new message each time: protobuf keeps every value that a field has ever had."""
    reply = pb.PredictTableResponse(
        model_name=served.name,
        model_version=served.version,
        effects_note=_note(request),
        arrow_ipc=chunk,
    )
    return reply.SerializeToString()


def _note(request: Request) -> str:
    return EFFECTS_NOTE if request.effects else ""
