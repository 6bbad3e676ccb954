"""Wall time, CPU time and peak memory of whole commands, as a simulated table grows."""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from poissa.tables import write_table
from poissa.training.simulate import simulate_cohort

RESPONSE = ["--response", "absence_days", "--id", "employee_id"]
COMMANDS = {
    "check": RESPONSE,
    "glm": RESPONSE,
    "train": RESPONSE,
    "evaluate": [],
    "predict": ["--out", "forecasts.parquet"],
}


def measure(arguments, folder):
    """Wall seconds, CPU seconds, and the largest resident memory of all its processes, in MB."""
    started, before, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    command = [sys.executable, "-m", "poissa", *map(str, arguments)]
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"poissa {arguments[0]} failed")
    return time.perf_counter() - started, sum(os.times()[2:4]) - before, peak / 1e6


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000])
    arguments.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    options = arguments.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    for rows in options.rows:
        with TemporaryDirectory() as folder:
            write_table(simulate_cohort(rows, seed=7), Path(folder, "cohort.csv"))
            for name in options.commands:
                wall, cpu, peak = measure([name, "cohort.csv", *COMMANDS[name]], folder)
                print(f"{name}, {rows:,} rows: {wall:.1f} s, {cpu:.1f} CPU s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
