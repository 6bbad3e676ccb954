"""Worker processes: started, told of new models, listened to, and replaced when they die."""

import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from poissa.server.control import Assign, Order, Pinned, Report, Role, Start, as_line
from poissa.server.logs import log
from poissa.server.metrics import Sample, Tally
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
        # In a session of its own, where there are any, it does not get the terminal's signals.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "poissa.server.worker_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_DEFAULTS | os.environ | _ONE_THREAD,
            start_new_session=True,
        )
        self.report: Report | None = None
        self.last_heard = time.monotonic()
        self.orders: queue.SimpleQueue[Start | Order | None] = queue.SimpleQueue()
        self.orders.put(start)
        threading.Thread(target=self._send, daemon=True).start()

    def _send(self) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            for order in iter(self.orders.get, None):
                pipe.write(as_line(order))
                pipe.flush()


class Pool:
    def __init__(
        self,
        settings: Settings,
        address: str,
        tally: Tally,
        fetch_pinned: Callable[[str, int], Pinned],
    ) -> None:
        self._fetch_pinned = fetch_pinned
        self._settings, self._address, self._tally = settings, address, tally
        self._changed = threading.Condition()
        self._children: list[_Child] = []
        self._assigned: dict[tuple[str, Role], Assign] = {}
        self._orders = 0
        self._stopping = threading.Event()
        self._keepers = [
            threading.Thread(target=self._keep_one, daemon=True) for _ in range(settings.workers)
        ]

    def start(self) -> None:
        for keeper in self._keepers:
            keeper.start()

    def assign(self, assign: Assign) -> None:
        with self._changed:
            self._assigned[assign.name, assign.role] = assign
            self._tell_all(Order(assign=assign))

    def other_versions(self, name: str) -> set[int]:
        """The model's versions, beside the current one, that some worker has loaded."""
        with self._changed:
            return {v for report in self._reports() for each, v in report.others if each == name}

    def forget(self, name: str, version: int) -> None:
        with self._changed:
            self._tell_all(Order(pinned=Pinned(name=name, version=version, found="not registered")))

    def is_serving(self) -> bool:
        """Whether some worker is ready and takes calls."""
        with self._changed:
            return not self._stopping.is_set() and any(report.ready for report in self._reports())

    def is_behind(self, name: str) -> bool:
        """Whether some worker lacks the model's current version."""
        with self._changed:
            assigned = self._assigned.get((name, "current"))
            wanted = assigned.file.version if assigned and assigned.file else None
            return any(report.current.get(name) != wanted for report in self._reports())

    def wait_until_serving(self, timeout: float | None) -> bool:
        def ready() -> bool:
            all_ready = sum(report.ready for report in self._reports()) == self._settings.workers
            return all_ready and not any(map(self.is_behind, self._settings.names))

        with self._changed:
            return self._changed.wait_for(ready, timeout)

    def gauges(self) -> list[Sample]:
        """Have the workers report now, which also brings the tally up to date."""
        with self._changed:
            number = self._orders = self._orders + 1
            self._tell_all(Order(number=number))
            self._changed.wait_for(
                lambda: all(report.order >= number for report in self._reports()),
                _REPORT_WAIT_SECONDS,
            )
            reports = self._reports()
        gauges = [gauge for report in reports for gauge in report.gauges]
        if expiries := [r.certificate_expiry for r in reports if r.certificate_expiry]:
            gauges.append((("certificate_expiry_timestamp_seconds",), min(expiries)))
        return [(("workers",), len(reports)), *gauges]

    def check(self) -> None:
        """Kill a stuck worker, and have one that failed to load a version try again."""
        with self._changed:
            self._tell_all(Order())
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
        return [child.report for child in self._children if child.report and child.report.listening]

    def _tell_all(self, order: Order | None) -> None:
        for child in self._children:
            child.orders.put(order)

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
            self._children.append(
                child := _Child(Start(settings=self._settings, address=self._address))
            )
            # A replacement loads before it listens, so that no call meets it unready.
            for assign in self._assigned.values():
                child.orders.put(Order(assign=assign))
            child.orders.put(Order(listen=True))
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
        for wanted in report.wanted:
            threading.Thread(target=self._supply, args=(child, *wanted), daemon=True).start()

    def _supply(self, child: _Child, name: str, version: int) -> None:
        child.orders.put(Order(pinned=self._fetch_pinned(name, version)))
