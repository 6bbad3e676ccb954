"""A log density with its derivatives, and the rules that combine them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array


@dataclass(frozen=True)
class Jet:
    """Derivatives for n rows in V variables: the L latents, then any parameters."""

    value: Array  # (n,)
    first: Array  # (V, n)
    second: Array  # (V, V, n)
    third: Array  # (L, L, V, n)

    @classmethod
    def of_one_latent(
        cls, value: Array, in_latent: Sequence[Array], in_parameter: Sequence[Array] | None = None
    ) -> "Jet":
        """From the derivatives (f, ff, fff) and, with one parameter p, (p, fp, pp, ffp)."""
        f, ff, fff = in_latent
        if in_parameter is None:
            return cls(value, f[None], ff[None, None], fff[None, None, None])
        p, fp, pp, ffp = in_parameter
        return cls(
            value, np.array([f, p]), np.array([[ff, fp], [fp, pp]]), np.array([[[fff, ffp]]])
        )

    def __add__(self, other: "Jet") -> "Jet":
        return Jet(
            self.value + other.value,
            self.first + other.first,
            self.second + other.second,
            self.third + other.third,
        )

    def through(self, value: Array, d1: Array, d2: Array, d3: Array) -> "Jet":
        """The jet of g(self), given g and its three derivatives at self.value (Faà di Bruno)."""
        count = len(self.third)
        outer = self.first[:, None] * self.first
        mixed = self.first[:count, None, None] * self.second[:count]
        third = (
            d1 * self.third
            + d2 * (self.second[:count, :count, None] * self.first + mixed + mixed.swapaxes(0, 1))
            + d3 * outer[:count, :count, None] * self.first
        )
        return Jet(value, d1 * self.first, d1 * self.second + d2 * outer, third)


def logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(np.minimum(-x, 300))))


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.minimum(np.abs(x), 300))))


def softplus_derivatives(x: Array) -> tuple[Array, Array, Array, Array]:
    """softplus(x) and its first three derivatives, accurate in both tails."""
    small = np.exp(-np.minimum(np.abs(x), 300))
    large = 1 / (1 + small)
    first = np.where(x >= 0, large, small * large)
    second = small * large * large
    return np.maximum(x, 0) + np.log1p(small), first, second, second * (1 - 2 * first)
