"""How often two versions reveal an erased person, and what hiding them costs in MLPD.

Each table of 478 NHIS rows is trained whole, and again without each of ten people. `fit`, which
is exact, shows that the ways of picking work. The cost is scored on the rows not drawn.
"""

import logging

import numpy as np
import pandas as pd

from benchmarks.common import COLUMNS, mlpd, nhis, parser
from benchmarks.two_versions import guesses
from poissa.training import fit, train

MODELS = ("negbin/linear", "hurdle-ordinal/spline+matern52", "hazard/ranks+interactions")
ERASED = 10


def released(frame, model):
    # One holdout is quicker than five folds, and the registered model is the same.
    validation = {"method": "holdout"}
    return train(frame, model=model, workers=1, validation=validation, **COLUMNS).model


def exact(frame, model):
    return fit(frame, model=model, **COLUMNS)


def main():
    arguments = parser(__doc__, peers=False)
    arguments.add_argument("--models", nargs="+", default=MODELS)
    arguments.add_argument("--rows", type=int, default=478)
    arguments.add_argument("--tables", type=int, default=5)
    options = arguments.parse_args()
    logging.disable()
    full = nhis(options.data)[1]
    for model in options.models:
        picks, costs = {exact: [], released: []}, []
        for seed in range(options.tables):
            table = full.sample(options.rows, random_state=seed)
            fresh = full.drop(table.index).head(4000)
            before = {make: make(table, model) for make in picks}
            for person in range(ERASED):
                after = {make: make(table.drop(table.index[person]), model) for make in picks}
                costs.append(mlpd(after[exact], fresh) - mlpd(after[released], fresh))
                for make, found in picks.items():
                    found.append(pd.Series(guesses(before[make], after[make], table)) == person)
        rates = {make.__name__: pd.DataFrame(found).mean() for make, found in picks.items()}
        se = np.std(np.reshape(costs, (-1, ERASED)).mean(axis=1), ddof=1) / options.tables**0.5
        print(f"\n{model}, {len(costs)} erased people: cost {np.mean(costs):.4f} ± {se:.4f} MLPD")
        print(pd.DataFrame(rates).to_string(float_format="{:.0%}".format), flush=True)


if __name__ == "__main__":
    main()
