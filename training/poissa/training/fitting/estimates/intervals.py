"""Estimates with 95% intervals from draws, and pooled over imputations."""

import numpy as np
from scipy.special import ndtri

from poissa.model.arrays import Array
from poissa.model.summary import Estimate

LIMITS = np.array([0.025, 0.975])


def estimate_from_draws(section: str, name: str, values: Array) -> Estimate:
    return Estimate(section, name, float(values.mean()), *np.quantile(values, LIMITS).tolist())


def across_imputations(each: list[list[Estimate]]) -> list[Estimate]:
    """The variance between imputations widens each side of an interval (Rubin 1987)."""
    if len(each) == 1:
        return each[0]
    combined = []
    for alike in zip(*each, strict=True):
        figures = np.array(
            [(estimate.mean, estimate.low, estimate.high) for estimate in alike], dtype=float
        )
        if np.isnan(figures).any():
            combined.append(alike[0])
            continue
        mean, sides = figures[:, 0].mean(), ((figures[:, 1:] - figures[:, :1]) ** 2).mean(axis=0)
        below, above = np.sqrt(sides + ndtri(LIMITS) ** 2 * figures[:, 0].var())
        limits = (mean + np.array([0, -below, above])).tolist()
        combined.append(Estimate(alike[0].section, alike[0].name, *limits))
    return combined
