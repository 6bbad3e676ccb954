"""Whether there is any absence: P(y = 1) = Φ(f)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri

from poissa.model.arrays import Array
from poissa.model.families.bernoulli import Bernoulli
from poissa.model.families.jet import Jet, logistic
from poissa.model.stored import stored


@stored("probit")
@dataclass(frozen=True)
class Probit(Bernoulli):
    quadrature_step = 0.4

    def log_density(self, y: Array, f: Array) -> Array:
        return np.where(y > 1, -np.inf, log_ndtr(np.where(y > 0, f[0], -f[0])))

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        sign = 2.0 * y - 1
        z = sign * f[0]
        ratio = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))  # φ(z) / Φ(z), stable in the tail
        second = -ratio * (z + ratio)  # GPML, eq. 3.16
        third = -second * (z + 2 * ratio) - ratio
        return Jet.of_one_latent(log_ndtr(z), (sign * ratio, second, sign * third))

    def start(self, y: Array) -> Array:
        return np.asarray(ndtri(logistic(super().start(y))))
