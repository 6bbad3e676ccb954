"""A draw of the random measure G. Given it, rows are independent and can all move at once."""

import math

import numpy as np

from poissa.model.arrays import Array
from poissa.training.dirichlet.regression import Normal, PoissonData

# Sticks are broken until this many rows are expected in the rest, which becomes one atom. That
# differs from the whole process only if two rows land there together.
_ROWS_IN_REST = 0.01
# A split parts the two classes by one of these multiples of G0's standard deviations.
_SPLIT_SCALES = np.array([0.03, 0.1, 0.3, 0.7, 1.4])


class Measure:
    """G given the classes: Dirichlet weights on them and on a fresh process (Pitman 1996)."""

    def __init__(
        self,
        counts: PoissonData,
        sizes: Array,
        coefficients: Array,
        mass: float,
        base: Normal,
        rng: np.random.Generator,
    ) -> None:
        self._counts, self._mass, self._base, self._rng = counts, mass, base, rng
        weights, rest = rng.standard_gamma(sizes).tolist(), rng.standard_gamma(mass)
        while rest > _ROWS_IN_REST:
            weights.append(rest * rng.beta(1, mass))
            rest -= weights[-1]
        self.weights = np.maximum([*weights, rest], 1e-100)
        self.weights /= self.weights.sum()
        self.atoms = np.concatenate([coefficients, base.draw(len(weights) + 1 - len(sizes), rng)])
        logs = counts.log_kernels(self.atoms)
        self._peak = logs.max(axis=0)
        self._likelihoods = self._relative(logs)  # (atoms, n)
        self._density = self.weights @ self._likelihoods

    @property
    def log_likelihood(self) -> float:
        """With each row's class summed out."""
        return float(np.log(self._density).sum() + self._peak.sum()) + self._counts.log_constant

    def draw_labels(self) -> Array:
        """(n,) each row's atom."""
        cumulative = self._likelihoods * self.weights[:, None]
        for index in range(1, len(cumulative)):  # several times faster than cumsum down the rows
            cumulative[index] += cumulative[index - 1]
        below = cumulative < cumulative[-1] * self._rng.random(len(self._counts))
        return np.asarray(below.sum(axis=0, dtype=np.uint16))

    def split_or_merge(self) -> bool:
        """One Metropolis-Hastings move with the labels summed out; whether it was accepted.

        Two atoms are picked by weight. One picked twice is split at a uniform share, and two are
        merged, which the weights' prior balances up to a factor of the mass. The move keeps the
        weighted mean of the coefficients (Richardson and Green 1997), with a Jacobian of 1.
        """
        rng, ends = self._rng, self.weights.cumsum()
        first, second = ends.searchsorted(rng.random(2) * ends[-1]).tolist()
        if first == second:
            old, share = [first], rng.random()
            scale = _SPLIT_SCALES[rng.integers(len(_SPLIT_SCALES))]
            gap = scale * self._base.sd * rng.standard_normal(len(self._base.sd))
            weights = self.weights[first] * np.array([share, 1 - share])
            atoms = self.atoms[first] + np.array([[1 - share], [-share]]) * gap
            log_ratio = self._log_split_odds(self.atoms[first], atoms)
        else:
            old = [first, second]
            weights = self.weights[old].sum(keepdims=True)
            atoms = (self.weights[old] / weights)[None] @ self.atoms[old]
            log_ratio = -self._log_split_odds(atoms[0], self.atoms[old])
        likelihoods = self._relative(self._counts.log_kernels(atoms))
        others = self.weights.copy()
        others[old] = 0
        density = others @ self._likelihoods + weights @ likelihoods
        if not log_ratio + np.log(density / self._density).sum() > -rng.standard_exponential():
            return False
        kept = others > 0
        self.weights = np.concatenate([others[kept], weights])
        self.atoms = np.concatenate([self.atoms[kept], atoms])
        self._likelihoods = np.concatenate([self._likelihoods[kept], likelihoods])
        self._density = density
        return True

    def _log_split_odds(self, whole: Array, parts: Array) -> float:
        """log of mass · G0(parts) / (G0(whole) · q(gap)). The Gaussians' constants cancel."""
        gap = (parts[0] - parts[1]) / self._base.sd
        by_scale = -0.5 * (gap @ gap) / _SPLIT_SCALES**2 - len(gap) * np.log(_SPLIT_SCALES)
        proposal = np.logaddexp.reduce(by_scale) - math.log(len(_SPLIT_SCALES))
        prior = self._base.log_kernel(parts).sum() - self._base.log_kernel(whole)
        return float(math.log(self._mass) + prior - proposal)

    def _relative(self, logs: Array) -> Array:
        # The limits keep products clear of overflow, and of underflow, which is slow.
        logs -= self._peak
        return np.asarray(np.exp(logs.clip(-300, 300, out=logs), out=logs))
