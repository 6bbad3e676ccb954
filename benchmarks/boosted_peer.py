"""Gradient boosting with a learned distribution of days. Runs in the peers' environment.

Two untuned models, each the average of five fits that stop early on a fifth of the rows:
LightGBM on the daily hazard, and CatBoost on normal scores under an ordinal logit. A third is their
even blend. Usage: python -m benchmarks.boosted_peer ARRAYS.npz; prints their scores as JSON.
"""

import json
import sys
import time

import lightgbm
import numpy as np
from catboost import CatBoostRegressor
from scipy.optimize import minimize
from scipy.special import expit, logit, ndtri
from scipy.stats import rankdata
from sklearn.model_selection import KFold

from benchmarks.pmf_scores import pmf_scores

DAYS = 367
LIGHTGBM = {
    "objective": "binary",
    "learning_rate": 0.06,
    "num_leaves": 8,
    "min_data_in_leaf": 60,
    "lambda_l2": 20,
    "feature_fraction": 0.7,
    "num_threads": 1,
    "verbose": -1,
}
CATBOOST = {"iterations": 600, "learning_rate": 0.04, "depth": 4, "early_stopping_rounds": 40}
INNER = KFold(5, shuffle=True, random_state=0)


def smoothed_frequencies(y):
    """Pulled towards a log-logistic, by as many imaginary rows as leave-one-out prefers."""
    seen = np.bincount(y, minlength=DAYS)

    def log_logistic(location, log_slope):
        below = expit(np.exp(log_slope) * (np.log(np.arange(1, DAYS)) - location))
        return np.diff(below, prepend=0, append=1) + 1e-12

    start = np.log1p(y.mean()), 0
    fitted = minimize(lambda p: -seen @ np.log(log_logistic(*p)), start, method="Nelder-Mead")
    curve = log_logistic(*fitted.x) / log_logistic(*fitted.x).sum()
    rows = np.array([1, 3, 10, 30, 100, 300, 1000, 10_000])[:, None]
    left_out = (np.maximum(seen - 1, 0) + rows * curve) / (len(y) - 1 + rows)
    imaginary = rows[np.argmax(np.log(left_out) @ seen)]
    return (seen + imaginary * curve) / (len(y) + imaginary)


def boosted_hazard(x, y, x_test, marginal):
    usual = logit(np.clip(marginal / np.cumsum(marginal[::-1])[::-1], 1e-9, 1 - 1e-9))

    def person_days(rows):
        person, day = np.nonzero(np.arange(DAYS) <= y[rows, None])
        inputs = np.column_stack([x[rows][person], day])
        return lightgbm.Dataset(inputs, day == y[rows][person], init_score=usual[day])

    span = min(y.max() + 2, DAYS)
    person, day = np.divmod(np.arange(len(x_test) * span), span)
    asked, pmfs = np.column_stack([x_test[person], day]), []
    for grow, watch in INNER.split(x):
        stopping = [lightgbm.early_stopping(40, verbose=False)]
        trees = lightgbm.train(
            LIGHTGBM, person_days(grow), 1500, [person_days(watch)], callbacks=stopping
        )
        change = trees.predict(asked, raw_score=True, num_threads=1).reshape(-1, span)
        goes_on = expit(-usual - change[:, np.minimum(np.arange(DAYS), span - 1)])[:, :-1]
        pmfs.append(-np.diff(goes_on.cumprod(axis=1), prepend=1, append=0))
    return np.mean(pmfs, axis=0)


def boosted_ordinal(x, y, x_test, marginal):
    target, out_of_fold, on_test = ndtri(rankdata(y) / (len(y) + 1)), np.empty(len(y)), []
    for grow, watch in INNER.split(x):
        trees = CatBoostRegressor(**CATBOOST, thread_count=1, verbose=0, allow_writing_files=False)
        trees.fit(x[grow], target[grow], eval_set=(x[watch], target[watch]))
        out_of_fold[watch] = trees.predict(x[watch])
        on_test.append(trees.predict(x_test))
    cuts = np.pad(
        logit(marginal.cumsum()[:-1].clip(1e-12, 1 - 1e-12)), 1, constant_values=(-1e3, 1e3)
    )

    def below(cut, score, stretch, shift, slope, widening):
        return expit((np.exp(stretch) * cut - shift - slope * score) * np.exp(widening * score))

    def loss(link):
        chance = below(cuts[y + 1], out_of_fold, *link) - below(cuts[y], out_of_fold, *link)
        return -np.log(chance + 1e-300).sum()

    return np.diff(below(cuts, np.mean(on_test, axis=0)[:, None], *minimize(loss, [0, 0, 1, 0]).x))


def main():
    arrays, started = np.load(sys.argv[1]), time.process_time()
    inputs = arrays["x"], arrays["y"], arrays["x_test"], smoothed_frequencies(arrays["y"])
    pmfs = {"hazard": boosted_hazard(*inputs), "ordinal": boosted_ordinal(*inputs)}
    pmfs["blend"] = (pmfs["hazard"] + pmfs["ordinal"]) / 2
    seconds = time.process_time() - started
    scores = {name: pmf_scores(pmf, arrays["y_test"]).tolist() for name, pmf in pmfs.items()}
    print(json.dumps({"seconds": seconds, "scores": scores}))


if __name__ == "__main__":
    main()
