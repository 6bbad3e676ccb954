"""How far training has come: a bar on a terminal, and a few plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from threading import Event, Thread

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from poissa.cli.console import messages, say

_TITLE = "Comparing candidates"
_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 60.0  # seconds between lines; each pause doubles the last


def show_progress() -> AbstractContextManager[Callable[[int, int], None]]:
    """Yields a function that takes the number of fits done, and the number planned."""
    return _bar() if messages.is_terminal else _lines()


@contextmanager
def _bar() -> Iterator[Callable[[int, int], None]]:
    columns = (_TITLE, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=messages, transient=True)
    task = bar.add_task("", total=None)
    with bar:
        yield lambda done, planned: bar.update(task, completed=done, total=planned)


@contextmanager
def _lines() -> Iterator[Callable[[int, int], None]]:
    """Lines come by the clock, so that one long fit is no silence either."""
    stage, ended = "Checking the table", Event()

    def advance(done: int, planned: int) -> None:
        nonlocal stage
        finishing = "Fitting the choice to all rows, and explaining it"
        stage = f"{_TITLE}: {done} of {planned} fits" if done < planned else finishing

    def tell() -> None:
        start, pause = time.monotonic(), _FIRST_PAUSE
        while not ended.wait(pause):
            say(f"{stage} ({timedelta(seconds=round(time.monotonic() - start))})")
            pause = min(2 * pause, _LONGEST_PAUSE)

    (teller := Thread(target=tell, daemon=True)).start()
    try:
        yield advance
    finally:
        ended.set()
        teller.join()
