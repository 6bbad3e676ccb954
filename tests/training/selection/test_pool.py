"""The same leaderboard in one process, on local workers, and on a real Dask cluster."""

import json
import os
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import psutil
import pytest
from distributed import Client

from poissa.errors import InputError
from poissa.training import Study, train
from poissa.training.selection.pool import open_pool

STUDY = Study(
    response="absence_days",
    id="employee_id",
    models=("hurdle-negbin/matern52", "ordinal/spline", "negbin/linear"),
)


def leaderboard(training):
    return [replace(row, seconds=0) for row in training.leaderboard]


@pytest.fixture(scope="module")
def expected(cohort):
    return leaderboard(train(cohort, STUDY, workers=1))


def test_local_workers(cohort, expected):
    counts = []
    training = train(cohort, STUDY, workers=2, progress=lambda *count: counts.append(count))
    assert leaderboard(training) == expected
    assert counts == [(done, 20) for done in range(21)]


ORPHANS = """
import os, sys, time
from poissa.training.selection.pool import open_pool
with open_pool(2) as pool:
    pool.run([lambda: (os.write(1, b"started\\n"), time.sleep(600))] * 2)
"""


def running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_workers_end_when_their_parent_is_killed():
    with psutil.Popen([sys.executable, "-c", ORPHANS], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"started\n"
        children = parent.children(recursive=True)
        parent.kill()
    deadline = time.monotonic() + 30
    while (left := list(filter(running, children))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in left:
        process.kill()
    assert len(children) >= 2 and not left


def test_dask_with_a_worker_killed_midway_and_then_one_without_poissa(cohort, expected, tmp_path):
    file = tmp_path / "scheduler.json"
    common = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    # With -S, site-packages is a plain folder, whose .pth files do not add an editable poissa.
    bare = {"PYTHONPATH": sysconfig.get_path("purelib"), "HOME": str(tmp_path)}
    with ExitStack() as stack:

        def start(role, *arguments, poissa=True):
            command = [sys.executable, *["-S"] * (not poissa), "-m", f"distributed.cli.dask_{role}"]
            process = subprocess.Popen(
                [*command, *common, *arguments], cwd=tmp_path, env=None if poissa else bare
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0", poissa=False)
        worker = partial(start, "worker", "--nthreads", "1", "--no-nanny")
        workers = [worker(), worker()]
        with Client(scheduler_file=str(file), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)

        def kill_one(done, _):
            if done == 4:
                workers[0].kill()

        address = json.loads(file.read_text())["address"]
        training = train(cohort, STUDY, scheduler=address, progress=kill_one)
        assert workers[0].wait(10) != 0
        workers[1].kill()
        worker(poissa=False)
        with pytest.raises(InputError, match=r"a worker of the Dask cluster at .* lacks poissa"):
            train(cohort, STUDY, scheduler=address)
    assert leaderboard(training) == expected


def test_workers_start_only_for_work_that_repays_them():
    def slow_pid():
        time.sleep(0.3)
        return os.getpid()

    with open_pool() as pool:
        assert pool.run([os.getpid] * 5) == [os.getpid()] * 5
    with open_pool(2) as pool:
        pool.patience = 0.2
        first, *others = pool.run([slow_pid, os.getpid, os.getpid])
        assert first == os.getpid() and first not in (*others, *pool.run([os.getpid]))
