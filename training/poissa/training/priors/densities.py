"""Priors on a block of hyperparameters, as densities of their logarithms θ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from poissa.model.arrays import Array


class Prior(ABC):
    @abstractmethod
    def log_density(self, theta: Array) -> tuple[float, Array]:
        """The log density, the Jacobian of the logarithm included, and its gradient."""

    def guess_covariance(self, size: int) -> Array:
        """A guess at the posterior covariance, which scales the optimiser's first steps."""
        return np.eye(size)


@dataclass(frozen=True)
class LogNormal(Prior):
    """θ ~ N(m, sd²) around a common m ~ N(mean, mean_sd²), which is integrated out."""

    mean: float
    sd: float
    mean_sd: float = 0.0

    def log_density(self, theta: Array) -> tuple[float, Array]:
        size, offset = len(theta), theta - self.mean
        total = self.sd**2 + size * self.mean_sd**2
        gradient = (self.mean_sd**2 * offset.sum() / total - offset) / self.sd**2
        log_det = (size - 1) * np.log(self.sd**2) + np.log(total)
        return float(offset @ gradient - log_det - size * np.log(2 * np.pi)) / 2, gradient

    def guess_covariance(self, size: int) -> Array:
        return np.asarray(min(self.sd, 1) ** 2 * np.eye(size) + min(self.mean_sd, 0.5) ** 2)


@dataclass(frozen=True)
class RootStudent(Prior):
    """√t ~ Student-t(degrees, 0, √scale), not doubled for the half line (GPstuff's sqrtt)."""

    scale: float
    degrees: float = 4.0

    def log_density(self, theta: Array) -> tuple[float, Array]:
        nu, ratio = self.degrees, np.exp(theta) / (self.scale * self.degrees)
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(4 * np.pi * nu * self.scale) / 2
        value = np.sum(constant + theta / 2 - (nu + 1) / 2 * np.log1p(ratio))
        return float(value), 0.5 - (nu + 1) / 2 * ratio / (1 + ratio)


@dataclass(frozen=True)
class Gamma(Prior):
    shape: float
    rate: float

    def log_density(self, theta: Array) -> tuple[float, Array]:
        scaled = self.rate * np.exp(theta)
        value = np.sum(self.shape * np.log(scaled) - scaled - gammaln(self.shape))
        return float(value), self.shape - scaled


@dataclass(frozen=True)
class InverseChiSquared(Prior):
    scale: float
    degrees: float

    def log_density(self, theta: Array) -> tuple[float, Array]:
        value, gradient = Gamma(self.degrees / 2, self.degrees * self.scale / 2).log_density(-theta)
        return value, -gradient


@dataclass(frozen=True)
class Hierarchical(Prior):
    """t ~ Inv-χ²(s², degrees), whose shared s² has a prior of its own and is set to its mode."""

    degrees: float
    of_scale: InverseChiSquared

    def log_density(self, theta: Array) -> tuple[float, Array]:
        # In log s² the density is a log s² - b s² - c / s², whose maximum is a quadratic's root.
        a = (len(theta) * self.degrees - self.of_scale.degrees) / 2
        b = self.degrees / 2 * np.exp(-theta).sum()
        c = self.of_scale.degrees * self.of_scale.scale / 2
        return self.joint_log_density(theta, (a + np.sqrt(a * a + 4 * b * c)) / (2 * b))

    def joint_log_density(self, theta: Array, scale: float) -> tuple[float, Array]:
        value, gradient = InverseChiSquared(scale, self.degrees).log_density(theta)
        return value + self.of_scale.log_density(np.log([scale]))[0], gradient

    def guess_covariance(self, size: int) -> Array:
        return np.asarray(4 * np.eye(size) + 0.5)


class Flat(Prior):
    def log_density(self, theta: Array) -> tuple[float, Array]:
        return 0.0, np.zeros_like(theta)


@dataclass(frozen=True)
class Lasso(Prior):
    """Variances ~ Exp(λ²/2), which make the coefficients Laplace (Park and Casella 2008).

    λ² ~ Gamma(shape, rate) is integrated out.
    """

    shape: float = 1.0
    rate: float = 0.05

    def log_density(self, theta: Array) -> tuple[float, Array]:
        halves, power = np.exp(theta) / 2, len(theta) + self.shape
        total = self.rate + halves.sum()
        return float(theta.sum() - power * np.log(total)), 1 - power * halves / total


@dataclass(frozen=True)
class LogStudent(Prior):
    """θ ~ Student-t(degrees, 0, scale), up to a constant: near 0 unless the rows insist."""

    scale: float
    degrees: float = 3.0

    def log_density(self, theta: Array) -> tuple[float, Array]:
        width = self.degrees * self.scale**2
        value = -(self.degrees + 1) / 2 * np.log1p(theta**2 / width).sum()
        return float(value), -(self.degrees + 1) * theta / (width + theta**2)

    def guess_covariance(self, size: int) -> Array:
        return np.asarray(self.scale**2 * np.eye(size))
