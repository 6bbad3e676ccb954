"""Running tasks in this process, on all cores, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

from poissa.errors import FitError, InputError

T = TypeVar("T")

# Told the number of tasks done, and the number planned so far.
Progress: TypeAlias = Callable[[int, int], None]


@dataclass
class TaskPool:
    executor: Executor | None = None
    progress: Progress | None = None
    _done: int = 0

    def run(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """The tasks' results, in order."""
        planned = self._done + len(tasks)
        self._advance(0, planned)
        if self.executor is None:
            results = []
            for task in tasks:
                results.append(task())
                self._advance(1, planned)
            return results
        futures = [self.executor.submit(task) for task in tasks]
        try:
            for future in as_completed(futures):
                future.result()
                self._advance(1, planned)
        except BrokenExecutor:
            raise FitError("a worker died, perhaps for lack of memory; try --workers 1") from None
        return [future.result() for future in futures]

    def _advance(self, count: int, planned: int) -> None:
        self._done += count
        if self.progress:
            self.progress(self._done, planned)


@contextmanager
def open_pool(
    workers: int | None = None, scheduler: str | None = None, progress: Progress | None = None
) -> Iterator[TaskPool]:
    """By default, one process for each core that this one may use."""
    if scheduler:
        with _dask_executor(scheduler) as executor:
            yield TaskPool(executor, progress)
        return
    # loky's workers start afresh and, unlike multiprocessing's, do not rerun the user's script.
    import loky

    workers = workers or loky.cpu_count()
    if workers == 1:
        yield TaskPool(None, progress)
        return
    executor = loky.ProcessPoolExecutor(workers, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
    try:
        yield TaskPool(executor, progress)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _dask_executor(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install poissa with the extra [dask]") from None
    try:
        client = cast(Any, Client)(scheduler, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=120)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler with workers answers at {scheduler}") from None
    with client:
        yield client.get_executor(pure=False)
