"""The rule that nothing stored or shown describes one person."""

import math

import numpy as np

from poissa.model.arrays import Array

MIN_PEOPLE = 10


def count_people(people: Array) -> int:
    """Distinct people among rows whose owners are numbered 0, 1, ..."""
    return int(np.count_nonzero(np.bincount(people)))


def enough_people(people: Array) -> bool:
    """Whether these rows belong to enough people for a figure about them to be stored or shown."""
    return count_people(people) >= MIN_PEOPLE


def people_per_class(classes: Array, people: Array, class_count: int) -> Array:
    """Distinct people, not rows, in each of the classes 0 .. class_count - 1."""
    classes = classes.astype(np.int64)
    if count_people(people) < len(people):
        classes = np.unique(people.astype(np.int64) * class_count + classes) % class_count
    return np.bincount(classes, minlength=class_count)


def coarsen(value: float, spread: float) -> float:
    """Round to the second significant digit of `spread`, so that it is no one's exact answer."""
    if not spread > 0:
        return float(f"{value:.2g}")
    return round(float(value), 1 - math.floor(math.log10(spread)))
