"""CPU time of `poissa prepare` on 100,000 and 1,000,000 simulated spells.

Run `python -m benchmarks.prepare_scaling`. It fails if ten times the spells take over 12 times
as long. Start-up is not timed, since a fixed cost would flatter the ratio.
"""

import contextlib
import io
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.usage import timed
from poissa.cli.prepare import prepare
from poissa.tables import write_table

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


def main() -> int:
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
