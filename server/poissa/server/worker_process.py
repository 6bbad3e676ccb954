"""A worker's main program, which takes the supervisor's orders and reports to it."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import BinaryIO

from poissa.server.control import Assign, Order, Pinned, Report, Start, as_line
from poissa.server.logs import log_fault, log_to_stderr
from poissa.server.metrics import memory_gauge
from poissa.server.worker import Worker

_TICK_SECONDS = 1.0


class _Process:
    def __init__(self, start: Start) -> None:
        self._address, self._worker = start.address, Worker(start.settings, self._ask_for)
        self._order, self._cpu_seconds, self._listening = 0, 0.0, False
        self._due: dict[str, Assign] = {}  # those that failed, to be tried again

    async def run(self, orders: asyncio.Queue[bytes]) -> None:
        loop, obeying = asyncio.get_running_loop(), asyncio.create_task(self._obey(orders))
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(obeying.cancel))
        while not obeying.done():
            self._report()
            await asyncio.wait([obeying], timeout=_TICK_SECONDS)
            self._worker.security.refresh()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        await self._worker.drain()
        self._report()
        if not obeying.cancelled():
            obeying.result()

    async def _obey(self, orders: asyncio.Queue[bytes]) -> None:
        while line := await orders.get():
            order = Order.model_validate_json(line)
            if order.assign:
                await self._assign(order.assign)
            elif order.pinned:
                await self._take(order.pinned)
            elif order.listen:
                await self._worker.listen(self._address)
                self._listening = True
            else:
                for assign in list(self._due.values()):
                    await self._assign(assign)
            self._order = max(self._order, order.number)
            self._report()

    async def _assign(self, assign: Assign) -> None:
        name, file, worker = assign.name, assign.file, self._worker
        if assign.role == "challenger":
            version, load = (file.version, file.load) if file else (0, None)
            worker.catalogue.set_challenger(name, version, load)
            return
        self._due.pop(name, None)
        try:
            if file:
                await worker.swap(name, file.version, await asyncio.to_thread(file.load))
            else:
                await worker.withdraw(name)
        except Exception as error:
            log_fault(f"a worker could not load {name}, and will try again", error)
            self._due[name] = assign
            await worker.stop_waiting_for(name)

    async def _take(self, pinned: Pinned) -> None:
        name, version, catalogue = pinned.name, pinned.version, self._worker.catalogue
        if isinstance(file := pinned.found, str):
            catalogue.refuse_pinned(name, version, file)
            return
        try:
            model = await asyncio.to_thread(file.load)
        except Exception as error:
            log_fault(f"a worker could not load {name} version {version}", error)
            catalogue.refuse_pinned(name, version, "unavailable")
        else:
            catalogue.add_pinned(name, version, model, len(file.model_file))

    def _ask_for(self, name: str, version: int) -> None:
        self._report((name, version))

    def _report(self, *wanted: tuple[str, int]) -> None:
        worker, before, self._cpu_seconds = self._worker, self._cpu_seconds, time.process_time()
        report = Report(
            order=self._order,
            listening=self._listening,
            ready=self._listening and worker.catalogue.is_ready,
            current=worker.catalogue.current_versions(),
            others=worker.catalogue.other_versions(),
            wanted=list(wanted),
            counts=[*worker.tally.take(), (("cpu_seconds",), self._cpu_seconds - before)],
            gauges=[*worker.gauges(), memory_gauge()],
            certificate_expiry=worker.security.certificate.expiry,
        )
        # If the supervisor is gone, the end of the orders starts the drain.
        with suppress(OSError):
            sys.stdout.buffer.write(as_line(report))
            sys.stdout.buffer.flush()


def _take_stdin() -> BinaryIO:
    """On Windows, loading a library can hang while a thread waits on standard input itself."""
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def _read(pipe: BinaryIO, orders: asyncio.Queue[bytes], loop: asyncio.AbstractEventLoop) -> None:
    """Runs in a thread, since not every platform's event loop can wait on a pipe."""
    with suppress(RuntimeError, CancelledError):  # the loop has ended
        while True:
            line = pipe.readline()
            asyncio.run_coroutine_threadsafe(orders.put(line), loop).result()
            if not line:
                return


async def _main() -> None:
    loop, orders = asyncio.get_running_loop(), asyncio.Queue[bytes](1)
    loop.set_exception_handler(
        lambda _, context: log_fault("unhandled", context.get("exception") or RuntimeError())
    )
    threading.Thread(target=_read, args=(_take_stdin(), orders, loop), daemon=True).start()
    if line := await orders.get():
        await _Process(Start.model_validate_json(line)).run(orders)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the supervisor starts the drain
    log_to_stderr()
    gc.freeze()  # spares each full collection a walk through the imported modules
    try:
        from uvloop import run  # a cheaper event loop, which has no Windows build
    except ImportError:
        from asyncio import run  # type: ignore[assignment]
    run(_main())
