"""The prior covariance as features and independent residuals: K = Φ S Φᵀ + D, linear in n.

For finite terms this is exact. For a GP it is FITC (Snelson and Ghahramani 2006) on its inducing
points.
S is the weights' prior covariance: the identity, or the posterior from earlier rows.
"""

from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import lapack

from poissa.model.arrays import Array, blocks, row_dots
from poissa.model.kernels import Gradients
from poissa.model.terms import Basis, consecutive_spans
from poissa.training.inference import rowwise
from poissa.training.inference.covariance import (
    Covariance,
    Factor,
    NotPositiveDefinite,
    cholesky,
    symmetric,
)
from poissa.training.inference.features import BLOCK_ROWS, LatentFeatures


class LowRankCovariance(Covariance):
    def __init__(self, bases: tuple[Basis, ...], x: Array, earlier: Array | None = None) -> None:
        self.latents = [LatentFeatures(basis, x) for basis in bases]
        self.features = [latent.features for latent in self.latents]
        self.residual = np.array([latent.residual for latent in self.latents])
        self.spans = consecutive_spans([basis.width for basis in bases])
        self._earlier = earlier
        self.precision = np.eye(self.spans[-1].stop) if earlier is None else np.linalg.inv(earlier)

    def to_weights(self, vector: Array) -> Array:
        """Φᵀ vector."""
        return np.concatenate([v @ phi for phi, v in zip(self.features, vector, strict=True)])

    def from_weights(self, weights: Array) -> Array:
        """Φ weights."""
        return np.array(
            [phi @ weights[s] for phi, s in zip(self.features, self.spans, strict=True)]
        )

    def weight_change(self, a: Array) -> Array:
        """S Φᵀ a."""
        return self.to_weights(a) if self._earlier is None else self._earlier @ self.to_weights(a)

    def times(self, vector: Array) -> Array:
        return np.asarray(self.from_weights(self.weight_change(vector)) + self.residual * vector)

    def information(self, curvature: Array) -> Array:
        """Φᵀ W Φ; only its lower triangle is complete."""
        total = np.zeros_like(self.precision)
        for i, j in zip(*np.tril_indices(len(curvature)), strict=True):
            block = _weighted_product(self.features[i], curvature[i, j], self.features[j])
            total[self.spans[i], self.spans[j]] = block
        return total

    def factor(self, curvature: Array) -> Factor:
        return LowRankFactor(self, curvature)


class LowRankFactor(Factor):
    """With T = (I + W D)⁻¹ and U = T W, the weights' posterior precision is A = S⁻¹ + Φᵀ U Φ."""

    def __init__(self, prior: LowRankCovariance, curvature: Array) -> None:
        self._prior, self.curvature = prior, curvature
        widened = rowwise.identity(len(curvature)) + curvature * prior.residual
        determinants = rowwise.determinant(widened)
        if not (determinants.min() > 0 and widened[0, 0].min() > 0):
            raise NotPositiveDefinite
        self._t = rowwise.inverse(widened)
        self._u = rowwise.product(self._t, curvature)
        precision = prior.precision + prior.information(self._u)
        self.log_determinant = float(np.log(determinants).sum())
        self._cholesky, log_determinant = cholesky(self._marginalised(precision))
        self.log_determinant += log_determinant

    def solve(self, vector: Array) -> Array:
        damped = rowwise.apply(self._t, vector)
        return np.asarray(damped - rowwise.apply(self._u, self._fitted(damped)))

    def marginals(self) -> Array:
        residual = self._prior.residual[:, None] * self._t
        return np.asarray(rowwise.sandwich(self._t.swapaxes(0, 1), self._explained) + residual)

    def gradients(self, a: Array, b: Array) -> list[Gradients]:
        # The function is tr(M K) / 2 for M = a bᵀ + b aᵀ - R,
        # where R = U - U Φ A⁻¹ Φᵀ U. So R Φ = U Φ A⁻¹, and Φᵀ R Φ = I - A⁻¹.
        prior, gradients = self._prior, list[Gradients]()
        of_variances = prior.to_weights(a) * prior.to_weights(b)
        of_variances += (self._covariance.diagonal() - 1) / 2
        for i, (latent, span) in enumerate(zip(prior.latents, prior.spans, strict=True)):
            for term, within in enumerate(latent.spans):
                if not (process := latent.processes.get(term)):
                    gradients.append({"variance": of_variances[span][within]})
                    continue
                pair, u = np.array([a[i], b[i]]), self._u[i]
                of_features = pair.T @ (pair[::-1] @ process.features) - self._by_row[1][i, term]
                r_diagonal = u[i] - (u * rowwise.apply(self._explained, u)).sum(axis=0)
                gradients.append(process.pullback(of_features, a[i] * b[i] - r_diagonal / 2))
        return gradients

    def weights(self, a: Array) -> tuple[Array, Array]:
        return self._prior.weight_change(a), self._covariance

    def _marginalised(self, precision: Array) -> Array:
        """The weights' precision with any other unknowns integrated out."""
        return precision

    def _fitted(self, vector: Array) -> Array:
        """Φ A⁻¹ Φᵀ vector."""
        weights = lapack.dpotrs(self._cholesky, self._prior.to_weights(vector))[0]
        return self._prior.from_weights(weights)

    @cached_property
    def _covariance(self) -> Array:
        return symmetric(lapack.dpotri(self._cholesky)[0].T)

    def _loadings_of(self, latent: int) -> tuple[Array, slice]:
        """The rows' loadings on some of the weights, and which those are."""
        return self._prior.features[latent], self._prior.spans[latent]

    @cached_property
    def _explained(self) -> Array:
        return self._by_row[0]

    @cached_property
    def _by_row(self) -> tuple[Array, dict[tuple[int, int], Array]]:
        """Each row's block of Φ A⁻¹ Φᵀ, and the columns of U Φ A⁻¹ for each (latent, GP term).

        Φ A⁻¹ is as large as all the features for each latent, so it is made a few rows at a time.
        """
        prior, explained, n = self._prior, np.empty_like(self._u), self._u.shape[2]
        columns = {
            (i, term): slice(
                span.start + latent.spans[term].start, span.start + latent.spans[term].stop
            )
            for i, (latent, span) in enumerate(zip(prior.latents, prior.spans, strict=True))
            for term in latent.processes
        }
        pulled = {key: np.zeros((n, each.stop - each.start)) for key, each in columns.items()}
        loadings = [self._loadings_of(latent) for latent in range(len(explained))]
        for rows, (j, (features, span)) in product(blocks(n, BLOCK_ROWS), enumerate(loadings)):
            # Without a GP, symmetry spares the later latents' columns.
            with_weights = features[rows] @ self._covariance[span, : None if columns else span.stop]
            for i, (others, theirs) in enumerate(loadings[: j + 1]):
                explained[i, j, rows] = row_dots(with_weights[:, theirs], others[rows])
                explained[j, i, rows] = explained[i, j, rows]
            for key, each in columns.items():
                pulled[key][rows] += self._u[key[0], j, rows, None] * with_weights[:, each]
        return explained, pulled


def _weighted_product(left: Array, weights: Array, right: Array) -> Array:
    """leftᵀ diag(weights) right; at half the cost when that is a matrix times its transpose."""
    halved = left is right and weights.min() >= 0
    total = np.zeros((left.shape[1], right.shape[1]))
    for rows in blocks(len(left), BLOCK_ROWS):
        scaled = left[rows] * (np.sqrt(weights[rows]) if halved else weights[rows])[:, None]
        total += scaled.T @ (scaled if halved else right[rows])
    return total
