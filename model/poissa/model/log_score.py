"""The log score of a forecast, shared by validation, evaluation and the server's metrics."""

import numpy as np

from poissa.model.arrays import Array

_LEAST_PROBABILITY = 1e-300  # keeps the score of an impossible outcome finite
LOWEST_LOG_SCORE = float(np.log(_LEAST_PROBABILITY))


def log_score(pmf: Array, days: Array) -> Array:
    """(n,) log probabilities of the observed days. Days past the last count as the last."""
    observed = pmf[np.arange(len(days)), np.minimum(days, pmf.shape[1] - 1)]
    return np.asarray(np.log(np.maximum(observed, _LEAST_PROBABILITY)))
