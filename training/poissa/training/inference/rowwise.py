"""Linear algebra on one small matrix for each row: arrays of shape (L, L, n)."""

import numpy as np

from poissa.model.arrays import Array


def identity(count: int) -> Array:
    return np.eye(count)[..., None]


def apply(matrices: Array, vectors: Array) -> Array:
    if len(matrices) == 1:
        return np.asarray(matrices[0] * vectors)
    return np.asarray(np.einsum("abn,bn->an", matrices, vectors))


def product(left: Array, right: Array) -> Array:
    if len(left) == 1:
        return np.asarray(left * right)
    return np.asarray(np.einsum("abn,bcn->acn", left, right))


def sandwich(bread: Array, filling: Array) -> Array:
    """B F Bᵀ."""
    return product(product(bread, filling), bread.swapaxes(0, 1))


def determinant(matrices: Array) -> Array:
    if len(matrices) == 1:
        return np.asarray(matrices[0, 0])
    if len(matrices) == 2:
        return np.asarray(matrices[0, 0] * matrices[1, 1] - matrices[0, 1] * matrices[1, 0])
    if len(matrices) == 3:
        return np.asarray((matrices[0] * np.cross(matrices[1], matrices[2], axis=0)).sum(axis=0))
    return np.asarray(np.linalg.det(matrices.transpose(2, 0, 1)))


def inverse(matrices: Array) -> Array:
    if len(matrices) == 1:
        return 1 / matrices
    if len(matrices) == 2:
        (a, b), (c, d) = matrices
        return np.asarray(np.array([[d, -b], [-c, a]]) / determinant(matrices))
    if len(matrices) == 3:
        cofactors = np.cross(matrices[[1, 2, 0]], matrices[[2, 0, 1]], axis=1)
        return np.asarray(cofactors.swapaxes(0, 1) / (matrices[0] * cofactors[0]).sum(axis=0))
    return np.linalg.inv(matrices.transpose(2, 0, 1)).transpose(1, 2, 0)


def eigen(symmetric: Array) -> tuple[Array, Array]:
    """(L, n) eigenvalues, and (L, L, n) eigenvectors in columns."""
    if len(symmetric) == 1:
        return symmetric[0], np.ones_like(symmetric)
    values, vectors = np.linalg.eigh(symmetric.transpose(2, 0, 1))
    return values.T, vectors.transpose(1, 2, 0)


def temper(symmetric: Array, share: float) -> Array:
    """The matrices with each negative eigenvalue multiplied by `share`."""
    values, vectors = eigen(symmetric)
    return product(vectors * np.where(values < 0, share * values, values), vectors.swapaxes(0, 1))


def temper_pullback(symmetric: Array, share: float, adjoint: Array) -> Array:
    """The gradient of sum(adjoint × temper(symmetric)), by the Daleckii-Krein formula."""
    values, vectors = eigen(symmetric)
    slopes = np.where(values < 0, share, 1.0)
    rise, run = (slopes * values)[:, None] - slopes * values, values[:, None] - values
    divided = np.where(slopes[:, None] == slopes, slopes, rise / np.where(run == 0, 1, run))
    return sandwich(vectors, divided * sandwich(vectors.swapaxes(0, 1), adjoint))
