"""Worker processes: started, told of new models, listened to, and replaced when they die."""

import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress

from poissa.server.control import Order, Report, Start, as_line
from poissa.server.logs import log
from poissa.server.metrics import Sample, Tally
from poissa.server.release import Release
from poissa.server.settings import Settings

_ONE_THREAD = dict.fromkeys(
    ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
_DEFAULTS = {"GRPC_VERBOSITY": "ERROR"}
_SILENCE_SECONDS = 60.0  # a worker reports every second; one this quiet is stuck
_REPORT_WAIT_SECONDS = 1.0


class _Child:
    """One process. Orders go through a queue, so that a stuck worker blocks no one."""

    def __init__(self, start: Start) -> None:
        # A session of its own: Ctrl-C then reaches the supervisor alone, which drains it.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "poissa.server.worker_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_DEFAULTS | os.environ | _ONE_THREAD,
            start_new_session=True,
        )
        self.report: Report | None = None
        self.last_heard = time.monotonic()
        self.orders: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.orders.put(as_line(start))
        threading.Thread(target=self._send, daemon=True).start()

    def _send(self) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            for line in iter(self.orders.get, None):
                pipe.write(line)
                pipe.flush()


class Pool:
    def __init__(self, settings: Settings, address: str, tally: Tally) -> None:
        self._settings, self._address, self._tally = settings, address, tally
        self._changed = threading.Condition()
        self._children: list[_Child] = []
        self._release: Release | None = None
        self._orders = 0
        self._stopping = threading.Event()
        self._keepers = [
            threading.Thread(target=self._keep_one, daemon=True) for _ in range(settings.workers)
        ]

    def start(self) -> None:
        for keeper in self._keepers:
            keeper.start()

    def swap(self, release: Release | None) -> None:
        with self._changed:
            self._release = release
            self._tell_all(as_line(Order(swap=True, release=release)))

    def is_serving(self) -> bool:
        """Whether some worker has a model and takes calls."""
        with self._changed:
            return not self._stopping.is_set() and any(self._versions())

    def is_behind(self) -> bool:
        with self._changed:
            return bool(self._release and set(self._versions()) - {self._release.version})

    def wait_until_serving(self, timeout: float | None) -> bool:
        """Wait for every worker to have the latest release."""

        def ready() -> bool:
            wanted = self._release.version if self._release else None
            return self._versions().count(wanted or -1) == self._settings.workers

        with self._changed:
            return self._changed.wait_for(ready, timeout)

    def gauges(self) -> list[Sample]:
        """Have the workers report now, which also brings the tally up to date."""
        with self._changed:
            number = self._orders = self._orders + 1
            self._tell_all(as_line(Order(number=number)))
            self._changed.wait_for(
                lambda: all(report.order >= number for report in self._reports()),
                _REPORT_WAIT_SECONDS,
            )
            reports = self._reports()
        return [(("workers",), len(reports)), *(gauge for r in reports for gauge in r.gauges)]

    def check(self) -> None:
        """Kill a stuck worker, and have one that failed to load the latest release try again."""
        with self._changed:
            self._tell_all(as_line(Order()))
            for child in self._children:
                if time.monotonic() - child.last_heard > _SILENCE_SECONDS:
                    child.process.kill()

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            self._tell_all(None)
            if not self._changed.wait_for(
                lambda: not self._children, self._settings.drain_seconds + 5
            ):
                for child in self._children:
                    child.process.kill()
        for keeper in self._keepers:
            keeper.join()

    def _reports(self) -> list[Report]:
        return [child.report for child in self._children if child.report]

    def _versions(self) -> list[int]:
        return [report.version for report in self._reports()]

    def _tell_all(self, line: bytes | None) -> None:
        for child in self._children:
            child.orders.put(line)

    def _keep_one(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            began = time.monotonic()
            try:
                outcome = f"exit status {self._run_one()}"
            except OSError as error:
                outcome = str(error.strerror)
            if not self._stopping.is_set():
                log.error("a worker ended (%s); starting another", outcome)
                self._tally.add([(("worker_restarts",), 1)])
                # Back off from a worker that keeps dying young.
                pause = min(2 * pause + 0.1, 10) if time.monotonic() - began < 30 else 0

    def _run_one(self) -> int:
        with self._changed:
            if self._stopping.is_set():
                return 0
            start = Start(settings=self._settings, address=self._address, release=self._release)
            self._children.append(child := _Child(start))
        assert child.process.stdout
        with child.process.stdout as lines:
            for line in lines:
                with suppress(ValueError):  # a line cut short by the worker's death
                    self._hear(child, Report.model_validate_json(line))
        status = child.process.wait()
        with self._changed:
            child.orders.put(None)
            self._children.remove(child)
            self._changed.notify_all()
        return status

    def _hear(self, child: _Child, report: Report) -> None:
        self._tally.add(report.counts)
        with self._changed:
            child.report, child.last_heard = report, time.monotonic()
            self._changed.notify_all()
