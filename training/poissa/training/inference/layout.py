"""Which effects are eliminated block by block, and which join the dense weights.

Effects that share no row and no prior block are independent given the weights. One grouping, or
several nested ones, so falls into many small blocks. A grouping that crosses them would join the
blocks into one, and is cheaper as dense features.
"""

from itertools import combinations

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.terms import Basis, consecutive_spans
from poissa.training.structure.effects import MAX_LINKED, Effect, effects_of


class Layout:
    """All that does not depend on the hyperparameters.

    The joint vector holds the weights of each latent, and then each latent's effects in turn.
    The blocked entries are numbered block by block, smallest blocks first, and their matrices lie
    one after another in a flat array.
    """

    def __init__(self, bases: tuple[Basis, ...]) -> None:
        """The first few latents have a copy of the same effects, and any others have none."""
        effects, widths = effects_of(bases[0]), [basis.width for basis in bases]
        self.count = count = sum(bool(effects_of(basis)) for basis in bases)
        self.weight_count, width = sum(widths), widths[0]
        rows, effect_count = effects[0].columns.shape[1], sum(effect.size for effect in effects)
        starts = [span.start for span in consecutive_spans([effect.size for effect in effects])]
        chosen, labels = _cheapest(effects, count, width)
        self.is_blocked = [index in chosen for index in range(len(effects))]
        self.size = self.weight_count + count * effect_count
        # (latents, effects) where each effect's entries begin in the joint vector.
        self.starts = self.weight_count + effect_count * np.arange(count)[:, None] + starts

        in_blocks = np.repeat(self.is_blocked, [effect.size for effect in effects])
        entries = self.starts[:, :1] + np.arange(effect_count)
        dense = [np.arange(span.start, span.stop) for span in consecutive_spans(widths)]
        dense[:count] = map(np.append, dense[:count], entries[:, ~in_blocks])
        self.dense = np.concatenate(dense)
        labels = np.tile(labels, count)
        sizes = np.bincount(labels)[labels]
        order = np.lexsort((labels, sizes))
        self.blocked, sizes = entries[:, in_blocks].ravel()[order], sizes[order]
        self.place = np.empty(self.size, dtype=np.intp)  # in `dense` or in `blocked`
        self.place[self.dense] = np.arange(len(self.dense))
        self.place[self.blocked] = np.arange(len(self.blocked))

        distinct, totals = np.unique(sizes, return_counts=True)
        spans, flat_spans = (consecutive_spans(n.tolist()) for n in (totals, totals * distinct))
        self.classes = list(zip(distinct.tolist(), spans, flat_spans, strict=True))
        self.cell_count = int(sizes.sum())
        self._row_start = np.cumsum(sizes) - sizes
        self._within = np.concatenate(
            [np.arange(n) % s for s, n in zip(distinct, totals, strict=True)]
        )

        self.dense_features = np.zeros((rows, effect_count - int(in_blocks.sum())))
        for index, effect in enumerate(effects):
            if index not in chosen:
                columns = self.place[self.starts[0, index] + effect.columns] - width
                self.dense_features[np.arange(rows), columns] = effect.values
        values = np.vstack([effects[index].values for index in chosen])
        places = [
            self.place[np.vstack([start[index] + effects[index].columns for index in chosen])]
            for start in self.starts
        ]
        pointers, shape = np.arange(rows + 1) * len(values), (rows, len(self.blocked))
        self.z = [
            csr_array((values.T.ravel(), place.T.ravel(), pointers), shape) for place in places
        ]
        self.z_transposed = [z.T for z in self.z]
        # Row r adds products[:, r] × its curvature (i, j) to the cells row_cells[i][j][:, r].
        self.products = (values[:, None] * values).reshape(-1, rows)
        self.row_cells = [
            [self.cell(left[:, None], right).reshape(-1, rows) for right in places]
            for left in places
        ]

    def cell(self, row: Array, column: Array) -> Array:
        """Where the flat array holds an entry, for places in the same block."""
        return np.asarray(self._row_start[row] + self._within[column])

    def times(self, flat: Array, operand: Array) -> Array:
        """The block-diagonal matrix times a vector or a matrix."""
        result = np.empty_like(operand)
        for size, span, cells in self.classes:
            matrices = flat[cells].reshape(-1, size, size)
            pieces = operand[span].reshape(len(matrices), size, -1)
            product = matrices * pieces if size == 1 else matrices @ pieces
            result[span] = product.reshape(result[span].shape)
        return result

    def in_joint(self, flat: Array) -> csr_array:
        """The block-diagonal matrix, numbered as the joint vector is."""
        sizes = np.diff(self._row_start, append=self.cell_count)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        columns = rows - self._within[rows] + np.arange(len(rows)) - self._row_start[rows]
        return csr_array((flat, (self.blocked[rows], self.blocked[columns])), (self.size,) * 2)


def _cheapest(effects: list[Effect], count: int, width: int) -> tuple[tuple[int, ...], Array]:
    """The effects to hold in blocks, and the block of each of their entries."""
    rows, total = effects[0].columns.shape[1], sum(effect.size for effect in effects)
    options = []
    for number in range(1, len(effects) + 1):
        for chosen in combinations(range(len(effects)), number):
            labels = _linked([effects[index] for index in chosen])
            sizes, dense = count * np.bincount(labels).astype(float), total - len(labels)
            if max(sizes.max(), count * dense) <= MAX_LINKED:
                cost = np.sum(sizes**2 * (sizes + 100)) + 2 * rows * (count * (width + dense)) ** 2
                options.append((cost, chosen, labels))
    if not options:
        raise InputError(
            f"more than {MAX_LINKED:,} effects depend on each other: use fewer crossed groups or, "
            "for correlated errors, round the coordinates or set errors.within"
        )
    return min(options, key=lambda option: option[0])[1:]


def _linked(effects: list[Effect]) -> Array:
    spans = consecutive_spans([effect.size for effect in effects])
    pairs = list(zip(effects, spans, strict=True))
    links = [np.vstack([effect.columns + span.start for effect, span in pairs]).T]
    links += [block + span.start for effect, span in pairs for block in effect.blocks]
    first = np.concatenate([np.repeat(link[:, 0], link.shape[1]) for link in links])
    second = np.concatenate([link.ravel() for link in links])
    graph = coo_array((np.ones(len(first)), (first, second)), (spans[-1].stop,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])
