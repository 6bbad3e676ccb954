"""Summaries of sampled partitions, none of which forms the n × n pairwise probability matrix."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from poissa.model.arrays import Array

_SCORED_LABELS = 200_000_000  # candidates × labels in the draws
_SEARCH_ROUNDS = 40


class Partitions:
    """With H the rows' membership of every class of every draw, the matrix is H Hᵀ / draws.

    Every criterion is a function of two sums over the pairs that a clustering puts together:
    their number, and their pairwise probabilities.
    """

    def __init__(self, draws: Array) -> None:
        """`draws` is (draws, n) labels from 0."""
        distinct, repeats = np.unique(_by_appearance(draws), axis=0, return_counts=True)
        order = np.argsort(-repeats, kind="stable")
        self._draws, chances = distinct[order], repeats[order] / len(draws)
        widths, n = self._draws.max(axis=1) + 1, draws.shape[1]
        self._columns = np.ascontiguousarray(self._draws.T + np.cumsum(widths) - widths)
        self._chances = np.repeat(chances, widths)  # of the draw that each column belongs to
        starts = np.arange(n + 1) * len(distinct)
        self._members = csr_array((np.ones(self._columns.size), self._columns.ravel(), starts))
        self._all_pairs = n * (n - 1) / 2
        self._expected_pairs = self._pair_sums(np.zeros(n, dtype=int))[1]

    def pairwise(self, rows: Array) -> Array:
        """(m, m) the chance that two of these rows share a class."""
        members = self._members[rows].astype(np.float32)
        step = max(1, 4_000_000 // len(rows))
        total = np.zeros((len(rows), len(rows)))
        for start in range(0, len(self._chances), step):
            block = members[:, start : start + step].toarray()
            total += (block * self._chances[start : start + step]) @ block.T
        return np.minimum(total, 1)

    def least_squares(self) -> Array:
        """The sampled partition nearest to the matrix (Dahl 2006)."""
        return _by_size(self._best_draw(self._binder_gain))

    def binder(self) -> Array:
        """Binder's (1978) loss, at equal costs, is the same; its search goes beyond the draws."""
        return self._search(self._binder_gain, lambda _: 0.5)

    def max_pear(self) -> Array:
        """By the posterior expected adjusted Rand index (Fritsch and Ickstadt 2009)."""
        chance = self._expected_pairs / self._all_pairs
        # PEAR is a ratio of linear terms, so it rises with pairs above this probability.
        return self._search(self._pear, lambda pear: chance + pear * (0.5 - chance))

    def confidence(self, labels: Array) -> Array:
        """(n,) each row's mean probability with the others of its cluster; NaN if it is alone."""
        others = np.bincount(labels)[labels] - 1.0
        together = self._affinity(labels)[np.arange(len(labels)), labels]
        return np.asarray(np.clip(together / np.where(others > 0, others, np.nan), 0, 1))

    def _binder_gain(self, pairs: float, probability: float) -> float:
        return probability - pairs / 2

    def _pear(self, pairs: float, probability: float) -> float:
        by_chance = pairs * self._expected_pairs / self._all_pairs
        most = (pairs + self._expected_pairs) / 2 - by_chance
        return (probability - by_chance) / most if most > 1e-9 else 1.0

    def _best_draw(self, criterion: Callable[[float, float], float]) -> Array:
        return np.asarray(self._draws[np.argmax([criterion(*sums) for sums in self._draw_sums])])

    @cached_property
    def _draw_sums(self) -> list[tuple[float, float]]:
        """Of the commonest draws, as many as are quick to score."""
        count = min(max(_SCORED_LABELS // self._columns.size, 20), 1000)
        return [self._pair_sums(labels) for labels in self._draws[:count]]

    def _search(
        self, criterion: Callable[[float, float], float], threshold: Callable[[float], float]
    ) -> Array:
        """From the best draw, rows move to where they gain most, all at once if that helps."""
        labels = self._best_draw(criterion)
        value, rows = criterion(*self._pair_sums(labels)), np.arange(len(labels))
        for _ in range(_SEARCH_ROUNDS):
            sizes = np.append(np.bincount(labels), 0)  # the last cluster is a new one
            gains = np.column_stack([self._affinity(labels), np.zeros(len(rows))])
            gains -= threshold(value) * sizes
            gains[rows, labels] += threshold(value)
            targets, rises = gains.argmax(axis=1), gains.max(axis=1) - gains[rows, labels]
            movers = np.argsort(-rises, kind="stable")[: np.count_nonzero(rises > 1e-9)]
            while len(movers):
                moved = labels.copy()
                moved[movers] = targets[movers]
                if (better := criterion(*self._pair_sums(moved))) > value:
                    break
                movers = movers[: len(movers) // 2]
            else:
                break
            labels, value = np.unique(moved, return_inverse=True)[1], better
        return _by_size(labels)

    def _overlaps(self, labels: Array) -> Array:
        """(clusters, columns) the rows that each cluster shares with each sampled class."""
        width = len(self._chances)
        cells = (labels[:, None] * width + self._columns).ravel()
        return np.bincount(cells, minlength=(labels.max() + 1) * width).reshape(-1, width)

    def _pair_sums(self, labels: Array) -> tuple[float, float]:
        sizes, n = np.bincount(labels), len(labels)
        probability = (self._overlaps(labels) ** 2).sum(axis=0) @ self._chances
        return float(sizes @ sizes - n) / 2, float(probability - n) / 2

    def _affinity(self, labels: Array) -> Array:
        """(n, clusters) each row's summed probabilities with a cluster's other rows."""
        affinity = self._members @ (self._overlaps(labels) * self._chances).T
        affinity[np.arange(len(labels)), labels] -= 1
        return np.asarray(affinity)


def _by_appearance(draws: Array) -> Array:
    """Labels renumbered as they first occur, so that equal partitions are equal arrays."""
    count, n = draws.shape
    first = np.full((count, int(draws.max()) + 1), n)
    np.minimum.at(first, (np.arange(count)[:, None], draws), np.arange(n))
    return np.take_along_axis(first.argsort(axis=1).argsort(axis=1), draws, axis=1)


def _by_size(labels: Array) -> Array:
    """Cluster 0 is the largest."""
    labels = _by_appearance(labels[None])[0]
    return np.asarray(np.argsort(-np.bincount(labels), kind="stable").argsort()[labels])
