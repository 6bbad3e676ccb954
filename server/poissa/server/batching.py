"""Scores together the records that wait at the same time, since a batch's cost is mostly fixed."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from poissa.model import Request
from poissa.model.arrays import Array
from poissa.reprs import brief_repr
from poissa.server.records import Results, ResultWriter, read_observed_days, read_records
from poissa.server.served import Served
from poissa.v1 import absence_pb2 as pb

BATCH_RECORDS = 128  # a call has at most about this many waiting, so calls take turns
_INTAKE_SHARE = 3  # the longest pause between batches, as a multiple of the last one's time
_LEAST_INTAKE_SECONDS = 0.002
_TICK_SECONDS, _LONG_SECONDS = 0.001, 0.008
_BACKLOG_CALLS = 3  # in one tick; fewer had not been waiting
# With no new call for so long, and so many turns of the event loop, none is on its way in.
_QUIET_SECONDS, _QUIET_TURNS = 50e-6, 4
# Quick batches are scored on the event loop: a thread would only contend with it for the
# interpreter. Slow ones go to a thread, so that health checks and refusals need not wait.
_QUICK_SECONDS = 0.03
_QUICK_RUN = 16  # batches in a row, before a model's are taken to be quick


@brief_repr
@dataclass(eq=False)
class Job:
    served: Served
    request: Request
    records: Sequence[pb.Record]
    results: Results  # filled in by the scoring
    # The number of refused records.
    done: asyncio.Future[int] = field(default_factory=asyncio.Future)


@dataclass
class _Pace:
    """Of one model version's latest batches."""

    quick_run: int = 0
    seconds: float = 0.0  # for each record


class Batcher:
    def __init__(self, calls_begun: Callable[[], int]) -> None:
        self._calls_begun = calls_begun
        self._waiting: deque[Job] = deque()
        self._running: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "records")
        self._paces: WeakKeyDictionary[Served, _Pace] = WeakKeyDictionary()
        self._last_seconds = 0.0

    def submit(
        self, served: Served, request: Request, records: Sequence[pb.Record], results: Results
    ) -> asyncio.Future[int]:
        """Queue records to be scored. Cancelling the future drops them, unless work has begun."""
        job = Job(served, request, records, results)
        self._waiting.append(job)
        if self._running is None:
            self._running = asyncio.create_task(self._run())
        return job.done

    def is_idle(self) -> bool:
        return self._running is None

    def is_quick(self, served: Served, records: int) -> bool:
        pace = self._paces.get(served)
        if pace is None or pace.quick_run < _QUICK_RUN:
            return False
        return records * pace.seconds < _QUICK_SECONDS

    def score(self, jobs: Sequence[Job]) -> list[int]:
        """On the calling thread. Writes each job's results, and counts its refused records."""
        began, served = time.thread_time(), jobs[0].served
        refused = _score(jobs)
        self._last_seconds = seconds = time.thread_time() - began
        if (pace := self._paces.get(served)) is None:
            pace = self._paces[served] = _Pace()
        pace.quick_run = pace.quick_run + 1 if seconds < _QUICK_SECONDS else 0
        pace.seconds = seconds / max(_size(jobs), 1)
        return refused

    def close(self) -> None:
        self._thread.shutdown()

    async def _run(self) -> None:
        try:
            while self._waiting:
                await self._let_calls_in()
                if jobs := self._next_batch():
                    await self._answer(jobs)
        finally:
            self._running = None

    async def _let_calls_in(self) -> None:
        """Leave the interpreter to gRPC for as long as calls keep coming, within a limit.

        It hands them over one at a time. Inside it they can be neither batched nor refused.
        """
        now = time.perf_counter()
        end = now + max(_INTAKE_SHARE * self._last_seconds, _LEAST_INTAKE_SECONDS)
        # After a long batch many calls may be there, and a busy machine is slow to bring them.
        tick = _TICK_SECONDS if self._last_seconds > _LONG_SECONDS else 0
        quiet, turns, seen = end, 0, None
        while now < end and (now < quiet or turns < _QUIET_TURNS):
            if turns == _QUIET_TURNS - 2 and tick:
                before = self._calls_begun()
                await asyncio.sleep(tick)
                if self._calls_begun() - before < _BACKLOG_CALLS:
                    tick = 0
            else:
                await asyncio.sleep(0)
            now, turns = time.perf_counter(), turns + 1
            if seen != (seen := (self._calls_begun(), len(self._waiting))):
                quiet, turns = now + _QUIET_SECONDS, 0

    def _next_batch(self) -> list[Job]:
        """The oldest job, and others that need the same model and options."""
        jobs: list[Job] = []
        passed: list[Job] = []
        size = 0
        while self._waiting and size < BATCH_RECORDS and len(passed) < BATCH_RECORDS:
            job = self._waiting.popleft()
            if job.done.cancelled():
                continue
            if not jobs or (job.served is jobs[0].served and job.request == jobs[0].request):
                jobs.append(job)
                size += len(job.records)
            else:
                passed.append(job)
        self._waiting.extendleft(reversed(passed))
        return jobs

    async def _answer(self, jobs: list[Job]) -> None:
        written = [len(job.results) for job in jobs]
        try:
            if self.is_quick(jobs[0].served, _size(jobs)):
                refused = self.score(jobs)
            else:
                loop = asyncio.get_running_loop()
                refused = await loop.run_in_executor(self._thread, self.score, jobs)
        except Exception as error:
            if len(jobs) > 1:
                # One caller's fault must not fail the others.
                for job, count in zip(jobs, written, strict=True):
                    del job.results[count:]
                    await self._answer([job])
            elif not jobs[0].done.cancelled():
                jobs[0].done.set_exception(error)
        else:
            for job, count in zip(jobs, refused, strict=True):
                if not job.done.cancelled():
                    job.done.set_result(count)


def _size(jobs: Sequence[Job]) -> int:
    return sum(len(job.records) for job in jobs)


def _score(jobs: Sequence[Job]) -> list[int]:
    served, request = jobs[0].served, jobs[0].request
    records = [record for job in jobs for record in job.records]
    answers = read_records(served.model, records)
    forecasts = served.forecast(answers, request, days := read_observed_days(records))
    if days is not None:
        list(records_in_shadow(served, records, days))
    writer, row, refused = ResultWriter(served, forecasts), 0, []
    for job in jobs:
        refused.append(0)
        for record in job.records:
            writer.write(row, job.results.add(id=record.id))
            refused[-1] += row in answers.problems
            row += 1
    return refused


def records_in_shadow(served: Served, records: Sequence[pb.Record], days: Array) -> Iterator[bool]:
    read = partial(read_records, records=records)
    return served.shadow.compare(served.model, served.version, read, days)
