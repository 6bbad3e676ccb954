"""Each answer's effect: how the forecast differs from the one with the reference answer."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from poissa.model.arrays import Array
from poissa.model.batch import Batch
from poissa.model.component import Component
from poissa.model.encoding import Encoding
from poissa.model.groups import averaged_outcomes
from poissa.model.latents import Latents

# The last axis of the effects array.
EFFECT_FIELDS = ("days", "days_low", "days_high", "p_any", "p_any_low", "p_any_high")

# Effects are found a block at a time. The unit of cost is one node of the missing answers.
_BLOCK_COST, _COST_OF_DRAWS = 2048, 3
_NODES = 100
# 2.5% and 97.5% are the third node from each end; its neighbours steady it, with no normal bias.
_TAIL = np.array([0.0, 0.29, 0.36, 0.27, 0.08])
# The first five were chosen to bring the intervals closest to those from 8,000 random draws.
_GENERATORS = (1, 93, 51, 67, 21, 41, 27, 17, 11, 31, 37, 47)


class Effects:
    def __init__(self, encoding: Encoding, reference: Array, components: tuple[Component, ...]):
        self._reference = reference
        self._reference_x = np.nan_to_num(encoding.encode(reference[None])[0])
        self._inputs_of = encoding.question == np.arange(len(reference))[:, None]
        self._learned = self._inputs_of.any(axis=1)
        design = _design(2 * max(len(component.bases) for component in components) + 1).copy()
        # The last dimension deals the nodes out to the components, in proportion to weight.
        limits = np.cumsum([component.weight for component in components])[:-1]
        owner = np.searchsorted(limits, (design[-1].argsort().argsort() + 0.5) / _NODES)
        design[-1] = 1  # from here on it carries the means
        self._shares = [
            (component, design[[*range(2 * len(component.bases)), -1]][:, owner == index])
            for index, component in enumerate(components)
        ]

    def of(self, batch: Batch) -> Array:
        """(n, questions, EFFECT_FIELDS); NaN where an answer is missing or was never learned."""
        effects = np.full((*batch.codes.shape, len(EFFECT_FIELDS)), np.nan)
        effects[batch.codes == self._reference] = 0.0
        differs = (np.abs(batch.codes - self._reference) > 0) & self._learned
        records, questions = differs.nonzero()
        cost = np.cumsum(batch.node_counts[records] + _COST_OF_DRAWS)
        for block in np.split(
            np.arange(len(records)), np.flatnonzero(np.diff(cost // _BLOCK_COST)) + 1
        ):
            if len(block):
                record, question = records[block], questions[block]
                rows = slice(record[0], record[-1] + 1)
                effects[record, question] = self._compare(
                    batch, rows, record - rows.start, question
                )
        return effects

    def _compare(self, batch: Batch, rows: slice, origin: Array, question: Array) -> Array:
        x = batch.x[rows]
        n = len(x)
        changed = np.where(self._inputs_of[question], self._reference_x, x[origin])
        changes = batch.counterfactuals(rows, changed, origin)
        records = np.concatenate([np.arange(n), origin]) + rows.start
        cap = None if batch.cap is None else batch.cap[records]
        mean, draws = np.zeros((2, len(origin))), []
        for component, nodes in self._shares:
            family = component.family
            latents, cross = batch.latents_with_changes(component, changes)
            latents = batch.exposed(component, latents, records)
            expected = family.expected_outcomes(latents, batch.max_days, cap)
            mean += component.weight * (expected[:, origin] - expected[:, n:])
            actual, reference = latents.take(origin), latents.take(slice(n, None))
            limit = None if cap is None else cap[n:, None]
            if component.group_effects:
                # A person's own effect is averaged over, so that it does not widen the interval.
                sides, diagonal = (x[origin], changes.x), np.eye(len(cross))[..., None]
                variance = np.stack([component.own_covariance(side, side) for side in sides], 1)
                actual = Latents(actual.mean, actual.covariance - diagonal * variance[:, 0])
                reference = Latents(
                    reference.mean, reference.covariance - diagonal * variance[:, 1]
                )
                cross = cross - diagonal * component.own_covariance(*sides)
                f = _paired_draws(actual, reference, cross, nodes)
                outcomes = averaged_outcomes(family, f, variance[..., None], batch.max_days, limit)
            else:
                f = _paired_draws(actual, reference, cross, nodes)
                outcomes = family.outcomes(f, batch.max_days, limit)
            draws.append(outcomes[:, 0] - outcomes[:, 1])
        ordered = np.concatenate(draws, axis=-1)
        ordered.sort(axis=-1)
        summary = np.array([mean, ordered[..., :5] @ _TAIL, ordered[..., -5:] @ _TAIL[::-1]])
        return summary.T.reshape(len(origin), len(EFFECT_FIELDS))


def _paired_draws(actual: Latents, reference: Latents, cross: Array, nodes: Array) -> Array:
    """(L, 2, m, nodes) joint draws of the latents with the own and with the reference answer.

    The first dimensions of the nodes, which are the most even, drive the difference. The last is 1.
    """
    count, pairs = actual.mean.shape
    joint = np.empty((2 * count, 2 * count, pairs))
    with_own = actual.covariance - cross
    joint[:count, :count] = with_own + reference.covariance - cross.swapaxes(0, 1)
    joint[count:, :count] = with_own.swapaxes(0, 1)
    joint[:count, count:] = with_own
    joint[count:, count:] = actual.covariance
    joint.reshape(-1, pairs)[:: 2 * count + 1] += 1e-10  # the diagonal
    root = np.linalg.cholesky(joint.transpose(2, 0, 1)).transpose(1, 0, 2)
    affine = np.empty((count, 2, pairs, 2 * count + 1))
    affine[:, 0, :, :-1], affine[:, 1, :, :-1] = root[count:], root[count:] - root[:count]
    affine[:, 0, :, -1], affine[:, 1, :, -1] = actual.mean, reference.mean
    draws = affine.reshape(-1, 2 * count + 1) @ nodes
    return np.asarray(draws.reshape(count, 2, pairs, nodes.shape[1]))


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
