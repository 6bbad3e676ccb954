"""Families in which a logistic gate chooses between two others: hurdles and their kin."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families.base import Family, Likelihood, Part
from poissa.model.families.bernoulli import Bernoulli
from poissa.model.families.jet import softplus
from poissa.model.latents import Latents, hermite_rule
from poissa.model.stored import stored


class Gated(Family):
    """The first latent is the gate's logit; the latents of its two branches follow."""

    @property
    @abstractmethod
    def branches(self) -> tuple[Family | None, Family | None]:
        """The families behind the shut and the open gate. None stands for zero days."""

    @property
    def latent_count(self) -> int:
        return 1 + sum(family.latent_count for family in self.branches if family)

    def log_density(self, y: Array, f: Array) -> Array:
        logs = [np.where(y == 0, 0.0, -np.inf)] * 2
        for side, family, span in self._counting_branches():
            logs[side] = family.log_density(y, f[span])
        return np.asarray(np.logaddexp(logs[0] - softplus(f[0]), logs[1] - softplus(-f[0])))

    def pmf(self, latents: Latents, max_days: int) -> Array:
        total, zero = None, np.ones(len(latents))
        for side, family, span in self._counting_branches():
            chance, behind = _behind_gate(latents, side, span)
            pmf = family.pmf(behind, max_days)
            pmf *= chance[:, None]
            total = pmf if total is None else total + pmf
            zero -= chance
        assert total is not None
        if None in self.branches:
            total[:, 0] += zero
        return total

    def outcomes(self, f: Array, max_days: int, cap: Array | None = None) -> Array:
        total = None
        for side, family, span in self._counting_branches():
            # The logistic function, through tanh, which is the fastest and cannot overflow.
            chance = np.tanh(f[0] * (0.5 if side else -0.5))
            chance += 1
            chance *= 0.5
            outcomes = family.outcomes(f[span], max_days, cap)
            outcomes *= chance
            total = outcomes if total is None else np.add(total, outcomes, out=total)
        assert total is not None
        return total

    def expected_outcomes(self, latents: Latents, max_days: int, cap: Array | None = None) -> Array:
        total = np.zeros((2, len(latents)))
        for side, family, span in self._counting_branches():
            chance, behind = _behind_gate(latents, side, span)
            total += chance * family.expected_outcomes(behind, max_days, cap)
        return total

    def _counting_branches(self) -> Iterator[tuple[int, Family, slice]]:
        start = 1
        for side, family in enumerate(self.branches):
            if family:
                yield side, family, slice(start, start + family.latent_count)
                start += family.latent_count


@cache
def _gate_rule() -> tuple[Array, Array]:
    """The nodes as rows [1, z], and the weights that give the moments of z up to the second."""
    nodes, weights = hermite_rule(32)
    return np.vander(nodes, 2, increasing=True), weights * nodes ** np.arange(3)[:, None]


def _behind_gate(latents: Latents, side: int, span: slice) -> tuple[Array, Latents]:
    """The chance of one branch, and the moments of its latents given that it was chosen.

    Those are exact moments, and the latents stay exactly Gaussian if the gate is independent.
    """
    nodes, powers = _gate_rule()
    sd, odds = latents.sd(), np.empty((2, len(latents)))
    odds[0], odds[1] = latents.mean[0], sd
    odds = (-nodes if side else nodes) @ odds
    np.exp(odds.clip(-300.0, 300.0, out=odds), out=odds)
    odds += 1
    chance, first, second = powers @ np.reciprocal(odds, out=odds)
    if not latents.covariance[0, span].any():
        return chance, Latents(latents.mean[span], latents.covariance[span, span])
    shift = first / chance
    loading = latents.covariance[0, span] / sd
    narrowing = loading[:, None] * loading * (second / chance - shift**2 - 1)
    return chance, Latents(
        latents.mean[span] + loading * shift, latents.covariance[span, span] + narrowing
    )


@stored("hurdle")
@dataclass(frozen=True)
class Hurdle(Gated):
    """The gate opens at `threshold` days or more, so the gate and each branch fit alone."""

    above: Family
    below: Family | None = None
    threshold: int = 1

    @property
    def branches(self) -> tuple[Family | None, Family | None]:
        return self.below, self.above

    @property
    def takes_log_offset(self) -> bool:
        return False

    def parts(self, y: Array, rows: Array, label: str = "all") -> list[Part]:
        passed = y[rows] >= self.threshold
        parts = [Part(f"{label}, ≥{self.threshold} or not", Bernoulli(), rows, passed.astype(int))]
        if self.below:
            parts += self.below.parts(y, rows[~passed], f"{label}, <{self.threshold}")
        return parts + self.above.parts(y, rows[passed], f"{label}, ≥{self.threshold}")

    def with_parts(self, fitted: list[Likelihood]) -> Family:
        fitted.pop(0)
        below = self.below.with_parts(fitted) if self.below else None
        return replace(self, below=below, above=self.above.with_parts(fitted))
