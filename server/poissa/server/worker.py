"""One gRPC server on one event loop."""

import asyncio
from collections.abc import Callable

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc  # type: ignore[import-untyped]
from grpc_reflection.v1alpha import reflection  # type: ignore[import-untyped]

from poissa.client.arrow import MAX_MESSAGE_BYTES
from poissa.model import Model
from poissa.server.calls import Gate
from poissa.server.catalogue import Catalogue
from poissa.server.metrics import Sample, Tally
from poissa.server.ports import can_share_port
from poissa.server.security import Security
from poissa.server.service import SERVICE, Service
from poissa.server.settings import Settings

_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # The probe would widen each stream's window to many megabytes, which gRPC fills unasked.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.max_concurrent_streams", 512),  # on one connection; a client holds back the rest
    # Calls that come faster than Python can even refuse them are cancelled by gRPC itself.
    ("grpc.server.max_pending_requests", 1024),
    ("grpc.server.max_pending_requests_hard_limit", 1024),
    ("grpc.so_reuseport", int(can_share_port())),
    # Pings find dead peers, whose streams would otherwise count against their limit for good.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]
_HEAD_START_SECONDS = _LAST_SECONDS = 2.0
_Status = health_pb2.HealthCheckResponse


class Worker:
    """One process's gRPC server and models. Make and use it inside a running event loop."""

    def __init__(self, settings: Settings, ask_for: Callable[[str, int], None]) -> None:
        self._settings = settings
        self.tally = Tally()
        self.security = Security(settings)
        self.catalogue = Catalogue(settings.names, self.tally, ask_for)
        self._gate = Gate(settings, self.security, self.catalogue, self.tally)
        self._service = Service(self._gate)
        self._health = health.aio.HealthServicer()
        self._server = grpc.aio.server(options=_OPTIONS)
        # Each registered method has its own line inside gRPC, so a flood of one delays no other.
        self._server.add_registered_method_handlers(SERVICE, self._service.handlers())
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)

    async def listen(self, address: str) -> int:
        """Start answering, and return the port."""
        await self._set_health()
        if credentials := self.security.credentials():
            port = self._server.add_secure_port(address, credentials)
        else:
            port = self._server.add_insecure_port(address)
        await self._server.start()
        return port

    async def swap(self, name: str, version: int, model: Model) -> None:
        """Requests already under way finish with the model that they began with."""
        self.catalogue.set_current(name, version, model)
        await self.stop_waiting_for(name)

    async def withdraw(self, name: str) -> None:
        self.catalogue.withdraw(name)
        await self.stop_waiting_for(name)

    async def stop_waiting_for(self, name: str) -> None:
        self.catalogue.stop_waiting_for(name)
        await self._set_health()

    def gauges(self) -> list[Sample]:
        return [
            (("open_streams",), self._gate.streams.total),
            (("queued_records",), self._gate.queue.total),
            (("held_bytes",), self._gate.budget.used.total()),
            (("security_file_errors",), int(not self.security.files_are_good)),
        ]

    async def drain(self) -> None:
        """Take nothing new, answer all that was taken, and stop."""
        await self._health.enter_graceful_shutdown()
        self._gate.draining.set_result(None)
        self.catalogue.close()
        seconds = self._settings.drain_seconds
        # gRPC closes a connection once its calls have ended and its last ping is answered. If the
        # ping comes first, a client that is still sending can be reset with replies unread.
        await self._wait_for_calls(head_start := min(seconds, _HEAD_START_SECONDS))
        stopping = asyncio.create_task(self._server.stop(seconds + _LAST_SECONDS))
        await self._wait_for_calls(seconds - head_start)
        # Health watches and reflection streams never end by themselves.
        await asyncio.wait([stopping], timeout=_LAST_SECONDS)
        await self._server.stop(None)
        await stopping
        self._service.close()
        self._gate.audit.close()

    async def _wait_for_calls(self, seconds: float) -> None:
        if self._gate.open_calls:
            await asyncio.wait(self._gate.open_calls, timeout=seconds)

    async def _set_health(self) -> None:
        status = _Status.SERVING if self.catalogue.is_ready else _Status.NOT_SERVING
        for name in ("", SERVICE):
            await self._health.set(name, status)
