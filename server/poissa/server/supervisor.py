"""The server as a whole: the port, the workers, a follower for each model, and the metrics."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Self

from poissa.registry import Registry
from poissa.server.control import Pinned
from poissa.server.endpoint import Endpoint
from poissa.server.follower import Follower
from poissa.server.logs import AuditLog, log
from poissa.server.metrics import Sample, Tally, memory_gauge
from poissa.server.pool import Pool
from poissa.server.ports import reserved, resolve
from poissa.server.security import Security
from poissa.server.settings import Settings

_CHECK_SECONDS = 5.0
_POLLS_AT_ONCE = 8  # within MLflow's pools of connections
# At the start, after this long without a word from the registry:
_CACHE_SECONDS = 0.5  # cached versions are served,
_READY_SECONDS = 5.0  # and after this much more, readiness stops waiting for the other models.
_LONGEST_WAIT_SECONDS = 30.0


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
            port = parts.enter_context(reserved(host, settings.port, settings.workers))
            self.address = host.address(port)
            self._pool = pool = Pool(settings, self.address, self._tally, self._fetch_pinned)
            self._followers = {
                name: Follower(uri, self._registry, settings.cache_dir, pool)
                for name, uri in zip(settings.names, settings.model, strict=True)
            }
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
        self._repeat(
            [follower.poll for follower in self._followers.values()], settings.poll_seconds
        )
        self._repeat([pool.check], _CHECK_SECONDS)
        threading.Thread(target=self._start_without_registry, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        log.info("draining")
        self._stopping.set()
        self._parts.close()
        log.info("stopped")

    def wait_until_serving(self, timeout: float | None = None) -> bool:
        """Whether, within `timeout` seconds, every worker had each model that could be loaded."""
        return self._pool.wait_until_serving(timeout)

    def _repeat(self, steps: Sequence[Callable[[], None]], seconds: float) -> None:
        """Run each step again `seconds` after it ends. One that hangs holds up only its thread."""
        due: queue.SimpleQueue[tuple[float, Callable[[], None]]] = queue.SimpleQueue()
        for step in steps:
            due.put((0.0, step))

        def run() -> None:
            while True:
                moment, step = due.get()
                if self._stopping.wait(moment - time.monotonic()):
                    return
                step()
                due.put((time.monotonic() + seconds, step))

        for _ in steps[:_POLLS_AT_ONCE]:
            # A daemon, so that a registry which hangs cannot hold up the exit.
            threading.Thread(target=run, daemon=True).start()

    def _fetch_pinned(self, name: str, version: int) -> Pinned:
        return self._followers[name].fetch_pinned(version)

    def _start_without_registry(self) -> None:
        """The registry gets the first word, since it may have withdrawn what the cache holds."""
        for seconds, step in (
            (_CACHE_SECONDS, Follower.start_from_cache),
            (_READY_SECONDS, Follower.announce),
        ):
            self._wait_until_idle(seconds)
            for follower in self._followers.values():
                if not (follower.polled.is_set() or self._stopping.is_set()):
                    step(follower)

    def _wait_until_idle(self, seconds: float) -> None:
        """Wait until this process has had no work for `seconds`, or every first poll is done.

        Time spent importing MLflow and loading models is not the registry's silence.
        """
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while not all(follower.polled.is_set() for follower in self._followers.values()):
            worked = time.process_time()
            stopping = self._stopping.wait(seconds)
            if stopping or time.process_time() - worked < seconds / 10:
                return
            if time.monotonic() > deadline:
                return

    def _samples(self) -> list[Sample]:
        gauges = self._pool.gauges()
        counts = self._tally.snapshot({name: f.version for name, f in self._followers.items()})
        scored = [key[1:] for key, _ in counts if key[0] == "observed_records"]
        samples = [*gauges, *counts, memory_gauge(), (("cpu_seconds",), time.process_time())]
        for name, follower in self._followers.items():
            samples += follower.samples({int(version) for each, version in scored if each == name})
            stale = follower.is_stale or self._pool.is_behind(name)
            samples.append((("model_stale", name), int(stale)))
        return [*samples, (("worker_restarts",), 0), (("audit_failures",), 0)]
