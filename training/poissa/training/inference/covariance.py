"""What inference needs from the prior covariance K, whichever way it is held."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from poissa.model.arrays import Array
from poissa.model.kernels import Gradients
from poissa.training.inference import rowwise


class NotPositiveDefinite(ArithmeticError):
    """K⁻¹ + W is not positive definite, so it is no Gaussian's precision."""


class Factor(ABC):
    """I + W K, factorised."""

    curvature: Array  # W
    log_determinant: float

    @abstractmethod
    def solve(self, vector: Array) -> Array:
        """(I + W K)⁻¹ vector."""

    @abstractmethod
    def marginals(self) -> Array:
        """Each row's block of the posterior covariance (K⁻¹ + W)⁻¹."""

    @abstractmethod
    def gradients(self, a: Array, b: Array) -> list[Gradients]:
        """For each latent's terms in turn: bᵀ dK a - tr(R dK) / 2 in their log hyperparameters."""

    @abstractmethod
    def weights(self, a: Array) -> tuple[Array, Array]:
        """The posterior mean and covariance of the weights of the bases' features."""


class Covariance(ABC):
    @abstractmethod
    def times(self, vector: Array) -> Array:
        """K vector."""

    @abstractmethod
    def factor(self, curvature: Array) -> Factor: ...


@dataclass(frozen=True)
class Posterior:
    """A Gaussian approximation to the latents' posterior."""

    factor: Factor
    a: Array
    mean: Array  # f, with the offset
    log_evidence: float
    newton: Factor | None = None  # with the true curvature, where `factor` has a tempered one

    def cavities(self) -> tuple[Array, Array]:
        """Each row's latent mean and covariance without that row (Vehtari et al. 2016)."""
        marginals = self.factor.marginals()
        rest = rowwise.identity(len(self.a)) - rowwise.product(self.factor.curvature, marginals)
        covariance = rowwise.product(marginals, rowwise.inverse(rest))
        return self.mean - rowwise.apply(covariance, self.a), covariance


def cholesky(matrix: Array) -> tuple[Array, float]:
    """Factorises the lower triangle in place; returns LAPACK's factor and the log determinant."""
    factor, failed = lapack.dpotrf(matrix.T, lower=False, overwrite_a=True, clean=False)
    log_determinant = np.nan if failed else 2 * np.log(factor.diagonal()).sum()
    if not np.isfinite(log_determinant):
        raise NotPositiveDefinite
    return factor, float(log_determinant)


def symmetric(lower: Array) -> Array:
    """The full matrix from its lower triangle."""
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
