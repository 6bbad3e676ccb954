"""Zero-inflated counts (Lambert 1992)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families.base import Family, Likelihood
from poissa.model.families.gated import Gated
from poissa.model.families.jet import Jet, softplus_derivatives
from poissa.model.stored import stored


@stored("zero-inflated")
@dataclass(frozen=True)
class ZeroInflated(Gated, Likelihood):
    """p(y) = π [y = 0] + (1 - π) count(y | f₁), with π = expit(f₀). It can have several optima."""

    count: Likelihood

    @property
    def branches(self) -> tuple[Family | None, Family | None]:
        return self.count, None

    @property
    def exposure_loading(self) -> Array:
        return np.array([0.0, 1.0])

    @property
    def parameters(self) -> dict[str, float]:
        return self.count.parameters

    def with_parameters(self, values: dict[str, float]) -> Self:
        return type(self)(self.count.with_parameters(values))

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        # log p = g(ℓ - f₀) + f₀ - softplus(f₀), where ℓ is the count's log density and g is
        # softplus for a zero and the identity otherwise.
        count = self.count.jet(y, f[1:], parameters)
        variables = len(count.first) + 1
        first = np.concatenate([np.full((1, len(y)), -1.0), count.first])
        second = np.zeros((variables, variables, len(y)))
        third = np.zeros((2, 2, variables, len(y)))
        second[1:, 1:], third[1:, 1:, 1:] = count.second, count.third
        ratio = count.value - f[0]
        zero = y == 0
        soft, d1, d2, d3 = softplus_derivatives(ratio)
        jet = Jet(ratio, first, second, third).through(
            np.where(zero, soft, ratio), np.where(zero, d1, 1.0), d2 * zero, d3 * zero
        )
        soft, d1, d2, d3 = softplus_derivatives(-f[0])
        jet.value[:] -= soft
        jet.first[0] += d1
        jet.second[0, 0] -= d2
        jet.third[0, 0, 0] += d3
        return jet

    def start(self, y: Array) -> Array:
        inflation = (np.count_nonzero(y == 0) + 0.5) / (len(y) + 1) / 2
        return np.asarray(np.append(np.log(inflation), self.count.start(y)) - np.log1p(-inflation))
