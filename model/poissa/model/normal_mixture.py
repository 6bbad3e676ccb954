"""The form that every continuous forecast takes: a mixture of normal distributions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr

from poissa.model.arrays import Array
from poissa.reprs import brief_repr


@brief_repr
@dataclass(frozen=True)
class NormalMixture:
    weights: Array  # (q,) they sum to 1
    means: Array  # (n, q)
    sds: Array  # (n, q)
    sd: Array  # (n,) of the whole; exact, where the nodes would miss the end of a heavy tail

    @classmethod
    def of(cls, weights: Sequence[float], members: Sequence["NormalMixture"]) -> "NormalMixture":
        """The mixture of mixtures."""
        shares, means = np.array(weights), np.array([member.mean for member in members])
        second = np.array([member.sd for member in members]) ** 2 + (means - shares @ means) ** 2
        return cls(
            np.concatenate(
                [w * member.weights for w, member in zip(weights, members, strict=True)]
            ),
            np.hstack([member.means for member in members]),
            np.hstack([member.sds for member in members]),
            np.sqrt(shares @ second),
        )

    @property
    def mean(self) -> Array:
        return np.asarray(self.means @ self.weights)

    def log_density(self, y: Array) -> Array:
        z = (y[:, None] - self.means) / self.sds
        logs = np.log(self.weights) - 0.5 * z * z - np.log(self.sds * np.sqrt(2 * np.pi))
        return np.asarray(logsumexp(logs, axis=1))

    def cdf(self, y: Array, rows: Array | slice = slice(None)) -> Array:
        return np.asarray(ndtr((y[:, None] - self.means[rows]) / self.sds[rows]) @ self.weights)

    def quantile(self, level: float) -> Array:
        from scipy.optimize.elementwise import find_root  # slow to import, and seldom needed

        mean, rows = self.mean, np.arange(len(self.sd))

        def excess(z: Array, rows: Array) -> Array:
            return self.cdf(mean[rows] + self.sd[rows] * z, rows) - level

        # Cantelli's inequality brackets any distribution's quantile.
        bracket = -1 / np.sqrt(level), 1 / np.sqrt(1 - level)
        z = find_root(excess, bracket, args=(rows,), tolerances={"xatol": 1e-10}).x
        return np.asarray(mean + self.sd * z)
