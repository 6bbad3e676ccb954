"""Student-t errors, for a continuous response with outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaln, digamma, polygamma

from poissa.model.arrays import Array
from poissa.model.families.gaussian import Continuous
from poissa.model.families.jet import Jet
from poissa.model.latents import Latents
from poissa.model.normal_mixture import NormalMixture
from poissa.model.stored import stored


@stored("student-t")
@dataclass(frozen=True)
class StudentT(Continuous):
    """noise = noise_scale × t(ν), with ν = 2 + extra_degrees so that a forecast has an sd.

    With e = y - f and w = ν noise_scale²: log p = c(ν) + (ν log w - (ν + 1) log(w + e²)) / 2.
    """

    noise_scale: float = 0.7
    extra_degrees: float = 4.0

    parameter_names = ("noise_scale", "extra_degrees")
    noise_name = "noise_scale"

    @property
    def degrees(self) -> float:
        return 2 + self.extra_degrees

    @property
    def reported(self) -> dict[str, float]:
        return {"residual scale": self.scale * self.noise_scale, "degrees of freedom": self.degrees}

    def with_shape(self, y: Array, people: Array, max_days: int) -> Self:
        """The units come from the bulk of the rows, so that outliers cannot set them."""
        low, high = np.quantile(y, [0.1, 0.9])
        bulk = np.clip(y, low - (high - low) / 2, high + (high - low) / 2) if high > low else y
        return super().with_shape(bulk, people, max_days)

    def start(self, y: Array) -> Array:
        return np.array([np.median(self._standard(y))])

    def error_sd(self, f: Array) -> float:
        return float(self.scale * self.noise_scale * np.sqrt(self.degrees / self.extra_degrees))

    def log_density(self, y: Array, f: Array) -> Array:
        nu, z = self.degrees, (self._standard(y) - f[0]) / self.noise_scale
        constant = betaln(nu / 2, 0.5) + np.log(self.scale * self.noise_scale * np.sqrt(nu))
        return np.asarray(-constant - (nu + 1) / 2 * np.log1p(z * z / nu))

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        nu, error = self.degrees, self._standard(y) - f[0]
        width = nu * self.noise_scale**2
        total = width + error**2
        near, pull = width / total, error / total
        far, bend = error * pull, (1 - 2 * near) / total
        in_latent = (nu + 1) * np.array([pull, bend, 2 * pull * (1 - 4 * near) / total])
        if not parameters:
            return Jet.of_one_latent(self.log_density(y, f), list(in_latent))
        # Derivatives in u = log w at a fixed ν, and in ν at a fixed w.
        u, uu = ((nu + 1) * far - 1) / 2, -(nu + 1) * near * far / 2
        fu, ffu = -(nu + 1) * pull * near, (nu + 1) * near * (4 * near - 3) / total
        v = (digamma((nu + 1) / 2) - digamma(nu / 2) + np.log(near)) / 2
        vv, uv = (polygamma(1, (nu + 1) / 2) - polygamma(1, nu / 2)) / 4, far / 2
        # log noise_scale moves u by 2; log extra_degrees moves ν by k and u by k / ν.
        k, share = self.extra_degrees, self.extra_degrees / nu
        fk, sk = share * fu + k * pull, 2 * (share * uu + k * uv)
        kk = share**2 * uu + 2 * share * k * uv + k * k * vv + share * (1 - share) * u + k * v
        return Jet(
            self.log_density(y, f),
            np.array([in_latent[0], 2 * u, share * u + k * v]),
            np.array([[in_latent[1], 2 * fu, fk], [2 * fu, 4 * uu, sk], [fk, sk, kk]]),
            np.array([[[in_latent[2], 2 * ffu, share * ffu + k * bend]]]),
        )

    def predictive(self, latents: Latents) -> NormalMixture:
        """A t is a normal whose precision is Gamma(ν/2, ν/2); the nodes are its logarithms."""
        half = self.degrees / 2
        nodes = np.arange(-150, 15) * min(0.4, 0.6 / np.sqrt(half))
        log_weights = half * (nodes - np.expm1(nodes))
        nodes, weights = nodes[log_weights > -200], np.exp(log_weights[log_weights > -200])
        sds = self.scale * np.hypot(latents.sd()[:, None], self.noise_scale * np.exp(-nodes / 2))
        return NormalMixture(
            weights / weights.sum(),
            np.broadcast_to(self._level(latents.mean[0])[:, None], sds.shape),
            sds,
            np.hypot(self.scale * latents.sd(), self.error_sd(latents.mean)),
        )
