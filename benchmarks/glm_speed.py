"""The six GLMs on a table resampled to 100,000 rows: poissa beside R and statsmodels.

Usage: python -m benchmarks.glm_speed DATA [--peers PYTHON]

Times are CPU seconds on one thread, from a table in memory to the fit; "matrix" is the share spent
on making the model matrix. poissa and statsmodels repeat a fit for 2 seconds and give the fastest;
R runs once. Each peer fit is one process with a limit on its CPU time.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import ONE_THREAD, nhis, parser, r_has
from benchmarks.usage import timed
from poissa.training.glm import COUNT_FAMILIES, fit_glms
from poissa.training.glm.matrix import model_matrix
from poissa.training.study import Study

RESPONSE = "absence_days"

R = """
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1], stringsAsFactors = TRUE)
suppressMessages({library(MASS); library(pscl)})
f <- absence_days ~ .
used <- system.time(fit <- switch(arguments[2],
  poisson = glm(f, poisson, d),
  negbin = glm.nb(f, d),
  `hurdle-poisson` = hurdle(f, d, dist = "poisson"),
  `hurdle-negbin` = hurdle(f, d, dist = "negbin"),
  zip = zeroinfl(f, d, dist = "poisson"),
  zinb = zeroinfl(f, d, dist = "negbin")))
cat(used[[1]] + used[[2]], NaN, format(as.numeric(logLik(fit)), digits = 12))
"""

STATSMODELS = """
import sys, time
import pandas as pd, statsmodels.api as sm
from statsmodels.discrete import truncated_model as truncated
table, family = pd.read_csv(sys.argv[1]), sys.argv[2]
y = table.pop("absence_days").to_numpy()
some = y > 0
models = {
    "poisson": lambda: [sm.Poisson(y, x)],
    "negbin": lambda: [sm.NegativeBinomial(y, x)],
    "hurdle-poisson": lambda: [sm.Logit(some, x), truncated.TruncatedLFPoisson(y[some], x[some])],
    "hurdle-negbin": lambda: [
        sm.Logit(some, x), truncated.TruncatedLFNegativeBinomialP(y[some], x[some])
    ],
    "zip": lambda: [sm.ZeroInflatedPoisson(y, x, exog_infl=x)],
    "zinb": lambda: [sm.ZeroInflatedNegativeBinomialP(y, x, exog_infl=x)],
}[family]
runs = []
while sum(run[0] for run in runs) < 2:
    began = time.process_time()
    x = sm.add_constant(pd.get_dummies(table, drop_first=True).to_numpy(float))
    matrix = time.process_time() - began
    loglik = sum(model.fit(maxiter=500, disp=0).llf for model in models())
    runs.append((time.process_time() - began, matrix, loglik))
print(*min(runs))
"""


def run_peer(command: list[str], limit: int) -> list[float]:
    """Seconds, seconds for the matrix, and log-likelihood; NaN if it failed or ran out of time."""
    limited = partial(resource.setrlimit, resource.RLIMIT_CPU, (limit, limit))
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | ONE_THREAD, preexec_fn=limited
    )
    if done.returncode:
        print(f"{command[0]}, {command[-1]}: ended with {done.returncode}", file=sys.stderr)
        return [np.nan] * 3
    return [float(number) for number in done.stdout.split()[-3:]]


def fastest(work: Callable[[], Any]) -> tuple[float, Any]:
    times = []
    while sum(times) < 2:
        result, seconds = timed(work)
        times.append(seconds)
    return min(times), result


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=100_000)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--limit", type=int, default=90, help="CPU seconds for each peer fit")
    options = arguments.parse_args()

    complete = nhis(options.data)[1].drop(columns="person_id").dropna()
    frame = complete.sample(options.rows, replace=True, random_state=options.seed)
    peers = {}
    if options.peers:
        peers = {"R": ["Rscript", "-e", R]} if r_has("MASS", "pscl") else {}
        peers["statsmodels"] = [options.peers, "-c", STATSMODELS]
    study = Study(response=RESPONSE)
    matrix = fastest(partial(model_matrix, frame, study))[0]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        frame.to_csv(path, index=False)
        for family in COUNT_FAMILIES:
            seconds, ours = fastest(partial(fit_glms, frame, study, families=[family]))
            fit = ours.models[0]
            rows.append((family, "poissa", seconds, matrix, fit.loglik, fit.status))
            for name, command in peers.items():
                theirs = run_peer([*command, str(path), family], options.limit)
                rows.append((family, name, *theirs, ""))
    columns = ["family", "program", "seconds", "matrix", "loglik", "status"]
    table = pd.DataFrame(rows, columns=columns)
    print(table.to_string(index=False, float_format="{:.3f}".format))
    together = fastest(partial(fit_glms, frame, study))[0]
    print(f"All six in one call: {together:.2f} s")
    if "R" in peers:
        total = table.query("program == 'R'")["seconds"].sum(skipna=False)
        print(f"R: {total:.1f} s, {total / together:.1f} times as long")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
