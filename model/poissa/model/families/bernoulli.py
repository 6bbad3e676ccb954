"""Whether there is any absence: P(y = 1) = expit(f)."""

from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families.base import Likelihood
from poissa.model.families.jet import Jet, softplus, softplus_derivatives
from poissa.model.stored import stored


@stored("bernoulli")
@dataclass(frozen=True)
class Bernoulli(Likelihood):
    quadrature_step = 0.6

    @property
    def takes_log_offset(self) -> bool:
        return False

    def log_density(self, y: Array, f: Array) -> Array:
        return np.where(y > 1, -np.inf, y * f[0] - softplus(f[0]))

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        soft, d1, d2, d3 = softplus_derivatives(f[0])
        return Jet.of_one_latent(y * f[0] - soft, (y - d1, -d2, -d3))

    def start(self, y: Array) -> Array:
        return np.log([(y.sum() + 0.5) / (len(y) - y.sum() + 0.5)])
