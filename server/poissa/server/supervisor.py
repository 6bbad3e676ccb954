"""The server as a whole: the port, the workers, the registry's follower and the metrics."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from poissa.registry import Registry
from poissa.server.control import memory_gauge
from poissa.server.endpoint import Endpoint
from poissa.server.follower import Follower
from poissa.server.logs import AuditLog, log
from poissa.server.metrics import Sample, Tally
from poissa.server.pool import Pool
from poissa.server.ports import reserve, resolve
from poissa.server.security import Security
from poissa.server.settings import Settings

_CHECK_SECONDS = 5.0


class Server:
    """Serves from entering a `with` block, and drains on leaving it."""

    address: str  # HOST:PORT, known once entered
    metrics_address: str

    def __init__(self, settings: Settings, registry: Registry | None = None) -> None:
        self._settings, self._registry = settings, registry or Registry()
        self._tally = Tally()
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        settings, host = self._settings, resolve(self._settings.host)
        settings.check(host.is_loopback)
        # A bad file is one plain error now, not the death of each worker later.
        Security(settings)
        AuditLog(settings.audit_log).close()
        with ExitStack() as parts:
            port = parts.enter_context(reserve(host, settings.port)).getsockname()[1]
            self.address = host.address(port)
            self._pool = pool = Pool(settings, self.address, self._tally)
            self._follower = Follower(settings, self._registry, pool.swap)
            endpoint = Endpoint(
                resolve(settings.metrics_host),
                settings.metrics_port,
                self._samples,
                pool.is_serving,
            )
            self.metrics_address = parts.enter_context(endpoint).address
            endpoint.start()
            parts.callback(endpoint.shutdown)
            pool.start()
            parts.callback(pool.stop)
            self._parts = parts.pop_all()
        log.info("gRPC on %s, metrics on http://%s/metrics", self.address, self.metrics_address)
        self._repeat(self._follower.poll, settings.poll_seconds)
        self._repeat(pool.check, _CHECK_SECONDS)
        return self

    def __exit__(self, *exception: object) -> None:
        log.info("draining")
        self._stopping.set()
        self._parts.close()
        log.info("stopped")

    def wait_until_serving(self, timeout: float | None = None) -> bool:
        """Whether every worker had a model within `timeout` seconds."""
        return self._pool.wait_until_serving(timeout)

    def _repeat(self, step: Callable[[], None], seconds: float) -> None:
        def run() -> None:
            while not self._stopping.is_set():
                step()
                self._stopping.wait(seconds)

        # A daemon, so that a registry which hangs cannot hold up the exit.
        threading.Thread(target=run, daemon=True).start()

    def _samples(self) -> list[Sample]:
        return [
            *self._pool.gauges(),
            *self._tally.snapshot(self._follower.version),
            *self._follower.samples(),
            (("model_stale",), int(self._follower.is_stale or self._pool.is_behind())),
            *memory_gauge(),
            (("cpu_seconds",), time.process_time()),
            (("worker_restarts",), 0),
            (("audit_failures",), 0),
        ]
