"""An ordinal logit (MASS::polr) and a tuned LightGBM hurdle. Runs in the peers' environment.

Usage: python -m benchmarks.quality_peers ARRAYS.npz [polr]. Prints one JSON object of each peer's
scores on the test rows.
"""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import nbinom
from sklearn.model_selection import RepeatedKFold

from benchmarks.pmf_scores import pmf_scores

POLR = """
folder <- commandArgs(TRUE)[1]
train <- read.csv(file.path(folder, "train.csv"), header = FALSE)
test <- read.csv(file.path(folder, "test.csv"), header = FALSE)
names(train)[ncol(train)] <- "y"
train$y <- factor(train$y, ordered = TRUE)
fit <- MASS::polr(y ~ ., train, control = list(maxit = 1000))
write.table(predict(fit, test, type = "probs"), stdout(), row.names = FALSE, col.names = FALSE)
"""
DAYS = np.arange(367)
file = Path(sys.argv[1])
x, y, x_test, y_test = (np.load(file)[name] for name in ("x", "y", "x_test", "y_test"))


def negbin(days, mean, shape):
    return nbinom.pmf(days, shape, shape / (shape + mean))


def truncated(days, mean, shape):
    return negbin(days, mean, shape) / (1 - negbin(0, mean, shape))


def best_shape(density):
    loss = lambda log_shape: -np.log(density(np.exp(log_shape)) + 1e-300).mean()  # noqa: E731
    found = minimize_scalar(loss, bounds=(-4, 3), method="bounded")
    return np.exp(found.x), found.fun


def ordinal_logit():
    """Each observed value is a class; a little no-predictor NB gives the others some mass."""
    np.savetxt(file.with_name("train.csv"), np.column_stack([x, y]), delimiter=",")
    np.savetxt(file.with_name("test.csv"), x_test, delimiter=",")
    output = subprocess.check_output(["Rscript", "-e", POLR, file.parent], text=True)
    pmf, share = np.zeros((len(x_test), len(DAYS))), 50 / (len(y) + 50)
    pmf[:, np.unique(y)] = np.loadtxt(output.splitlines())
    shape = best_shape(lambda shape: negbin(y, y.mean(), shape))[0]
    return (1 - share) * pmf + share * negbin(DAYS, y.mean(), shape)


def boosted(inputs, target, objective, start, loss):
    """Leaves, leaf size and rounds by inner 3-fold validation; also the out-of-fold scores."""

    def grow(rows, leaves, size, rounds):
        settings = {"objective": objective, "num_leaves": leaves, "min_data_in_leaf": size}
        settings |= {
            "learning_rate": 0.03,
            "feature_fraction": 0.7,
            "verbose": -1,
            "num_threads": 1,
        }
        data = lightgbm.Dataset(inputs[rows], target[rows], init_score=np.full(len(rows), start))
        return lightgbm.train(settings, data, rounds)

    held_out, lengths = {}, (1, 10, 25, 50, 100, 200, 400, 800)
    repeats = 3 if len(inputs) < 1000 else 1
    for leaves, size in itertools.product((2, 4, 8), (10, 50)):
        for train, test in RepeatedKFold(n_splits=3, n_repeats=repeats, random_state=0).split(
            inputs
        ):
            booster = grow(train, leaves, size, max(lengths))
            for rounds in lengths:
                scores = held_out.setdefault((leaves, size, rounds), np.full(len(inputs), start))
                scores[test] += (
                    booster.predict(inputs[test], raw_score=True, num_iteration=rounds) / repeats
                )
    best = min(held_out, key=lambda key: loss(held_out[key]))
    booster = grow(np.arange(len(inputs)), *best)
    return start + booster.predict(x_test, raw_score=True), held_out[best]


def lightgbm_hurdle():
    absent, days = y > 0, y[y > 0]
    logit = boosted(
        x,
        absent,
        "binary",
        np.log(absent.mean() / (1 - absent.mean())),
        lambda f: np.logaddexp(0, np.where(absent, -f, f)).mean(),
    )[0]
    shape = 0.1

    def objective(f, data):
        share, zero = expit(f - np.log(shape)), negbin(0, np.exp(f), shape)
        size = data.get_label() + shape
        gradient = size * share - data.get_label() + shape * share * zero / (1 - zero)
        return gradient, np.full(len(f), np.mean(size * share * (1 - share)))

    start = minimize_scalar(
        lambda f: -np.log(truncated(days, np.exp(f), shape)).mean(),
        bounds=(-3, 5),
        method="bounded",
    ).x

    def fit_shape(f):
        return best_shape(lambda shape: truncated(days, np.exp(f), shape))

    log_mean, held_out = boosted(x[absent], days, objective, start, lambda f: fit_shape(f)[1])
    pmf = expit(logit)[:, None] * truncated(DAYS, np.exp(log_mean)[:, None], fit_shape(held_out)[0])
    pmf[:, 0] = expit(-logit)
    return pmf


peers = {"ordinal logit": ordinal_logit()} if "polr" in sys.argv[2:] else {}
peers["LightGBM hurdle"] = lightgbm_hurdle()
print(json.dumps({name: pmf_scores(pmf, y_test).tolist() for name, pmf in peers.items()}))
