"""Records as equally likely completions of their missing answers."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse import csc_array

from poissa.model.arrays import Array, row_dots, runs
from poissa.model.encoding import missing_values
from poissa.reprs import brief_repr

_SKETCH_ROWS = 3  # at most, for one record


def node_counts(x: Array) -> Array:
    """A complete record is its own single node; one with k missing inputs has k + 1."""
    return np.asarray(np.isnan(x).sum(axis=1) + 1)


@brief_repr
@dataclass(frozen=True, eq=False)
class Nodes:
    """Each record's nodes have exactly the conditional mean and covariance of its inputs."""

    x: Array  # (nodes, d) of each record in turn
    centres: Array  # (n, d) the records, with missing inputs at their conditional means
    counts: Array  # (n,)
    loadings: Array | None = None  # (nodes, _SKETCH_ROWS) see `sketch`; None if all are complete

    @classmethod
    def complete(cls, x: Array) -> "Nodes":
        return cls(x, x, np.ones(len(x), dtype=np.intp))

    @classmethod
    def of(cls, x: Array, counts: Array, precision: Array) -> "Nodes":
        """From inputs that are NaN where missing, their `node_counts` and their precision."""
        starts, total = counts.cumsum() - counts, counts.sum()
        if total == len(x):
            return cls(x, x, counts)
        nodes, centres = x.repeat(counts, axis=0), x.copy()
        loadings = _design(0)[1].repeat(total, axis=0)
        for gaps in missing_values(x, precision):
            design, of_nodes = _design(gaps.columns.shape[1])
            where = starts[gaps.rows, None] + np.arange(len(of_nodes))
            values = np.linalg.cholesky(gaps.covariance) @ design + gaps.mean[..., None]
            nodes.put(where[:, None] * x.shape[1] + gaps.columns[..., None], values)
            centres[gaps.rows[:, None], gaps.columns], loadings[where] = gaps.mean, of_nodes
        return cls(nodes, centres, counts, loadings)

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, records: slice) -> "Nodes":
        counts = self.counts[records]
        if len(counts) == len(self):
            return self
        first = self.counts[: records.start].sum()
        span = slice(first, first + counts.sum())
        loadings = None if self.loadings is None else self.loadings[span]
        return Nodes(self.x[span], self.centres[records], counts, loadings)

    def moved(self, records: Array, changed: Array, precision: Array) -> "Nodes":
        """The nodes of `records` once their answered inputs are as in `changed` (m, d)."""
        if self.loadings is None:
            return Nodes.complete(changed)
        counts, sources = self.counts[records], runs(self.counts, records)
        offsets = (self.x - self.repeat(self.centres))[sources]
        # A change Δ moves the missing inputs' conditional means by -C P Δ, where P is the inputs'
        # precision. Their covariance C stays as it is, and is that of the nodes.
        pull = ((changed - self.centres[records]) @ precision).repeat(counts, axis=0)
        shares = row_dots(offsets, pull) / counts.repeat(counts)
        centres = changed - _summed(shares[:, None], np.arange(len(counts)), counts) @ offsets
        offsets += centres.repeat(counts, axis=0)
        return Nodes(offsets, centres, counts, self.loadings[sources])

    def repeat(self, values: Array) -> Array:
        """Each record's values (n, ...) at each of its nodes."""
        return values if self.loadings is None else values.repeat(self.counts, axis=0)

    def average(self, values: Array) -> Array:
        """Each record's mean of values (nodes, ...) over its nodes."""
        if self.loadings is None:
            return values
        return np.asarray(
            (np.add.reduceat(values, self.counts.cumsum() - self.counts).T / self.counts).T
        )

    def sketch(self, values: Array) -> Array:
        """A few rows r for each record, whose Σ r rᵀ stands for the mean of v vᵀ over its nodes.

        The first row is the mean of the values v (nodes, width). What varies about it has one
        direction for each missing input, and the other rows are sums of those: the probes of
        Hutchinson's (1990) trace estimator. That is exact for up to two missing inputs. With more,
        a quadratic form errs only by the products of different directions, which are small because
        the directions are uncorrelated in the population.
        """
        return values if self.loadings is None else np.asarray(self._sketcher @ values)

    def sum_sketched(self, values: Array) -> Array:
        """Each record's sum of values (sketch rows, ...)."""
        return values if self.loadings is None else np.add.reduceat(values, self.sketch_starts)

    @cached_property
    def sketch_counts(self) -> Array:
        return np.asarray(np.minimum(self.counts, _SKETCH_ROWS))

    @cached_property
    def sketch_starts(self) -> Array:
        return np.asarray(self.sketch_counts.cumsum() - self.sketch_counts)

    @cached_property
    def _sketcher(self) -> csc_array:
        assert self.loadings is not None
        rows = np.minimum(np.arange(_SKETCH_ROWS), self.counts[:, None] - 1)
        return _summed(self.loadings, rows + self.sketch_starts[:, None], self.counts)


def _summed(weights: Array, targets: Array, counts: Array) -> csc_array:
    """The matrix that adds each node, times its weights (nodes, k), to its record's k targets."""
    rows = targets.repeat(counts, axis=0).ravel()
    bounds = np.arange(0, weights.size + 1, weights.shape[1])
    return csc_array((weights.ravel(), rows, bounds), shape=(rows[-1] + 1, len(weights)))


@lru_cache(maxsize=32)
def _design(count: int) -> tuple[Array, Array]:
    """(count, count + 1) nodes with mean 0 and covariance I: the fewest such, all within ±√2.

    Also their (count + 1, _SKETCH_ROWS) loadings.
    """
    angles = np.outer(np.arange(1, count + 1), np.arange(count + 1) + 0.5) / (count + 1)
    design, probes = np.sqrt(2) * np.cos(np.pi * angles), _SKETCH_ROWS - 1
    sums = [design[probe::probes].sum(axis=0) for probe in range(probes)]
    return design, np.column_stack([np.ones(count + 1), *sums]) / (count + 1)
