"""A negative binomial whose dispersion, like its mean, depends on the predictors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import digamma, gammaln, zeta

from poissa.model.arrays import Array, blocks, bounded_blocks
from poissa.model.families.base import Likelihood
from poissa.model.families.counts import Poisson
from poissa.model.families.jet import Jet, softplus, softplus_derivatives
from poissa.model.families.table import gather_tail
from poissa.model.families.two_latents import first_given_second, two_latent_jet
from poissa.model.latents import Latents, hermite_rule
from poissa.model.stored import stored

_LOG_R_LIMIT = 16.0  # beyond it the days are Poisson, or all but surely zero
_BLOCK_NODES = 3000
_DENSE_DAYS = 12
_SMOOTH = 0.5  # outcomes in both latents, and the pmf in log r, are smooth at this distance
# Latents up to so many smooth distances wide need only that many Gauss-Hermite nodes.
_HERMITE_WIDTHS, _HERMITE_NODES = (0.03, 0.25, 0.5, 0.8), (3, 5, 7, 9)
_WIDTHS = np.concatenate([_HERMITE_WIDTHS, 1.2 * 1.5 ** np.arange(11)])


@stored("negbin-varying")
@dataclass(frozen=True)
class VaryingNegativeBinomial(Likelihood):
    """Mean μ = exp(f₀) and variance μ + μ²/r, with r = exp(f₁).

    With z = f₀ - f₁: log p = log Γ(y + r) - log Γ(r) - log y! + y z - (y + r) softplus(z).
    """

    spread_name = "log dispersion"

    @property
    def latent_count(self) -> int:
        return 2

    @property
    def exposure_loading(self) -> Array:
        return np.array([1.0, 0.0])

    def start(self, y: Array) -> Array:
        mean = (y.sum() + 0.5) / len(y)
        return np.log([mean, np.clip(mean**2 / max(y.var() - mean, 1e-9), 0.05, 20)])

    def log_density(self, y: Array, f: Array) -> Array:
        log_r = _limited(f[1])
        r, z = np.exp(log_r), f[0] - log_r
        return np.asarray(_log_ways(y, r) + y * z - (y + r) * softplus(z))

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        log_r = _limited(f[1])
        r = np.exp(log_r)
        soft, d1, d2, d3 = softplus_derivatives(f[0] - log_r)
        size, some = y + r, y > 0
        # rᵏ times the kth derivative of log Γ(y + r) - log Γ(r).
        g1, g2, g3 = np.zeros((3, len(y)))
        high, low = size[some], r[some]
        g1[some] = low * (digamma(high) - digamma(low))
        g2[some] = low**2 * (zeta(2, high) - zeta(2, low))
        g3[some] = -2 * low**3 * (zeta(3, high) - zeta(3, low))
        g1 -= r * soft
        return two_latent_jet(
            self.log_density(y, f),
            (y - size * d1, g1 - y + size * d1),
            (-size * d2, size * d2 - r * d1, g1 + g2 + 2 * r * d1 - size * d2),
            (
                -size * d3,
                size * d3 - r * d2,
                r * (2 * d2 - d1) - size * d3,
                g1 + 3 * g2 + g3 + 3 * r * (d1 - d2) + size * d3,
            ),
        )

    def pmf(self, latents: Latents, max_days: int) -> Array:
        narrowest = _limited(latents.mean[1] + 2 * latents.sd(1))
        step = np.clip(0.6 * np.exp(-narrowest / 2), Poisson.quadrature_step, _SMOOTH)
        days, between = _sparse_days(max_days)
        sparse = np.empty((len(latents), len(days)))
        for rows, log_mean, log_r, inner, outer in _quadrature(latents, step):
            given_r = inner @ _probabilities(log_mean.reshape(-1, len(inner)), log_r.ravel(), days)
            sparse[rows] = outer @ given_r.reshape(len(rows), len(outer), -1)
        pmf = gather_tail(np.exp(np.log(sparse) @ between))
        return np.asarray(pmf / pmf.sum(axis=1, keepdims=True))

    def outcomes(self, f: Array, max_days: int, cap: Array | None = None) -> Array:
        f = f.astype(float, copy=False)
        log_r = _limited(f[1])
        r = np.exp(log_r)
        any_days = -np.expm1(-r * np.log1p(np.exp(np.minimum(f[0], 100)) / r))
        table = _capped_means(max_days, max_days if cap is None else 1)
        days = table.at(f[0], log_r, max_days if cap is None else cap)
        return np.array([days, any_days])

    def expected_outcomes(self, latents: Latents, max_days: int, cap: Array | None = None) -> Array:
        expected = np.empty((2, len(latents)))
        for rows, log_mean, log_r, inner, outer in _quadrature(latents, _SMOOTH):
            f = np.array(np.broadcast_arrays(log_mean, log_r[..., None]))
            caps = None if cap is None else cap[rows, None, None]
            expected[:, rows] = self.outcomes(f, max_days, caps) @ inner @ outer
        return expected


def _limited(log_r: Array) -> Array:
    return np.asarray(np.clip(log_r, -_LOG_R_LIMIT, _LOG_R_LIMIT))


def _log_ways(y: Array, r: Array) -> Array:
    return np.asarray(gammaln(y + r) - gammaln(r) - gammaln(y + 1))


@cache
def _sparse_days(max_days: int) -> tuple[Array, Array]:
    """The days at which the pmf is computed, and the map from its logs there to every day's.

    Past the first weeks the log pmf is so smooth that a quintic spline needs few of its values.
    """
    from scipy.interpolate import make_interp_spline  # slow to import, and seldom needed

    days = np.arange(max_days + 1.0)
    if max_days < 2 * _DENSE_DAYS:
        return days, np.eye(len(days))
    later = np.geomspace(_DENSE_DAYS, max_days, int(8 * np.log(max_days / _DENSE_DAYS)) + 2)
    chosen = np.concatenate([days[:_DENSE_DAYS], later])
    return chosen, make_interp_spline(chosen, np.eye(len(chosen)), k=5)(days).T


def _probabilities(log_mean: Array, log_r: Array, days: Array) -> Array:
    """(m, k, days) at m dispersions, each with k means."""
    r, z = np.exp(log_r)[:, None], log_mean - log_r[:, None]
    # log p = [log chance, log p(0), 1] · [days, 1, log ways]: one product for all the cells.
    of_days = np.empty((len(r), 3, len(days)))
    of_days[:, 0], of_days[:, 1], of_days[:, 2] = days, 1.0, _log_ways(days, r)
    logs = np.stack([-softplus(-z), -r * softplus(z), np.ones(z.shape)], axis=-1) @ of_days
    # The floor keeps later products clear of underflow, which is slow.
    return np.asarray(np.exp(np.maximum(logs, -500, out=logs), out=logs))


def _quadrature(
    latents: Latents, step: Array | float
) -> Iterator[tuple[Array, Array, Array, Array, Array]]:
    """For records that need the same rule: their positions, (m, j, k) log means, (m, j) log
    dispersions, and the weights of k and of j. The integrand is smooth at `step` in f₀."""
    loading, rest = first_given_second(latents)
    widths = rest / step, np.hypot(latents.sd(1) / _SMOOTH, loading / step)
    inner_level, outer_level = np.searchsorted(_WIDTHS[:-1], widths)
    kinds = inner_level * len(_WIDTHS) + outer_level
    for kind in np.unique(kinds).tolist():
        (inner_nodes, inner), (outer_nodes, outer) = map(_rule, divmod(kind, len(_WIDTHS)))
        alike = np.flatnonzero(kinds == kind)
        for block in blocks(len(alike), max(1, _BLOCK_NODES // len(inner) // len(outer))):
            rows = alike[block]
            centre = latents.mean[0, rows, None] + loading[rows, None] * outer_nodes
            log_r = latents.mean[1, rows, None] + latents.sd(1)[rows, None] * outer_nodes
            log_mean = centre[..., None] + rest[rows, None, None] * inner_nodes
            yield rows, log_mean, _limited(log_r), inner, outer


@cache
def _rule(level: int) -> tuple[Array, Array]:
    """Nodes and weights under N(0, 1). The trapezoid rule takes over for wide latents."""
    if level < len(_HERMITE_NODES):
        return hermite_rule(_HERMITE_NODES[level])
    nodes = np.linspace(-6, 6, 2 * int(6 * _WIDTHS[level]) + 3)
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


class _CappedMeans:
    """log E[min(Y, cap)] on a grid of both latents. It is near linear, so it interpolates well."""

    _MEANS, _DISPERSIONS = np.linspace(-16, 12, 28 * 16 + 1), np.linspace(-10, 10, 20 * 5 + 1)

    def __init__(self, max_days: int, least_cap: int) -> None:
        self._days, self._least_cap = np.arange(max_days), least_cap
        # Dispersions are filled when first needed: one model touches few of them.
        shape = len(self._DISPERSIONS), len(self._MEANS), max_days + 1 - least_cap
        self._logs, self._unfilled = np.empty(shape, np.float32), set(range(shape[0]))

    def at(self, log_mean: Array, log_r: Array, cap: Array | int) -> Array:
        (row, down), (column, across) = (
            _cell(log_r, self._DISPERSIONS),
            _cell(log_mean, self._MEANS),
        )
        _, columns, caps = self._logs.shape
        for index in self._unfilled.intersection(
            range(row.min(initial=99), row.max(initial=0) + 2)
        ):
            for rows in bounded_blocks(columns, len(self._days)):
                means, log_r = self._MEANS[None, rows], self._DISPERSIONS[[index]]
                above = 1 - np.cumsum(_probabilities(means, log_r, self._days)[0], axis=1)
                capped = np.cumsum(np.maximum(above, 1e-300), axis=1)
                self._logs[index, rows] = np.log(capped[:, self._least_cap - 1 :])
            self._unfilled.discard(index)
        corner, flat = (
            (row * columns + column) * caps + (cap - self._least_cap),
            self._logs.reshape(-1),
        )
        lines = []
        for start in (0, columns * caps):
            left = flat[start:].take(corner)
            lines.append(left + across * (flat[start + caps :].take(corner) - left))
        return np.asarray(np.exp(lines[0] + down * (lines[1] - lines[0])))


def _cell(values: Array, grid: Array) -> tuple[Array, Array]:
    """The grid point below each value, and the share of the way to the next."""
    position = np.clip((values - grid[0]) * (1 / (grid[1] - grid[0])), 0, len(grid) - 1.001)
    below = position.astype(np.intp)
    return below, position - below


_capped_means = cache(_CappedMeans)
