"""Compound Poisson days (Kahilakoski 2011, eq. 23-24)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from poissa.model.arrays import Array, blocks
from poissa.model.families.base import Likelihood
from poissa.model.families.counts import Poisson
from poissa.model.families.jet import Jet
from poissa.model.stored import stored

_NEGLIGIBLE = 1e-130  # a floor that keeps products clear of underflow, which is slow
_SPELLS = 64  # numbers of spells that are summed at once


@stored("compound-poisson")
@dataclass(frozen=True)
class CompoundPoisson(Likelihood):
    """Poisson(exp f) spells, each lasting one day plus a negative-binomial number more.

    j spells last j + NB(j × extra_days, j × spell_shape) days, so p(y) is a sum over j ≤ y, and
    its derivatives are cumulants of the posterior of j.
    """

    extra_days: float = 3.0
    spell_shape: float = 0.5

    parameter_names = ("extra_days", "spell_shape")
    quadrature_step = 0.1

    def log_density(self, y: Array, f: Array) -> Array:
        y, latent = np.broadcast_arrays(y, f[0])
        return self.jet(y.ravel(), latent.reshape(1, -1)).value.reshape(y.shape)

    def probabilities(self, f: Array, max_days: int) -> Array:
        days, pmf = np.arange(max_days + 1), np.zeros((len(f), max_days + 1))
        chances = np.maximum(Poisson().probabilities(f, max_days), _NEGLIGIBLE)
        for block in blocks(len(days), _SPELLS):
            if block.start == 0 or chances[:, block].max() > _NEGLIGIBLE:
                spells, later = days[block, None], days[block.start :]
                logs = self._log_length(np.maximum(later, spells), spells)
                lengths = np.exp(np.maximum(logs, -300)) * (later >= spells)
                pmf[:, block.start :] += chances[:, block] @ lengths
        return pmf

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        sizes = np.maximum(y, 1)
        starts = np.cumsum(sizes) - sizes
        owner = np.repeat(np.arange(len(y)), sizes)
        days = y[owner]
        spells = np.minimum(np.arange(len(owner)) - starts[owner] + 1, days)
        log_terms = spells * f[0][owner] - gammaln(spells + 1) + self._log_length(days, spells)
        peak = np.maximum.reduceat(log_terms, starts)
        posterior = np.exp(np.maximum(log_terms - peak[owner], -300))
        total = np.add.reduceat(posterior, starts)
        posterior /= total[owner]

        def expect(values: Array) -> Array:
            return np.asarray(np.add.reduceat(values * posterior, starts, axis=-1))

        scores = spells[None].astype(float)
        if parameters:
            in_parameters, curvature = self._length_derivatives(days, spells)
            scores = np.concatenate([scores, in_parameters])
        first = expect(scores)
        centred = scores - first[:, owner]
        second = expect(centred[:, None] * centred)
        third = expect(centred[0] ** 2 * centred)[None, None]
        if parameters:
            second[1:, 1:] += expect(curvature)
        rate = np.exp(np.minimum(f[0], 100))
        first[0] -= rate
        second[0, 0] -= rate
        third[0, 0, 0] -= rate
        return Jet(peak + np.log(total) - rate, first, second, third)

    def start(self, y: Array) -> Array:
        return np.log([-np.log((np.count_nonzero(y == 0) + 0.5) / (len(y) + 1))])

    def _log_length(self, days: Array, spells: Array) -> Array:
        """log P(that many spells last that many days)."""
        extra, size = days - spells, np.maximum(spells, 1) * self.spell_shape
        odds = self.extra_days / self.spell_shape
        log_pmf = (
            gammaln(extra + size)
            - gammaln(size)
            - gammaln(extra + 1)
            + extra * np.log(odds)
            - (extra + size) * np.log1p(odds)
        )
        return np.where(spells > 0, log_pmf, np.where(days == 0, 0.0, -np.inf))

    def _length_derivatives(self, days: Array, spells: Array) -> tuple[Array, Array]:
        """Its gradient and Hessian in log extra_days (m) and log spell_shape (s)."""
        extra, size = days - spells, np.maximum(spells, 1) * self.spell_shape
        p = self.extra_days / (self.extra_days + self.spell_shape)
        m = extra - (extra + size) * p
        mm = -(extra + size) * p * (1 - p)
        in_size = size * (digamma(extra + size) - digamma(size) + np.log1p(-p))
        ms = -mm - size * p
        bend = size**2 * (polygamma(1, extra + size) - polygamma(1, size))
        ss = in_size + bend + size * p - ms
        return np.array([m, in_size - m]) * (spells > 0), np.array([[mm, ms], [ms, ss]]) * (
            spells > 0
        )
