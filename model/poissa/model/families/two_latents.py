"""What families share whose first latent sets the level and whose second sets the spread."""

from collections.abc import Sequence

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families.jet import Jet
from poissa.model.latents import Latents


def two_latent_jet(
    value: Array, first: Sequence[Array], second: Sequence[Array], third: Sequence[Array]
) -> Jet:
    """From the derivatives (f, s), (ff, fs, ss) and (fff, ffs, fss, sss)."""
    return Jet(
        value,
        np.array(first),
        np.array(second)[np.indices((2, 2)).sum(axis=0)],
        np.array(third)[np.indices((2, 2, 2)).sum(axis=0)],
    )


def first_given_second(latents: Latents) -> tuple[Array, Array]:
    """How far one sd of the second latent moves the first, and the sd that the first keeps."""
    loading = latents.covariance[0, 1] / latents.sd(1)
    return loading, np.sqrt(np.maximum(latents.covariance[0, 0] - loading**2, 0))
