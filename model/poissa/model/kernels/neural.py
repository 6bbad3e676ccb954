"""The neural-network kernel (GPML, eq. 4.29)."""

from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array, row_dots
from poissa.model.kernels.base import Gradients, Kernel, Pullback
from poissa.model.stored import stored


@stored("neural")
@dataclass(frozen=True, eq=False)
class NeuralNetwork(Kernel):
    """k = (2/π) asin(u(x) · u(z)); u = v / √(1 + |v|²); v = √(2 [bias, weight]) [1, x]."""

    bias: Array
    weight: Array

    per_input = ("weight",)
    shared = ("bias",)

    def linearise(self, x: Array, z: Array) -> tuple[Array, Pullback]:
        left, right = self._embed(x), self._embed(z)
        sine = left @ right.T

        def pullback(adjoint: Array) -> Gradients:
            weighted = adjoint * _slope(sine)
            cross = np.einsum("nd,nd->d", left, weighted @ right)
            weighted *= sine
            squares = weighted.sum(axis=1) @ left**2 + weighted.sum(axis=0) @ right**2
            return _named(cross - squares / 2)

        return _covariance(sine), pullback

    def linearise_diagonal(self, x: Array) -> tuple[Array, Pullback]:
        unit = self._embed(x)
        sine = row_dots(unit, unit)
        return _covariance(sine), lambda a: _named((a * _slope(sine) * (1 - sine)) @ unit**2)

    def paired(self, x: Array, z: Array) -> Array:
        return _covariance(row_dots(self._embed(x), self._embed(z)))

    def _embed(self, x: Array) -> Array:
        v = np.column_stack([np.ones(len(x)), x]) * np.sqrt(2 * np.append(self.bias, self.weight))
        return np.asarray(v / np.sqrt(1 + row_dots(v, v))[:, None])


def _covariance(sine: Array) -> Array:
    return np.asarray(2 / np.pi * np.arcsin(sine))


def _slope(sine: Array) -> Array:
    return np.asarray(2 / np.pi / np.sqrt(1 - sine * sine))


def _named(gradient: Array) -> Gradients:
    return {"bias": gradient[:1], "weight": gradient[1:]}
