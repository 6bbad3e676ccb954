"""CPU time, memory and accuracy of clustering a simulated table with three known classes.

Usage: python -m benchmarks.dirichlet [--rows 10000]
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd
from scipy.stats import poisson

from poissa.training import Study
from poissa.training.dirichlet.clustering import cluster

SHARES = np.array([0.55, 0.3, 0.15])
COEFFICIENTS = np.array([[0.0, 0.3, 0.0], [2.0, -0.3, 0.2], [3.5, 0.1, -0.3]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    x, classes = rng.standard_normal((rows, 2)), rng.choice(len(SHARES), rows, p=SHARES)
    rates = np.exp(COEFFICIENTS[:, 0] + x @ COEFFICIENTS[:, 1:].T)
    days = rng.poisson(rates[np.arange(rows), classes])
    by_truth = (SHARES * poisson.pmf(days[:, None], rates)).argmax(axis=1)

    started = time.process_time()
    found = cluster(
        pd.DataFrame({"days": days, "a": x[:, 0], "b": x[:, 1]}), Study(response="days")
    )
    print(f"{rows:,} rows: {time.process_time() - started:.1f} CPU seconds")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    print(found.problem or "mixed", {name: round(x, 2) for name, x in found.figures.items()})
    print(f"placed right with the true parameters: {np.mean(by_truth == classes):.1%}")
    for method in ("cluster", "binder", "least_squares"):
        table = pd.crosstab(found.labels[method], classes).to_numpy()
        print(f"{method}: {len(table)} clusters, {table.max(axis=0).sum() / rows:.1%} placed right")


if __name__ == "__main__":
    main()
