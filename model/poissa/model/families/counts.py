"""Poisson and negative-binomial days with mean exp(f), and their zero-truncated forms."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from poissa.model.arrays import Array
from poissa.model.families.base import Likelihood
from poissa.model.families.jet import Jet, softplus, softplus_derivatives
from poissa.model.stored import stored


def _log_factorial(y: Array) -> Array:
    return np.asarray(gammaln(np.arange(y.max(initial=0) + 1) + 1.0)[y])


def _log_mean(y: Array) -> Array:
    return np.log([(y.sum() + 0.5) / len(y)])


@stored("poisson")
@dataclass(frozen=True)
class Poisson(Likelihood):
    quadrature_step = 0.04

    def log_density(self, y: Array, f: Array) -> Array:
        return np.asarray(y * f[0] - _rate(f) - _log_factorial(y))

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        rate = _rate(f)
        return Jet.of_one_latent(y * f[0] - rate - _log_factorial(y), (y - rate, -rate, -rate))

    def start(self, y: Array) -> Array:
        return _log_mean(y)


def _rate(f: Array) -> Array:
    return np.asarray(np.exp(np.minimum(f[0], 100)))


@stored("negbin")
@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """Variance μ + μ²/r (Kahilakoski 2011, eq. 29-30).

    With z = f - log r: log p = Σ log(1 + i/r) over i < y, - log y! + y f - (y + r) softplus(z).
    The sum stands for log Γ(y + r) - log Γ(r) - y log r, and stays exact as r grows.
    """

    dispersion: float = 1.0  # r

    parameter_names = ("dispersion",)

    @property
    def quadrature_step(self) -> float:  # type: ignore[override]
        return float(np.clip(0.6 / np.sqrt(self.dispersion), Poisson.quadrature_step, 0.3))

    def log_density(self, y: Array, f: Array) -> Array:
        return self._value(y, f, softplus(f[0] - np.log(self.dispersion)))

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        r = self.dispersion
        soft, d1, d2, d3 = softplus_derivatives(f[0] - np.log(r))
        size = y + r
        in_latent = (y - size * d1, -size * d2, -size * d3)
        if not parameters:
            return Jet.of_one_latent(self._value(y, f, soft), in_latent)
        i = np.arange(y.max(initial=0))
        in_dispersion = (
            size * d1 - r * soft - _partial_sums(i / (r + i))[y],
            size * d2 - r * d1,
            _partial_sums(i * r / (r + i) ** 2)[y] - r * soft + 2 * r * d1 - size * d2,
            size * d3 - r * d2,
        )
        return Jet.of_one_latent(self._value(y, f, soft), in_latent, in_dispersion)

    def start(self, y: Array) -> Array:
        return _log_mean(y)

    def _value(self, y: Array, f: Array, soft: Array) -> Array:
        i = np.arange(y.max(initial=0))
        constant = _partial_sums(np.log1p(i / self.dispersion) - np.log1p(i))[y]
        return np.asarray(constant + y * (f[0] - soft) - self.dispersion * soft)


def _partial_sums(terms: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(terms)])


@stored("zero-truncated")
@dataclass(frozen=True)
class ZeroTruncated(Likelihood):
    """p(y) / (1 - p(0)) for y ≥ 1. Its curvature in f can have either sign."""

    count: Likelihood

    @property
    def quadrature_step(self) -> float:  # type: ignore[override]
        return self.count.quadrature_step

    @property
    def parameters(self) -> dict[str, float]:
        return self.count.parameters

    def with_parameters(self, values: dict[str, float]) -> Self:
        return type(self)(self.count.with_parameters(values))

    def log_density(self, y: Array, f: Array) -> Array:
        any_days = _chance_of_any(self.count.log_density(np.zeros(1, dtype=int), f))
        return np.where(y > 0, self.count.log_density(y, f) - np.log(any_days), -np.inf)

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        zero = self.count.jet(np.zeros_like(y), f, parameters)
        any_days = _chance_of_any(zero.value)
        odds = np.exp(zero.value) / any_days
        slope = odds / any_days
        truncation = zero.through(-np.log(any_days), odds, slope, slope * (1 + 2 * odds))
        return self.count.jet(y, f, parameters) + truncation

    def start(self, y: Array) -> Array:
        return _log_mean(y - 1)


def _chance_of_any(log_zero: Array) -> Array:
    return np.asarray(np.maximum(-np.expm1(log_zero), 1e-90))
