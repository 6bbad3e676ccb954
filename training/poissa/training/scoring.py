"""Log scores of forecasts, and paired comparisons of two models' scores."""

from dataclasses import dataclass

import numpy as np

from poissa.model import Model
from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.model.continuous import predictive
from poissa.model.normal_mixture import NormalMixture

_LEAST_DENSITY = 1e-300
_BOOTSTRAP_DRAWS = 4000
_BOOTSTRAP_UNITS = 2000


def score_pmf(pmf: Array, y: Array) -> Array:
    """(2, n) log predictive densities and expected days. Days past the last count as the last."""
    observed = pmf[np.arange(len(y)), np.minimum(y, pmf.shape[1] - 1)]
    return np.array([np.log(np.maximum(observed, _LEAST_DENSITY)), pmf @ np.arange(pmf.shape[1])])


def score_mixture(mixture: NormalMixture, y: Array) -> Array:
    """(2, n) log predictive densities and means of a continuous response."""
    return np.array([np.maximum(mixture.log_density(y), np.log(_LEAST_DENSITY)), mixture.mean])


def score_rows(model: Model, answers: Answers, y: Array) -> Array:
    """The same for a model's forecasts; NaN for refused records."""
    scores = np.full((2, len(y)), np.nan)
    for rows, batch in model.batches(answers):
        if model.continuous:
            scores[:, rows] = score_mixture(predictive(model.components, batch), y[rows])
        else:
            scores[:, rows] = score_pmf(batch.pmf(model.components), y[rows])
    return scores


@dataclass(frozen=True)
class Difference:
    mean: float  # for each row
    se: float
    p_positive: float


class PairedComparer:
    """The Bayesian bootstrap over people (Rubin 1981; Kahilakoski 2011, section 6.5)."""

    def __init__(self, people: Array, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self._person = np.unique(people, return_inverse=True)[1]
        self._rows = np.bincount(self._person)
        # Random bundles of people bound the cost, and leave the spread of a mean as it is.
        self._unit = rng.permutation(len(self._rows)) % _BOOTSTRAP_UNITS
        self._weights = rng.standard_exponential((_BOOTSTRAP_DRAWS, self._unit.max() + 1))

    def compare(self, differences: Array) -> Difference:
        """`differences` holds, for each row, one model's score less the other's."""
        totals, mean = np.bincount(self._person, differences), float(differences.mean())
        spread = np.sum((totals - mean * self._rows) ** 2) * len(totals) / max(len(totals) - 1, 1)
        draws = self._weights @ np.bincount(self._unit, totals)
        p_positive = float(np.mean(np.sign(draws)) + 1) / 2
        return Difference(mean, float(np.sqrt(spread)) / len(differences), p_positive)
