"""Poisson days in classes that nobody recorded: one latent, a log rate, for each class."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import logsumexp

from poissa.model.arrays import Array
from poissa.model.families.base import Family, Likelihood, Part
from poissa.model.families.counts import Poisson
from poissa.model.families.table import PmfTable
from poissa.model.latents import Latents
from poissa.model.stored import stored

_POISSON = Poisson()  # one table serves every class of every mixture
_NODES = np.linspace(-6, 6, 1201)  # fine enough for a narrow Poisson under a wide log-normal
_BLUR, _BLURRED_STEP = 0.5, 0.3


@cache
def _blurred_table(max_days: int) -> PmfTable:
    """The Poisson with N(0, _BLUR²) added to f. It is smooth, so a wider sd needs few rows."""
    return PmfTable(
        lambda f: _POISSON.pmf(Latents(f[None], np.full((1, 1, len(f)), _BLUR**2)), max_days),
        max_days,
    )


@stored("poisson-mixture")
@dataclass(frozen=True, eq=False)
class PoissonMixture(Family):
    """Each person is in class k with chance shares[k], whatever their team-mates' classes.

    A class with an sd stands for many small or unseen ones: each of its people has a log rate
    of their own, Gaussian about the class's latent.
    """

    shares: Array  # (L,) they sum to 1
    spreads: Array  # (L,) sds of the log rate within each class

    @property
    def latent_count(self) -> int:
        return len(self.shares)

    def log_density(self, y: Array, f: Array) -> Array:
        logs = []
        for share, sd, log_rate in zip(self.shares, self.spreads, f, strict=True):
            nodes = _NODES if sd else np.zeros(1)
            weights = np.exp(-0.5 * nodes**2)
            at_nodes = _POISSON.log_density(y[..., None], log_rate[None, ..., None] + sd * nodes)
            logs.append(logsumexp(at_nodes, axis=-1, b=share * weights / weights.sum()))
        return np.asarray(logsumexp(logs, axis=0))

    def parts(self, y: Array, rows: Array, label: str = "all") -> list[Part]:
        raise TypeError("a mixture is drawn by its own sampler, not fitted in parts")

    def with_parts(self, fitted: list[Likelihood]) -> Family:
        raise TypeError("a mixture is drawn by its own sampler, not fitted in parts")

    def pmf(self, latents: Latents, max_days: int) -> Array:
        flat = self._class_after_class(latents)
        wide, each = flat.sd() > 1.1 * _BLUR, np.empty((len(flat), max_days + 1))
        if not wide.all():
            each[~wide] = _POISSON.pmf(flat.take(~wide), max_days)
        if wide.any():
            rest = np.sqrt(flat.sd()[wide] ** 2 - _BLUR**2)
            each[wide] = _blurred_table(max_days).integrate(flat.mean[0, wide], rest, _BLURRED_STEP)
        total = self.shares @ each.reshape(self.latent_count, -1)
        return np.asarray(total.reshape(len(latents), max_days + 1))

    def outcomes(self, f: Array, max_days: int, cap: Array | None = None) -> Array:
        each = _POISSON.outcomes(f[None], max_days, cap)
        caps = None if cap is None else np.broadcast_to(cap, f.shape[1:]).ravel()
        for index in np.flatnonzero(self.spreads):
            variance = np.full((1, 1, f[index].size), self.spreads[index] ** 2)
            averaged = _POISSON.expected_outcomes(
                Latents(f[index].reshape(1, -1), variance), max_days, caps
            )
            each[:, index] = averaged.reshape(2, *f.shape[1:])
        return np.tensordot(self.shares, each, (0, 1))

    def expected_outcomes(self, latents: Latents, max_days: int, cap: Array | None = None) -> Array:
        if not latents.covariance.any():
            return self.outcomes(latents.mean, max_days, cap)
        caps = None if cap is None else np.tile(cap, self.latent_count)
        each = _POISSON.expected_outcomes(self._class_after_class(latents), max_days, caps)
        return np.asarray(self.shares @ each.reshape(2, self.latent_count, -1))

    def _class_after_class(self, latents: Latents) -> Latents:
        """One latent for L · n records, with the variance within each class."""
        variance = latents.covariance.diagonal().T + self.spreads[:, None] ** 2
        return Latents(latents.mean.reshape(1, -1), variance.reshape(1, 1, -1))
