"""Continuous responses, which are for analysis and are not served."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.families.base import Likelihood
from poissa.model.families.jet import Jet
from poissa.model.families.two_latents import first_given_second, two_latent_jet
from poissa.model.latents import Latents
from poissa.model.normal_mixture import NormalMixture
from poissa.model.stored import stored

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_LOG_SD_LIMIT = 50.0  # keeps a wild trial step finite
_NODES = np.linspace(-7, 7, 71)


@dataclass(frozen=True)
class Continuous(Likelihood):
    """y = centre + scale × (f₀ + noise).

    Latents and parameters are in these standard units, so one set of priors suits any response.
    Densities and forecasts are in the response's own units.
    """

    centre: float = field(default=0.0, kw_only=True)
    scale: float = field(default=1.0, kw_only=True)

    outcome_names = ("mean", "sd")

    @property
    def origin(self) -> float:
        return self.centre

    @property
    def unit(self) -> float:
        return self.scale

    @abstractmethod
    def predictive(self, latents: Latents) -> NormalMixture:
        """The response's distribution, averaged over the latents."""

    @abstractmethod
    def error_sd(self, f: Array) -> Array | float:
        """The sd of the response at given latent values."""

    def with_shape(self, y: Array, people: Array, max_days: int) -> Self:
        return replace(self, centre=float(y.mean()), scale=float(y.std()) or 1.0)

    def start(self, y: Array) -> Array:
        return np.array([self._standard(y).mean()])

    def pmf(self, latents: Latents, max_days: int) -> Array:
        raise InputError("a continuous family has no distribution of days and cannot be served")

    def outcomes(self, f: Array, max_days: int, cap: Array | None = None) -> Array:
        f = f.astype(float)  # single precision could not hold a large centre
        return np.array(np.broadcast_arrays(self._level(f[0]), self.error_sd(f)))

    def expected_outcomes(self, latents: Latents, max_days: int, cap: Array | None = None) -> Array:
        return self.outcomes(latents.mean, max_days)

    def _standard(self, y: Array) -> Array:
        return np.asarray((y - self.centre) / self.scale)

    def _level(self, latent: Array) -> Array:
        return np.asarray(self.centre + self.scale * latent)


@stored("gaussian")
@dataclass(frozen=True)
class Gaussian(Continuous):
    noise_sd: float = 1.0

    parameter_names = ("noise_sd",)
    noise_name = "noise_sd"

    @property
    def reported(self) -> dict[str, float]:
        return {"residual sd": self.scale * self.noise_sd}

    def error_sd(self, f: Array) -> float:
        return self.scale * self.noise_sd

    def log_density(self, y: Array, f: Array) -> Array:
        z = (self._standard(y) - f[0]) / self.noise_sd
        return np.asarray(-0.5 * z * z - np.log(self.error_sd(f)) - _LOG_ROOT_2PI)

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        precision, error = np.full(len(y), self.noise_sd**-2), self._standard(y) - f[0]
        pull = error * precision
        squared = error * pull
        in_noise = (squared - 1, -2 * pull, -2 * squared, 2 * precision)
        return Jet.of_one_latent(
            self.log_density(y, f), (pull, -precision, 0 * pull), in_noise if parameters else None
        )

    def predictive(self, latents: Latents) -> NormalMixture:
        mean, sd = self._level(latents.mean[0]), self.scale * np.hypot(latents.sd(), self.noise_sd)
        return NormalMixture(np.ones(1), mean[:, None], sd[:, None], sd)


@stored("gaussian-varying")
@dataclass(frozen=True)
class VaryingGaussian(Continuous):
    """The second latent is the log of the noise's sd."""

    spread_name = "log sd"
    bounded = False

    @property
    def latent_count(self) -> int:
        return 2

    @property
    def spread_origin(self) -> float:
        return float(np.log(self.scale))

    def error_sd(self, f: Array) -> Array:
        return np.asarray(self.scale * _noise_sd(f[1]))

    def start(self, y: Array) -> Array:
        return np.append(super().start(y), np.log(self._standard(y).std() or 1.0))

    def log_density(self, y: Array, f: Array) -> Array:
        z = (self._standard(y) - f[0]) / _noise_sd(f[1])
        return np.asarray(-0.5 * z * z - np.log(self.error_sd(f)) - _LOG_ROOT_2PI)

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        precision, error = _noise_sd(f[1]) ** -2, self._standard(y) - f[0]
        pull = error * precision
        squared = error * pull
        return two_latent_jet(
            self.log_density(y, f),
            (pull, squared - 1),
            (-precision, -2 * pull, -2 * squared),
            (0 * pull, 2 * precision, 4 * pull, 4 * squared),
        )

    def expected_outcomes(self, latents: Latents, max_days: int, cap: Array | None = None) -> Array:
        widening = np.array([[0.0], [0.5]]) * latents.covariance[1, 1]
        return self.outcomes(latents.mean + widening, max_days)

    def predictive(self, latents: Latents) -> NormalMixture:
        loading, rest = first_given_second(latents)
        noise = _noise_sd(latents.mean[1][:, None] + latents.sd(1)[:, None] * _NODES)
        weights = np.exp(-0.5 * _NODES**2)
        typical = _noise_sd(latents.mean[1] + latents.covariance[1, 1])  # √E[exp(2 f₁)]
        return NormalMixture(
            weights / weights.sum(),
            self._level(latents.mean[0][:, None] + loading[:, None] * _NODES),
            self.scale * np.hypot(rest[:, None], noise),
            self.scale * np.hypot(latents.sd(), typical),
        )


def _noise_sd(log_sd: Array) -> Array:
    return np.asarray(np.exp(np.clip(log_sd, -_LOG_SD_LIMIT, _LOG_SD_LIMIT)))
