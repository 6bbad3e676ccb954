"""Jeffreys' prior on a GLM's coefficients: |Xᵀ W X|^½, for each row's Fisher information W.

Its mode is Firth's (1993) estimate for canonical links, and stays finite under separation.
"""

from dataclasses import replace

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array, row_dots
from poissa.model.component import Component
from poissa.model.families import Likelihood

_GRID, _STEP = np.arange(-14, 14.01, 0.1), 1e-4


class Jeffreys:
    """For one latent, at given parameters of the family. Days past `max_days` are one class."""

    def __init__(self, likelihood: Likelihood, x: Array, max_days: int) -> None:
        from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

        below, above = (likelihood.probabilities(_GRID + s, max_days) for s in (-_STEP, _STEP))
        pmf, slope = (below + above) / 2, (above - below) / (2 * _STEP)
        information = (slope**2 / pmf).sum(axis=1)
        information += slope.sum(axis=1) ** 2 / np.maximum(1 - pmf.sum(axis=1), 1e-8)
        resolved = information > 1e-12
        self._log_information = CubicSpline(_GRID[resolved], np.log(information[resolved]))
        self._x = np.linalg.qr(x)[0]

    def log_density(self, f: Array) -> tuple[float, Array]:
        """Up to a constant, and its gradient in the (n,) latent values."""
        inside = np.clip(f, *self._log_information.x[[0, -1]])
        slope = self._log_information(inside, 1)
        weights = np.exp(self._log_information(inside) + slope * (f - inside))
        information = (self._x.T * weights) @ self._x
        leverage = weights * row_dots(self._x @ np.linalg.inv(information), self._x)
        return float(np.linalg.slogdet(information)[1]) / 2, leverage * slope / 2


def at_jeffreys_mode(
    flat: Component, prior: Jeffreys, x: Array, y: Array, offset: Array
) -> Component:
    """A fit under a flat prior, moved to the mode under Jeffreys' and given the curvature there."""
    from scipy.optimize import minimize  # slow to import, and seldom needed

    likelihood, features = flat.family, flat.bases[0].features(x)[0]
    assert isinstance(likelihood, Likelihood)
    whitened, triangle = np.linalg.qr(features)

    def loss(weights: Array) -> tuple[float, Array]:
        f = offset + whitened @ weights
        jet = likelihood.jet(y, f)
        try:
            value, gradient = prior.log_density(f[0])
        except np.linalg.LinAlgError:
            return np.inf, np.zeros_like(weights)
        return -float(jet.value.sum() + value), -(jet.first[0] + gradient) @ whitened

    start = (likelihood.start(y) - offset.mean()) * whitened.sum(axis=0)
    found = minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-6})
    curvature = -likelihood.jet(y, offset + whitened @ found.x).second[0, 0]
    precision = (whitened.T * curvature) @ whitened
    proper = np.isfinite(precision).all() and np.linalg.eigvalsh(precision)[0] > 0
    if not (proper and found.jac @ np.linalg.solve(precision, found.jac) < 1e-4):
        raise FitError("the search for the mode under Jeffreys' prior did not converge")
    back = np.linalg.inv(triangle)
    return replace(flat, mean=back @ found.x, covariance=back @ np.linalg.inv(precision) @ back.T)
