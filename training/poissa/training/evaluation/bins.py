"""Bins that each rest on enough people to be shown."""

import numpy as np

from poissa.model.arrays import Array
from poissa.model.privacy import MIN_PEOPLE


def bin_of(values: Array, edges: Array) -> Array:
    """Bin k holds edges[k - 1] ≤ value < edges[k]; the outer bins are open."""
    return np.searchsorted(edges, values, side="right")


def safe_edges(edges: Array, values: Array, people: Array, *, keep_empty: bool = False) -> Array:
    """Those of the ascending edges that leave at least ten people in every bin.

    Any two sides of kept edges then differ by ten people too. With `keep_empty`, a bin may
    also hold no one.
    """
    span = int(people.max(initial=0)) + 1
    pairs = np.unique(bin_of(values, edges) * span + people)
    starts = np.searchsorted(pairs, np.arange(len(edges) + 2) * span)
    kept: list[int] = []
    gathered: set[int] = set()
    closed = 0  # how many edges lie below the last full bin
    for at in range(len(edges) + 1):
        gathered.update((pairs[starts[at] : starts[at + 1]][:MIN_PEOPLE] % span).tolist())
        full = len(gathered) >= MIN_PEOPLE
        if full:
            closed, gathered = len(kept), set()
        if full or (keep_empty and not gathered):
            kept.append(at)
    # A thin remainder joins the last full bin.
    if gathered or not keep_empty:
        kept = kept[:closed]
    return edges[[at for at in kept if at < len(edges)]]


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
