"""Streams that go on where they broke off. gRPC retries a call only until its first reply."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Generic, TypeVar

from poissa.client.connection import ATTEMPTS, ServerError, wait_to_retry

Item = TypeVar("Item")

_SETTLED_SECONDS = 60.0  # a call that lasted so long had worked, though it may have been idle


def resumed(attempt: Callable[[], Generator[Item, None, None]]) -> Generator[Item, None, None]:
    """The replies of `attempt`, which is called again after a passing failure.

    It must then send only what has had no reply. Failures count from the last reply.
    """
    failures = 0
    while True:
        began = time.monotonic()
        try:
            with closing(attempt()) as replies:
                for reply in replies:
                    failures = 0
                    yield reply
            return
        except ServerError as error:
            failures = 1 if time.monotonic() - began > _SETTLED_SECONDS else failures + 1
            if failures == ATTEMPTS or not error.may_pass:
                raise
        wait_to_retry(failures)


class Outbox(Generic[Item]):
    """Reads requests from a source once, and keeps each until it has had its reply."""

    def __init__(self, source: Iterable[Item]) -> None:
        self._source = iter(source)
        self._waiting: dict[int, Item] = {}
        self._read = self._answered = 0
        self._failure: Exception | None = None
        # A broken call's thread may still be waiting for the source. What it gets is kept too.
        self._reading = threading.Lock()

    def answered(self) -> None:
        del self._waiting[self._answered]
        self._answered += 1

    def __iter__(self) -> Iterator[Item]:
        """The requests of one call: those with no reply, and then the rest of the source."""
        number = self._answered
        while True:
            if number == self._read:
                self._read_past(number)
            if (request := self._waiting.get(number)) is None:
                break
            yield request
            number += 1
        if self._failure:
            raise self._failure

    def _read_past(self, number: int) -> None:
        with self._reading:
            if number == self._read and not self._failure:
                try:
                    self._waiting[number] = next(self._source)
                    self._read += 1
                except StopIteration:
                    pass
                except Exception as error:
                    self._failure = error
