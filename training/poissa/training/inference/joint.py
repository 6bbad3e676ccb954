"""The posterior of the weights and the random effects together."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from poissa.model.arrays import Array
from poissa.training.inference.hyperposterior import Engine, State
from poissa.training.inference.laplace import Laplace


@dataclass(frozen=True)
class Joint:
    """A Gaussian over each latent's weights, and then over each latent's effects in turn."""

    mean: Array
    loadings: Array  # the covariance is loadings loadingsᵀ + rest
    rest: csr_array

    @classmethod
    def of_draws(cls, draws: Array) -> "Joint":
        mean = draws.mean(axis=0)
        return cls(mean, (draws - mean).T / np.sqrt(len(draws) - 1), csr_array((len(mean),) * 2))

    def covariance(self, rows: Array, columns: Array) -> Array:
        shared = self.loadings[rows] @ self.loadings[columns].T
        return np.asarray(shared + self.rest[rows][:, columns].toarray())

    def block_covariances(self, blocks: Array) -> Array:
        """(count, q, q) for entries (count, q)."""
        rows, columns = np.broadcast_arrays(blocks[:, :, None], blocks[:, None])
        rest = np.reshape(self.rest[rows.ravel(), columns.ravel()], rows.shape)
        return np.asarray(self.loadings[blocks] @ self.loadings[blocks].mT + rest)


def skew_corrected(engine: Engine, state: State) -> Array:
    """The `a` of the posterior mean, to second order (Rue, Martino and Chopin 2009, section 3.2.3).

    With few rows to a group, every group's mode lies on the same side of its mean, and the joint
    mode's intercept is far off.
    """
    posterior = state.posterior
    if not isinstance(engine, Laplace):
        return posterior.a
    third = state.likelihood.jet(engine.y, posterior.mean).third
    pull = np.einsum("abn,abvn->vn", posterior.factor.marginals(), third) / 2
    return np.asarray(posterior.a + posterior.factor.solve(pull))
