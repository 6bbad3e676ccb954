"""What calls may hold at a worker: each caller's allowances, and the memory that all share."""

import asyncio
import time
from collections import Counter, defaultdict
from contextlib import nullcontext
from typing import Any

from poissa.client.arrow import MAX_MESSAGE_BYTES
from poissa.server.refusal import over_limit

BUDGET_BYTES = 240 * 10**6
READING_BYTES = 2 * MAX_MESSAGE_BYTES  # a message that is being read, in gRPC and in Python
REPLY_COPIES = 4  # of an unread reply: as made, as a message, serialized, and in gRPC
# A caller may hold this many times what it leaves free (Choudhury and Hahne 1998, "Dynamic queue
# length thresholds for shared-memory packet switches"), so there is always some for the next.
_SHARE = 2
_UNARY_BYTES = 40 * 10**6  # the part that no stream can take
_WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.005
_LARGEST_CHARGE = 100 * 10**6  # so that an idle worker refuses nothing for want of memory
_MAX_SPELLS = 400_000  # in a message; 4 MiB of real ones are fewer
# Measured with the smallest messages that can be nested: parsed bytes for each byte sent, and
# for each history or spell.
_PARSED_BYTES, _SPELL_BYTES = 60, 120


class Allowance:
    """A limit that each caller has to itself, so that one cannot use up another's."""

    def __init__(self, limit: int, reason: str, message: str) -> None:
        self._limit, self._reason, self._message = limit, reason, message
        self._used: Counter[str] = Counter()
        self.total = 0

    def take(self, caller: str, amount: int) -> None:
        used = self._used[caller]
        if used and used + amount > self._limit:
            raise over_limit(self._reason, self._message)
        self._used[caller] += amount
        self.total += amount

    def give_back(self, caller: str, amount: int) -> None:
        self._used[caller] -= amount
        self.total -= amount


class Budget:
    def __init__(self) -> None:
        self.used: Counter[str] = Counter()  # bytes, by caller
        self.free = BUDGET_BYTES
        # Where each caller's streams, and its unary calls, wait for room in turn.
        self.lines: defaultdict[tuple[str, bool], asyncio.Lock] = defaultdict(asyncio.Lock)


class Room:
    """One call's part of the budget."""

    def __init__(self, budget: Budget, caller: str, streams: bool) -> None:
        self._budget, self._caller, self._streams = budget, caller, streams
        self._line = budget.lines[caller, streams]
        self._needed = self._least = self._charged = 0

    def try_take(self, size: int, may_pass: bool = True) -> bool:
        """Unless it `may_pass`, a call gets no more while others of its caller wait."""
        budget, needed = self._budget, self._needed + size
        more = min(max(needed, self._least), _LARGEST_CHARGE) - self._charged
        if more > 0:
            left = budget.free - more - self._streams * _UNARY_BYTES
            if budget.used[self._caller] + more > _SHARE * left:
                return False
            if not may_pass and self._line.locked():
                return False
        self._needed = needed
        self._charge(more)
        return True

    async def wait_for(self, size: int, in_line: bool = True) -> None:
        """Take room, after a short wait if need be.

        A call that already holds much does not wait `in_line`, behind calls that it keeps out.
        """
        if self.try_take(size, may_pass=not in_line):
            return
        end = time.monotonic() + _WAIT_SECONDS
        async with self._line if in_line else nullcontext():
            while time.monotonic() < end:
                if self.try_take(size):
                    return
                await asyncio.sleep(_POLL_SECONDS)
        self.take(size)

    def take(self, size: int) -> None:
        if not self.try_take(size):
            reason = "TOO_MANY_STREAMS" if self._streams else "QUEUE_FULL"
            message = "this caller's calls hold all of its share of memory; try again shortly"
            raise over_limit(reason, message)

    def give_back(self, size: int) -> None:
        self.try_take(-size)

    def keep(self, size: int | None = None) -> None:
        """So much of what the call has, by default all, stays its own until it ends."""
        self._least = self._charged if size is None else size

    def close(self) -> None:
        self._charge(-self._charged)

    def _charge(self, more: int) -> None:
        self._charged += more
        self._budget.used[self._caller] += more
        self._budget.free -= more


def parsed_bytes(size: int, request: Any = None) -> int:
    """About the most memory that a message of `size` bytes takes once it is parsed.

    The `request` of a table or group gives a closer figure, since its parts can be counted.
    """
    if request is None or getattr(request, "records", None):
        return _PARSED_BYTES * size
    parts = len(request.histories)
    if parts <= _MAX_SPELLS:
        parts += sum(len(history.spells) for history in request.histories)
    if parts > _MAX_SPELLS:
        message = f"a message holds at most {_MAX_SPELLS:,} histories and spells"
        raise over_limit("TOO_MANY_RECORDS", message)
    return size + _SPELL_BYTES * parts + 4 * (size - len(request.arrow_ipc))
