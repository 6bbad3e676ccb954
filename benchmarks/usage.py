"""The benchmarks' clocks: CPU time, wall time and peak memory of calls and of commands."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count
from threading import Event, Thread
from typing import NamedTuple

import psutil

POISSA = [sys.executable, "-m", "poissa"]
_SAMPLE_SECONDS, _SAMPLES_PER_CENSUS = 0.05, 10  # finding the children is the slow part
# As for a new user: the registry is the folder's, and the program keeps its compiled bytecode.
_UNSET = "MLFLOW_TRACKING_URI", "PYTHONDONTWRITEBYTECODE"


class Usage(NamedTuple):
    cpu: float
    wall: float
    megabytes: float

    def __str__(self):
        return f"{self.wall:.3g} s, {self.cpu:.3g} CPU s, {self.megabytes:.0f} MB"


def timed(work):
    """The result, and this process's CPU seconds."""
    started = time.process_time()
    result = work()
    return result, time.process_time() - started


@contextmanager
def sampling_memory(*pids):
    """A list that fills with the resident MB of these processes and their children, summed."""
    samples, done, parents = [0.0], Event(), [psutil.Process(pid) for pid in pids]

    def sample():
        family = parents
        for turn in count():
            with suppress(psutil.Error):
                if turn % _SAMPLES_PER_CENSUS == 0:
                    family = parents + [c for p in parents for c in p.children(recursive=True)]
                samples.append(sum(member.memory_info().rss for member in family) / 1e6)
            if done.wait(_SAMPLE_SECONDS):
                return

    sampler = Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def store_in(folder):
    return f"sqlite:///{folder.resolve() / 'mlflow.db'}"


def run_command(arguments, folder):
    """A whole `poissa` process and its workers, with the folder's own registry."""
    started, before = time.perf_counter(), sum(os.times()[2:4])
    process = subprocess.Popen(
        [*POISSA, *map(str, arguments)],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name not in _UNSET},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    with sampling_memory(process.pid) as samples:
        messages = process.communicate()[1]
        wall = time.perf_counter() - started
    if process.returncode:
        raise RuntimeError(f"poissa {arguments[0]} failed: {messages}")
    return Usage(sum(os.times()[2:4]) - before, wall, max(samples))
