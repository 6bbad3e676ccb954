"""Codes to standardised inputs, and the distribution of the inputs that are missing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poissa.model.arrays import Array, bounded_blocks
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


def missing_values(x: Array, precision: Array) -> Iterator[MissingValues]:
    """Condition a zero-mean Gaussian on each row's observed inputs (Bishop 2006, eq. 2.73-75)."""
    missing = np.isnan(x)
    counts = missing.sum(axis=1)
    for count in np.bincount(counts)[1:].nonzero()[0].tolist():
        count += 1
        (alike,) = (counts == count).nonzero()
        for rows in _common_patterns(missing, alike):
            lacking = np.flatnonzero(missing[rows[0]])
            covariance = np.linalg.inv(precision[np.ix_(lacking, lacking)])
            mean = -np.where(missing[rows], 0, x[rows]) @ precision[:, lacking] @ covariance
            yield MissingValues(rows, np.broadcast_to(lacking, mean.shape), mean, covariance[None])
            alike = np.setdiff1d(alike, rows, assume_unique=True)
        for block in bounded_blocks(len(alike), count * x.shape[1]):
            rows = alike[block]
            lacking = missing[rows]
            columns = lacking.nonzero()[1].reshape(-1, count)
            cells = columns[:, :, None] * len(precision) + columns[:, None, :]
            covariance = np.linalg.inv(precision.take(cells))
            pull = (np.where(lacking, 0, -x[rows]) @ precision)[lacking].reshape(-1, count, 1)
            yield MissingValues(rows, columns, (covariance @ pull)[..., 0], covariance)


def _common_patterns(missing: Array, rows: Array) -> list[Array]:
    """Groups of `rows` that lack the same many inputs, as non-respondents do."""
    if len(rows) < _COMMON_ROWS or np.count_nonzero(missing[rows[0]]) < _MANY_INPUTS:
        return []
    packed = np.ascontiguousarray(np.packbits(missing[rows], axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    common = (key for key, size in Counter(keys.tolist()).items() if size >= _COMMON_ROWS)
    return [rows[keys == np.void(key)] for key in common]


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
        x = np.ascontiguousarray(self.known_codes(codes)).take(self.question, axis=1)
        indicators, levels, skewed, knees, groups = self._special_inputs
        if len(indicators):
            # Unlike ==, this keeps NaN.
            x[:, indicators] = 1 - np.sign(np.abs(x.take(indicators, axis=1) - levels))
        if len(skewed):
            x[:, skewed] = np.arcsinh(x.take(skewed, axis=1) / knees)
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
        indicators, skewed = np.flatnonzero(self.level >= 0), np.flatnonzero(self.knee)
        levels, groups = self.level[indicators].astype(float), np.flatnonzero(self.level == GROUP)
        return indicators, levels, skewed, self.knee[skewed], groups
