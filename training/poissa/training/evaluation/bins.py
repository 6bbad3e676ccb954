"""Values sorted into bins, and the bins' names."""

import numpy as np

from poissa.model.arrays import Array


def bin_of(values: Array, edges: Array) -> Array:
    """Bin k holds edges[k - 1] ≤ value < edges[k]; the outer bins are open."""
    return np.searchsorted(edges, values, side="right")


def bin_means(bins: Array, values: Array) -> Array:
    return np.asarray(np.bincount(bins, values) / np.bincount(bins))


def band_names(edges: Array, whole: bool) -> list[str]:
    """A name for each bin. The outer ones are open, so they give away no extreme."""
    shown = [f"{edge:,.10g}" for edge in edges]
    if not shown:
        return ["all"]
    inner = [
        (low if gap == 1 else f"{low}–{high - 1:,.10g}") if whole else f"{low} to under {name}"
        for low, name, high, gap in zip(shown, shown[1:], edges[1:], np.diff(edges), strict=False)
    ]
    return [f"under {shown[0]}", *inner, f"{shown[-1]} or more"]
