"""Scores together the records that wait at the same time, since a batch's cost is mostly fixed."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from poissa.model import Request
from poissa.model.arrays import Array
from poissa.reprs import brief_repr
from poissa.server.records import Results, ResultWriter, read_observed_days, read_records
from poissa.server.served import Served
from poissa.v1 import absence_pb2 as pb

BATCH_RECORDS = 128  # a call has at most about this many waiting, so calls take turns
_INTAKE_SHARE = 3  # the longest pause between batches, as a multiple of the last one's time
_TICK_SECONDS = 0.001


@brief_repr
@dataclass(eq=False)
class Job:
    served: Served
    request: Request
    records: Sequence[pb.Record]
    results: Results  # filled in by the scoring
    # The number of refused records.
    done: asyncio.Future[int] = field(default_factory=asyncio.Future)


class Batcher:
    def __init__(self) -> None:
        self._waiting: deque[Job] = deque()
        self._running: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "records")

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

    def close(self) -> None:
        self._thread.shutdown()

    async def _run(self) -> None:
        try:
            while jobs := self._next_batch():
                began = time.monotonic()
                await self._answer(jobs)
                if self._waiting:
                    await _let_calls_in(_INTAKE_SHARE * (time.monotonic() - began))
        finally:
            self._running = None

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
            refused = await asyncio.get_running_loop().run_in_executor(self._thread, score, jobs)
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


async def _let_calls_in(seconds: float) -> None:
    """Leave the interpreter to the event loop for as long as it is busy, up to `seconds`.

    Beside a scoring thread gRPC takes calls in slowly. They would pile up inside it, where they
    can be neither batched nor refused.
    """
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        worked = time.thread_time()
        await asyncio.sleep(_TICK_SECONDS)
        if time.thread_time() - worked < _TICK_SECONDS / 4:
            return


def score(jobs: Sequence[Job]) -> list[int]:
    """Writes each job's results, and counts its refused records."""
    served, request = jobs[0].served, jobs[0].request
    records = [record for job in jobs for record in job.records]
    answers = read_records(served.model, records)
    forecasts = served.model.forecast(answers, request)
    served.monitor.watch(forecasts, days := read_observed_days(records))
    if days is not None:
        list(records_in_shadow(served, records, days))
    writer, row, refused = ResultWriter(forecasts), 0, []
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
