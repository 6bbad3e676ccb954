"""What every call goes through: authentication, limits, error mapping, counts and the audit log."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, TypeVar

import grpc
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError, Message
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]
from grpc import StatusCode
from grpc_status import rpc_status  # type: ignore[import-untyped]

from poissa.errors import InputError
from poissa.server.logs import AuditLog, log_fault
from poissa.server.metrics import Tally, duration
from poissa.server.refusal import Refusal, over_limit, shutting_down
from poissa.server.security import Scope, Security
from poissa.server.served import Served
from poissa.server.settings import Settings

Context: TypeAlias = grpc.aio.ServicerContext[bytes, bytes]
Wire = TypeVar("Wire", bound=Message)

_MAX_DETAIL_BYTES = 1500  # it travels twice, escaped, in trailers that clients limit to 8 kB
_BYTES_AS_ONE_RECORD = 4096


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
    def __init__(self, settings: Settings, security: Security, tally: Tally) -> None:
        self.security, self.tally = security, tally
        self.audit = AuditLog(settings.audit_log)
        self.served: Served | None = None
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

    def model(self) -> Served:
        if self.served is None:
            raise Refusal(StatusCode.UNAVAILABLE, "NO_MODEL", "no model; see the server's log")
        return self.served

    def guard(
        self, method: str, scope: Scope, answer: Callable[["Call", Any], Awaitable[bytes | None]]
    ) -> Callable[[Any, Context], Awaitable[bytes | None]]:
        """A gRPC handler from which no exception escapes: gRPC would send and log its text."""

        async def handler(request: Any, context: Context) -> bytes | None:
            call, code = Call(self, method, scope, context), StatusCode.OK
            self.open_calls.add(task := _task())
            task.add_done_callback(self.open_calls.discard)
            try:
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
                    code = _refuse(context, method, error)
                return None
            finally:
                self.tally.add([(("calls", method, code.name), 1)])
                call.log(code.name)

        return handler


class Call:
    def __init__(self, gate: Gate, method: str, scope: Scope, context: Context) -> None:
        self.gate, self.context = gate, context
        self.arrival = time.perf_counter()
        self._method, self._scope = method, scope
        self._caller, self._records = "", 0
        self.groups_only = True
        self._versions: list[int] = []

    def authorise(self) -> None:
        """Check the caller's rights. Streams repeat this, so removing a caller ends them too."""
        caller = self.gate.security.identify(self.context)
        self._caller, self.groups_only = caller.name, caller.scope != "individual"
        if self._scope == "individual" and self.groups_only:
            message = "this caller may ask for group forecasts only"
            raise Refusal(StatusCode.PERMISSION_DENIED, "GROUP_SCOPE_ONLY", message)

    def model(self) -> Served:
        served = self.gate.model()
        if served.version not in self._versions:
            self._versions.append(served.version)
        return served

    def join_queue(self, records: int, size: int) -> None:
        """Take room in the queue. A bulky request counts as more records, to bound memory."""
        self.gate.queue.hold(self._caller, max(records, size // _BYTES_AS_ONE_RECORD, 1))

    def open_stream(self) -> None:
        self.gate.streams.hold(self._caller, 1)
        self.model()
        self.log("OPENED")

    def count(self, records: int, refused: int, since: float) -> None:
        self._records += records
        samples = duration(self._method, time.perf_counter() - since)
        if records:
            samples.append((("records", self._method, "answered"), records - refused))
            samples.append((("records", self._method, "refused"), refused))
        self.gate.tally.add(samples)

    def why_ended(self) -> StatusCode:
        remaining = self.context.time_remaining()
        # The caller's clock runs out first, and its cancellation arrives just ahead of ours.
        late = remaining is not None and remaining < 0.02
        return StatusCode.DEADLINE_EXCEEDED if late else StatusCode.CANCELLED

    def log(self, status: str) -> None:
        try:
            self.gate.audit.write(
                caller=self._caller,
                peer=self.context.peer(),
                call=self._method,
                model_versions=self._versions,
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


def _refuse(context: Context, method: str, error: Exception) -> StatusCode:
    if isinstance(error, InputError):
        error = Refusal(StatusCode.INVALID_ARGUMENT, "BAD_REQUEST", str(error))
    elif not isinstance(error, Refusal):
        log_fault(f"{method} failed", error)
        error = Refusal(StatusCode.INTERNAL, "INTERNAL", "an internal fault; see the server's log")
    detail = any_pb2.Any()
    detail.Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain="poissa"))
    text = str(error).encode()[:_MAX_DETAIL_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=error.code.value[0], message=text, details=[detail])
    context.set_trailing_metadata(rpc_status.to_status(status).trailing_metadata)
    context.set_code(error.code)
    context.set_details(text)
    return error.code


def _task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task
