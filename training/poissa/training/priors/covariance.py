"""Priors on standard deviations and covariance matrices, up to constants."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit, log_expit

from poissa.model.arrays import Array
from poissa.training.priors.densities import Prior
from poissa.training.study.fitting import SdPrior

_VAGUE = 0.1  # the default shape and scale of an inverse gamma
_FLAT_REACH = 7.0


@dataclass(frozen=True, eq=False)
class CovariancePrior(Prior):
    """On the θ of a CovarianceRoot. Except under the inverse Wishart, the sds are independent and
    the correlation matrix is uniform (Barnard, McCulloch and Meng 2000)."""

    declared: SdPrior
    units: Array  # (q,) turn each sd into the units of the declared scale

    def log_density(self, theta: Array) -> tuple[float, Array]:
        count = len(self.units)
        if self.declared.prior == "flat":
            return _flat(theta)
        value, gradient = self._of_sds(theta[:count])
        if count == 1 and self.declared.prior != "inverse-wishart":
            return value, gradient
        root = CovarianceRoot(theta, count)
        # The uniform density of the correlations, in their free values.
        pull = (count + 1) * root.rows / root.lengths**2
        value += np.log(np.cosh(root.free)).sum() - (count + 1) * np.log(root.lengths).sum()
        of_free = np.tanh(root.free) - pull[root.below] * np.cosh(root.free)
        gradient = np.concatenate([gradient, of_free])
        if self.declared.prior == "inverse-wishart":
            power = (self.declared.degrees or count + 2) + count + 1
            scale = np.diag(self._scale(1.0, 2))
            inverse = np.linalg.inv(root.covariance)
            value -= power * np.log(root.lower.diagonal()).sum() + np.vdot(scale, inverse) / 2
            gradient += root.pullback((inverse @ scale @ inverse - power * inverse) / 2)
        return float(value), gradient

    def guess_covariance(self, size: int) -> Array:
        return np.asarray(0.1 * np.eye(size))

    def _of_sds(self, log_sd: Array) -> tuple[float, Array]:
        if self.declared.prior == "half-cauchy":
            ratio = np.exp(2 * log_sd) / self._scale(1.0, 1) ** 2
            value, gradient = log_sd - np.log1p(ratio), (1 - ratio) / (1 + ratio)
        elif self.declared.prior == "inverse-gamma":
            shape = self.declared.shape or _VAGUE
            ratio = self._scale(_VAGUE, 2) * np.exp(-2 * log_sd)
            value, gradient = -2 * shape * log_sd - ratio, 2 * (ratio - shape)
        else:  # of the inverse Wishart, the Jacobian alone
            value, gradient = (len(log_sd) + 1) * log_sd, np.full(len(log_sd), len(log_sd) + 1.0)
        return float(value.sum()), gradient

    def _scale(self, default: float, power: int) -> Array:
        """In standard units, in which the default is given; `power` is 2 for a variance."""
        if self.declared.scale is None:
            return np.full(len(self.units), default)
        return np.asarray(self.declared.scale / self.units**power)


@dataclass(frozen=True, eq=False)
class ErrorPrior(Prior):
    """The range is uniform up to the longest distance."""

    of_sd: CovariancePrior

    def log_density(self, theta: Array) -> tuple[float, Array]:
        if self.of_sd.declared.prior == "flat":
            return _flat(theta)
        value, gradient = self.of_sd.log_density(theta[:1])
        value += log_expit(theta[1]) + log_expit(-theta[1])
        return float(value), np.append(gradient, 1 - 2 * expit(theta[1]))

    def guess_covariance(self, size: int) -> Array:
        return np.diag([0.05, 0.2])


def _flat(theta: Array) -> tuple[float, Array]:
    """It falls only far out, so that a variance that the data do not support still has a mode."""
    beyond = theta - np.clip(theta, -_FLAT_REACH, _FLAT_REACH)
    return -float(beyond @ beyond) / 2, -beyond


class CovarianceRoot:
    """A q × q covariance from θ: q log sds, then q (q - 1) / 2 free values for the correlations.

    Row i of the correlations' Cholesky factor is [sinh θ, ..., 1] scaled to unit length
    (after Pinheiro and Bates 1996), so that for q = 2 the correlation is tanh θ.
    """

    def __init__(self, theta: Array, count: int) -> None:
        self.sd, self.free, self.below = np.exp(theta[:count]), theta[count:], _below(count)
        self.rows = np.eye(count)
        self.rows[self.below] = np.sinh(self.free)
        self.lengths = np.sqrt((self.rows**2).sum(axis=1, keepdims=True))
        self.unit = self.rows / self.lengths
        self.lower = self.sd[:, None] * self.unit
        self.covariance: Array = self.lower @ self.lower.T

    def pullback(self, adjoint: Array) -> Array:
        """The gradient in θ of sum(adjoint × covariance), for a symmetric adjoint."""
        of_unit = 2 * self.sd[:, None] * (adjoint @ self.lower)
        of_sd = (of_unit * self.unit).sum(axis=1)
        of_rows = (of_unit - of_sd[:, None] * self.unit) / self.lengths
        return np.concatenate([of_sd, of_rows[self.below] * np.cosh(self.free)])


@cache
def _below(count: int) -> tuple[Array, Array]:
    return np.tril_indices(count, -1)
