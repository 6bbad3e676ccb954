"""The low-rank prior covariance with effects beside it: K = X S Xᵀ + Z C Zᵀ + D.

X holds the features and any dense effects, and Z the effects that fall into blocks. Eliminating
the blocks first (Henderson's equations; Bates et al. 2015) keeps the cost linear in their number.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import lapack, solve_triangular

from poissa.model.arrays import Array
from poissa.model.kernels import Gradients
from poissa.model.terms import Basis, consecutive_spans
from poissa.training.inference.covariance import (
    NotPositiveDefinite,
    cholesky,
    symmetric,
)
from poissa.training.inference.joint import Joint
from poissa.training.inference.layout import Layout
from poissa.training.inference.low_rank import LowRankCovariance, LowRankFactor
from poissa.training.structure.effects import SHAPE, effects_of, without_effects


@dataclass(frozen=True)
class _PriorBlocks:
    """Equal-sized blocks of one effect's prior."""

    entries: Array  # (count, size) in the joint vector
    covariance: Array
    precision: Array
    blocked: bool


class MixedCovariance(LowRankCovariance):
    def __init__(self, layout: Layout, bases: tuple[Basis, ...], x: Array) -> None:
        self.layout, self.effects = layout, [effects_of(basis) for basis in bases]
        super().__init__(tuple(map(without_effects, bases)), x)
        for index in range(layout.count if layout.dense_features.size else 0):
            self.features[index] = np.hstack([self.features[index], layout.dense_features])
        self.spans = consecutive_spans([phi.shape[1] for phi in self.features])
        self.precision = np.eye(len(layout.dense))
        self.block_precision = np.zeros(layout.cell_count)
        self.log_determinant = 0.0
        self.blocks: list[_PriorBlocks] = []
        for entries, covariance, blocked in self._prior_blocks():
            precision, log_determinant = invert(covariance)
            self.log_determinant += log_determinant * len(entries) / len(covariance)
            self.blocks.append(_PriorBlocks(entries, covariance, precision, blocked))
            rows, columns = layout.place[entries][:, :, None], layout.place[entries][:, None]
            if blocked:
                self.block_precision[layout.cell(rows, columns)] = precision
            else:
                self.precision[rows, columns] = precision

    def to_blocked(self, vector: Array) -> Array:
        """Zᵀ vector."""
        return np.asarray(
            sum(z @ vector[index] for index, z in enumerate(self.layout.z_transposed))
        )

    def to_joint(self, vector: Array) -> Array:
        joint = np.empty(self.layout.size)
        joint[self.layout.dense] = self.to_weights(vector)
        joint[self.layout.blocked] = self.to_blocked(vector)
        return joint

    def to_latents(self, dense: Array, blocked: Array) -> Array:
        """X dense + Z blocked."""
        latents = self.from_weights(dense)
        latents[: self.layout.count] += [z @ blocked for z in self.layout.z]
        return latents

    def joint_mean(self, a: Array) -> Array:
        joint = self.to_joint(a)
        for block in self.blocks:
            joint[block.entries] = np.einsum(
                "...ij,...j->...i", block.covariance, joint[block.entries]
            )
        return joint

    def times(self, vector: Array) -> Array:
        joint = self.joint_mean(vector)
        explained = self.to_latents(joint[self.layout.dense], joint[self.layout.blocked])
        return np.asarray(explained + self.residual * vector)

    def factor(self, curvature: Array) -> "MixedFactor":
        return MixedFactor(self, curvature)

    def _prior_blocks(self) -> Iterator[tuple[Array, Array, bool]]:
        for effects, starts in zip(self.effects, self.layout.starts, strict=False):
            for effect, start, blocked in zip(effects, starts, self.layout.is_blocked, strict=True):
                for entries, covariance in zip(effect.blocks, effect.covariances, strict=True):
                    yield start + entries, covariance, blocked


class MixedFactor(LowRankFactor):
    """With T = (I + W D)⁻¹ and U = T W, the blocked effects given the dense ones have covariance
    B = (C⁻¹ + Zᵀ U Z)⁻¹ and regression -G, where G = B Zᵀ U X. The dense ones have precision
    A = S⁻¹ + Xᵀ U (X - Z G)."""

    _prior: MixedCovariance

    def _marginalised(self, precision: Array) -> Array:
        prior, layout = self._prior, self._prior.layout
        self._b = prior.block_precision.copy()
        self.log_determinant += prior.log_determinant
        cross = np.zeros((len(layout.blocked), len(precision)))
        for i, j in product(range(len(self._u)), repeat=2):
            if i < layout.count:
                weighted = self._u[i, j, :, None] * prior.features[j]
                cross[:, prior.spans[j]] += layout.z_transposed[i] @ weighted
            if max(i, j) < layout.count:
                added = (layout.products * self._u[i, j]).ravel()
                self._b += np.bincount(layout.row_cells[i][j].ravel(), added, layout.cell_count)
        for size, _, cells in layout.classes:
            inverse, log_determinant = invert(self._b[cells].reshape(-1, size, size))
            self._b[cells] = inverse.ravel()
            self.log_determinant += log_determinant
        self._g = layout.times(self._b, cross)
        return np.asarray(precision - cross.T @ self._g)

    def _fitted(self, vector: Array) -> Array:
        prior = self._prior
        pull = prior.to_blocked(vector)
        dense = lapack.dpotrs(self._cholesky, prior.to_weights(vector) - pull @ self._g)[0]
        return prior.to_latents(dense, prior.layout.times(self._b, pull) - self._g @ dense)

    def gradients(self, a: Array, b: Array) -> list[Gradients]:
        prior, of_terms, gradients = self._prior, iter(super().gradients(a, b)), []
        of_a, of_b, blocks = prior.to_joint(a), prior.to_joint(b), iter(prior.blocks)
        for latent, effects in zip(prior.latents, prior.effects, strict=True):
            gradients += [next(of_terms) for _ in latent.spans]
            for effect in effects:
                adjoints = [self._adjoint(next(blocks), of_a, of_b) for _ in effect.blocks]
                gradients.append({SHAPE: effect.pullback(adjoints)})
        return gradients

    def weights(self, a: Array) -> tuple[Array, Array]:
        count = self._prior.layout.weight_count
        return self._prior.joint_mean(a)[:count], self._loadings[:count] @ self._loadings[:count].T

    def joint(self, a: Array) -> Joint:
        rest = self._prior.layout.in_joint(self._b)
        return Joint(self._prior.joint_mean(a), self._loadings, rest)

    def draw(self, a: Array, rng: np.random.Generator) -> Array:
        """One draw of the joint vector."""
        layout = self._prior.layout
        joint = self._prior.joint_mean(a) + self._loadings @ rng.standard_normal(len(layout.dense))
        roots = [
            np.linalg.cholesky(self._b[cells].reshape(-1, size, size)).ravel()
            for size, _, cells in layout.classes
        ]
        noise = rng.standard_normal(len(layout.blocked))
        joint[layout.blocked] += layout.times(np.concatenate(roots), noise)
        return np.asarray(joint)

    def _adjoint(self, block: _PriorBlocks, of_a: Array, of_b: Array) -> Array:
        """The blocks of Zᵀ M Z / 2, where Zᵀ R Z = C⁻¹ - C⁻¹ (posterior covariance) C⁻¹."""
        layout, loadings = self._prior.layout, self._loadings[block.entries]
        posterior = loadings @ loadings.mT
        if block.blocked:
            places = layout.place[block.entries]
            posterior += self._b[layout.cell(places[:, :, None], places[:, None])]
        outer = of_a[block.entries][:, :, None] * of_b[block.entries][:, None]
        adjoint = outer + outer.mT - block.precision + block.precision @ posterior @ block.precision
        return np.asarray(adjoint / 2)

    @cached_property
    def _root(self) -> Array:
        """Its product with its transpose is A⁻¹."""
        return np.asarray(
            solve_triangular(self._cholesky, np.eye(len(self._cholesky)), check_finite=False)
        )

    @cached_property
    def _loadings(self) -> Array:
        """The joint vector's posterior covariance is B, and this times its transpose."""
        layout = self._prior.layout
        loadings = np.empty((layout.size, len(layout.dense)))
        loadings[layout.dense], loadings[layout.blocked] = self._root, self._g @ -self._root
        return loadings

    def _loadings_of(self, latent: int) -> tuple[Array, slice]:
        """The latent's rows of X - Z G."""
        prior, features = self._prior, self._prior.features[latent]
        if latent < prior.layout.count:
            adjusted = prior.layout.z[latent] @ -self._g
        else:
            adjusted = np.zeros((len(features), self._g.shape[1]))
        adjusted[:, prior.spans[latent]] += features
        return adjusted, slice(None)

    @cached_property
    def _explained(self) -> Array:
        """Each row's block of the posterior covariance of X w + Z u."""
        layout, explained = self._prior.layout, self._by_row[0].copy()
        for i, j in product(range(layout.count), repeat=2):
            explained[i, j] += (layout.products * self._b[layout.row_cells[i][j]]).sum(axis=0)
        return explained


def invert(matrices: Array) -> tuple[Array, float]:
    """The inverses of positive definite matrices (count, s, s), and the total log determinant."""
    if matrices.shape[1] == 1:
        if not matrices.min() > 0:
            raise NotPositiveDefinite
        return 1 / matrices, float(np.log(matrices).sum())
    if matrices.shape[1] > 24:
        factors, log_determinants = zip(
            *(cholesky(matrix.copy()) for matrix in matrices), strict=True
        )
        inverses = [symmetric(lapack.dpotri(factor)[0].T) for factor in factors]
        return np.array(inverses), sum(log_determinants)
    try:
        diagonals = np.linalg.cholesky(matrices).diagonal(axis1=1, axis2=2)
    except np.linalg.LinAlgError:
        raise NotPositiveDefinite from None
    return np.linalg.inv(matrices), 2 * float(np.log(diagonals).sum())
