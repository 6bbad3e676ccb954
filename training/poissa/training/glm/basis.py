"""Uncorrelated columns that span the model matrix, so that fitting is blind to units."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from poissa.model.arrays import Array

_UNEXPLAINED = 1e-11  # a column with less of its variance left than this adds nothing


@dataclass(frozen=True)
class OrthonormalBasis:
    """Column 0 is the intercept, here and in the model matrix that the positions refer to."""

    columns: Array  # (rank, n), each with mean square 1
    to_original: Array  # (p, rank) weights on the columns to coefficients in original units
    sd: Array  # (p,) standard deviations, and 1 for the intercept
    constant: Array  # (p,) mask
    collinear: Array  # (p,) mask of all that take part in a linear dependence

    @property
    def rank(self) -> int:
        return len(self.columns)


def orthonormal_basis(x: Array) -> OrthonormalBasis:
    """From x (p - 1, n), which lacks the intercept."""
    n = x.shape[1]
    mean = x.mean(axis=1)
    centred = x - mean[:, None]
    covariance = centred @ centred.T / n
    constant = x.min(axis=1) == x.max(axis=1)
    sd = np.where(constant, 1.0, np.sqrt(covariance.diagonal()))
    correlation = covariance / np.outer(sd, sd)

    # Cholesky in the columns' order, skipping each one that the earlier ones explain.
    kept: list[int] = []
    factor, collinear = np.zeros_like(correlation), np.zeros(len(x), dtype=bool)
    for index in np.flatnonzero(~constant).tolist():
        left = correlation[:, index] - factor @ factor[index]
        if left[index] > _UNEXPLAINED:
            factor[:, index] = left / np.sqrt(left[index])
            kept.append(index)
        else:
            weights = solve_triangular(factor[np.ix_(kept, kept)].T, factor[index, kept])
            collinear[kept] |= np.abs(weights) > 1e-5
            collinear[index] = True

    whiten = np.zeros((len(kept), len(x)))
    whiten[:, kept] = solve_triangular(factor[np.ix_(kept, kept)], np.eye(len(kept)), lower=True)
    whiten /= sd
    columns = np.ones((len(kept) + 1, n))
    np.matmul(whiten, centred, out=columns[1:])
    to_original = np.zeros((len(x) + 1, len(kept) + 1))
    to_original[0, 0], to_original[0, 1:], to_original[1:, 1:] = 1, -whiten @ mean, whiten.T
    return OrthonormalBasis(
        columns, to_original, np.r_[1.0, sd], np.r_[False, constant], np.r_[False, collinear]
    )
