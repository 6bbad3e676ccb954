"""The latents of complete records once one answer is set to its reference.

A reset changes one or two inputs. So it moves a few additive features, and each squared distance by
a term or two, and its cost does not depend on how many other predictors there are.
"""

from functools import cached_property

import numpy as np

from poissa.model.arrays import Array
from poissa.model.encoding import Encoding
from poissa.model.feature_map import JointTerm
from poissa.model.groups import GroupEffect
from poissa.model.kernels.stationary import Stationary
from poissa.model.latent_posterior import Counterfactuals, Evaluated, LatentPosterior
from poissa.model.terms import Process, consecutive_spans


class Resets:
    """The kinds of reset: one for each question, or for each level if levels have indicators."""

    def __init__(self, encoding: Encoding, reference: Array) -> None:
        encoded = encoding.encode(reference[None])[0]
        self.reference = np.nan_to_num(encoded)  # (d,) the inputs of the reference answers
        inputs_of = encoding.question == np.arange(len(reference))[:, None]
        self.learned = inputs_of.any(axis=1)
        always = (encoding.level < 0) | (encoding.level == reference[encoding.question])
        always |= np.isnan(encoded)
        changed, counts = [], []
        for own in inputs_of:
            # The kind after the last indicator's also serves any later levels.
            counts.append(max(encoding.level[own].max(initial=-1), -1) + 2)
            changed += [own & (always | (encoding.level == level)) for level in range(counts[-1])]
        self.changed = np.reshape(changed, (len(changed), len(encoded))).astype(bool)  # (kinds, d)
        self.inputs, self.used = _padded(self.changed)
        self._last = np.array(counts, dtype=np.intp) - 1
        self._first = np.cumsum(counts, dtype=np.intp) - self._last - 1

    def kinds(self, questions: Array, codes: Array) -> Array:
        levels = np.minimum(np.abs(codes), self._last[questions]).astype(np.intp)
        return np.asarray(self._first[questions] + levels)


class Pairs:
    """m resets, of the records x[origin]."""

    def __init__(self, resets: Resets, x: Array, origin: Array, kinds: Array) -> None:
        self.resets, self.x, self.origin, self.kinds = resets, x, origin, kinds

    def take(self, chosen: Array) -> "Pairs":
        return Pairs(self.resets, self.x, self.origin[chosen], self.kinds[chosen])

    @cached_property
    def before(self) -> Array:
        return np.asarray(self.x[self.origin])

    @cached_property
    def after(self) -> Array:
        return np.where(self.resets.changed[self.kinds], self.resets.reference, self.before)

    @cached_property
    def steps(self) -> Array:
        """(m, 1, 2 s) how each of the s inputs that may change does, and then their squares."""
        inputs = self.resets.inputs.take(self.kinds, axis=0)
        step = self.resets.reference.take(inputs) - self.x[self.origin[:, None], inputs]
        return np.concatenate([step, step * step], axis=1)[:, None]


class ResetUpdate:
    """With δ the change in the features φ, the variance changes by 2 δᵀΣφ + δᵀΣδ."""

    def __init__(self, posterior: LatentPosterior, resets: Resets) -> None:
        features = self._map = posterior.map
        count, kinds = len(features.spans), len(resets.changed)
        moves = np.column_stack([resets.changed, np.zeros(kinds, bool)])[:, features.inputs]
        # (kinds, w): the additive features that move, and their values at the reference.
        padded = [_padded(moves[:, span]) for span in features.spans]
        starts = [span.start for span in features.spans]
        self._columns = np.hstack(
            [start + each for start, (each, _) in zip(starts, padded, strict=True)]
        )
        slots = consecutive_spans([each.shape[1] for each, _ in padded])
        self._owners = np.zeros((kinds, count, slots[-1].stop))  # 1 where a feature is a latent's
        for latent, (span, (_, used)) in enumerate(zip(slots, padded, strict=True)):
            self._owners[:, latent, span] = used
        at_reference = features.features(features.functions(resets.reference[None]))[0]
        self._targets = at_reference[self._columns]
        # (kinds, w, w + 1): half the covariances of their weights, and then the means.
        among = features.covariance[self._columns[..., None], self._columns[:, None]]
        self._weights = np.concatenate([among / 2, features.mean[self._columns, None]], axis=2)
        self._joint = [_JointUpdate(posterior, joint, resets, slots) for joint in features.joint]
        self._coupled = [
            (a, b, features.covariance[one.columns, other.columns])
            for a, one in enumerate(features.joint)
            for b, other in enumerate(features.joint[: a + (one.variances is None)])
            if features.covariance[one.columns, other.columns].any()
        ]
        # The numbers that one reset adds to the largest arrays.
        self.size = int(np.prod(self._weights.shape[1:])) + sum(each.size for each in self._joint)

    def of(self, records: Evaluated, pairs: Pairs) -> Counterfactuals:
        origin, kinds, pulled = pairs.origin, pairs.kinds, records.pulled
        assert pulled is not None
        rows = origin if records.nodes.all_complete else records.nodes.sketch_starts[origin]
        columns = self._columns.take(kinds, axis=0)
        cells = columns + (rows * pulled.shape[2])[:, None]
        delta = self._targets.take(kinds, axis=0) - records.features.take(cells, mode="wrap")
        by_latent = self._owners.take(kinds, axis=0)
        by_latent *= delta[:, None]

        product = by_latent @ self._weights.take(kinds, axis=0)
        mean = records.mean.take(origin, axis=0) + product[..., -1]
        # Half of δᵀΣδ, to which its transpose is added below, and δᵀΣφ.
        half = product[..., :-1] @ by_latent.swapaxes(1, 2)
        by_cell = pulled.swapaxes(1, 2).reshape(-1, pulled.shape[1])
        shared = by_latent @ by_cell.take(cells, axis=0)

        changes = [
            update.add(records, pairs, rows, columns, by_latent, mean, half, shared)
            for update in self._joint
        ]
        for a, b, block in self._coupled:
            both = np.vecdot(changes[a] @ block, changes[b]) / (2 if a == b else 1)
            half[:, self._map.joint[a].latent, self._map.joint[b].latent] += both

        cross = records.covariance.take(origin, axis=0) + shared
        return Counterfactuals(mean, cross + half + (half + shared).swapaxes(1, 2), cross)


class _JointUpdate:
    """What one joint term adds. All its features move."""

    def __init__(
        self, posterior: LatentPosterior, joint: JointTerm, resets: Resets, slots: list[slice]
    ) -> None:
        features, self._joint = posterior.map, joint
        related = posterior.related.get(joint.latent, range(joint.latent, joint.latent + 1))
        self._related = slice(related.start, related.stop)
        self._slots = slice(slots[related[0]].start, slots[related[-1]].stop)
        self._mean = features.mean[joint.columns]
        self._with_additive = np.ascontiguousarray(features.covariance[:, joint.columns])
        # What a process's features explain of its prior is taken off, and the prior is added whole.
        self._has_prior = isinstance(joint.term, Process)
        self._halves = None if joint.variances is None else (joint.variances - self._has_prior) / 2
        self.size = joint.term.width * (self._slots.stop - self._slots.start + 1)
        self._distances = None
        if joint.process and isinstance(joint.process.kernel, Stationary):
            self._distances = _Distances(joint.process, joint.process.kernel, resets)
        else:
            self.size += 4 * len(resets.reference)

    def add(
        self,
        records: Evaluated,
        pairs: Pairs,
        rows: Array,
        columns: Array,
        additive: Array,
        mean: Array,
        half: Array,
        shared: Array,
    ) -> Array:
        """Adds to the last three, and returns the change in the term's features."""
        joint, latent, related = self._joint, self._joint.latent, self._related
        functions, prior = self._after(pairs)
        before = records.features[:, joint.columns].take(rows, axis=0)
        delta = joint.mixed(functions)
        delta -= before
        mean[:, latent] += delta @ self._mean
        assert records.pulled is not None
        pulled = records.pulled[:, related, joint.columns].take(rows, axis=0)
        shared[:, latent, related] += np.vecdot(pulled, delta[:, None])
        through = self._with_additive.take(columns[:, self._slots], axis=0) @ delta[..., None]
        half[:, :, latent] += np.vecdot(additive[..., self._slots], through[:, None, :, 0])
        if self._halves is not None:
            half[:, latent, latent] += (delta * delta) @ self._halves
        if prior is not None:
            own, between, other = prior
            shared[:, latent, latent] += between - own - self._has_prior * np.vecdot(before, delta)
            half[:, latent, latent] += (own + other) / 2 - between
        return np.asarray(delta)

    def _after(self, pairs: Pairs) -> tuple[Array, tuple[Array, Array, Array] | None]:
        """The functions after the resets, and any prior covariances: before, between and after."""
        term = self._joint.term
        if self._distances:
            functions, between = self._distances.covariances(pairs)
            variance = self._distances.variance
            return functions, (variance, between, variance) if self._has_prior else None
        x, z = pairs.before, pairs.after
        if not isinstance(term, Process | GroupEffect):
            return self._joint.functions(z), None
        prior = term.prior if isinstance(term, Process) else term.own_covariance
        return self._joint.functions(z), (prior(x, x), prior(x, z), prior(z, z))


class _Distances:
    """An input that moves by Δ to r adds (2 (r - z) Δ - Δ²) / ℓ² to the squared distance from z."""

    def __init__(self, process: Process, kernel: Stationary, resets: Resets) -> None:
        self._kernel, self._process, self.variance = kernel, process, kernel.magnitude[0]
        weights = np.zeros(len(resets.reference))
        weights[process.inputs] = 1 / kernel.length_scale**2
        points = np.zeros((len(weights), process.width))
        points[process.inputs] = process.points.T
        inputs, used = resets.inputs, resets.used[..., None] * weights[resets.inputs, None]
        # The last column is the distance from the record itself.
        table = np.zeros((len(inputs), 2, inputs.shape[1], process.width + 1))
        table[:, 0, :, :-1] = 2 * (resets.reference[inputs, None] - points[inputs]) * used
        table[:, 1] = used * np.append(np.full(process.width, -1), 1)
        self._table = table.reshape(len(inputs), 2 * inputs.shape[1], process.width + 1)
        # A record's own distances are [x, x²] times this, plus the offsets.
        self._own = np.zeros((2 * len(weights), process.width + 1))
        self._own[:, :-1] = (
            np.vstack([-2 * points, np.ones(points.shape)]) * np.tile(weights, 2)[:, None]
        )
        self._offsets = np.append(weights @ points**2, 0)

    def covariances(self, pairs: Pairs) -> tuple[Array, Array]:
        """After the resets: (m, points) with the inducing points, and (m,) with the records."""
        own = np.concatenate([pairs.x, pairs.x * pairs.x], axis=1) @ self._own + self._offsets
        squared = (pairs.steps @ self._table.take(pairs.kinds, axis=0))[:, 0]
        squared += own.take(pairs.origin, axis=0)
        values = self._kernel.profile(np.abs(squared, out=squared), self.variance)[0]
        return values[:, :-1], values[:, -1]


def _padded(marked: Array) -> tuple[Array, Array]:
    """The positions marked along the last axis, padded to one length, and 1 where they are real."""
    width = max(marked.sum(axis=-1).max(initial=0), 1)
    positions = np.argsort(~marked, axis=-1, kind="stable")[..., :width].copy()
    return positions, np.take_along_axis(marked, positions, axis=-1).astype(float)
