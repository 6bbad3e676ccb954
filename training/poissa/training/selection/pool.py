"""Running tasks in this process, on all cores, or on a Dask cluster."""

import multiprocessing
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from multiprocessing.connection import Connection
from typing import Any, TypeAlias, TypeVar, cast

from poissa.errors import FitError, InputError

T = TypeVar("T")

# A worker takes a second to start, and the first tasks are about three times the average.
_PATIENCE = 8.0

# Told the number of tasks done, and the number planned so far.
Progress: TypeAlias = Callable[[int, int], None]
Submit: TypeAlias = Callable[[Callable[[], Any]], Future[Any]]


@dataclass
class TaskPool:
    submit: Submit | None = None  # without it, tasks run in this process
    progress: Progress | None = None
    # Tasks also run in this process for as long as those that wait promise to take fewer seconds.
    patience: float = 0.0
    _done: int = 0

    def run(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """The tasks' results, in order."""
        planned, waiting = self._done + len(tasks), deque(tasks)
        results, futures = list[T](), list[Future[T]]()

        def hand_over() -> None:
            while self.submit and waiting:
                futures.append(self.submit(waiting[0]))
                waiting.popleft()
                self.patience = 0

        if not self.patience:
            hand_over()
        self._advance(0, planned)
        while waiting:
            task = waiting.popleft()
            with _after(self.patience / (len(waiting) + 1), hand_over):
                results.append(task())
            self._advance(1, planned)
        try:
            for future in as_completed(futures):
                future.result()
                self._advance(1, planned)
        except BrokenExecutor:
            raise FitError("a worker died, perhaps for lack of memory; try --workers 1") from None
        return results + [future.result() for future in futures]

    def _advance(self, count: int, planned: int) -> None:
        self._done += count
        if self.progress:
            self.progress(self._done, planned)


@contextmanager
def _after(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Runs `action` beside the block if that lasts so long, and waits for it."""
    timer = threading.Timer(seconds, action)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


@contextmanager
def open_pool(
    workers: int | None = None, scheduler: str | None = None, progress: Progress | None = None
) -> Iterator[TaskPool]:
    """By default, one process for each core that this one may use, if the work repays them."""
    if scheduler:
        with _dask_cluster(scheduler) as submit:
            yield TaskPool(submit, progress)
        return
    # loky's workers start afresh and, unlike multiprocessing's, do not rerun the user's script.
    import loky

    patience, workers = 0 if workers else _PATIENCE, workers or loky.cpu_count()
    if workers == 1:
        yield TaskPool(None, progress)
        return
    lifeline, own_end = multiprocessing.Pipe(duplex=False)
    executor = loky.ProcessPoolExecutor(
        workers,
        initializer=_end_with_parent,
        initargs=(lifeline,),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    with lifeline, own_end:
        try:
            yield TaskPool(executor.submit, progress, patience)
        finally:
            executor.shutdown(kill_workers=True)


def _end_with_parent(lifeline: Connection) -> None:
    """However the parent ends, the system closes its end of the pipe."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _dask_cluster(scheduler: str) -> Iterator[Submit]:
    try:
        from cloudpickle import dumps
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install poissa with the extra [dask]") from None
    try:
        client = cast(Any, Client)(scheduler, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=120)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler with workers answers at {scheduler}") from None
    release = metadata.version("poissa")

    # Dask falls silent over a task that it cannot unpack. A nested function is sent as code, and
    # this one names only the standard library, so any scheduler and worker can.
    def run(task: bytes) -> Any:
        if metadata.version("poissa") != release:
            raise metadata.PackageNotFoundError("poissa")
        return pickle.loads(task)()

    with client:
        executor = client.get_executor(pure=False)
        try:
            yield lambda task: executor.submit(run, dumps(task))
        except ImportError:
            raise InputError(
                f"a worker of the Dask cluster at {scheduler} lacks poissa {release} or a library "
                "that it needs; install the same on every worker as here"
            ) from None
