"""The distribution of a total: independent days by convolution, times a factor that all share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.fft import irfft, rfft
from scipy.fft import next_fast_len

from poissa.model.arrays import Array, blocks, bounded_blocks

_NEGLIGIBLE = 1e-11  # the chance that is cut from each end of a sum
_FAN = 12  # pmfs convolved at once: few enough that their transforms stay short
_TILTS = np.geomspace(0.5, 32, 7)  # Chernoff's parameters, per length of a pmf
_REACH = 5.5  # of the factor's nodes, in standard deviations


@dataclass(frozen=True)
class IndependentSum:
    """The distribution of a sum of independent counts. Its size grows as their number's root."""

    first: int
    pmf: Array  # of first, first + 1, ...

    @classmethod
    def of_nobody(cls) -> "IndependentSum":
        return cls(0, np.ones(1))

    def plus(self, pmfs: Array) -> "IndependentSum":
        """With more counts, whose (n, days) pmfs start at 0."""
        while len(pmfs) > 1:
            pmfs = _convolve_in_groups(pmfs)
        pmf = pmfs[0]
        if len(self.pmf) > 1:
            size = len(pmf) + len(self.pmf) - 1
            length = next_fast_len(size, real=True)
            pmf = irfft(rfft(pmf, length) * rfft(self.pmf, length), length)[:size]
        pmf = np.maximum(pmf, 0)
        cdf = np.cumsum(pmf)
        low, high = np.searchsorted(cdf, [_NEGLIGIBLE, cdf[-1] - _NEGLIGIBLE])
        return IndependentSum(self.first + int(low), pmf[low : high + 1] / cdf[-1])

    @property
    def days(self) -> Array:
        return self.first + np.arange(len(self.pmf), dtype=float)


def _convolve_in_groups(pmfs: Array) -> Array:
    """The pmf of the sum of every few rows, up to where no more than a negligible chance is left.

    That point is from Chernoff's bound, P(S ≥ s) ≤ exp(-ts) E[exp(tS)].
    """
    count, width = pmfs.shape
    starts = np.arange(0, count, _FAN)
    tilts = _TILTS / width
    log_mgf = np.add.reduceat(np.log(pmfs @ np.exp(np.arange(width)[:, None] * tilts)), starts)
    bound = ((log_mgf - math.log(_NEGLIGIBLE)) / tilts).min(axis=1).max()
    longest = min(count, _FAN) * (width - 1) + 1
    length = next_fast_len(min(int(bound) + 1, longest), real=True)
    products = []
    for groups in bounded_blocks(len(starts), _FAN * length):
        spectra = rfft(pmfs[groups.start * _FAN : groups.stop * _FAN], length)
        products += [spectra[rows].prod(axis=0) for rows in blocks(len(spectra), _FAN)]
    return np.asarray(np.maximum(irfft(products, length), 0))


class Total:
    """An independent sum times a lognormal factor of mean 1, rounded to whole days."""

    def __init__(self, independent: IndependentSum, shared_variance: float) -> None:
        """The factor is as wide as adds `shared_variance` to the variance of the sum."""
        days, pmf = independent.days, independent.pmf
        self.mean = float(pmf @ days)
        noise = float(pmf @ (days - self.mean) ** 2)
        self.variance = noise + shared_variance
        self._ends, self._cdf = days + 0.5, np.cumsum(pmf)
        self._factors = self._weights = np.ones(1)
        if shared_variance > 0 and self.mean > 0:
            sd = math.sqrt(math.log1p(shared_variance / (self.mean**2 + noise)))
            # Nodes lie closer than the sum's own sd, or a large team's cdf would rise in steps.
            step = min(max(math.sqrt(noise) / self.mean / sd, 0.005), 0.25)
            nodes = np.linspace(-_REACH, _REACH, 2 * math.ceil(_REACH / step) + 1)
            weights = np.exp(-0.5 * nodes**2)
            self._factors, self._weights = np.exp(sd * nodes - sd**2 / 2), weights / weights.sum()

    @property
    def highest(self) -> int:
        return math.ceil(float(self._ends[-1] * self._factors[-1]))

    def cdf(self, days: Array) -> Array:
        """The chance of at most so many days."""
        unscaled = (days[..., None] + 0.5) / self._factors
        left = self._cdf[0] if self._ends[0] < 1 else 0.0  # no factor moves a total of zero
        return np.asarray(np.interp(unscaled, self._ends, self._cdf, left) @ self._weights)


def mixture_quantiles(
    totals: Sequence[Total], weights: Array, levels: Sequence[float], most: int
) -> Array:
    """The fewest days whose cumulative probability reaches each level, by bisection."""
    wanted = np.array(levels) - 1e-12
    low = np.zeros(len(wanted), dtype=np.int64)
    high = low + min(max(total.highest for total in totals), most)
    while (low < high).any():
        middle = (low + high) // 2
        reached = weights @ [total.cdf(middle) for total in totals] >= wanted
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return high
