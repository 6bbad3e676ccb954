"""Days as a run of chances that absence goes on: effects can then vary with its length.

This is a continuation-ratio model, as `cratio` of R's VGAM, with smoothly varying coefficients.
Days are cut into ever wider bands. Someone who has reached band b goes beyond it with

    logit P = c_b + β_b f₀ + zero_b f₁ + slope_b f₂.

f₀ is the overall level. f₁ and f₂ are deviations from it for having any absence and for long
absence, which priors keep near 0 until the rows show otherwise. Within a band, days follow the
learned marginal, so no record's tail can be wilder than that of the last band.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import ndtri

from poissa.model.arrays import Array, blocks, bounded_blocks
from poissa.model.families.base import Likelihood
from poissa.model.families.jet import Jet, softplus, softplus_derivatives
from poissa.model.families.shape import learn_shape, move_shape
from poissa.model.latents import Latents, hermite_rule
from poissa.model.stored import stored

# β_b and c_b start from proportional odds and from the marginal. Each parameter's logarithm adds
# that multiple of one contrast over the bands to log β_b, or to c_b.
_LOADING_CONTRASTS, _CONTRASTS = 5, 7
LOADING_PARAMETERS = tuple(f"loading_{index}" for index in range(_LOADING_CONTRASTS))
LOGIT_PARAMETERS = tuple(f"logit_{index}" for index in range(_CONTRASTS))
_NAMES = LOADING_PARAMETERS + LOGIT_PARAMETERS
_BLOCK_BYTES = 65536  # of latent values, so that their logits fit the processor's cache
_UNSET = partial(np.zeros, 0)
_BAND_WIDTH = 0.1  # in normal scores of the marginal
_LAST_BAND_ROWS, _LAST_BAND_SHARE = 1, 0.001  # the outer bands expect at least this much
_MATCHING_ROUNDS, _MATCHED = 5, 0.05
# Gauss-Hermite nodes along one axis, by the sd that the axis gives a band's logit.
_NODE_LIMITS, _NODE_COUNTS = np.array([0.12, 0.3, 0.7, 1.2, 2.5]), np.array([2, 3, 5, 8, 14, 80])
_RULE_SHAPE = (len(_NODE_COUNTS),) * 3
_RULE_STRIDES = len(_NODE_COUNTS) ** np.array([2, 1, 0])
_NUGGET = 1e-12 * np.eye(3)


@stored("hazard")
@dataclass(frozen=True)
class Hazard(Likelihood):
    band: Array = field(default_factory=_UNSET, compare=False)  # of each day
    within: Array = field(default_factory=_UNSET, compare=False)  # each day's share of its band
    logits: Array = field(default_factory=_UNSET, compare=False)  # (B,) c, in the marginal
    loading: Array = field(default_factory=_UNSET, compare=False)  # (B,) β, before it is bent
    contrasts: Array = field(default_factory=_UNSET, compare=False)  # (7, B)
    slope: Array = field(default_factory=_UNSET, compare=False)  # (B,)
    bends: tuple[float, ...] = (1.0,) * len(_NAMES)  # the parameters

    deviation_names = ("any absence", "long absence")

    @property
    def latent_count(self) -> int:
        return 3

    @property
    def exposure_loading(self) -> Array:
        return np.array([1.0, 0.0, 0.0])

    @property
    def takes_log_offset(self) -> bool:
        return False

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(_NAMES, self.bends, strict=True))

    @property
    def reported(self) -> dict[str, float]:
        return {}  # the parameters only shape the distribution

    def with_parameters(self, values: dict[str, float]) -> Self:
        return replace(self, bends=tuple((self.parameters | values).values()))

    def with_shape(self, y: Array, people: Array, max_days: int) -> Self:
        pmf = learn_shape(y, people, 0, max_days)
        scores = ndtri(pmf.cumsum()[:-1].clip(1e-12, 1 - 1e-12))
        ends = _band_ends(scores, -ndtri(max(_LAST_BAND_ROWS / len(y), _LAST_BAND_SHARE)))
        band = np.searchsorted(ends, np.arange(max_days + 1))
        mass = np.bincount(band, pmf)
        reached = mass[::-1].cumsum()[::-1]
        onward = reached[1:] / reached[:-1]
        information = reached[:-1] * onward * (1 - onward)
        information /= information.sum()
        # A shift under proportional odds moves a band's logit by the share who reach the band.
        loading = 0.15 + 0.85 * reached[:-1]
        return replace(
            self,
            band=band,
            within=pmf / mass[band],
            logits=np.log(reached[1:] / mass[:-1]),
            loading=loading / (information @ loading),
            contrasts=_contrasts(scores[ends], information),
            slope=_slope(scores[ends], information),
        )

    def with_moved_shape(self, y: Array, people: Array, marginal: Callable[[Self], Array]) -> Self:
        def onward_logits(pmf: Array) -> Array:
            mass = np.bincount(self.band, pmf + 1e-12)
            return np.asarray(np.log(mass[::-1].cumsum()[::-1][1:] / mass[:-1]))

        forecast = marginal(self)
        pmf = move_shape(y, people, 0, forecast)
        moved = replace(self, within=pmf / np.bincount(self.band, pmf)[self.band])
        # People differ, so a band's marginal logit moves by less than theirs, and it takes rounds.
        for _ in range(_MATCHING_ROUNDS):
            step = onward_logits(pmf) - onward_logits(forecast)
            moved = replace(moved, logits=moved.logits + step)
            if np.abs(step).max() < _MATCHED:
                break
            forecast = marginal(moved)
        return moved

    def start(self, y: Array) -> Array:
        return np.zeros(3)

    def log_density(self, y: Array, f: Array) -> Array:
        band, total = self.band[y], np.log(self.within[y])
        for index, weights in enumerate(self._weights[: band.max(initial=0) + 1]):
            logit = np.tensordot(weights[:3], f, 1) + weights[3]
            total = total + (band > index) * logit - (band >= index) * softplus(logit)
        return np.asarray(total)

    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        # Each band that a row has reached is one Bernoulli trial.
        count, n, band = len(self.logits), len(y), self.band[y]
        index, row = np.nonzero(np.arange(count)[:, None] <= band)
        cells = index * n + row
        logit, onward = (
            (self._weights[:, :3] @ f + self._weights[:, 3:]).take(cells),
            band[row] > index,
        )
        soft, d1, d2, d3 = softplus_derivatives(logit)
        value = np.bincount(row, onward * logit - soft, n) + np.log(self.within[y])
        by_band = np.zeros((3, count * n))
        by_band[0, cells], by_band[1, cells], by_band[2, cells] = onward - d1, -d2, -d3
        of_one, of_two, of_three = by_band.reshape(3, count, n)

        # The logits' slopes in each variable; those in the loading's parameters still lack f₀.
        slopes = in_latents = self._weights[:, :3].T
        if parameters:
            slopes = np.vstack(
                [in_latents, in_latents[0] * self.contrasts[:_LOADING_CONTRASTS], self.contrasts]
            )
        first = slopes @ of_one
        second = np.tensordot(slopes[:, None] * slopes, of_two, 1)
        third = np.tensordot(in_latents[:, None, None] * in_latents[:, None] * slopes, of_three, 1)
        if parameters:
            bend = slice(3, 3 + _LOADING_CONTRASTS)
            through_f0, through_pair = first[bend].copy(), second[:3, bend].copy()
            for factor in (first[bend], second[bend], second[:, bend], third[:, :, bend]):
                factor *= f[0]
            # The terms from the logits' own second derivatives.
            second[0, bend] += through_f0
            second[bend, 0] += through_f0
            second[bend, bend] += (
                np.tensordot(slopes[bend, None] * self.contrasts[:_LOADING_CONTRASTS], of_one, 1)
                * f[0]
            )
            third[0, :, bend] += through_pair
            third[:, 0, bend] += through_pair
        return Jet(value, first, second, third)

    def pmf(self, latents: Latents, max_days: int) -> Array:
        beyond = self._beyond(latents)
        mass = np.ones((len(latents), len(beyond) + 1))
        mass[:, 1:] = beyond.T
        mass[:, :-1] -= beyond.T
        pmf = np.maximum(mass, 1e-300, out=mass).repeat(self._widths, axis=1)
        pmf *= self.within
        return pmf

    def outcomes(self, f: Array, max_days: int, cap: Array | None = None) -> Array:
        flat, outcomes = f.reshape(3, -1), np.zeros((2, f[0].size), f.dtype)
        caps = None if cap is None else np.broadcast_to(cap, f.shape[1:]).ravel()
        for block in blocks(flat.shape[1], _BLOCK_BYTES // f.itemsize):
            odds, (days, any_days) = (
                self._one_plus_odds_of_ending(flat[:, block]),
                outcomes[:, block],
            )
            steps = self._steps(None if caps is None else caps[block]).astype(f.dtype)
            # Horner's rule on Σ_b P(beyond b) × what the next band adds to the days.
            for step, divisor in zip(steps[:0:-1], odds[::-1], strict=True):
                days += step
                days /= divisor
            days += steps[0]
            at_zero = float(self.within[0])
            np.divide(at_zero, odds[0], out=any_days)
            any_days += 1 - at_zero
        return outcomes.reshape(2, *f.shape[1:])

    def expected_outcomes(self, latents: Latents, max_days: int, cap: Array | None = None) -> Array:
        beyond, steps = self._beyond(latents), self._steps(cap)
        days = steps[0] + np.vecdot(beyond.T, steps[1:].T)
        return np.array([days, 1 - self.within[0] * (1 - beyond[0])])

    @cached_property
    def _weights(self) -> Array:
        """(B, 4) each band's logit is these times [f₀, f₁, f₂, 1]."""
        of_loading, of_logits = np.split(np.log(self.bends), [_LOADING_CONTRASTS])
        loading = self.loading * np.exp(of_loading @ self.contrasts[:_LOADING_CONTRASTS])
        return np.array(
            [loading, self.contrasts[0], self.slope, self.logits + of_logits @ self.contrasts]
        ).T

    @cached_property
    def _widths(self) -> Array:
        return np.bincount(self.band)

    @cached_property
    def _capped_steps(self) -> Array:
        """(B + 1, max_days + 1) by cap: E[min(days, cap)] in the first band, then its rises."""
        mass = (self.band == np.arange(len(self._widths))[:, None]) * self.within
        above = 1 - mass.cumsum(axis=1)[:, :-1]
        means = np.pad(above.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.asarray(np.diff(means, axis=0, prepend=0.0))

    def _steps(self, cap: Array | None) -> Array:
        return self._capped_steps[:, -1 if cap is None else cap]

    def _one_plus_odds_of_ending(self, f: Array) -> Array:
        """(B, n) the reciprocal of the chance of going beyond each band, once it is reached."""
        minus_f = np.empty((4, f.shape[1]), f.dtype)
        np.negative(f, out=minus_f[:3])
        minus_f[3] = -1
        return _one_plus_exp(self._weights.astype(f.dtype, copy=False) @ minus_f)

    def _beyond(self, latents: Latents) -> Array:
        """(B, n) the chance of going beyond each band, by product Gauss-Hermite rules.

        Each record gets the rule that its own uncertainty needs, whatever batch it is in.
        """
        count, n = len(self.logits), len(latents)
        affine = np.zeros((4, 4, n))  # from the nodes [z₀, z₁, z₂, 1] to [f₀, f₁, f₂, 1]
        affine[:3, :3] = np.linalg.cholesky(latents.covariance.T + _NUGGET).transpose(1, 2, 0)
        affine[:3, 3], affine[3, 3] = latents.mean, 1
        logits = (self._weights @ affine.reshape(4, -1)).reshape(count, 4, n)
        rules = _RULE_STRIDES @ _NODE_LIMITS.searchsorted(np.abs(logits[:, :3]).max(axis=0))
        logits, beyond = logits.swapaxes(1, 2).copy(), np.empty((count, n))
        for rule in set(rules.tolist()):
            (alike,), (minus_nodes, weights) = (rules == rule).nonzero(), _product_rule(rule)
            for block in bounded_blocks(len(alike), 4 * count * len(weights)):
                rows = alike[block]
                chances = _one_plus_exp(logits.take(rows, axis=1).reshape(-1, 4) @ minus_nodes)
                by_band = np.reciprocal(chances, out=chances).reshape(count, -1)
                if by_band.shape[1] < 150:
                    np.multiply.accumulate(by_band, out=by_band)
                else:  # the same, and much faster for long rows
                    for earlier, later in pairwise(by_band):
                        later *= earlier
                beyond[:, rows] = (chances @ weights).reshape(count, -1)
        return beyond


@np.errstate(over="ignore")
def _one_plus_exp(values: Array) -> Array:
    """In place."""
    np.exp(values, out=values)
    values += 1
    return values


@cache
def _product_rule(rule: int) -> tuple[Array, Array]:
    """(4, q) nodes -[z₀, z₁, z₂, 1] and their weights; `rule` numbers the axes' node counts."""
    counts = np.minimum(_NODE_COUNTS[list(np.unravel_index(rule, _RULE_SHAPE))], [80, 14, 14])
    # The overall level moves all bands together, so that its effect compounds along them.
    nodes, weights = zip(*map(hermite_rule, (counts + np.array([1, 0, 0])).tolist()), strict=True)
    return -np.reshape(np.meshgrid(*nodes, [1.0]), (4, -1)), np.prod(
        np.meshgrid(*weights), axis=0
    ).ravel()


def _band_ends(scores: Array, limit: float) -> list[int]:
    """The last day of each band but the last, from the normal scores of P(Y ≤ k)."""
    ends: list[int] = []
    for day, score in enumerate(scores.tolist()):
        if ends and score > limit:
            break
        if score >= (scores[ends[-1]] + _BAND_WIDTH if ends else -limit):
            ends.append(day)
    return ends or [len(scores) - 1]


def _contrasts(scores: Array, information: Array) -> Array:
    """(7, B) the first band against the others, then ever faster cosines of the normal scores.

    They are centred where the rows are informative, which leaves the level to f₀, and they are flat
    where the rows are few.
    """
    scores = scores.clip(-2.5, 2.7)
    position = (scores - scores[0]) / max(scores[-1] - scores[0], 1e-9)
    order = np.arange(1, _CONTRASTS)[:, None]
    raw = np.vstack([np.arange(len(scores)) == 0, 2.8 * np.cos(np.pi * order * position) / order])
    return np.asarray(raw - (raw @ information)[:, None])


def _slope(scores: Array, information: Array) -> Array:
    """The bands' standardised normal scores, which level off so that effects stay bounded."""
    centred = scores - information @ scores
    return np.asarray((centred / max(np.sqrt(information @ centred**2), 1e-9)).clip(-2, 2))
