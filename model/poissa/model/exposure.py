"""How time at risk moves the latent values."""

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families import Family
from poissa.model.latents import Latents


def exposure_offset(family: Family, latents: Latents, log_ratio: Array, max_days: int) -> Array:
    """(L, n) shifts that multiply each record's expected days by exp(log_ratio).

    For a rate the shift is log_ratio itself. On a logit it would bend expected days out of
    proportion, so there its size is solved for, within limits that matter only near max_days.
    """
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


def _amount(family: Family, latents: Latents, max_days: int) -> Array:
    """Expected days or, if only any-or-none is modelled, the spells that its chance implies."""
    days = family.expected_outcomes(latents, max_days)[0]
    return np.asarray(days if max_days > 1 else -np.log1p(-np.minimum(days, 1 - 1e-12)))
