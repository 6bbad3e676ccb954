"""Kernels of the distance scaled by one length for each input (GPML, section 4.2.1)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from poissa.model.arrays import Array, row_dots
from poissa.model.kernels.base import Gradients, Kernel, Pullback
from poissa.model.stored import stored


@dataclass(frozen=True, eq=False)
class Stationary(Kernel):
    magnitude: Array
    length_scale: Array

    per_input = ("length_scale",)
    shared = ("magnitude",)

    @staticmethod
    @abstractmethod
    def profile(squared: Array, magnitude: float) -> tuple[Array, Array]:
        """k and -2 dk/dr² at the squared distances r², which it may overwrite."""

    def linearise(self, x: Array, z: Array) -> tuple[Array, Pullback]:
        left, right = self._augment(x), self._augment(z)
        value, slope = self._profile_at(left @ _mirrored(right))

        def pullback(adjoint: Array) -> Gradients:
            weighted = adjoint * slope
            pulled = weighted @ right
            x, z = left[:, :-2], right[:, :-2]
            lengths = (
                pulled[:, -1] @ (x * x)
                + weighted.sum(axis=0) @ (z * z)
                - 2 * np.einsum("nd,nd->d", x, pulled[:, :-2])
            )
            return {"magnitude": np.array([np.vdot(adjoint, value)]), "length_scale": lengths}

        return value, pullback

    def linearise_diagonal(self, x: Array) -> tuple[Array, Pullback]:
        value = np.full(len(x), self.magnitude[0])
        return value, lambda adjoint: {"magnitude": self.magnitude * adjoint.sum()}

    def paired(self, x: Array, z: Array) -> Array:
        difference = (x - z) / self.length_scale
        return self.profile(row_dots(difference, difference), self.magnitude[0])[0]

    def against(self, z: Array) -> Callable[[Array], Array]:
        return partial(self._against_mirrored, mirrored=_mirrored(self._augment(z)))

    def _against_mirrored(self, x: Array, mirrored: Array) -> Array:
        return self._profile_at(self._augment(x) @ mirrored)[0]

    def _profile_at(self, squared: Array) -> tuple[Array, Array]:
        return self.profile(np.abs(squared, out=squared), self.magnitude[0])

    def _augment(self, x: Array) -> Array:
        augmented = np.empty((len(x), x.shape[1] + 2))
        scaled = np.divide(x, self.length_scale, out=augmented[:, :-2])
        augmented[:, -2], augmented[:, -1] = row_dots(scaled, scaled), 1.0
        return augmented


def _mirrored(augmented: Array) -> Array:
    """Makes |x - z|² one product: [x, |x|², 1] · [-2z, 1, |z|²]."""
    mirrored = -2 * augmented
    mirrored[:, -2], mirrored[:, -1] = 1.0, augmented[:, -2]
    return mirrored.T


@stored("matern52")
class Matern52(Stationary):
    """k = m (1 + s + s²/3) exp(-s), with s = √5 r."""

    @staticmethod
    def profile(squared: Array, magnitude: float) -> tuple[Array, Array]:
        squared *= 5 / 3
        minus_s = np.sqrt(squared)
        minus_s *= -np.sqrt(3)
        decay = np.exp(minus_s)
        decay *= magnitude
        slope = np.subtract(1, minus_s, out=minus_s)
        slope *= decay
        squared *= decay
        squared += slope
        slope *= 5 / 3
        return squared, slope


@stored("sexp")
class SquaredExponential(Stationary):
    """k = m exp(-r²/2)."""

    @staticmethod
    def profile(squared: Array, magnitude: float) -> tuple[Array, Array]:
        squared *= -0.5
        # Products of smaller covariances underflow, which slows LAPACK severely.
        value = np.exp(np.maximum(squared, -60, out=squared), out=squared)
        value *= magnitude
        return value, value


@stored("exponential")
class Exponential(Stationary):
    """k = m exp(-r)."""

    @staticmethod
    def profile(squared: Array, magnitude: float) -> tuple[Array, Array]:
        # Rounding leaves equal points slightly apart, and the root would magnify that.
        distance = np.sqrt(np.where(squared < 1e-12, 0.0, squared))
        value = magnitude * np.exp(-distance)
        return value, np.divide(value, distance, out=np.zeros_like(value), where=distance > 0)
