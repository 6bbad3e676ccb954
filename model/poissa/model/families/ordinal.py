"""Days as ordered classes with a learned shape (McCullagh 1980, proportional odds)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families.base import Likelihood
from poissa.model.families.jet import Jet, softplus, softplus_derivatives
from poissa.model.families.shape import learn_shape, move_shape
from poissa.model.stored import stored

_BEYOND = 1000.0  # stands for the infinite first and last cut


@stored("ordinal")
@dataclass(frozen=True)
class Ordinal(Likelihood):
    """P(Y ≤ k | f) = expit(stretch × c_k - f), where c_k are the logits of a smoothed marginal."""

    lowest: int = 0
    highest: int | None = None  # max_days when None
    cuts: Array = field(default_factory=lambda: np.zeros(0), compare=False)
    stretch: float = 1.0

    parameter_names = ("stretch",)
    quadrature_step = 0.6

    @property
    def takes_log_offset(self) -> bool:
        return False

    def with_shape(self, y: Array, people: Array, max_days: int) -> Self:
        pmf = learn_shape(y, people, self.lowest, min(self.highest or max_days, max_days))
        return replace(self, cuts=cumulative_logits(pmf))

    def with_moved_shape(self, y: Array, people: Array, marginal: Callable[[Self], Array]) -> Self:
        forecast = marginal(self)[self.lowest : self.lowest + len(self.cuts) + 1] + 1e-12
        old, new = map(cumulative_logits, (forecast, move_shape(y, people, self.lowest, forecast)))
        # One rising function takes every cut to the marginal's logit there; this inverts it.
        beyond = new - new.clip(old[0], old[-1])
        return replace(self, cuts=np.interp(new, old, self.cuts) + beyond)

    def log_density(self, y: Array, f: Array) -> Array:
        position = y - self.lowest
        low, high = self._cuts_around(np.clip(position, 0, len(self.cuts)))
        inside = (position >= 0) & (position <= len(self.cuts))
        width = np.where(inside, np.log(-np.expm1(low - high)), -np.inf)
        return np.asarray(width - softplus(low - f[0]) - softplus(f[0] - high))

    def probabilities(self, f: Array, max_days: int) -> Array:
        low, high = self._cuts_around(np.arange(len(self.cuts) + 1))
        ratio = np.exp(f)[:, None]
        odds = np.exp(np.clip([-low, -high], -200, 200))
        pmf = np.zeros((len(f), max_days + 1))
        # expit(b) - expit(a) as a product, which keeps its accuracy in both tails.
        pmf[:, self.lowest : self.lowest + len(low)] = (
            -np.expm1(low - high) * odds[0] * ratio / (1 + odds[0] * ratio) / (1 + odds[1] * ratio)
        )
        return pmf

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        low, high = self._cuts_around(y - self.lowest)
        a0, a1, a2, a3 = softplus_derivatives(low - f[0])
        b0, b1, b2, b3 = softplus_derivatives(f[0] - high)
        gap = high - low
        width = -np.expm1(-gap)
        value, in_latent = np.log(width) - a0 - b0, (a1 - b1, -a2 - b2, a3 - b3)
        if not parameters:
            return Jet.of_one_latent(value, in_latent)
        edges, widening = b1 * high - a1 * low, gap * (1 - width) / width
        in_stretch = (
            edges + widening,
            a2 * low + b2 * high,
            edges - a2 * low**2 - b2 * high**2 + widening * (1 - gap / width),
            b3 * high - a3 * low,
        )
        return Jet.of_one_latent(value, in_latent, in_stretch)

    def start(self, y: Array) -> Array:
        return np.zeros(1)

    def _cuts_around(self, position: Array) -> tuple[Array, Array]:
        cuts = self.stretch * np.concatenate([[-_BEYOND], self.cuts, [_BEYOND]])
        return cuts[position], cuts[position + 1]


def cumulative_logits(pmf: Array) -> Array:
    """logit P(Y ≤ k) for every k but the last."""
    return np.asarray(np.log(np.cumsum(pmf)[:-1]) - np.log(np.cumsum(pmf[::-1])[::-1][1:]))
