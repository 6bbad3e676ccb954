"""CPU time of forecasts, beside release 0.1.0.

0.1.0 trains its Gaussian process on all NHIS rows, and its default on 541 of them, and both
releases forecast from those files. Today's default is set against 0.1.0's Gaussian process.
The two take turns, and each figure is the least of its turns.
"""

import argparse
import logging
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from poissa.model import Request, load_model, save_model
from poissa.model.team import forecast_team

COLUMNS = {"response": "absence_days", "id": "person_id"}
GP, DEFAULT, LINEAR = (
    "hurdle-ordinal/spline+matern52",
    "hazard/ranks+interactions",
    "ordinal/linear",
)
SMALL, WIDE = "the default for 541 rows", "the Gaussian process with all columns"
# For each row of the table: the model that 0.1.0 runs, and the one that this release runs.
PAIRS = [(GP, GP), (WIDE, WIDE), (SMALL, SMALL), (LINEAR, LINEAR), (GP, DEFAULT)]
# The records in a call, the share of their answers that is missing, and what is asked.
JOBS = {
    "forecast": (2000, 0, "forecast"),
    "effects": (500, 0, "effects"),
    "20% missing": (500, 0.2, "forecast"),
    "effects, 50% missing": (100, 0.5, "effects"),
    "1 record": (1, 0, "forecast"),
    "1 record, effects": (1, 0, "effects"),
    "16 records, effects": (16, 0, "effects"),
    "predict, 1 row": (1, 0, "predict"),
    "team of 100": (100, 0, "team"),
}
TURNS, TURN_SECONDS = 5, 0.05


class Worker:
    """Runs under either release, so it uses only what both have."""

    def __init__(self, data, folder):
        self.small = pd.read_csv(data / "nhis2017_workloss_541.csv")
        self.wide = pd.read_csv(data / "nhis2017_workloss.csv").drop(columns="survey_weight")
        self.full = self.wide[self.small.columns]
        self.folder, self.load = folder, cache(load_model)

    def file(self, name):
        return self.folder / f"{name.replace('/', '_')}.json"

    def train(self, name):
        from poissa.training import Study, fit, train

        if not self.file(name).exists():
            if name == SMALL:
                model = train(self.small, Study(**COLUMNS), workers=1).model
            elif name == WIDE:
                model = fit(self.wide, model=GP, **COLUMNS)
            else:
                model = fit(self.full, model=name, **COLUMNS)
            save_model(model, self.file(name))
        model = self.load(self.file(name))
        return f"{model.name}, {len(model.encoding.question)} inputs"

    def time(self, name, job):
        """Microseconds a call."""
        model, (count, missing, asked) = self.load(self.file(name)), JOBS[job]
        frame = (self.wide if name == WIDE else self.full).dropna().head(count)
        frame = frame.mask(np.random.default_rng(0).random(frame.shape) < missing)
        answers, request = model.reader.read_table(frame), Request(effects=asked == "effects")
        call = {
            "predict": lambda: model.predict(frame),
            "team": lambda: forecast_team(model, answers),
        }.get(asked, lambda: model.forecast(answers, request))
        times = []
        while sum(times) < TURN_SECONDS:
            start = time.process_time()
            call()
            times.append(time.process_time() - start)
        return 1e6 * min(times)


def ask(process, *words):
    print(*words, sep="\t", file=process.stdin, flush=True)
    if not (reply := process.stdout.readline()):
        sys.exit(f"{process.args[0]} stopped")
    return reply.strip()


def compare(released, current):
    names = {name: ask(released, "train", name) for name in (GP, WIDE, SMALL, LINEAR)}
    names[DEFAULT] = ask(current, "train", DEFAULT)
    for old, new in PAIRS:
        print(f"\n{names[new]}" + {SMALL: f" ({SMALL})", DEFAULT: f", beside {old}"}.get(new, ""))
        print(f"{'µs a record, or a team':<24}{'0.1.0':>10}{'now':>10}{'times faster':>14}")
        for job, (count, _, asked) in JOBS.items():
            turns = [
                (float(ask(released, "time", old, job)), float(ask(current, "time", new, job)))
                for _ in range(TURNS)
            ]
            before, now = np.min(turns, axis=0) / (1 if asked == "team" else count)
            print(f"{job:<24}{before:>10.1f}{now:>10.1f}{before / now:>14.2f}", flush=True)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("data", type=Path, help="the folder with the NHIS work-loss files")
    arguments.add_argument("--released", required=True, help="a Python with poissa 0.1.0")
    arguments.add_argument("--models", type=Path, help="a folder that keeps the trained models")
    arguments.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = arguments.parse_args()
    if options.worker:
        logging.disable(logging.WARNING)
        worker = Worker(options.data, options.models)
        for line in sys.stdin:
            method, *words = line.rstrip("\n").split("\t")
            print(getattr(worker, method)(*words), flush=True)
        return
    with ExitStack() as stack:
        folder = options.models or stack.enter_context(TemporaryDirectory())
        command = ["-P", __file__, *sys.argv[1:], "--models", folder, "--worker"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        compare(
            *(
                stack.enter_context(subprocess.Popen([python, *command], env=environment, **pipes))
                for python in (options.released, sys.executable)
            )
        )


if __name__ == "__main__":
    main()
