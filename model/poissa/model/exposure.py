"""How time at risk moves the latent values."""

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families import Family
from poissa.model.latents import Latents

_MAX_STEPS, _MAX_SIZE = 10, 4
_CLOSE = 0.02  # in log days; the one step that follows leaves far less


def exposure_offset(
    family: Family, latents: Latents, log_ratio: Array, max_days: int, slopes: Array | None = None
) -> Array:
    """(L, n) shifts that multiply each record's expected days by exp(log_ratio).

    For a rate the shift is log_ratio itself. On a logit it would bend expected days out of
    proportion, so there its size is solved for, within limits that matter only near max_days.
    With `slopes` (L,), each latent moves by its own, and only the remainder is solved for.
    """
    if slopes is not None:
        shifts, rows = np.zeros_like(latents.mean), np.flatnonzero(log_ratio)
        if len(rows):
            shifts[:, rows] = _along(slopes, family, latents.take(rows), log_ratio[rows], max_days)
        return shifts
    offset = family.exposure_loading[:, None] * log_ratio
    if family.takes_log_offset:
        return np.asarray(offset)
    usual = _amount(family, latents, max_days)
    size = np.ones(len(log_ratio))
    for _ in range(3):
        change = np.log(_amount(family, latents.shifted(size * offset), max_days) / usual)
        moved = np.abs(change) > 1e-9
        size[moved] = np.clip(size[moved] * log_ratio[moved] / change[moved], 0.25, 4)
    return np.asarray(size * offset)


def _along(
    slopes: Array, family: Family, latents: Latents, log_ratio: Array, max_days: int
) -> Array:
    """The slopes' shifts, and as much of the family's loading as makes days proportional.

    That amount is found by secant steps inside a bracket. Each record stops on its own, so that its
    batch does not matter.
    """
    target = np.log(_amount(family, latents, max_days)) + log_ratio

    def shifts(size: Array, rows: Array) -> Array:
        along = slopes[:, None] + family.exposure_loading[:, None] * size[rows]
        return np.asarray(along * log_ratio[rows])

    def excess(size: Array, rows: Array) -> Array:
        amount = _amount(family, latents.take(rows).shifted(shifts(size, rows)), max_days)
        return np.asarray((np.log(amount + 1e-300) - target[rows]) / log_ratio[rows])

    rows = everyone = np.arange(len(log_ratio))
    size, gradient = np.zeros(len(rows)), np.ones(len(rows))
    low, high, error = size - _MAX_SIZE, size + _MAX_SIZE, excess(size, rows)
    for steps in range(_MAX_STEPS):
        low, high = np.where(error < 0, size, low), np.where(error > 0, size, high)
        secant = size - error / gradient
        step = np.where((low <= secant) & (secant <= high), secant, (low + high) / 2) - size
        size[rows] += step[rows]
        # The first step's gradient is only a guess.
        rows = rows[np.abs(error[rows] * log_ratio[rows]) > (_CLOSE if steps else _CLOSE / 20)]
        if not len(rows):
            break
        earlier, error[rows] = error[rows], excess(size, rows)
        gradient[rows] = np.maximum((error[rows] - earlier) / (step[rows] + 1e-300), 0.01)
    return shifts(size, everyone)


def _amount(family: Family, latents: Latents, max_days: int) -> Array:
    """Expected days or, if only any-or-none is modelled, the spells that its chance implies."""
    days = family.expected_outcomes(latents, max_days)[0]
    return np.asarray(days if max_days > 1 else -np.log1p(-np.minimum(days, 1 - 1e-12)))
