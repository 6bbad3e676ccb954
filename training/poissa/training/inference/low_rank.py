"""The prior covariance as features and independent residuals: K = Φ S Φᵀ + D, linear in n.

For finite terms this is exact. For a GP it is FITC (Snelson and Ghahramani 2006) on its points.
S is the weights' prior covariance: the identity, or the posterior from earlier rows.
"""

from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import lapack

from poissa.model.arrays import Array, blocks, row_dots
from poissa.model.kernels import Gradients
from poissa.model.terms import JITTER, Basis, Process, consecutive_spans
from poissa.training.inference import rowwise
from poissa.training.inference.covariance import (
    Covariance,
    Factor,
    NotPositiveDefinite,
    cholesky,
    symmetric,
)

_BLOCK_ROWS = 600  # a block of features and its temporaries then stay in cache


class _LatentFeatures:
    """One latent's Φ and D, with what it takes to differentiate them."""

    def __init__(self, basis: Basis, x: Array) -> None:
        self._basis = basis
        self.features, self.residual = np.empty((len(x), basis.width)), np.full(len(x), JITTER)
        self._pullbacks = {}
        for at, (term, span) in enumerate(zip(basis.terms, basis.spans, strict=True)):
            for rows in blocks(len(x), _BLOCK_ROWS):
                if not isinstance(term, Process):
                    self.features[rows, span] = term.features(x[rows])
                    continue
                inputs = x[rows].take(term.inputs, axis=1)
                cross, of_cross = term.kernel.linearise(inputs, term.points)
                variance, of_variance = term.kernel.linearise_diagonal(inputs)
                self.features[rows, span] = own = cross @ term.whitening
                self.residual[rows] += np.maximum(variance - row_dots(own, own), 0)
                self._pullbacks[at, rows.start] = of_cross, of_variance

    def gradients(self, pulled: Array, diagonal: Array) -> list[Gradients]:
        """Differentiates tr(M K) / 2, given M Φ and the diagonal of M."""
        gradients: list[Gradients] = []
        for at, (term, span) in enumerate(zip(self._basis.terms, self._basis.spans, strict=True)):
            features = self.features[:, span]
            if not isinstance(term, Process):
                gradients.append({"variance": np.einsum("np,np->p", features, pulled[:, span]) / 2})
                continue
            pieces, at_points = [], np.zeros((term.width, term.width))
            for rows in blocks(len(features), _BLOCK_ROWS):
                of_cross, of_variance = self._pullbacks[at, rows.start]
                # The diagonal of K is exact, whatever the features are.
                adjoint = pulled[rows, span] - diagonal[rows, None] * features[rows]
                pieces += [of_cross(adjoint @ term.whitening.T), of_variance(diagonal[rows] / 2)]
                at_points += features[rows].T @ adjoint
            of_points = term.kernel.linearise(term.points, term.points)[1]
            total = of_points(term.whitening @ (at_points / -2) @ term.whitening.T)
            for piece in pieces:
                for name, gradient in piece.items():
                    total[name] += gradient
            gradients.append(total)
        return gradients


class LowRankCovariance(Covariance):
    def __init__(self, bases: tuple[Basis, ...], x: Array, earlier: Array | None = None) -> None:
        self.latents = [_LatentFeatures(basis, x) for basis in bases]
        self.features = [latent.features for latent in self.latents]
        self.residual = np.array([latent.residual for latent in self.latents])
        self.spans = consecutive_spans([basis.width for basis in bases])
        self._earlier = earlier
        self.precision = np.eye(self.spans[-1].stop) if earlier is None else np.linalg.inv(earlier)

    def to_weights(self, vector: Array) -> Array:
        """Φᵀ vector."""
        return np.concatenate([v @ own for own, v in zip(self.features, vector, strict=True)])

    def from_weights(self, weights: Array) -> Array:
        """Φ weights."""
        return np.array(
            [own @ weights[s] for own, s in zip(self.features, self.spans, strict=True)]
        )

    def weight_change(self, a: Array) -> Array:
        """S Φᵀ a."""
        return self.to_weights(a) if self._earlier is None else self._earlier @ self.to_weights(a)

    def times(self, vector: Array) -> Array:
        return np.asarray(self.from_weights(self.weight_change(vector)) + self.residual * vector)

    def factor(self, curvature: Array) -> Factor:
        return _LowRankFactor(self, curvature)


class _LowRankFactor(Factor):
    """With T = (I + W D)⁻¹ and U = T W, the weights' posterior precision is A = S⁻¹ + Φᵀ U Φ."""

    def __init__(self, prior: LowRankCovariance, curvature: Array) -> None:
        self._prior, self.curvature = prior, curvature
        self._pairs = list(product(range(len(curvature)), repeat=2))
        widened = rowwise.identity(len(curvature)) + curvature * prior.residual
        determinants = rowwise.determinant(widened)
        if not (determinants.min() > 0 and widened[0, 0].min() > 0):
            raise NotPositiveDefinite
        self._t = rowwise.inverse(widened)
        self._u = rowwise.product(self._t, curvature)
        precision = prior.precision.copy()
        for i, j in self._pairs:
            if i >= j:
                block = _weighted_product(prior.features[i], self._u[i, j], prior.features[j])
                precision[prior.spans[i], prior.spans[j]] += block
        self._cholesky, log_determinant = cholesky(precision)
        self.log_determinant = log_determinant + float(np.log(determinants).sum())

    def solve(self, vector: Array) -> Array:
        damped = rowwise.apply(self._t, vector)
        weights = lapack.dpotrs(self._cholesky, self._prior.to_weights(damped))[0]
        return np.asarray(damped - rowwise.apply(self._u, self._prior.from_weights(weights)))

    def marginals(self) -> Array:
        own = self._prior.residual[:, None] * self._t
        return np.asarray(rowwise.sandwich(self._t.swapaxes(0, 1), self._explained) + own)

    def gradients(self, a: Array, b: Array) -> list[Gradients]:
        # M = a bᵀ + b aᵀ - R, where R = U - U Φ A⁻¹ Φᵀ U and so R Φ = U Φ A⁻¹.
        prior, gradients = self._prior, []
        r_diagonal = self._u - rowwise.sandwich(self._u, self._explained)
        for i, (latent, span) in enumerate(zip(prior.latents, prior.spans, strict=True)):
            pair = np.array([a[i], b[i]])
            pulled = pair.T @ (pair[::-1] @ latent.features)
            for j, spread in enumerate(self._spread):
                for rows in blocks(len(pulled), _BLOCK_ROWS):
                    pulled[rows] -= self._u[i, j, rows, None] * spread[rows, span]
            gradients += latent.gradients(pulled, 2 * a[i] * b[i] - r_diagonal[i, i])
        return gradients

    def weights(self, a: Array) -> tuple[Array, Array]:
        return self._prior.weight_change(a), self._covariance

    @cached_property
    def _covariance(self) -> Array:
        return symmetric(lapack.dpotri(self._cholesky)[0].T)

    @cached_property
    def _spread(self) -> list[Array]:
        """Each latent's rows of Φ A⁻¹."""
        pairs = zip(self._prior.features, self._prior.spans, strict=True)
        return [features @ self._covariance[span] for features, span in pairs]

    @cached_property
    def _explained(self) -> Array:
        """Each row's block of Φ A⁻¹ Φᵀ."""
        prior, explained = self._prior, np.empty_like(self._u)
        for i, j in self._pairs:
            explained[i, j] = row_dots(self._spread[i][:, prior.spans[j]], prior.features[j])
        return explained


def _weighted_product(left: Array, weights: Array, right: Array) -> Array:
    """leftᵀ diag(weights) right; at half the cost when that is a matrix times its transpose."""
    halved = left is right and weights.min() >= 0
    total = np.zeros((left.shape[1], right.shape[1]))
    for rows in blocks(len(left), _BLOCK_ROWS):
        scaled = left[rows] * (np.sqrt(weights[rows]) if halved else weights[rows])[:, None]
        total += scaled.T @ (scaled if halved else right[rows])
    return total
