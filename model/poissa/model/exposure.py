"""How time at risk moves the latent values."""

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families import Family
from poissa.model.latents import Latents

_SECANT_STEPS, _MAX_SIZE = 2, 4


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

    Every record takes the same number of secant steps, so that its batch does not matter.
    """
    target = np.log(_amount(family, latents, max_days)) + log_ratio

    def shifts(size: Array) -> Array:
        return np.asarray((slopes[:, None] + family.exposure_loading[:, None] * size) * log_ratio)

    def excess(size: Array) -> Array:
        amount = _amount(family, latents.shifted(shifts(size)), max_days)
        return np.asarray((np.log(amount) - target) / log_ratio)

    size, gradient = np.zeros(len(log_ratio)), np.ones(len(log_ratio))
    error = excess(size)
    for _ in range(_SECANT_STEPS):
        step = np.clip(size - error / gradient, -_MAX_SIZE, _MAX_SIZE) - size
        size, earlier, error = size + step, error, excess(size + step)
        np.divide(error - earlier, step, out=gradient, where=np.abs(step) > 1e-6)
        gradient = gradient.clip(0.1, 10)
    return shifts(np.clip(size - error / gradient, -_MAX_SIZE, _MAX_SIZE))


def _amount(family: Family, latents: Latents, max_days: int) -> Array:
    """Expected days or, if only any-or-none is modelled, the spells that its chance implies."""
    days = family.expected_outcomes(latents, max_days)[0]
    return np.asarray(days if max_days > 1 else -np.log1p(-np.minimum(days, 1 - 1e-12)))
