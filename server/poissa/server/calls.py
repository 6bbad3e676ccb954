"""What every call goes through: authentication, limits, error mapping, counts and the audit log."""

import asyncio
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, Protocol, TypeAlias, TypeVar

import grpc
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError, Message
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]
from grpc import StatusCode
from grpc_status import rpc_status  # type: ignore[import-untyped]

from poissa.errors import InputError
from poissa.server.budget import READING_BYTES, Allowance, Budget, Room
from poissa.server.catalogue import Catalogue
from poissa.server.logs import AuditLog, log_fault
from poissa.server.metrics import Tally, duration
from poissa.server.refusal import Refusal, shutting_down
from poissa.server.security import Caller, Scope, Security
from poissa.server.served import Served
from poissa.server.settings import Settings

Context: TypeAlias = grpc.aio.ServicerContext[bytes, bytes]
Wire = TypeVar("Wire", bound=Message)

_MAX_DETAIL_BYTES = 1500  # it travels twice, escaped, in trailers that clients limit to 8 kB
_BYTES_AS_ONE_RECORD = 4096
_BYTES_A_CALL = 16_384  # what gRPC keeps beside the messages
_REQUEST_ID = "x-request-id"
_SANE_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_NO_ONE = Caller("", "group", ())


class NamesModel(Protocol):
    """Any request."""

    model: str
    version: int

    def ByteSize(self) -> int: ...


class Gate:
    def __init__(
        self, settings: Settings, security: Security, catalogue: Catalogue, tally: Tally
    ) -> None:
        self.security, self.catalogue, self.tally = security, catalogue, tally
        self.audit = AuditLog(settings.audit_log)
        self.calls_begun, self.id_prefix = 0, secrets.token_hex(6)
        self.budget = Budget()
        self.draining: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.open_calls: dict[asyncio.Task[Any], Call] = {}
        self.streams = Allowance(
            settings.max_streams,
            "TOO_MANY_STREAMS",
            f"this caller already has {settings.max_streams:,} streams open",
        )
        self.queue = Allowance(
            settings.max_queued_records,
            "QUEUE_FULL",
            "too many of this caller's records are waiting; try again shortly",
        )

    def guard(
        self, method: str, scope: Scope, answer: Callable[["Call"], Awaitable[bytes | None]]
    ) -> Callable[[Any, Context], Awaitable[bytes | None]]:
        """A gRPC handler from which no exception escapes: gRPC would send and log its text."""

        async def handler(_: object, context: Context) -> bytes | None:
            self.calls_begun += 1
            call, code = Call(self, method, scope, context), StatusCode.OK
            self._follow(call)
            try:
                context.set_trailing_metadata(call.trailers)
                call.authorise()
                if self.draining.done():
                    raise shutting_down()
                return await answer(call)
            except asyncio.CancelledError:
                code = call.why_ended()
                raise
            except Exception as error:
                if isinstance(error, grpc.aio.BaseError):  # the caller is gone
                    code = call.why_ended()
                    context.set_code(code)
                else:
                    code = _refuse(call, method, error)
                error.__traceback__ = None  # its frames hold the request, and can be in a cycle
                return None
            finally:
                self.tally.add([(("calls", call.model_name, method, code.name), 1)])
                call.log(code.name)

        return handler

    def _follow(self, call: "Call") -> None:
        """gRPC's task outlasts the handler: it ends when the caller has taken the reply."""
        task = asyncio.current_task()
        assert task is not None
        self.open_calls[task] = call
        task.add_done_callback(self._end)

    def _end(self, task: asyncio.Task[Any]) -> None:
        self.open_calls.pop(task).release()


class Call:
    def __init__(self, gate: Gate, method: str, scope: Scope, context: Context) -> None:
        self.gate, self.context = gate, context
        self.arrival = time.perf_counter()
        self._method, self._scope = method, scope
        self._caller, self._records = _NO_ONE, 0
        self.groups_only = True
        self.model_name = ""  # of the latest request
        self._used: list[tuple[str, int]] = []
        self._metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        given = self._metadata.get(_REQUEST_ID)
        sane = given and _SANE_ID.fullmatch(given)
        self._id = str(given) if sane else f"{gate.id_prefix}-{gate.calls_begun}"
        self._held: list[tuple[Allowance, str, int]] = []
        self._room: Room | None = None
        self.trailers = ((_REQUEST_ID, self._id),)

    def authorise(self) -> None:
        """Check the caller's rights. Streams repeat this, so removing a caller ends them too."""
        self._caller = self.gate.security.identify(self.context, self._metadata)
        self.groups_only = self._caller.scope != "individual"
        if self._scope == "individual" and self.groups_only:
            message = "this caller may ask for group forecasts only"
            raise Refusal(StatusCode.PERMISSION_DENIED, "GROUP_SCOPE_ONLY", message)

    async def model(self, request: NamesModel) -> Served:
        """The version that a request asks for, if this caller may use its model."""
        name = self.model_name = self._caller.choose_model(request.model)
        catalogue, version = self.gate.catalogue, request.version
        served = catalogue.find(name, version) or await catalogue.load(
            name, version, self._caller.name, request.ByteSize()
        )
        if (name, served.version) not in self._used:
            self._used.append((name, served.version))
        return served

    async def read_request(self) -> bytes:
        """A unary call's message. A full queue is refused before it is read.

        gRPC would otherwise take in any number of large messages at once.
        """
        self._hold(self.gate.queue, 1)
        room = self._open_room(streams=False)
        await room.wait_for(_BYTES_A_CALL + READING_BYTES)
        if not isinstance(message := await self.context.read(), bytes):
            raise InputError("the call has no request")
        room.give_back(READING_BYTES - len(message))
        self.join_queue(len(message) // _BYTES_AS_ONE_RECORD)  # a bulky one counts as more records
        return message

    def join_queue(self, records: int) -> None:
        """Count a unary call as this many records, unless it counts as more already."""
        queue, caller, amount = self._held[0]
        if records > amount:
            queue.give_back(caller, amount)
            self._held.clear()
            self._hold(queue, records)

    async def open_stream(self, first_bytes: int, least_bytes: int) -> None:
        """Take room for a stream's first message, and keep the least until the stream ends."""
        self._hold(self.gate.streams, 1)
        room = self._open_room(streams=True)
        await room.wait_for(first_bytes)
        room.keep(least_bytes)
        self.log("OPENED")

    def release(self) -> None:
        for allowance, caller, amount in self._held:
            allowance.give_back(caller, amount)
        if self._room:
            self._room.close()

    def _hold(self, allowance: Allowance, amount: int) -> None:
        allowance.take(self._caller.name, amount)
        self._held.append((allowance, self._caller.name, amount))

    def _open_room(self, streams: bool) -> Room:
        self._room = Room(self.gate.budget, self._caller.name, streams)
        return self._room

    @property
    def room(self) -> Room:
        assert self._room is not None
        return self._room

    def count(self, served: Served, records: int, refused: int, since: float) -> None:
        self._records += records
        samples = duration(self._method, time.perf_counter() - since)
        if records:
            samples.append((("records", served.name, self._method, "answered"), records - refused))
            samples.append((("records", served.name, self._method, "refused"), refused))
        self.gate.tally.add(samples)

    def why_ended(self) -> StatusCode:
        remaining = self.context.time_remaining()
        # The caller's clock runs out first, and its cancellation arrives just ahead of ours.
        late = remaining is not None and remaining < 0.02
        return StatusCode.DEADLINE_EXCEEDED if late else StatusCode.CANCELLED

    def log(self, status: str) -> None:
        try:
            self.gate.audit.write(
                request_id=self._id,
                caller=self._caller.name,
                peer=self.context.peer(),
                call=self._method,
                models=[name for name, _ in self._used],
                model_versions=[version for _, version in self._used],
                records=self._records,
                status=status,
            )
        except OSError:
            self.gate.tally.add([(("audit_failures",), 1)])


def parse(kind: type[Wire], message: bytes) -> Wire:
    try:
        return kind.FromString(message)
    except DecodeError:
        raise InputError(f"the request is not a valid {kind.__name__}") from None


def _refuse(call: Call, method: str, error: Exception) -> StatusCode:
    if isinstance(error, InputError):
        error = Refusal(StatusCode.INVALID_ARGUMENT, "BAD_REQUEST", str(error))
    elif not isinstance(error, Refusal):
        log_fault(f"{method} failed", error)
        error = Refusal(StatusCode.INTERNAL, "INTERNAL", "an internal fault; see the server's log")
    text = str(error).encode()[:_MAX_DETAIL_BYTES].decode(errors="ignore")
    context = call.context
    context.set_trailing_metadata(_rich_status(error.code, error.reason, text) + call.trailers)
    context.set_code(error.code)
    context.set_details(text)
    return error.code


@lru_cache(maxsize=32)  # an overloaded worker gives the same refusal again and again
def _rich_status(code: StatusCode, reason: str, text: str) -> tuple[tuple[str, Any], ...]:
    detail = any_pb2.Any()
    detail.Pack(error_details_pb2.ErrorInfo(reason=reason, domain="poissa"))
    status = status_pb2.Status(code=code.value[0], message=text, details=[detail])
    return tuple(rpc_status.to_status(status).trailing_metadata)
