"""Time and peak memory of `poissa train` with two workers, at each stated limit."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.usage import run_command

GP = 'models = ["zinb/matern52"]\nvalidation.method = "holdout"\n'
# Rows, numbers, categories and their levels, and the study file.
CASES = {
    "max_days": (541, 15, 9, 3, "max_days = 5000"),
    "predictors": (2000, 500, 0, 0, ""),
    "inputs": (80_000, 0, 5, 200, ""),
    "answers": (1_600_000, 16, 9, 3, ""),
    "predictors and answers": (80_000, 500, 0, 0, ""),
    "rows": (5_000_000, 8, 0, 0, ""),
    "knots": (25_000, 15, 0, 0, 'models = ["hurdle-ordinal/spline"]\nfitting.knots = 100'),
    "points": (25_000, 8, 0, 0, GP + "fitting.points = 500"),
    "exact_rows": (3000, 8, 0, 0, GP + "fitting.exact_rows = 3000"),
}


def simulated(rows, numbers, categories, levels):
    """The first five numbers and the first category matter."""
    rng = np.random.default_rng(0)
    x, chosen = rng.uniform(-2, 2, (rows, numbers)).round(2), np.zeros(rows)
    columns = {f"x{index}": values for index, values in enumerate(x.T)}
    for index in reversed(range(categories)):
        chosen = rng.integers(levels, size=rows)
        columns[f"c{index}"] = pd.Categorical.from_codes(
            chosen, [f"level {k}" for k in range(levels)]
        )
    mean = np.exp(1 + 0.3 * x[:, :5].sum(axis=1) + 0.3 * np.sin(chosen))
    return pd.DataFrame(
        columns | {"days": rng.negative_binomial(0.4, 0.4 / (0.4 + mean)).clip(0, 366)}
    )


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    for case in arguments.parse_args().cases:
        *shape, study = CASES[case]
        with TemporaryDirectory() as scratch:
            simulated(*shape).to_parquet(Path(scratch, "table.parquet"))
            Path(scratch, "study.toml").write_text(f'response = "days"\n{study}\n')
            command = "train table.parquet --study study.toml --workers 2"
            print(f"{case}: {run_command(command.split(), Path(scratch))}", flush=True)


if __name__ == "__main__":
    main()
