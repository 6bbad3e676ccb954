"""The same leaderboard in one process, on local workers, and on a real Dask cluster."""

import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest
from distributed import Client

from poissa.training import Study, train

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


def test_dask_with_a_worker_killed_midway(cohort, expected, tmp_path):
    file = tmp_path / "scheduler.json"
    common = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(role, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *common, *arguments]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with Client(scheduler_file=str(file), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)

        def kill_one(done, _):
            if done == 4:
                workers[0].kill()

        address = json.loads(file.read_text())["address"]
        training = train(cohort, STUDY, scheduler=address, progress=kill_one)
        assert workers[0].wait(10) != 0
    assert leaderboard(training) == expected
