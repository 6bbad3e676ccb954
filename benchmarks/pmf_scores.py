"""Scores of predictive pmfs, computed the same way for poissa and for its peers."""

import numpy as np


def pmf_scores(pmf, y):
    """Each row's log density, ranked probability score, P(30 or more days) and randomised PIT."""
    cdf, rows = pmf.cumsum(axis=1), np.arange(len(y))
    ranked = ((cdf - (np.arange(pmf.shape[1]) >= y[:, None])) ** 2)[:, :-1].sum(axis=1)
    pit = cdf[rows, y] - np.random.default_rng(0).random(len(y)) * pmf[rows, y]
    return np.array([np.log(np.maximum(pmf[rows, y], 1e-300)), ranked, 1 - cdf[:, 29], pit])
