"""Reads a stream a little ahead of its replies, and no further: that is the back-pressure."""

import asyncio
import time
from typing import Self

from poissa.server.batching import BATCH_RECORDS
from poissa.server.calls import Call
from poissa.server.refusal import shutting_down

_MAX_BYTES = 96 * 1024
_LARGE_BYTES = 2 * _MAX_BYTES  # nothing more is read until so much has been answered


class Inbox:
    """Yields all the messages that have come since last time, each with its time of arrival."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._messages: list[tuple[bytes, float]] = []
        self._bytes = 0
        self._changed, self._room = asyncio.Event(), asyncio.Event()

    def __enter__(self) -> Self:
        self._call.open_stream()
        self._reading = asyncio.create_task(self._read())
        self._reading.add_done_callback(lambda _: self._changed.set())
        self._call.gate.draining.add_done_callback(self._stop)
        return self

    def __exit__(self, *exception: object) -> None:
        self._call.gate.draining.remove_done_callback(self._stop)
        if not self._reading.cancel() and not self._reading.cancelled():
            self._reading.exception()  # marks it as seen, or asyncio would log it

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[tuple[bytes, float]]:
        while not self._messages:
            self._room.set()
            if self._reading.cancelled():
                raise shutting_down()
            if self._reading.done():
                self._reading.result()
                raise StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        self._call.authorise()
        if self._bytes < _LARGE_BYTES:
            self._room.set()
        messages, self._messages, self._bytes = self._messages, [], 0
        return messages

    def _stop(self, _: object) -> None:
        self._reading.cancel()

    async def _read(self) -> None:
        while isinstance(message := await self._call.context.read(), bytes):
            self._messages.append((message, time.perf_counter()))
            self._bytes += len(message)
            self._changed.set()
            if len(self._messages) >= BATCH_RECORDS or self._bytes >= _MAX_BYTES:
                self._room.clear()
                await self._room.wait()
