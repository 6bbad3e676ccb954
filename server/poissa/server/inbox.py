"""Reads a stream a little ahead of its replies, and no further: that is the back-pressure."""

import asyncio
import time
from typing import Self

from poissa.server.batching import BATCH_RECORDS
from poissa.server.calls import Call
from poissa.server.refusal import shutting_down

_MAX_BYTES = 96 * 1024
_LARGE_BYTES = 2 * _MAX_BYTES  # nothing more is read until so much has been answered
_FIRST_SECONDS = 0.2  # for which a new stream keeps room for a first message that does not come


class Inbox:
    """Yields all the messages that have come since last time, each with its time of arrival.

    They take room in the budget until the next ones are asked for, and the list is then emptied.
    """

    def __init__(self, call: Call, first_bytes: int, least_bytes: int) -> None:
        self._call, self._first_bytes, self._least_bytes = call, first_bytes, least_bytes
        self._given: list[tuple[bytes, float]] = []
        self._messages: list[tuple[bytes, float]] = []
        self._bytes = self._given_bytes = 0
        self._changed, self._wanted = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> Self:
        await self._call.open_stream(self._first_bytes, self._least_bytes)
        self._idle = asyncio.get_running_loop().call_later(_FIRST_SECONDS, self._settle)
        self._reading = asyncio.create_task(self._read())
        self._reading.add_done_callback(lambda _: self._changed.set())
        self._call.gate.draining.add_done_callback(self._stop)
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._idle.cancel()
        self._call.gate.draining.remove_done_callback(self._stop)
        if not self._reading.cancel() and not self._reading.cancelled():
            self._reading.exception()  # marks it as seen, or asyncio would log it
        self._messages.clear()
        self._given.clear()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[tuple[bytes, float]]:
        self._given.clear()
        self._call.room.give_back(self._given_bytes)
        while not self._messages:
            self._wanted.set()
            if self._reading.cancelled():
                raise shutting_down()
            if self._reading.done():
                self._reading.result()
                raise StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        self._call.authorise()
        if self._bytes < _LARGE_BYTES:
            self._wanted.set()
        self._given, self._given_bytes = self._messages, self._bytes
        self._messages, self._bytes = [], 0
        return self._given

    def _settle(self) -> None:
        """Give back the room that was taken for the first message, once."""
        if self._first_bytes:
            self._call.room.give_back(self._first_bytes)
            self._first_bytes = 0

    def _stop(self, _: object) -> None:
        self._reading.cancel()

    async def _read(self) -> None:
        while self._keep(await self._call.context.read()):
            if len(self._messages) >= BATCH_RECORDS or self._bytes >= _MAX_BYTES:
                self._wanted.clear()
                await self._wanted.wait()

    def _keep(self, message: object) -> bool:
        """False at the end of the stream."""
        if not isinstance(message, bytes):
            return False
        self._settle()
        self._call.room.take(len(message))
        self._messages.append((message, time.perf_counter()))
        self._bytes += len(message)
        self._changed.set()
        return True
