"""The rule that nothing stored or shown describes fewer than ten people.

Every test of a headcount goes through this module. `people` is always an array that numbers each
row's person from 0, so that one person's ten rows never pass for ten people.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from poissa.model.arrays import Array

MIN_PEOPLE = 10


def count_people(people: Array) -> int:
    return int(np.count_nonzero(np.bincount(people)))


def people_per_class(classes: Array, people: Array, class_count: int) -> Array:
    """Distinct people, not rows, in each of the classes 0 .. class_count - 1."""
    classes = classes.astype(np.int64)
    if count_people(people) < len(people):
        classes = np.unique(people.astype(np.int64) * class_count + classes) % class_count
    return np.bincount(classes, minlength=class_count)


def enough(headcount: ArrayLike) -> Array:
    """Whether a figure about that many people may be stored or shown."""
    return np.asarray(headcount) >= MIN_PEOPLE


def enough_people(people: Array) -> bool:
    """Whether these rows belong to enough people for a figure about them."""
    return bool(enough(count_people(people)))


def none_or_enough(people: Array) -> bool:
    """Whether a subtraction that leaves these rows singles no one out."""
    return not len(people) or enough_people(people)


def enough_on_both_sides(marked: Array, people: Array) -> bool:
    """Whether the share of marked rows may be shown: it also gives the share of the others."""
    return enough_people(people[marked]) and enough_people(people[~marked])


def common_classes(classes: Array, people: Array, class_count: int) -> Array:
    """Which of the classes 0 .. class_count - 1 hold enough people."""
    return enough(people_per_class(classes, people, class_count))


def safe_edges(
    edges: Array,
    values: Array,
    people: Array,
    *,
    keep_empty: bool = False,
    side: Literal["left", "right"] = "right",
) -> Array:
    """Those of the ascending edges that leave at least ten people in every bin.

    Any two sides of kept edges then differ by ten people too. With `keep_empty`, a bin may
    also hold no one. A value on an edge belongs to the bin on that `side` of it.
    """
    span = int(people.max(initial=0)) + 1
    pairs = np.unique(np.searchsorted(edges, values, side) * span + people)
    starts = np.searchsorted(pairs, np.arange(len(edges) + 2) * span)
    kept: list[int] = []
    gathered: set[int] = set()
    closed = 0  # how many edges lie below the last full bin
    for index in range(len(edges) + 1):
        gathered.update((pairs[starts[index] : starts[index + 1]][:MIN_PEOPLE] % span).tolist())
        full = enough(len(gathered))
        if full:
            closed, gathered = len(kept), set()
        if full or (keep_empty and not gathered):
            kept.append(index)
    # A thin remainder joins the last full bin.
    if gathered or not keep_empty:
        kept = kept[:closed]
    return edges[[index for index in kept if index < len(edges)]]


def pool_classes(classes: Array, people: Array, class_count: int, most: int) -> Array:
    """The class that each class is counted in, so that every one in use holds enough people.

    The `most` largest classes stand alone if they can. The others become the new class
    `class_count` or, if even together they are too few, join the smallest that stands alone.
    """
    sizes = people_per_class(classes, people, class_count)
    order = np.argsort(-sizes, kind="stable")
    alone = order[enough(sizes[order])][:most]
    pooled = ~np.isin(np.arange(class_count), alone)
    joins_smallest = len(alone) and not enough_people(people[pooled[classes]])
    return np.where(pooled, alone[-1] if joins_smallest else class_count, np.arange(class_count))


def isolate_few(first: Array, second: Array, people: Array) -> bool:
    """Whether some groups of one division of the rows, less some of another, leave 1 to 9 people.

    With groups as nodes and the people whom two share as weights, that is a small cut.
    """
    from scipy.sparse.csgraph import connected_components  # slow to import; servers never need it

    a, b = int(first.max()) + 1, int(second.max()) + 1
    shared = people_per_class(first * b + second, people, a * b).reshape(a, b)
    graph = np.block([[np.zeros((a, a)), shared], [shared.T, np.zeros((b, b))]])
    count, part = connected_components(graph)
    return not all(enough(_min_cut(graph[np.ix_(part == k, part == k)])) for k in range(count))


def _min_cut(graph: Array) -> float:
    """Stoer and Wagner (1997)."""
    smallest = np.inf
    while len(graph) > 1:
        pull, previous, last = np.zeros(len(graph)), 0, 0
        for _ in range(len(graph) - 1):
            pull += graph[last]
            pull[last] = -np.inf
            previous, last = last, int(pull.argmax())
        smallest = min(smallest, pull[last])
        graph[previous] += graph[last]
        graph[:, previous] += graph[:, last]
        graph = np.delete(np.delete(graph, last, axis=0), last, axis=1)
    return float(smallest)


def coarsen(value: float, scale: float) -> float:
    """Round to the second significant digit of `scale`, so that it is no one's exact answer."""
    if not scale > 0:
        return float(f"{value:.2g}")
    return round(float(value), 1 - math.floor(math.log10(scale)))
