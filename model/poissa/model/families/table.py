"""A pmf tabulated over a grid of latent values, so that a forecast is one sparse product."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse import csr_array

from poissa.model.arrays import BLOCK_NUMBERS, Array, blocks

_LOWEST, _HIGHEST, _STEP = -16.0, 12.0, 1 / 80
_GRID = np.arange(_LOWEST, _HIGHEST + _STEP / 2, _STEP)
_CHUNK = 128
_REACH = 6.5  # standard deviations covered on each side
_WIDEST = 6.0  # a latent sd that already spans the grid


def gather_tail(pmf: Array) -> Array:
    """Gives the last day, in place, all the mass that the days before it leave."""
    beyond = 1 - pmf[:, :-1].sum(axis=1)
    # Under 1e-12 that is rounding, and the last day's own mass is nearer the truth.
    pmf[:, -1] = np.where(beyond > 1e-12, beyond, pmf[:, -1])
    return pmf


@lru_cache(maxsize=256)
def _empty_rule(count: int) -> csr_array:
    """An empty sparse array, to be copied and to have its CSR fields set directly.

    SciPy's constructor cannot skip its checks. With them a one-row product takes 11 µs against 6,
    and a server's batch of 2 to 16 records takes 5-10% longer.
    """
    return csr_array((count, len(_GRID)))


class PmfTable:
    def __init__(self, probabilities: Callable[[Array], Array], max_days: int) -> None:
        self._probabilities = probabilities
        # Rows are filled when first needed: scoring a fold touches few of them.
        self._rows = np.empty((len(_GRID), max_days + 1))
        self._unfilled = set(range(0, len(_GRID), _CHUNK))
        self._uncapped = set(self._unfilled)

    def integrate(self, mean: Array, sd: Array, max_step: float) -> Array:
        """(n, days) pmfs averaged over N(mean, sd²) by the trapezoid rule.

        The rule converges geometrically once its step is below both sd and `max_step`, so each
        record takes every few grid rows, about 15 in all, and all weights are positive.
        """
        centre = ((mean - _LOWEST) / _STEP).clip(0.0, len(_GRID) - 1.0)
        sd_in_rows = (sd / _STEP).clip(0.7, _WIDEST / _STEP)
        stride = np.maximum(np.minimum(sd_in_rows, max_step / _STEP).astype(np.intp), 1)
        reach = (_REACH * sd_in_rows / stride).astype(np.intp) + 1
        sizes = 2 * reach + 1
        bounds = np.zeros(len(mean) + 1, dtype=np.intp)
        ends = sizes.cumsum(out=bounds[1:])
        owner = np.arange(len(mean)).repeat(sizes)
        first = np.rint(centre).astype(np.intp) - (ends - sizes + reach) * stride
        rows = first[owner] + np.arange(len(owner)) * stride[owner]
        weights = np.exp(-0.5 * ((rows - centre[owner]) / sd_in_rows[owner]) ** 2)
        weights /= np.bincount(owner, weights)[owner]
        rows = np.minimum(np.maximum(rows, 0), len(_GRID) - 1)
        if self._unfilled:
            self._fill(int(rows.min()), int(rows.max()))
        rule = copy(_empty_rule(len(mean)))
        rule.data, rule.indices, rule.indptr = weights, rows, bounds
        return np.asarray(rule @ self._rows)

    def outcomes(self, f: Array, cap: Array | None) -> Array:
        """(2, ...) expected days and P(any absence), interpolated between grid rows.

        They have the precision of f.
        """
        f = f.clip(_LOWEST, _HIGHEST - _STEP / 1000)
        position = f * (1 / _STEP)
        position -= _LOWEST / _STEP
        row = position.astype(np.intp)
        result = np.empty((2, *f.shape), f.dtype)
        for out, line in zip(result, self._outcome_lines[f.dtype.type], strict=True):
            if line is None:
                out.fill(1)
            else:
                line[1].take(row, out=out, mode="clip")
                out *= f
                out += line[0].take(row, mode="clip")
        if cap is not None:
            row = row.clip(0, len(_GRID) - 2)
            if self._uncapped:
                self._fill_capped(int(row.min(initial=len(_GRID))), int(row.max(initial=0)) + 1)
            below, above = self._capped_means[row, cap], self._capped_means[row + 1, cap]
            result[0] = below + (position - row) * (above - below)
        return result

    def _fill(self, first: int, last: int) -> None:
        for rows in self._due(self._unfilled, first, last):
            self._rows[rows] = self._tabulated(rows)

    def _fill_capped(self, first: int, last: int) -> None:
        """E[min(Y, c)] = Σ P(Y > k) over k < c."""
        for rows in self._due(self._uncapped, first, last):
            above = 1 - np.cumsum(self._tabulated(rows)[:, :-1], axis=1)
            self._capped_means[rows, 0], self._capped_means[rows, 1:] = 0, above.cumsum(axis=1)

    def _due(self, unfilled: set[int], first: int, last: int) -> Iterator[slice]:
        for start in unfilled.intersection(range(first - first % _CHUNK, last + 1, _CHUNK)):
            yield slice(start, start + _CHUNK)
            unfilled.discard(start)

    def _tabulated(self, rows: slice) -> Array:
        if rows.start not in self._unfilled:
            return self._rows[rows]
        return gather_tail(self._probabilities(_GRID[rows]))

    @cached_property
    def _capped_means(self) -> Array:
        return np.empty(self._rows.shape)

    @cached_property
    def _outcome_lines(self) -> dict[type, list[Array | None]]:
        """By precision and outcome: each cell's intercept and slope, or None if it is always 1."""
        if self._rows.size <= 2 * BLOCK_NUMBERS:  # a larger table is not kept whole
            self._fill(0, len(_GRID) - 1)
        days, pieces = np.arange(self._rows.shape[1]), []
        for rows in blocks(len(_GRID), _CHUNK):
            pmf = self._tabulated(rows)
            pieces.append([pmf @ days, 1 - pmf[:, 0]])
        levels = np.concatenate(pieces, axis=1)
        slopes = np.diff(levels) / _STEP
        lines = np.stack([levels[:, :-1] - slopes * _GRID[:-1], slopes], axis=1)
        return {
            precision: [
                None if (level == 1).all() else line.astype(precision)
                for level, line in zip(levels, lines, strict=True)
            ]
            for precision in (np.float32, np.float64)
        }
