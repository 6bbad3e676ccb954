"""Each answer's effect: how the forecast differs from the one with the reference answer."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from poissa.model.arrays import Array, bounded_blocks
from poissa.model.batch import Batch
from poissa.model.component import Component
from poissa.model.encoding import Encoding
from poissa.model.groups import averaged_outcomes
from poissa.model.latent_posterior import Counterfactuals, Evaluated
from poissa.model.latents import Latents
from poissa.model.nodes import Nodes
from poissa.model.resets import Pairs, Resets, ResetUpdate

# The last axis of the effects array.
EFFECT_FIELDS = ("days", "days_low", "days_high", "p_any", "p_any_low", "p_any_high")

_NODES = 100
# 2.5% and 97.5% are the third node from each end; its neighbours steady it, with no normal bias.
_TAIL_RANKS = np.array([1, 2, 3, 4, -2, -3, -4, -5])
_TAILS = np.kron(np.eye(2), [[0.29], [0.36], [0.27], [0.08]])
# The first five were chosen to bring the intervals closest to those from 8,000 random draws.
_GENERATORS = (1, 93, 51, 67, 21, 41, 27, 17, 11, 31, 37, 47)


class _Moved(NamedTuple):
    """The pairs of records with gaps. A reset moves their missing inputs too: no small update."""

    pairs: Array
    nodes: Nodes


class Effects:
    def __init__(self, encoding: Encoding, reference: Array, components: tuple[Component, ...]):
        self._encoding, self._reference = encoding, reference
        self._resets = Resets(encoding, reference)
        self._updates = [ResetUpdate(each.posterior, self._resets) for each in components]
        # What a pair adds to the largest arrays: its draws, or its nodes' inputs and features.
        self._pair_size = _NODES + max(update.size for update in self._updates) // 4
        self._node_size = len(encoding.question) + max(len(each.mean) for each in components)
        self._latent_count = max(len(component.bases) for component in components)
        design = _design(2 * self._latent_count + 1).copy()
        # The last dimension deals the nodes out to the components, in proportion to weight.
        limits = np.cumsum([component.weight for component in components])[:-1]
        owner = np.searchsorted(limits, (design[-1].argsort().argsort() + 0.5) / _NODES)
        design[-1] = 1  # from here on it carries the means
        # Single precision moves a limit by about a millionth of the forecast, and halves the time.
        self._shares = [
            (
                component,
                design[[*range(2 * len(component.bases)), -1]][:, owner == index].astype(
                    np.float32, order="C"
                ),
            )
            for index, component in enumerate(components)
        ]

    def of(self, batch: Batch) -> Array:
        """(n, questions, EFFECT_FIELDS); NaN where an answer is missing or was never learned."""
        apart = np.abs(batch.codes - self._reference)
        effects = np.where(apart, np.nan, 0.0)[..., None].repeat(len(EFFECT_FIELDS), axis=2)
        records, questions = ((apart > 0) & self._resets.learned).nonzero()
        kinds = self._resets.kinds(questions, batch.codes[records, questions])
        sizes: Array | int = self._pair_size
        if len(batch) > 1 or batch.has_gaps is not None:
            # A record's first pair also pays for the record, and for any before it that have none.
            per_node = self._node_size * batch.node_counts
            paid = (per_node.cumsum() * self._latent_count)[records]
            sizes = sizes + paid
            sizes[1:] -= paid[:-1]
            if batch.has_gaps is not None:
                sizes += (per_node * batch.has_gaps)[records]
        for block in bounded_blocks(len(records), sizes):
            record = records[block]
            effects[record, questions[block]] = self._compare(batch, record, kinds[block])
        return effects

    def _compare(self, batch: Batch, record: Array, kinds: Array) -> Array:
        rows = slice(int(record[0]), int(record[-1]) + 1)
        nodes, origin = batch.nodes.take(rows), record - rows.start
        pairs, n = Pairs(self._resets, nodes.centres, origin, kinds), len(nodes)
        moved = self._moved(batch, nodes, pairs, record)
        records = cap = None
        if batch.log_exposure is not None:
            records = np.concatenate([np.arange(rows.start, rows.stop), record])
            cap = None if batch.cap is None else batch.cap[records]
        limit = None if cap is None else cap[n:, None]
        summary, draws = np.zeros((len(origin), 2, 3)), []
        for (component, design), update in zip(self._shares, self._updates, strict=True):
            family, own = component.family, component.posterior.at(nodes, in_full=True)
            batch.remember(component, rows, own.latents)
            found = _counterfactuals(component, update, own, pairs, moved)
            latents = batch.exposed(
                component, Latents.joined([own.latents, found.latents]), records
            )
            expected = family.expected_outcomes(latents, batch.max_days, cap).T
            summary[..., 0] += component.weight * (expected.take(origin, axis=0) - expected[n:])
            means = latents.mean.take(origin, axis=1), latents.mean[:, n:]
            moments = [own.covariance.take(origin, axis=0), found.cross, found.covariance]
            if component.group_effects:
                # A person's own effect is averaged over, so that it does not widen the interval.
                x, z = pairs.before, pairs.after.copy()
                if moved:
                    z[moved.pairs] = moved.nodes.centres
                personal = [component.own_covariance(*sides) for sides in ((x, x), (x, z), (z, z))]
                for moment, part in zip(moments, personal, strict=True):
                    moment -= np.eye(len(part)) * part.T[:, None]
                f, variance = _paired_draws(means, moments, design), np.stack(personal[::2], axis=1)
                outcomes = averaged_outcomes(family, f, variance[..., None], batch.max_days, limit)
            else:
                outcomes = family.outcomes(
                    _paired_draws(means, moments, design), batch.max_days, limit
                )
            draws.append(outcomes[:, 0] - outcomes[:, 1])
        ordered = np.concatenate(draws, axis=-1) if len(draws) > 1 else draws[0]
        ordered.sort(axis=-1)
        summary[..., 1:] = (ordered.take(_TAIL_RANKS, axis=-1) @ _TAILS).swapaxes(0, 1)
        return summary.reshape(len(origin), len(EFFECT_FIELDS))

    def _moved(self, batch: Batch, nodes: Nodes, pairs: Pairs, record: Array) -> _Moved | None:
        if batch.has_gaps is None or not len(chosen := batch.has_gaps[record].nonzero()[0]):
            return None
        changed = pairs.take(chosen).after
        if batch.filled_in is not None:
            changed = self._encoding.filled(
                np.where(batch.filled_in[record[chosen]], np.nan, changed)
            )
        return _Moved(chosen, nodes.moved(pairs.origin[chosen], changed, self._encoding.precision))


def _counterfactuals(
    component: Component, update: ResetUpdate, own: Evaluated, pairs: Pairs, moved: _Moved | None
) -> Counterfactuals:
    if not moved:
        return update.of(own, pairs)
    afresh = component.posterior.beside(own, moved.nodes, pairs.origin[moved.pairs])
    if len(moved.pairs) == len(pairs.origin):
        return afresh
    found = update.of(own, pairs)
    for updated, right in zip(found, afresh, strict=True):
        updated[moved.pairs] = right
    return found


def _paired_draws(means: tuple[Array, Array], moments: list[Array], design: Array) -> Array:
    """(L, 2, m, nodes) joint draws of the latents with the own and with the reference answer.

    `means` are (L, m). `moments` are the (m, L, L) covariances of the own, of the reference with
    the own, and of the reference. The first dimensions of the design, which are the most even,
    drive the difference. The last is 1.
    """
    own, cross, reference = moments
    pairs, count, _ = own.shape
    joint = np.empty((pairs, 2 * count, 2 * count))  # only its lower triangle is read
    with_own = np.subtract(own, cross.swapaxes(1, 2), out=joint[:, count:, :count])
    joint[:, :count, :count] = with_own + reference - cross
    joint[:, count:, count:] = own
    joint.reshape(pairs, -1)[:, :: 2 * count + 1] += 1e-10  # the diagonal
    root = np.linalg.cholesky(joint).swapaxes(0, 1)
    affine = np.empty((count, 2, pairs, 2 * count + 1), design.dtype)
    affine[:, 0, :, :-1], affine[:, 1, :, :-1] = root[count:], root[count:] - root[:count]
    affine[:, 0, :, -1], affine[:, 1, :, -1] = means
    draws = affine.reshape(-1, 2 * count + 1) @ design
    return np.asarray(draws.reshape(count, 2, pairs, design.shape[1]))


@cache
def _design(dimensions: int) -> Array:
    """(dimensions, nodes) of N(0, I): a rank-1 lattice, stratified in every dimension."""
    generators = np.array(_GENERATORS)[:dimensions, None]
    cells = (generators * np.arange(_NODES) + (generators - 1) // 2) % _NODES
    rng = np.random.default_rng(0)
    cells = np.array([*cells, *(rng.permutation(_NODES) for _ in range(dimensions - len(cells)))])
    design = ndtri((cells + 0.5) / _NODES)
    # Removes the small correlations that remain, and leaves the first dimension as it is.
    correlation = np.corrcoef(design) + 1e-9 * np.eye(dimensions)
    return np.asarray(np.linalg.solve(np.linalg.cholesky(correlation), design))
