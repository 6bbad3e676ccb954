"""Continuous responses, which are for analysis and are not served."""

from dataclasses import dataclass

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.families.base import Likelihood
from poissa.model.families.jet import Jet
from poissa.model.latents import Latents
from poissa.model.stored import stored


class Continuous(Likelihood):
    """A response whose mean is the first latent."""

    counts = False

    def pmf(self, latents: Latents, max_days: int) -> Array:
        raise InputError("a continuous family has no distribution of days; use a count family")

    def outcomes(self, f: Array, max_days: int, cap: Array | None = None) -> Array:
        return np.array([f[0], np.full_like(f[0], np.nan)])


@stored("gaussian")
@dataclass(frozen=True)
class Gaussian(Continuous):
    noise_sd: float = 1.0

    parameter_names = ("noise_sd",)

    def log_density(self, y: Array, f: Array) -> Array:
        z = (y - f[0]) / self.noise_sd
        return np.asarray(-0.5 * z * z - np.log(self.noise_sd * np.sqrt(2 * np.pi)))

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        precision = np.full(len(y), self.noise_sd**-2)
        pull = (y - f[0]) * precision
        squared = (y - f[0]) * pull
        in_noise = (squared - 1, -2 * pull, -2 * squared, 2 * precision)
        return Jet.of_one_latent(
            self.log_density(y, f), (pull, -precision, 0 * pull), in_noise if parameters else None
        )

    def start(self, y: Array) -> Array:
        return np.array([y.mean()])

    def sample(self, f: Array, max_days: int, rng: np.random.Generator) -> Array:
        return np.asarray(rng.normal(f[0], self.noise_sd))
