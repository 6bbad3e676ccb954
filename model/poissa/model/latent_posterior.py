"""The posterior moments of a component's latents, with missing answers integrated out."""

from typing import NamedTuple

import numpy as np

from poissa.model.arrays import Array, bounded_blocks, runs
from poissa.model.feature_map import FeatureMap, JointTerm
from poissa.model.groups import GroupEffect
from poissa.model.latents import Latents
from poissa.model.nodes import Nodes
from poissa.model.terms import Process


class Evaluated(NamedTuple):
    """Some records' latents, with what a counterfactual of them can reuse."""

    nodes: Nodes
    mean: Array  # (n, L)
    covariance: Array  # (n, L, L)
    features: Array  # (sketch rows, P)
    pulled: Array | None  # (sketch rows, L, P) the covariance of each latent with each weight
    deviations: Array | None  # (nodes, L) each node's mean less its record's
    residuals: list[Array]  # (n,) of each term that has one

    @property
    def latents(self) -> Latents:
        return Latents(self.mean.T, self.covariance.transpose(1, 2, 0))


class Counterfactuals(NamedTuple):
    """The latents of m copies of some records, each with a change."""

    mean: Array  # (m, L)
    covariance: Array  # (m, L, L)
    cross: Array  # (m, L, L) of its latents (first) with its record's (second)

    @property
    def latents(self) -> Latents:
        return Latents(self.mean.T, self.covariance.transpose(1, 2, 0))


class LatentPosterior:
    def __init__(self, features: FeatureMap) -> None:
        self.map, spans = features, features.spans
        # For each latent whose weights are in doubt: the range of those correlated with it.
        self.related: dict[int, range] = {}
        for a, rows in enumerate(spans):
            found = [b for b, span in enumerate(spans) if features.covariance[rows, span].any()]
            if found:
                self.related[a] = range(min(found[0], a), max(found[-1], a) + 1)
        # A latent's only joint term, if its diagonal covariance spares those rows of the product.
        self._diagonal: dict[int, JointTerm] = {}
        for a, related in self.related.items():
            own = [joint for joint in features.joint if joint.latent == a]
            if len(own) == 1 and own[0].variances is not None and related.start == a:
                self._diagonal[a] = own[0]
        self._inexact = [j for j in features.joint if isinstance(j.term, Process | GroupEffect)]

    def latents(self, nodes: Nodes) -> Latents:
        size = 2 * len(self.map.mean)
        if len(nodes) <= 1:
            return self.at(nodes).latents
        if nodes.all_complete:
            parts = bounded_blocks(len(nodes), size)
            return Latents.joined([self.at(nodes.take(part)).latents for part in parts])
        order = nodes.counts.argsort(kind="stable")
        parts = bounded_blocks(len(nodes), size * nodes.counts[order])
        pieces = [self.at(nodes.take(order[part])).latents for part in parts]
        return Latents.joined(pieces).take(order.argsort())

    def at(self, nodes: Nodes, in_full: bool = False) -> Evaluated:
        """By the laws of total expectation and variance. Counterfactuals need it `in_full`."""
        functions = self.map.functions(nodes.x)
        mean, features = functions @ self.map.raw_means, self.map.features(nodes.sketch(functions))
        pulled = self._pulled(features) if in_full else None
        quadratic = (
            self._quadratic(features) if pulled is None else self._bilinear(features, pulled)
        )
        covariance, deviations = nodes.sum_sketched(quadratic), None
        if not nodes.all_complete:
            mean, at_nodes = nodes.average(mean), mean
            deviations = at_nodes - nodes.repeat(mean)
            covariance += nodes.average(deviations[:, :, None] * deviations[:, None])
        residuals = []
        for joint in self._inexact:
            residuals.append(np.maximum(_residual(joint, nodes, features), 0.0))
            covariance[:, joint.latent, joint.latent] += residuals[-1]
        return Evaluated(nodes, mean, covariance, features, pulled, deviations, residuals)

    def beside(self, records: Evaluated, changed: Nodes, origin: Array) -> Counterfactuals:
        """For `changed`, whose j-th record is a copy of record origin[j] with any inputs moved."""
        found, nodes = self.at(changed), records.nodes
        rows, sources = runs(nodes.sketch_counts, origin), runs(nodes.counts, origin)
        assert records.pulled is not None
        cross = changed.sum_sketched(self._bilinear(found.features, records.pulled[rows]))
        if found.deviations is not None and records.deviations is not None:
            cross += changed.average(
                found.deviations[:, :, None] * records.deviations[sources, None]
            )
        for joint, own, other in zip(
            self._inexact, found.residuals, records.residuals, strict=True
        ):
            beside = nodes.x[sources], records.features[rows, joint.columns]
            shared = _residual(joint, changed, found.features, beside)
            limit = np.sqrt(own * other[origin])  # which a sketch's error could overstep
            cross[:, joint.latent, joint.latent] += shared.clip(-limit, limit)
        return Counterfactuals(found.mean, found.covariance, cross)

    def _pulled(self, features: Array) -> Array:
        spans, covariance = self.map.spans, self.map.covariance
        pulled = np.zeros((len(features), len(spans), features.shape[1]))
        for a, related in self.related.items():
            columns = slice(spans[related[0]].start, spans[related[-1]].stop)
            np.matmul(
                features[:, spans[a]], covariance[spans[a], columns], out=pulled[:, a, columns]
            )
        return pulled

    def _bilinear(self, features: Array, pulled: Array) -> Array:
        """(rows, L, L) the covariance of the latents at `features` with those of `pulled`."""
        result = np.empty((len(features), pulled.shape[1], pulled.shape[1]))
        for a, span in enumerate(self.map.spans):
            np.vecdot(features[:, None, span], pulled[..., span], out=result[:, a])
        return result

    def _quadratic(self, features: Array) -> Array:
        """As `_bilinear` of the features with themselves, in little over half the operations."""
        spans, covariance = self.map.spans, self.map.covariance
        result = np.zeros((len(features), len(spans), len(spans)))
        for a, related in self.related.items():
            first, diagonal = spans[related.start].start, self._diagonal.get(a)
            rows = self.map.additive_spans[a] if diagonal else spans[a]
            pulled = features[:, rows] @ covariance[rows, first : spans[a].stop]
            if diagonal:
                of_joint = pulled[:, rows.stop - first :]
                of_joint += of_joint + features[:, diagonal.columns] * diagonal.variances
            for b in range(related.start, a + 1):
                within = pulled[:, spans[b].start - first : spans[b].stop - first]
                result[:, a, b] = result[:, b, a] = np.vecdot(within, features[:, spans[b]])
        return result


def _residual(
    joint: JointTerm, nodes: Nodes, features: Array, beside: tuple[Array, Array] | None = None
) -> Array:
    """The prior variance that a term's features omit, or covariance with the inputs `beside`."""
    term, own = joint.term, features[:, joint.columns]
    x, other = beside or (None, own)
    if isinstance(term, GroupEffect):
        return nodes.average(term.own_covariance(nodes.x, nodes.x if x is None else x))
    assert isinstance(term, Process)
    return np.asarray(
        nodes.average(term.prior(nodes.x, x)) - nodes.sum_sketched(np.vecdot(own, other))
    )
