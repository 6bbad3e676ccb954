"""Paired comparisons of two models' scores on the same rows."""

from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array

_BOOTSTRAP_DRAWS = 4000
_BOOTSTRAP_UNITS = 400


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
        # Random bundles of people bound the cost, and leave the variance of a mean as it is.
        self._unit = rng.permutation(len(self._rows)) % _BOOTSTRAP_UNITS
        self._weights = rng.standard_exponential((_BOOTSTRAP_DRAWS, self._unit.max() + 1))

    def compare(self, differences: Array) -> Difference:
        """`differences` holds, for each row, one model's score less the other's."""
        totals, mean = np.bincount(self._person, differences), float(differences.mean())
        squares = np.sum((totals - mean * self._rows) ** 2) * len(totals) / max(len(totals) - 1, 1)
        draws = self._weights @ np.bincount(self._unit, totals)
        p_positive = float(np.mean(np.sign(draws)) + 1) / 2
        return Difference(mean, float(np.sqrt(squares)) / len(differences), p_positive)
