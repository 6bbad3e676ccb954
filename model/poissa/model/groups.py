"""Random effects in the stored form, and outcomes averaged over what is a person's own."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Self

import numpy as np

from poissa.model.arrays import Array, row_dots
from poissa.model.families import Family
from poissa.model.latents import hermite_rule
from poissa.model.stored import stored
from poissa.model.terms import Term

NO_INPUT = -1


@stored("group-effect")
@dataclass(frozen=True, eq=False)
class GroupEffect(Term):
    """zᵀu, for z = [1, slopes] and a group's coefficients u, which are N(0, covariance) at large.

    A named group's u is its loadings times the weights. With no group named, u is the person's own.
    """

    group_input: int  # holds the row of `loadings`, 0 for no group; NO_INPUT if none is ever named
    slope_inputs: Array  # (q - 1,)
    slope_shifts: Array
    covariance: Array  # (q, q)
    loadings: Array  # (1 + levels, q, width)

    @property
    def width(self) -> int:
        return int(self.loadings.shape[2])

    def features(self, x: Array) -> Array:
        return np.asarray(np.einsum("nq,nqw->nw", self._z(x), self.loadings[self._group(x)]))

    def with_hyperparameters(self, values: dict[str, Array]) -> Self:
        return self

    def residual(self, x: Array, features: Array) -> Array:
        return self.own_covariance(x, x)

    def own_covariance(self, x: Array, z: Array) -> Array:
        """Of the effect that is a person's own, between each row of x and that row of z."""
        ungrouped = (self._group(x) == 0) & (self._group(z) == 0)
        return np.asarray(ungrouped * row_dots(self._z(x) @ self.covariance, self._z(z)))

    def _z(self, x: Array) -> Array:
        return np.column_stack([np.ones(len(x)), x[:, self.slope_inputs] + self.slope_shifts])

    def _group(self, x: Array) -> Array:
        if self.group_input == NO_INPUT:
            return np.zeros(len(x), dtype=np.intp)
        return x[:, self.group_input].astype(np.intp)


def averaged_outcomes(
    family: Family, f: Array, variance: Array, max_days: int, cap: Array | None = None
) -> Array:
    """`family.outcomes` averaged over independent N(0, variance) additions to the latents f."""
    if not variance.any():
        return family.outcomes(f, max_days, cap)
    sd, (nodes, weights) = np.sqrt(variance), _rule(len(f))
    total = np.zeros((2, *f.shape[1:]))
    for node, weight in zip(nodes, weights, strict=True):
        total += weight * family.outcomes(f + (sd.T * node).T, max_days, cap)
    return total


@cache
def _rule(count: int) -> tuple[Array, Array]:
    """(nodes, count) Gauss-Hermite nodes, and their weights."""
    nodes, weights = hermite_rule({1: 7, 2: 4}.get(count, 3))
    chosen = np.array(list(product(range(len(nodes)), repeat=count)))
    return nodes[chosen], weights[chosen].prod(axis=1)
