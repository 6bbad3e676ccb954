"""The Gaussian posterior of each record's latent values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from poissa.model.arrays import Array
from poissa.reprs import brief_repr


@brief_repr
@dataclass(frozen=True)
class Latents:
    mean: Array  # (L, n)
    covariance: Array  # (L, L, n)

    @classmethod
    def joined(cls, pieces: Sequence["Latents"]) -> "Latents":
        if len(pieces) == 1:
            return pieces[0]
        return cls(
            np.concatenate([piece.mean for piece in pieces], axis=-1),
            np.concatenate([piece.covariance for piece in pieces], axis=-1),
        )

    def __len__(self) -> int:
        return int(self.mean.shape[1])

    def take(self, rows: Array | slice) -> "Latents":
        return Latents(self.mean[:, rows], self.covariance[:, :, rows])

    def shifted(self, offset: Array) -> "Latents":
        return Latents(self.mean + offset, self.covariance)

    def sd(self, latent: int = 0) -> Array:
        return np.asarray(np.sqrt(np.maximum(self.covariance[latent, latent], 1e-30)))


@cache
def hermite_rule(count: int) -> tuple[Array, Array]:
    """Gauss-Hermite nodes and weights for expectations under N(0, 1)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()
