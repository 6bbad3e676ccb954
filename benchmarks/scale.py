"""Wall time, CPU time and peak memory of whole commands, as a simulated table grows."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.matrix_features import FEATURES
from benchmarks.matrix_inputs import write_tables
from benchmarks.usage import run_command
from poissa.training.simulate import simulate_cohort

TIMED = ["check", "glm", "train", "evaluate", "predict"]


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000])
    arguments.add_argument("--commands", nargs="+", choices=TIMED, default=TIMED)
    options = arguments.parse_args()
    for rows in options.rows:
        with TemporaryDirectory() as scratch:
            cohort = simulate_cohort(rows, seed=7).rename(columns={"employee_id": "person_id"})
            write_tables(cohort, Path(scratch))
            for name in options.commands:
                usage = run_command(FEATURES[name].command.split(), Path(scratch))
                print(f"{name}, {rows:,} rows: {usage}")


if __name__ == "__main__":
    main()
