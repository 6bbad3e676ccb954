"""Widening a posterior whose family understates the noise in the days.

A negative binomial takes one very long absence for strong evidence, and any family takes a
person's rows for independent. Intervals for associations then exclude zero far too often.
"""

from dataclasses import replace

import numpy as np

from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.latents import Latents

_MAX_LEVERAGE = 0.75
_BY_CHANCE = 1.15  # a right family gives as much; ignoring it leaves 93% of 95% coverage


def widened(component: Component, y: Array, latents: Latents, people: Array) -> Component:
    """The component with each part's covariance inflated; `latents` are those of its rows `y`."""
    if not component.covariance.any():
        return component
    factors: list[float] = []
    for part in component.family.parts(y, np.arange(len(y))):
        span = slice(len(factors), len(factors) + part.likelihood.latent_count)
        of_part = Latents(latents.mean[span], latents.covariance[span, span]).take(part.rows)
        jet = part.likelihood.jet(part.y, of_part.mean)
        factor = variance_inflation(jet.first, -jet.second, of_part.covariance, people[part.rows])
        factors += [factor] * part.likelihood.latent_count
    scale = np.repeat(np.sqrt(factors), [basis.width for basis in component.bases])
    return replace(component, covariance=component.covariance * np.outer(scale, scale))


def variance_inflation(scores: Array, curvature: Array, covariance: Array, people: Array) -> float:
    """How many times the scores' variance exceeds the information; at least 1.

    The two are equal if the family is right. The ratio is pooled over all rows as in
    quasi-likelihood (Wedderburn 1974), since a small group may hold no long absence by chance.
    Each person's scores are added up, and corrected for their leverage as in HC3.
    `scores` is (L, n); `curvature` and the latents' posterior `covariance` are (L, L, n).
    """
    typical = covariance.mean(axis=-1)
    leverage = np.bincount(people, np.einsum("abn,abn->n", curvature, covariance))
    totals = np.array([np.bincount(people, score) for score in scores])
    totals = totals / (1 - np.clip(leverage, 0, _MAX_LEVERAGE))
    # Each latent counts by its posterior variance, so that its scale does not matter.
    variance = np.sum(typical * (totals @ totals.T))
    information = np.sum(typical * curvature.sum(axis=-1))
    return float(variance / information) if variance > _BY_CHANCE * information > 0 else 1.0
