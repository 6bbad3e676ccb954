"""Each term as a function of independent N(0, 1) variables z, with its derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from scipy.linalg import blas

from poissa.model.arrays import Array
from poissa.model.kernels import Gradients
from poissa.model.terms import JITTER, FiniteTerm, Process, Term
from poissa.training.inference.features import FitcFeatures, lower_half
from poissa.training.structure.effects import SHAPE, Effect, RandomEffect

T = TypeVar("T", bound=Term)
# From the gradient in the term's (n,) values to those in z and in its log hyperparameters.
Backward: TypeAlias = Callable[[Array], tuple[Array, Gradients]]


class Noncentred(ABC, Generic[T]):
    size: int  # of z

    @abstractmethod
    def values(self, term: T, z: Array) -> tuple[Array, Backward]:
        """The term's value at each row."""

    def entries(self, term: T, z: Array) -> Array:
        """Its part of the joint vector of weights and effects."""
        return z[: term.width]

    def log_scales(self, term: T) -> Array:
        """The log of the sd that multiplies each z, where there is one."""
        return np.zeros(self.size)

    def information(self, term: T, curvature: Array) -> Array:
        """What the rows add to the prior precision of each such z."""
        return np.zeros(self.size)


class _Finite(Noncentred[FiniteTerm]):
    def __init__(self, term: FiniteTerm, x: Array) -> None:
        self.size, self._functions = term.width, term.functions(x)

    def values(self, term: FiniteTerm, z: Array) -> tuple[Array, Backward]:
        sd = np.sqrt(term.variance)

        def backward(gradient: Array) -> tuple[Array, Gradients]:
            of_z = sd * (gradient @ self._functions)
            return of_z, {"variance": of_z * z / 2}

        return self._functions @ (sd * z), backward

    def log_scales(self, term: FiniteTerm) -> Array:
        return np.asarray(np.log(term.variance) / 2)

    def information(self, term: FiniteTerm, curvature: Array) -> Array:
        return np.asarray(term.variance * (curvature @ self._functions**2))


class _GaussianProcess(Noncentred[Process]):
    """Its first z are the stored weights."""

    def __init__(self, x: Array, size: int) -> None:
        self._x, self.size = x, size

    def log_scales(self, term: Process) -> Array:
        return np.full(self.size, np.log(getattr(term.kernel, "magnitude", 1.0)) / 2)

    def information(self, term: Process, curvature: Array) -> Array:
        return np.pad(curvature @ term.features(self._x) ** 2, (0, self.size - term.width))


class _ExactProcess(_GaussianProcess):
    """The points come first in one Cholesky factor with the rows."""

    def __init__(self, term: Process, x: Array) -> None:
        self._inputs = np.vstack([term.points, x[:, term.inputs]])
        super().__init__(x, len(self._inputs))

    def values(self, term: Process, z: Array) -> tuple[Array, Backward]:
        covariance, pullback = term.kernel.linearise(self._inputs, self._inputs)
        root = np.linalg.cholesky(covariance + JITTER * np.eye(self.size))

        def backward(gradient: Array) -> tuple[Array, Gradients]:
            of_z = gradient @ root[term.width :]
            return of_z, pullback(_through_cholesky(root, of_z[:, None] * z))

        return root[term.width :] @ z, backward


class _SparseProcess(_GaussianProcess):
    """FITC: the weights, and then each row's own residual."""

    def __init__(self, term: Process, x: Array) -> None:
        super().__init__(x, term.width + len(x))

    def values(self, term: Process, z: Array) -> tuple[Array, Backward]:
        fitc = FitcFeatures(term, self._x, np.empty((len(self._x), term.width)))
        weights, residuals, sd = z[: term.width], z[term.width :], np.sqrt(fitc.residual + JITTER)

        def backward(gradient: Array) -> tuple[Array, Gradients]:
            of_theta = fitc.pullback(gradient[:, None] * weights, gradient * residuals / (2 * sd))
            return np.concatenate([gradient @ fitc.features, gradient * sd]), of_theta

        return fitc.features @ weights + sd * residuals, backward


class _Effects(Noncentred[Effect]):
    def __init__(self, term: Effect) -> None:
        self.size = term.size

    def values(self, term: Effect, z: Array) -> tuple[Array, Backward]:
        roots = [np.linalg.cholesky(covariance) for covariance in term.covariances]

        def backward(gradient: Array) -> tuple[Array, Gradients]:
            of_u = np.bincount(term.columns.ravel(), (term.values * gradient).ravel(), self.size)
            of_z, adjoints = np.empty(self.size), []
            for block, root in zip(term.blocks, roots, strict=True):
                of_z[block] = pulled = _times(root.mT, of_u[block])
                if len(root) == 1:
                    adjoints.append(_through_cholesky(root[0], pulled.T @ z[block])[None])
                else:
                    inner = lower_half(pulled[:, :, None] * z[block][:, None])
                    inverse = np.linalg.inv(root)
                    adjoints.append(inverse.mT @ inner @ inverse)
            return of_z, {SHAPE: term.pullback(adjoints)}

        return (term.values * self._effects(term, roots, z)[term.columns]).sum(axis=0), backward

    def entries(self, term: Effect, z: Array) -> Array:
        return self._effects(
            term, [np.linalg.cholesky(covariance) for covariance in term.covariances], z
        )

    def log_scales(self, term: Effect) -> Array:
        return np.resize(term.theta[: len(term.units)], self.size)

    def information(self, term: Effect, curvature: Array) -> Array:
        if not isinstance(term, RandomEffect):
            return np.zeros(self.size)
        each = ((term.root.lower.T @ term.values) ** 2 * curvature).ravel()
        return np.bincount(term.columns.ravel(), each, self.size)

    def _effects(self, term: Effect, roots: list[Array], z: Array) -> Array:
        effects = np.empty(self.size)
        for block, root in zip(term.blocks, roots, strict=True):
            effects[block] = _times(root, z[block])
        return effects


def noncentred(term: Term, x: Array, exact: bool) -> Noncentred[Term]:
    if isinstance(term, Process):
        return (_ExactProcess if exact else _SparseProcess)(term, x)  # type: ignore[return-value]
    return _Effects(term) if isinstance(term, Effect) else _Finite(term, x)  # type: ignore[return-value, arg-type]


def _times(matrices: Array, vectors: Array) -> Array:
    if len(matrices) == 1:
        return np.asarray(vectors @ matrices[0].T)
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _through_cholesky(root: Array, pulled: Array) -> Array:
    """The adjoint of L Lᵀ, given Lᵀ times the adjoint of L (Murray 2016)."""
    upper = root.T
    left = blas.dtrsm(1.0, upper, lower_half(pulled))
    return np.asarray(blas.dtrsm(1.0, upper, left, side=1, trans_a=1, overwrite_b=True))
