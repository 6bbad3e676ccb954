"""Terms Z u during a fit: Z is sparse and fixed, and u is Gaussian in independent blocks."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import expit

from poissa.model.arrays import Array
from poissa.model.groups import NO_INPUT, GroupEffect
from poissa.model.terms import Basis, Term
from poissa.reprs import brief_repr
from poissa.training.priors.covariance import CovarianceRoot

SHAPE = "shape"  # the name of an effect's one block of hyperparameters
MAX_LINKED = 3000  # effects that may depend on each other: a dense matrix must hold them
_APART = 1e-9  # of the variance: keeps the errors of nearly equal places from being singular


@brief_repr
@dataclass(frozen=True, eq=False)
class Effect(Term):
    """It has no features: it is tied to the training rows, and is never stored as it is."""

    name: str
    theta: Array
    units: Array  # (q,) turn each sd into the table's units
    columns: Array  # (q, n) the entries of u that each row takes
    values: Array  # (q, n) and their multipliers
    blocks: tuple[Array, ...]  # each (count, size): entries of u, a row for each block

    @property
    def width(self) -> int:
        return 0

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)

    def features(self, x: Array) -> Array:
        return x[:, :0]

    def with_hyperparameters(self, values: dict[str, Array]) -> Self:
        return replace(self, theta=np.log(values[SHAPE]))

    @property
    @abstractmethod
    def covariances(self) -> list[Array]:
        """For each of `blocks`: (count, size, size), or (1, size, size) if all are the same."""

    @abstractmethod
    def pullback(self, adjoints: list[Array]) -> Array:
        """The gradient in θ of sum(adjoints × covariances), for symmetric adjoints."""

    @abstractmethod
    def figures(self) -> dict[tuple[str, str], float]:
        """By name and kind, "size" or "correlation": θ as users know it."""

    @abstractmethod
    def unnamed(self) -> GroupEffect:
        """The stored term of a record about whose effect nothing is known."""


@dataclass(frozen=True, eq=False)
class RandomEffect(Effect):
    """Each group's intercept and slopes; entry g q + k of u is group g's coefficient k."""

    slope_names: tuple[str, ...]
    slope_inputs: Array
    slope_shifts: Array
    group_input: int
    level_count: int  # of the question that names the groups; 0 without one
    kept: Array  # (groups,) each group's input value if its effect is stored, else 0
    reference: int  # the input value that effects are measured from

    @cached_property
    def root(self) -> "CovarianceRoot":
        return CovarianceRoot(self.theta, len(self.units))

    @property
    def covariances(self) -> list[Array]:
        return [self.root.covariance[None]]

    def pullback(self, adjoints: list[Array]) -> Array:
        return self.root.pullback(adjoints[0].sum(axis=0))

    def figures(self) -> dict[tuple[str, str], float]:
        names = ("intercept", *(f"slope on {name}" for name in self.slope_names))
        sds, correlation = self.root.sd * self.units, self.root.unit @ self.root.unit.T
        found = {(f"sd of {name}", "size"): sd for name, sd in zip(names, sds, strict=True)}
        for i, j in combinations(range(len(names)), 2):
            found[f"correlation of {names[i]} and {names[j]}", "correlation"] = correlation[i, j]
        return found

    def unnamed(self) -> GroupEffect:
        nothing = np.zeros((1, len(self.units), 0))
        return GroupEffect(
            NO_INPUT, self.slope_inputs, self.slope_shifts, self.root.covariance, nothing
        )


@dataclass(frozen=True, eq=False)
class CorrelatedErrors(Effect):
    """An error at each distinct time or place. θ is log sd and logit(range / longest)."""

    distances: tuple[Array, ...]  # for each of `blocks`
    longest: float

    @property
    def range(self) -> float:
        return float(self.longest * expit(self.theta[1]))

    @cached_property
    def covariances(self) -> list[Array]:
        # The floor keeps LAPACK clear of underflow, which is slow.
        decays = (np.exp(np.maximum(apart / -self.range, -60)) for apart in self.distances)
        variance = np.exp(2 * self.theta[0])
        return [variance * (decay + _APART * np.eye(decay.shape[1])) for decay in decays]

    def pullback(self, adjoints: list[Array]) -> Array:
        gradient = np.zeros(2)
        for adjoint, covariance, apart in zip(
            adjoints, self.covariances, self.distances, strict=True
        ):
            weighted = adjoint * covariance
            gradient += 2 * weighted.sum(), np.vdot(weighted, apart)
        gradient[1] *= expit(-self.theta[1]) / self.range
        return gradient

    def figures(self) -> dict[tuple[str, str], float]:
        return {
            ("sd", "size"): np.exp(self.theta[0]) * self.units[0],
            ("range", "size"): self.range,
        }

    def unnamed(self) -> GroupEffect:
        variance, none = np.exp(2 * self.theta[:1, None]), np.zeros(0, dtype=int)
        return GroupEffect(NO_INPUT, none, np.zeros(0), variance, np.zeros((1, 1, 0)))


def effects_of(basis: Basis) -> list[Effect]:
    """They follow the basis's other terms."""
    return [term for term in basis.terms if isinstance(term, Effect)]


def without_effects(basis: Basis) -> Basis:
    return Basis(tuple(term for term in basis.terms if not isinstance(term, Effect)))
