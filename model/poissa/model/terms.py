"""The terms that add up to a latent function. A priori, every feature's weight is N(0, 1)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
from scipy.linalg import lapack

from poissa.model.arrays import Array, row_dots
from poissa.model.kernels import Kernel
from poissa.model.stored import stored

JITTER = 1e-6

# A function's input (-1 for none), then all else that defines it. Equal ones are the same function.
Identity: TypeAlias = tuple[int, Hashable]


class Term(ABC):
    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def features(self, x: Array) -> Array:
        """(n, width) features of the (n, d) inputs."""

    @abstractmethod
    def with_hyperparameters(self, values: dict[str, Array]) -> Self: ...

    def residual(self, x: Array, features: Array) -> Array | float:
        """The prior variance at each row that the features leave out."""
        return 0.0

    @property
    def identities(self) -> list[Identity] | None:
        """What each function is, if none depends on more than one input."""
        return None


@dataclass(frozen=True, eq=False)
class FiniteTerm(Term):
    """Fixed functions of the inputs, each with a coefficient of its own prior variance."""

    variance: Array

    @abstractmethod
    def functions(self, x: Array) -> Array: ...

    @property
    def width(self) -> int:
        return len(self.variance)

    def features(self, x: Array) -> Array:
        return np.asarray(self.functions(x) * self._sd)

    @cached_property
    def _sd(self) -> Array:
        return np.asarray(np.sqrt(self.variance))

    def with_hyperparameters(self, values: dict[str, Array]) -> Self:
        return replace(self, variance=values.get("variance", self.variance))


@stored("constant")
class Constant(FiniteTerm):
    def functions(self, x: Array) -> Array:
        return np.ones((len(x), 1))

    @property
    def identities(self) -> list[Identity]:
        return [(-1, Constant)]


@stored("linear")
@dataclass(frozen=True, eq=False)
class Linear(FiniteTerm):
    inputs: Array

    def functions(self, x: Array) -> Array:
        return x.take(self.inputs, axis=1)

    @property
    def identities(self) -> list[Identity] | None:
        return [(each, Linear) for each in self.inputs.tolist()]


@stored("rotated-linear")
@dataclass(frozen=True, eq=False)
class RotatedLinear(Linear):
    """Combinations of the inputs, for a prior that correlates their coefficients."""

    rotation: Array

    def functions(self, x: Array) -> Array:
        return np.asarray(super().functions(x) @ self.rotation)

    @property
    def identities(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Curved(FiniteTerm):
    """For each input, what a curve adds to a straight line; flat beyond low and high."""

    inputs: Array
    low: Array
    high: Array

    @abstractmethod
    def at(self, position: Array, count: int) -> Array:
        """(m, count) functions at m positions in [0, 1]."""

    def functions(self, x: Array) -> Array:
        position = ((x.take(self.inputs, axis=1) - self.low) / (self.high - self.low)).clip(0, 1)
        return self.at(position.ravel(), self.width // len(self.inputs)).reshape(len(x), self.width)

    @cached_property
    def identities(self) -> list[Identity]:
        count = self.width // len(self.inputs)
        return [
            (each, (type(self), low, high, count, order))
            for each, low, high in zip(self.inputs.tolist(), self.low, self.high, strict=True)
            for order in range(count)
        ]


@stored("polynomial")
class Polynomial(Curved):
    """Legendre polynomials from degree 2, with prior sds that fall as 1 / degree."""

    def at(self, position: Array, count: int) -> Array:
        degree = np.arange(2, count + 2)
        values = np.polynomial.legendre.legvander(2 * position - 1, count + 1)[:, 2:]
        return np.asarray(values * np.sqrt(2 * degree + 1) / degree)


@stored("spline")
class Spline(Curved):
    """A cubic smoothing spline on even knots."""

    def at(self, position: Array, count: int) -> Array:
        knots, whitening = _spline_knots(count)
        return np.asarray(_spline_kernel(position, knots) @ whitening)


def _spline_kernel(position: Array, knots: Array) -> Array:
    """k2(u) k2(v) - k4(|u - v|) on [0, 1], times 24 (Wahba 1990, section 10.2)."""
    bend = np.abs(position - knots[:, None])
    bend *= 1 - bend
    bend *= bend
    quadratic = (6 * (knots[:, None] - 0.5) ** 2 - 0.5) * ((position - 0.5) ** 2 - 1 / 12)
    quadratic -= bend
    quadratic += 1 / 30
    return np.asarray(quadratic.T)


@cache
def _spline_knots(count: int) -> tuple[Array, Array]:
    """Even knots, and the map that gives their functions a prior variance near 1."""
    knots = (np.arange(count) + 0.5) / count
    among_knots = _spline_kernel(knots, knots)
    return knots, np.linalg.inv(np.linalg.cholesky(among_knots * among_knots.diagonal().mean())).T


@stored("rank-curve")
@dataclass(frozen=True, eq=False)
class RankCurve(FiniteTerm):
    """For each input, cos(π k u) / k for k = 1, 2, ..., where u is roughly its rank from 0 to 1.

    A curve can then bend wherever people are many, such as just above a heap at zero. It is flat
    beyond the outer knots.
    """

    inputs: Array
    knots: tuple[Array, ...]  # for each input, ascending; each is the mean of ten people or more
    ranks: tuple[Array, ...]  # u at the knots

    def functions(self, x: Array) -> Array:
        low, high, shift, knots, cosines = self._end_to_end
        values = np.minimum(np.maximum(x.take(self.inputs, axis=1), low), high) + shift
        # cos(k a) is Chebyshev's polynomial in cos(a), which is interpolated between knots.
        polynomials = _chebyshev(self.width // len(self.inputs))
        powers = np.empty((len(polynomials), values.size))
        powers[0], powers[1] = 1.0, np.interp(values.ravel(), knots, cosines)
        for lower, higher in pairwise(powers[1:]):
            np.multiply(lower, powers[1], out=higher)
        return np.asarray((powers.T @ polynomials).reshape(len(x), self.width))

    @cached_property
    def identities(self) -> list[Identity]:
        return [
            (each, (knots.tobytes(), ranks.tobytes(), order))
            for each, knots, ranks in zip(self.inputs.tolist(), self.knots, self.ranks, strict=True)
            for order in range(self.width // len(self.inputs))
        ]

    @cached_property
    def _end_to_end(self) -> tuple[Array, ...]:
        """The inputs' knots shifted onto one axis, so that one interpolation serves them all."""
        low, high = np.array([(knots[0], knots[-1]) for knots in self.knots]).T
        shift = np.cumsum(high - low + 1) - high
        knots = np.concatenate([each + by for each, by in zip(self.knots, shift, strict=True)])
        return low, high, shift, knots, np.cos(np.pi * np.concatenate(self.ranks))


@cache
def _chebyshev(count: int) -> Array:
    """(count + 1, count) the coefficients of T_k / k for k = 1 .. count, from the lowest power."""
    table = np.zeros((count + 1, count))
    for order in range(1, count + 1):
        table[: order + 1, order - 1] = np.polynomial.chebyshev.cheb2poly([0] * order + [1 / order])
    return table


@stored("process")
@dataclass(frozen=True, eq=False)
class Process(Term):
    """A Gaussian process through its values at inducing points, which are no one's answers."""

    inputs: Array
    kernel: Kernel
    points: Array  # (m, inputs); each is the mean of at least ten people

    @property
    def width(self) -> int:
        return len(self.points)

    @cached_property
    def whitening(self) -> Array:
        """L⁻ᵀ, where L Lᵀ is the prior covariance at the inducing points."""
        covariance = self.kernel.linearise(self.points, self.points)[0]
        factor = np.linalg.cholesky(covariance + JITTER * np.eye(self.width))
        return np.ascontiguousarray(lapack.dtrtri(factor, lower=True)[0].T)

    def features(self, x: Array) -> Array:
        return np.asarray(self.covariances(x) @ self.whitening)

    def covariances(self, x: Array) -> Array:
        """(n, width) with the inducing points."""
        return self._against_points(x.take(self.inputs, axis=1))

    @cached_property
    def _against_points(self) -> Callable[[Array], Array]:
        return self.kernel.against(self.points)

    def with_hyperparameters(self, values: dict[str, Array]) -> Self:
        return replace(self, kernel=replace(self.kernel, **values))  # type: ignore[type-var]

    def residual(self, x: Array, features: Array) -> Array:
        return np.asarray(np.maximum(self.prior(x) - row_dots(features, features), 0.0))

    def prior(self, x: Array, z: Array | None = None) -> Array:
        """The prior variance at each row of x or, given z, its covariance with that row of z."""
        if z is None:
            return self.kernel.linearise_diagonal(x.take(self.inputs, axis=1))[0]
        return self.kernel.paired(x.take(self.inputs, axis=1), z.take(self.inputs, axis=1))


@stored("interactions")
@dataclass(frozen=True, eq=False)
class Interactions(FiniteTerm):
    """A Gaussian process with a fixed kernel, cut down to what its inducing points can express.

    This is the subset of regressors (GPML, section 8.3.1). Only its variance is learned, which
    makes it far cheaper to fit than a `Process`.
    """

    process: Process

    def functions(self, x: Array) -> Array:
        return self.process.features(x)


@stored("basis")
@dataclass(frozen=True, eq=False)
class Basis:
    """The terms of one latent function."""

    terms: tuple[Term, ...]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each term's features lie."""
        return consecutive_spans([term.width for term in self.terms])

    @property
    def width(self) -> int:
        return self.spans[-1].stop  # type: ignore[no-any-return]

    def features(self, x: Array) -> tuple[Array, Array]:
        """(n, width) features, and the (n,) prior variance that they leave out."""
        features, residual = np.empty((len(x), self.width)), np.zeros(len(x))
        for term, span in zip(self.terms, self.spans, strict=True):
            features[:, span] = phi = term.features(x)
            if not isinstance(term, FiniteTerm):
                residual += term.residual(x, phi)
        return features, residual


def consecutive_spans(widths: list[int]) -> list[slice]:
    ends = np.cumsum(widths, dtype=int).tolist()
    return [slice(end - width, end) for width, end in zip(widths, ends, strict=True)]
