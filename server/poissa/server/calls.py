"""What every call goes through: authentication, limits, error mapping, counts and the audit log."""

import asyncio
import re
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, Protocol, TypeAlias, TypeVar

import grpc
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError, Message
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]
from grpc import StatusCode
from grpc_status import rpc_status  # type: ignore[import-untyped]

from poissa.errors import InputError
from poissa.server.catalogue import Catalogue
from poissa.server.logs import AuditLog, log_fault
from poissa.server.metrics import Tally, duration
from poissa.server.refusal import Refusal, over_limit, shutting_down
from poissa.server.security import Caller, Scope, Security
from poissa.server.served import Served
from poissa.server.settings import Settings

Context: TypeAlias = grpc.aio.ServicerContext[bytes, bytes]
Wire = TypeVar("Wire", bound=Message)

_MAX_DETAIL_BYTES = 1500  # it travels twice, escaped, in trailers that clients limit to 8 kB
_BYTES_AS_ONE_RECORD = 4096
_REQUEST_ID = "x-request-id"
_SANE_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_NO_ONE = Caller("", "group", ())


class NamesModel(Protocol):
    """Any request."""

    model: str
    version: int

    def ByteSize(self) -> int: ...


class Allowance:
    """A limit that each caller has to itself, so that one cannot use up another's."""

    def __init__(self, limit: int, reason: str, message: str) -> None:
        self._limit, self._reason, self._message = limit, reason, message
        self._used: Counter[str] = Counter()

    @property
    def total(self) -> int:
        return self._used.total()

    def hold(self, caller: str, amount: int) -> None:
        """Take some of a caller's allowance until the current call ends or is cancelled."""
        used = self._used[caller]
        if used and used + amount > self._limit:
            raise over_limit(self._reason, self._message)
        self._used[caller] += amount
        _task().add_done_callback(lambda _: self._used.subtract({caller: amount}))


class Gate:
    def __init__(
        self, settings: Settings, security: Security, catalogue: Catalogue, tally: Tally
    ) -> None:
        self.security, self.catalogue, self.tally = security, catalogue, tally
        self.audit = AuditLog(settings.audit_log)
        self.request_ids = map(f"{secrets.token_hex(6)}-{{}}".format, count(1))
        self.draining: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.open_calls: set[asyncio.Task[Any]] = set()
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
        self, method: str, scope: Scope, answer: Callable[["Call", Any], Awaitable[bytes | None]]
    ) -> Callable[[Any, Context], Awaitable[bytes | None]]:
        """A gRPC handler from which no exception escapes: gRPC would send and log its text."""

        async def handler(request: Any, context: Context) -> bytes | None:
            call, code = Call(self, method, scope, context), StatusCode.OK
            self.open_calls.add(task := _task())
            task.add_done_callback(self.open_calls.discard)
            try:
                context.set_trailing_metadata(call.trailers)
                call.authorise()
                if self.draining.done():
                    raise shutting_down()
                return await answer(call, request)
            except asyncio.CancelledError:
                code = call.why_ended()
                raise
            except Exception as error:
                if isinstance(error, grpc.aio.BaseError):  # the caller is gone
                    code = call.why_ended()
                    context.set_code(code)
                else:
                    code = _refuse(call, method, error)
                return None
            finally:
                self.tally.add([(("calls", call.model_name, method, code.name), 1)])
                call.log(code.name)

        return handler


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
        self._id = given if given and _SANE_ID.fullmatch(given) else next(gate.request_ids)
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

    def join_queue(self, records: int, size: int) -> None:
        """Take room in the queue. A bulky request counts as more records, to bound memory."""
        self.gate.queue.hold(self._caller.name, max(records, size // _BYTES_AS_ONE_RECORD, 1))

    def open_stream(self) -> None:
        self.gate.streams.hold(self._caller.name, 1)
        self.log("OPENED")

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
    detail = any_pb2.Any()
    detail.Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain="poissa"))
    text = str(error).encode()[:_MAX_DETAIL_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=error.code.value[0], message=text, details=[detail])
    context = call.context
    context.set_trailing_metadata(rpc_status.to_status(status).trailing_metadata + call.trailers)
    context.set_code(error.code)
    context.set_details(text)
    return error.code


def _task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task
