"""Codes to standardised inputs, and the distribution of the inputs that are missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from poissa.model.arrays import Array, blocks
from poissa.model.stored import stored
from poissa.reprs import brief_repr

VALUE = -1
GROUP = -2  # an input that numbers a random effect's groups from 1, and is 0 for none
_COMMON_ROWS, _MANY_INPUTS = 16, 5  # from these on, sharing one inverse repays finding who can


@brief_repr
@dataclass(frozen=True)
class MissingValues:
    """Rows that lack the same number k of inputs, and those inputs' conditional Gaussian."""

    rows: Array  # (m,)
    columns: Array  # (m, k)
    mean: Array  # (m, k)
    covariance: Array  # (m, k, k), or (1, k, k) if the rows all lack the same inputs

    def nodes(self, x: Array) -> Array:
        """(m, nodes, d) completions of x[rows] with exactly that mean and covariance."""
        offsets = np.linalg.cholesky(self.covariance) @ _cosine_design(self.columns.shape[1])
        completed = np.repeat(x[self.rows, None, :], offsets.shape[2], axis=1)
        completed[np.arange(len(self.rows))[:, None], :, self.columns] = (
            self.mean[..., None] + offsets
        )
        return completed


@cache
def _cosine_design(count: int) -> Array:
    """(count, count + 1) nodes with mean 0 and covariance I: the fewest such, all within ±√2."""
    angles = np.outer(np.arange(1, count + 1), np.arange(count + 1) + 0.5) / (count + 1)
    return np.asarray(np.sqrt(2) * np.cos(np.pi * angles))


def missing_values(x: Array, precision: Array) -> Iterator[MissingValues]:
    """Condition a zero-mean Gaussian on each row's observed inputs (Bishop 2006, eq. 2.73-75)."""
    missing = np.isnan(x)
    counts = np.count_nonzero(missing, axis=1)
    for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
        alike = np.flatnonzero(counts == count)
        for rows in _common_patterns(missing, alike):
            lacking = np.flatnonzero(missing[rows[0]])
            covariance = np.linalg.inv(precision[np.ix_(lacking, lacking)])
            mean = -np.where(missing[rows], 0, x[rows]) @ precision[:, lacking] @ covariance
            yield MissingValues(rows, np.broadcast_to(lacking, mean.shape), mean, covariance[None])
            alike = np.setdiff1d(alike, rows, assume_unique=True)
        for block in blocks(len(alike), max(1, 500_000 // (count * x.shape[1]))):
            rows = alike[block]
            columns = np.nonzero(missing[rows])[1].reshape(-1, count)
            covariance = np.linalg.inv(precision[columns[:, :, None], columns[:, None, :]])
            pull = np.take_along_axis(np.where(missing[rows], 0, x[rows]) @ precision, columns, 1)
            yield MissingValues(rows, columns, -(covariance @ pull[..., None])[..., 0], covariance)


def _common_patterns(missing: Array, rows: Array) -> list[Array]:
    """Groups of `rows` that lack the same many inputs, as non-respondents do."""
    if len(rows) < _COMMON_ROWS or np.count_nonzero(missing[rows[0]]) < _MANY_INPUTS:
        return []
    packed = np.ascontiguousarray(np.packbits(missing[rows], axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, pattern, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return [rows[pattern == common] for common in np.flatnonzero(sizes >= _COMMON_ROWS)]


@stored("encoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """Recoding and standardisation (Kahilakoski 2011, section 8). Each array has d entries."""

    question: Array  # the question that each input comes from
    level: Array  # the level that it indicates, VALUE or GROUP
    knee: Array  # above 0, a skewed input enters as asinh(code / knee)
    centre: Array
    scale: Array
    precision: Array  # (d, d) of the standardised inputs
    unlearned: Array  # (k, 2) question and level too rare in training: they count as missing
    # Inputs that many training rows lacked, as joiners and non-respondents do. The model learned
    # such rows at their conditional means, so integrating would count their spread twice.
    often_missing: tuple[int, ...] = ()

    @cached_property
    def predictors(self) -> Array:
        """The inputs that are measurements, as opposed to groups' numbers."""
        return np.flatnonzero(self.level != GROUP)

    def known_codes(self, codes: Array) -> Array:
        if not len(self.unlearned):
            return codes
        codes = codes.copy()
        for question, level in self.unlearned:
            codes[codes[:, question] == level, question] = np.nan
        return codes

    def encode(self, codes: Array) -> Array:
        """(n, d) inputs, with NaN where the answer is missing."""
        x = np.ascontiguousarray(self.known_codes(codes)[:, self.question])
        indicators, skewed, groups = self._special_inputs
        if len(indicators):
            chosen = x[:, indicators]
            x[:, indicators] = np.where(np.isnan(chosen), np.nan, chosen == self.level[indicators])
        if len(skewed):
            x[:, skewed] = np.arcsinh(x[:, skewed] / self.knee[skewed])
        if len(groups):
            x[:, groups] = np.nan_to_num(x[:, groups] + 1)
        x -= self.centre
        x /= self.scale
        return x

    def impute(self, codes: Array, rng: np.random.Generator | None = None) -> Array:
        """Inputs with missing values at their conditional means or, given `rng`, drawn."""
        return self.filled(self.encode(codes), rng)

    def fill_often_missing(self, x: Array) -> Array | None:
        """Complete, in place, the rows that lack such an input. Returns any cells filled."""
        if not self.often_missing:
            return None
        lacking = np.isnan(x)
        rows = np.asarray(lacking[:, self.often_missing].any(axis=1))
        if not rows.any():
            return None
        x[rows] = self.filled(x[rows])
        return np.asarray(lacking & rows[:, None])

    def filled(self, x: Array, rng: np.random.Generator | None = None) -> Array:
        """As `impute`, for inputs that are already encoded. It fills them in place."""
        for missing in missing_values(x, self.precision):
            filling = missing.mean
            if rng is not None:
                noise = rng.standard_normal((*filling.shape, 1))
                filling = filling + (np.linalg.cholesky(missing.covariance) @ noise)[..., 0]
            x[missing.rows[:, None], missing.columns] = filling
        return x

    @cached_property
    def _special_inputs(self) -> tuple[Array, ...]:
        return tuple(map(np.flatnonzero, (self.level >= 0, self.knee, self.level == GROUP)))
