"""The exact prior covariance: n × n for each latent, of which only the lower half is computed."""

from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import blas, block_diag, lapack

from poissa.model.arrays import Array, blocks
from poissa.model.kernels import Gradients, Pullback
from poissa.model.terms import JITTER, Basis, Process
from poissa.training.inference import rowwise
from poissa.training.inference.covariance import Covariance, Factor, cholesky, symmetric

_STRIP_ROWS = 64  # a strip of the matrix and its temporaries then stay in cache
_LEAST_CURVATURE = 1e-9


class _LatentMatrix:
    """One latent's K, built in strips of rows that reach just past the diagonal."""

    def __init__(self, basis: Basis, x: Array) -> None:
        self._basis, n = basis, len(x)
        finite = [term.features(x) for term in basis.terms if not isinstance(term, Process)]
        self._features = features = np.hstack(finite)
        self.lower = np.empty((n, n))
        self.strips = list(blocks(n, _STRIP_ROWS))
        self._pullbacks: list[list[Pullback]] = []
        processes = [(t.kernel, x[:, t.inputs]) for t in basis.terms if isinstance(t, Process)]
        for rows in self.strips:
            strip = features[rows] @ features[: rows.stop].T
            self._pullbacks.append([])
            for kernel, inputs in processes:
                value, pullback = kernel.linearise(inputs[rows], inputs[: rows.stop])
                strip += value
                self._pullbacks[-1].append(pullback)
            self.lower[rows, : rows.stop] = strip
        self.lower.flat[:: n + 1] += JITTER

    def gradients(self, adjoints: list[Array]) -> list[Gradients]:
        """Differentiates the sum over strips of adjoint × K."""
        of_finite = np.zeros(self._features.shape[1])
        for rows, adjoint in zip(self.strips, adjoints, strict=True):
            pulled = adjoint @ self._features[: rows.stop]
            of_finite += np.einsum("np,np->p", self._features[rows], pulled)
        gradients, pullbacks = [], zip(*self._pullbacks, strict=True)
        for term in self._basis.terms:
            if isinstance(term, Process):
                pieces = [pull(a) for pull, a in zip(next(pullbacks), adjoints, strict=True)]
                gradients.append({name: sum(p[name] for p in pieces) for name in pieces[0]})
            else:
                gradients.append({"variance": of_finite[: term.width]})
                of_finite = of_finite[term.width :]
        return gradients  # type: ignore[return-value]


class DenseCovariance(Covariance):
    def __init__(self, bases: tuple[Basis, ...], x: Array) -> None:
        self.bases, self.x = bases, x
        self.matrices = [_LatentMatrix(basis, x) for basis in bases]

    def times(self, vector: Array) -> Array:
        pairs = zip(self.matrices, vector, strict=True)
        return np.array([blas.dsymv(1.0, matrix.lower.T, row) for matrix, row in pairs])

    def factor(self, curvature: Array) -> Factor:
        return _DenseFactor(self, curvature)


class _DenseFactor(Factor):
    """With W = V S Vᵀ and signs S, R = V B⁻¹ Vᵀ for B = S + Vᵀ K V (GPML, eq. 3.26, if S = I).

    Cholesky factorises B₊ = I + Vᵀ K V. If E picks the negative signs, B = B₊ - 2 E Eᵀ, and by
    Woodbury B⁻¹ = B₊⁻¹ - 2 G D⁻¹ Gᵀ, with G = B₊⁻¹ E and D = 2 Eᵀ G - I. D is positive definite
    exactly when the posterior is. B's index runs over rows and, within each row, over latents.
    """

    def __init__(self, prior: DenseCovariance, curvature: Array) -> None:
        self._prior, self.curvature = prior, curvature
        self._count, n = count, _ = curvature.shape[1:]
        values, vectors = rowwise.eigen(curvature)
        self._signs = np.where(values < -_LEAST_CURVATURE, -1.0, 1.0)
        self._root = root = vectors * np.sqrt(np.maximum(np.abs(values), _LEAST_CURVATURE))
        b = np.empty((n * count, n * count))
        for rows, i, j in product(prior.matrices[0].strips, range(count), range(count)):
            target = b.reshape(n, count, n, count)[rows, i, : rows.stop, j]
            for latent, matrix in enumerate(prior.matrices):
                scaled = matrix.lower[rows, : rows.stop] * root[latent, i, rows, None]
                if latent:
                    target += scaled * root[latent, j, : rows.stop]
                else:
                    np.multiply(scaled, root[latent, j, : rows.stop], out=target)
        b.flat[:: n * count + 1] += 1
        self._cholesky, self.log_determinant = cholesky(b)

        negative = np.flatnonzero(self._signs.T < 0)
        self._downdate = np.zeros((len(b), len(negative)))  # H, with B⁻¹ = B₊⁻¹ - H Hᵀ
        if len(negative):
            self._downdate[negative, np.arange(len(negative))] = 1
            g = lapack.dpotrs(self._cholesky, self._downdate)[0]
            factor, log_determinant = cholesky(2 * g[negative] - np.eye(len(negative)))
            self._downdate = blas.dtrsm(np.sqrt(2), factor, g, side=1)
            self.log_determinant += log_determinant

    def solve(self, vector: Array) -> Array:
        # (I + W K)⁻¹ = V B⁻¹ S V⁻¹, which needs no product with K.
        scaled = (self._signs * rowwise.apply(self._inverse_root, vector)).T.ravel()
        solved = blas.dtrsv(self._cholesky, blas.dtrsv(self._cholesky, scaled, trans=1))
        if self._downdate.size:
            solved -= self._downdate @ (scaled @ self._downdate)
        return rowwise.apply(self._root, solved.reshape(-1, self._count).T)

    def marginals(self) -> Array:
        # (K⁻¹ + W)⁻¹ = V⁻ᵀ (S - S B⁻¹ S) V⁻¹.
        i, j = np.indices((self._count, self._count, 1))[:2]
        start = np.arange(0, len(self._inverse), self._count)
        diagonal = self._inverse[start + np.maximum(i, j), start + np.minimum(i, j)]
        inner = self._signs * (rowwise.identity(self._count) - self._signs[:, None] * diagonal)
        return rowwise.sandwich(self._inverse_root.swapaxes(0, 1), inner)

    def gradients(self, a: Array, b: Array) -> list[Gradients]:
        count, gradients = self._count, []
        for latent, matrix in enumerate(self._prior.matrices):
            left, right = np.array([a[latent], b[latent]]).T, np.array([b[latent], a[latent]])
            root, adjoints = self._root[latent], []
            for rows in matrix.strips:
                strip = self._inverse[rows.start * count : rows.stop * count, : rows.stop * count]
                strip[:, rows.start * count :] = symmetric(strip[:, rows.start * count :])
                adjoint = left[rows] @ right[:, : rows.stop]
                for i, j in product(range(count), repeat=2):
                    scaled = strip[i::count, j::count] * root[i, rows, None]
                    scaled *= root[j, : rows.stop]
                    adjoint -= scaled
                # The rest of the strip also stands for its mirror image above the diagonal.
                adjoint[:, rows] /= 2
                adjoints.append(adjoint)
            gradients += matrix.gradients(adjoints)
        return gradients

    def weights(self, a: Array) -> tuple[Array, Array]:
        # The weights have covariance Φ with the latents: mean Φᵀ a and covariance I - Φᵀ R Φ.
        features = block_diag(*(basis.features(self._prior.x)[0] for basis in self._prior.bases))
        width = features.shape[1]
        by_latent = features.reshape(self._count, -1, width)
        scaled = np.einsum("lin,lnp->nip", self._root, by_latent).reshape(-1, width)
        whitened, restored = (
            blas.dtrsm(1.0, self._cholesky, scaled, trans_a=1),
            self._downdate.T @ scaled,
        )
        return a.ravel() @ features, np.eye(width) - whitened.T @ whitened + restored.T @ restored

    @cached_property
    def _inverse_root(self) -> Array:
        return rowwise.inverse(self._root)

    @cached_property
    def _inverse(self) -> Array:
        """The lower triangle of B⁻¹."""
        inverse = lapack.dpotri(self._cholesky)[0]
        if self._downdate.size:
            inverse = blas.dsyrk(-1.0, self._downdate, 1.0, inverse, overwrite_c=True)
        return np.asarray(inverse.T)
