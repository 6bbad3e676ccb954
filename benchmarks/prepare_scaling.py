"""CPU time of `poissa prepare` on 100,000 and 1,000,000 simulated spells.

Run `python -m benchmarks.prepare_scaling`. It fails if ten times the spells take over 12 times
as long. Start-up is not timed, since a fixed cost would flatter the ratio. With the argument
`years`, it times `--every-year` on five years of 100,000 and 1,000,000 people instead.
"""

import contextlib
import io
import multiprocessing
import resource
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.usage import timed
from poissa.cli.prepare import prepare
from poissa.tables import write_table
from poissa.training.absence_register import simulate_workforce

SIZES = (100_000, 1_000_000)
SPELLS_PER_PERSON = 10
REPEATS = 5
LARGEST_RATIO = 12


def simulate(spells: int, folder: Path) -> tuple[Path, Path]:
    """Spells in random order, with overlaps, part days, leave and unmatched people."""
    rng = np.random.default_rng(0)
    people = spells // SPELLS_PER_PERSON
    ids = np.char.zfill(np.arange(people).astype(str), 7)
    start = np.datetime64("2022-01-01") + rng.integers(0, 3 * 365, spells)
    register = {
        "id": rng.choice(ids, spells),
        "start": start.astype(str),
        "end": (start + rng.geometric(0.1, spells) - 1).astype(str),
        "type": rng.choice(["sickness", "leave"], spells, p=[0.8, 0.2]),
        "share": rng.choice([1, 0.5], spells, p=[0.9, 0.1]),
    }
    answers = {
        "id": ids,
        "date": (np.datetime64("2023-01-01") + rng.integers(0, 365, people)).astype(str),
        "age": rng.integers(18, 65, people),
    }
    paths = folder / f"spells-{spells}.csv", folder / f"answers-{spells}.csv"
    write_table(pd.DataFrame(register), paths[0])
    write_table(pd.DataFrame(answers).sample(frac=0.9, random_state=0), paths[1])
    return paths


def cpu_seconds(files: tuple[Path, Path], out: Path) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        rules = {"sickness_type": ["sickness"], "unlisted": "zero", "same_day": "largest"}
        return timed(lambda: prepare(files[0], out, files[1], **rules))[1]


def write_workforce(people: int, folder: Path) -> int:
    staff = simulate_workforce(people * 5 // 8)  # the others join later
    write_table(staff.spells.sample(frac=1, random_state=0), folder / "spells.csv")
    write_table(staff.employment, folder / "staff.csv")
    return len(staff.spells)


def prepare_years(folder: Path) -> tuple[float, float]:
    """CPU seconds, and the process's peak GB."""
    files = folder / "spells.csv", folder / "out.csv"
    with contextlib.redirect_stdout(io.StringIO()):
        seconds = timed(lambda: prepare(*files, employment=folder / "staff.csv", every_year=True))
    return seconds[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def every_year() -> int:
    seconds = []
    # A new process for each step, so that each peak is its own.
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with fresh, tempfile.TemporaryDirectory() as name:
        for people in SIZES:
            spells = fresh.apply(write_workforce, (people, Path(name)))
            runs = [fresh.apply(prepare_years, (Path(name),)) for _ in range(3)]
            taken, peak = np.median(runs, axis=0)
            print(f"{people:>9,} people, {spells:,} spells: {taken:.1f} CPU s, {peak:.1f} GB")
            seconds.append(taken)
    print(f"ratio: {seconds[1] / seconds[0]:.1f} (at most {LARGEST_RATIO})")
    return int(seconds[1] / seconds[0] > LARGEST_RATIO)


def main() -> int:
    if sys.argv[1:] == ["years"]:
        return every_year()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = [partial(cpu_seconds, simulate(n, folder), folder / "out.csv") for n in SIZES]
        seconds = np.median([[run() for run in runs] for _ in range(REPEATS)], axis=0)
    for size, taken in zip(SIZES, seconds, strict=True):
        print(f"{size:>9,} spells: {taken:.2f} CPU s, CSV to CSV, median of {REPEATS}")
    ratio = seconds[1] / seconds[0]
    print(f"ratio: {ratio:.1f} (at most {LARGEST_RATIO})")
    return int(ratio > LARGEST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
