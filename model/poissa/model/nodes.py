"""Records as equally likely completions of their missing answers."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby

import numpy as np

from poissa.model.arrays import Array, row_dots, runs
from poissa.model.encoding import missing_values
from poissa.reprs import brief_repr

_SKETCH_ROWS = 3  # at most, for one record
_KEPT_DESIGNS = 100  # those of more missing inputs would fill the memory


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
        for gaps in missing_values(x, precision):
            design = _design(gaps.columns.shape[1])
            where = starts[gaps.rows, None] + np.arange(design.shape[1])
            values = np.linalg.cholesky(gaps.covariance) @ design + gaps.mean[..., None]
            nodes.put(where[:, None] * x.shape[1] + gaps.columns[..., None], values)
            centres[gaps.rows[:, None], gaps.columns] = gaps.mean
        return cls(nodes, centres, counts)

    @property
    def all_complete(self) -> bool:
        return len(self.x) == len(self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, records: Array | slice) -> "Nodes":
        counts = self.counts[records]
        if isinstance(records, slice) and len(counts) == len(self):
            return self
        nodes = records if self.all_complete else runs(self.counts, records)
        return Nodes(self.x[nodes], self.centres[records], counts)

    def moved(self, records: Array, changed: Array, precision: Array) -> "Nodes":
        """The nodes of `records` once their answered inputs are as in `changed` (m, d)."""
        if self.all_complete:
            return Nodes.complete(changed)
        own = self.take(records)
        offsets = own.x - own.repeat(own.centres)
        # A change Δ moves the missing inputs' conditional means by -C P Δ, where P is the inputs'
        # precision. Their covariance C stays as it is, and is that of the nodes.
        pull = own.repeat((changed - own.centres) @ precision)
        centres = changed - own.average(offsets * row_dots(offsets, pull)[:, None])
        return Nodes(offsets + own.repeat(centres), centres, own.counts)

    def repeat(self, values: Array) -> Array:
        """Each record's values (n, ...) at each of its nodes."""
        return values if self.all_complete else values.repeat(self.counts, axis=0)

    def average(self, values: Array) -> Array:
        """Each record's mean of values (nodes, ...) over its nodes."""
        if self.all_complete:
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
        if self.all_complete:
            return values
        width, counts = values.shape[1], self.counts.tolist()
        rows, node, row = np.empty((self.sketch_counts.sum(), width)), 0, 0
        # Neighbours with as many nodes take one product, so it pays to sort the records by that.
        for count, alike in groupby(counts):
            records, loadings = len(list(alike)), _loadings(count)
            source = values[node : (node := node + records * count)]
            target = rows[row : (row := row + records * len(loadings))]
            np.matmul(
                loadings,
                source.reshape(records, count, width),
                out=target.reshape(records, -1, width),
            )
        return rows

    def sum_sketched(self, values: Array) -> Array:
        """Each record's sum of values (sketch rows, ...)."""
        return values if self.all_complete else np.add.reduceat(values, self.sketch_starts)

    @cached_property
    def sketch_counts(self) -> Array:
        return np.asarray(np.minimum(self.counts, _SKETCH_ROWS))

    @cached_property
    def sketch_starts(self) -> Array:
        return np.asarray(self.sketch_counts.cumsum() - self.sketch_counts)


def _design(count: int) -> Array:
    """(count, count + 1) nodes with mean 0 and covariance I: the fewest such, all within ±√2."""
    return (_kept_cosines if count <= _KEPT_DESIGNS else _cosines)(count)


def _cosines(count: int) -> Array:
    angles = np.outer(np.arange(1, count + 1), np.arange(count + 1) + 0.5) / (count + 1)
    return np.asarray(np.sqrt(2) * np.cos(np.pi * angles))


_kept_cosines = cache(_cosines)


@cache
def _loadings(nodes: int) -> Array:
    """(sketch rows, nodes) which give the mean, and sums of the design's directions."""
    design, probes = _design(nodes - 1), _SKETCH_ROWS - 1
    sums = [design[probe::probes].sum(axis=0) for probe in range(min(probes, nodes - 1))]
    return np.array([np.ones(nodes), *sums]) / nodes
