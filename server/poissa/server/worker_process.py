"""A worker's main program, which takes the supervisor's orders and reports to it."""

import asyncio
import gc
import signal
import sys
import time
from contextlib import suppress

from poissa.errors import PoissaError
from poissa.server.control import Order, Report, Start, as_line, memory_gauge
from poissa.server.logs import log_fault, log_to_stderr
from poissa.server.release import Release
from poissa.server.worker import Worker

_TICK_SECONDS = 1.0


class _Process:
    def __init__(self, start: Start) -> None:
        self._start, self._worker = start, Worker(start.settings)
        self._order, self._cpu_seconds = 0, 0.0

    async def run(self, orders: asyncio.StreamReader) -> None:
        # A replacement loads before it listens, so that no call meets it unready.
        await self._swap(self._start.release)
        await self._worker.listen(self._start.address)
        obeying = asyncio.create_task(self._obey(orders))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, obeying.cancel)
        while not obeying.done():
            self._report()
            await asyncio.wait([obeying], timeout=_TICK_SECONDS)
            self._worker.security.refresh()
        await self._worker.drain()
        self._report()
        if not obeying.cancelled():
            obeying.result()

    async def _obey(self, orders: asyncio.StreamReader) -> None:
        due = None
        while line := await orders.readline():
            order = Order.model_validate_json(line)
            try:
                if due := order if order.swap else due:
                    await self._swap(due.release)
                due = None
            except (OSError, PoissaError) as error:
                log_fault("a worker keeps its old model until the next try", error)
            self._order = max(self._order, order.number)
            self._report()

    async def _swap(self, release: Release | None) -> None:
        if release:
            model = await asyncio.to_thread(release.load)
            await self._worker.swap(release.name, release.version, model)
        else:
            await self._worker.withdraw()

    def _report(self) -> None:
        worker, before, self._cpu_seconds = self._worker, self._cpu_seconds, time.process_time()
        report = Report(
            order=self._order,
            version=worker.version,
            counts=[*worker.tally.take(), (("cpu_seconds",), self._cpu_seconds - before)],
            gauges=worker.gauges() + memory_gauge(),
        )
        # If the supervisor is gone, the end of the orders starts the drain.
        with suppress(BrokenPipeError):
            sys.stdout.buffer.write(as_line(report))
            sys.stdout.buffer.flush()


async def _main() -> None:
    loop, orders = asyncio.get_running_loop(), asyncio.StreamReader(limit=2**31)
    loop.set_exception_handler(
        lambda _, context: log_fault("unhandled", context.get("exception") or RuntimeError())
    )
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)
    if line := await orders.readline():
        await _Process(Start.model_validate_json(line)).run(orders)


if __name__ == "__main__":
    log_to_stderr()
    gc.freeze()  # spares each full collection a walk through the imported modules
    asyncio.run(_main())
