"""Accepted records, made ready for any component: inputs, missing values and exposure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poissa.model.answers import Answers
from poissa.model.arrays import Array, row_dots
from poissa.model.component import Component
from poissa.model.encoding import Encoding, missing_values
from poissa.model.exposure import exposure_offset
from poissa.model.families import Family
from poissa.model.latents import Latents
from poissa.model.questionnaire import Questionnaire


class Member(NamedTuple):
    """One component's share of the records' forecasts."""

    weight: float
    family: Family
    latents: Latents  # at each record's exposure


class Counterfactuals(NamedTuple):
    """m copies of some records, each with one answer changed."""

    rows: slice  # of the batch, where the records lie
    x: Array  # (m, d); missing values are at their new conditional means
    nodes: Array  # (k, d) of each counterfactual in turn
    sources: Array  # (k,) the node that each came from, counted from the first of `rows`
    node_counts: Array  # (m,)


class Batch:
    def __init__(self, questionnaire: Questionnaire, encoding: Encoding, answers: Answers) -> None:
        self.max_days = questionnaire.response.max_days
        self.codes = encoding.known_codes(answers.codes)
        self.x = encoding.encode(
            self.codes
        )  # (n, d); missing values are at their conditional means
        self.log_exposure: Array | None = None
        self.cap: Array | None = None  # (n,) the most days that each record can have
        if questionnaire.exposure and answers.exposure is not None:
            self.log_exposure = np.log(answers.exposure) - np.log(questionnaire.exposure.reference)
            if questionnaire.exposure.in_days:
                self.cap = np.minimum(np.ceil(answers.exposure), self.max_days).astype(np.intp)

        self._encoding, self._filled_in = encoding, encoding.fill_often_missing(self.x)

        # A complete record is its own single node; one with k missing inputs has k + 1.
        self.node_counts = 1 + np.count_nonzero(np.isnan(self.x), axis=1)
        self._nodes, self._precision = self.x, encoding.precision
        self._known: dict[Component, Latents] = {}
        if self.node_counts.sum() > len(self.x):
            self._nodes = np.repeat(self.x, self.node_counts, axis=0)
            for gaps in missing_values(self.x, encoding.precision):
                self._nodes[self._nodes_of(gaps.rows)] = np.concatenate(gaps.nodes(self.x))
                self.x[gaps.rows[:, None], gaps.columns] = gaps.mean

    def __len__(self) -> int:
        return len(self.x)

    def latents(self, component: Component) -> Latents:
        """Each record's latents at the reference exposure, its missing answers integrated out."""
        if component in self._known:
            return self._known[component]
        at_nodes = component.latents(self._nodes)
        return at_nodes if self._nodes is self.x else _integrated(at_nodes, self.node_counts)[0]

    def counterfactuals(self, rows: slice, changed: Array, origin: Array) -> Counterfactuals:
        """Row j of `changed` is x[rows][origin[j]] with one answer changed."""
        if self._filled_in is not None:
            lacking = self._filled_in[origin + rows.start]
            changed = self._encoding.filled(np.where(lacking, np.nan, changed))
        if self.node_counts[rows].max() == 1:
            return Counterfactuals(rows, changed, changed, origin, np.ones_like(origin))
        records = origin + rows.start
        counts, sources = self.node_counts[records], self._nodes_of(records)
        offsets = self._nodes[sources] - np.repeat(self.x[records], counts, axis=0)
        # A change Δ moves the missing inputs' conditional means by -C P Δ, where P is the inputs'
        # precision. Their covariance C stays as it is, and is that of the nodes.
        pull = np.repeat((changed - self.x[records]) @ self._precision, counts, axis=0)
        centres = changed - _averaged(offsets.T * row_dots(offsets, pull), counts).T
        nodes = np.repeat(centres, counts, axis=0) + offsets
        first = self.node_counts[: rows.start].sum()
        return Counterfactuals(rows, centres, nodes, sources - first, counts)

    def latents_with_changes(
        self, component: Component, changes: Counterfactuals
    ) -> tuple[Latents, Array]:
        """As `Component.latents_with_changes`, with missing answers integrated out.

        The records' own latents are cached, so that the forecast need not compute them again.
        """
        counts, first = self.node_counts[changes.rows], self.node_counts[: changes.rows.start].sum()
        nodes = self._nodes[first : first + counts.sum()]
        latents, cross = component.latents_with_changes(nodes, changes.nodes, changes.sources)
        if len(nodes) > len(counts):
            latents, deviation = _integrated(latents, np.r_[counts, changes.node_counts])
            cross += deviation[:, None, len(nodes) :] * deviation[:, changes.sources]
            cross = _averaged(cross, changes.node_counts)
        if len(counts) == len(self):
            self._known[component] = latents.take(slice(len(self)))
        return latents, cross

    def exposed(self, component: Component, latents: Latents, rows: Array | None = None) -> Latents:
        """The latents at the exposure of each record, or of the records `rows`."""
        if self.log_exposure is None:
            return latents
        log_ratio = self.log_exposure if rows is None else self.log_exposure[rows]
        family, slopes = component.family, component.exposure_slopes
        return latents.shifted(exposure_offset(family, latents, log_ratio, self.max_days, slopes))

    def members(self, components: tuple[Component, ...]) -> list[Member]:
        return [
            Member(part.weight, part.family, self.exposed(part, self.latents(part)))
            for part in components
        ]

    def pmf(self, components: tuple[Component, ...]) -> Array:
        """(n, max_days + 1) posterior predictive probabilities."""
        return self.pmf_of(self.members(components))

    def pmf_of(self, members: Sequence[Member]) -> Array:
        total = None
        for weight, family, latents in members:
            pmf = family.pmf(latents, self.max_days)
            if len(members) > 1:
                pmf *= weight
            total = pmf if total is None else np.add(total, pmf, out=total)
        assert total is not None
        return capped(total, self.cap)

    def _nodes_of(self, records: Array) -> Array:
        """The positions of the nodes of each of `records` in turn."""
        counts = self.node_counts[records]
        jumps = np.cumsum(self.node_counts)[records] - np.cumsum(counts)
        return np.asarray(np.repeat(jumps, counts) + np.arange(counts.sum()))


def _averaged(values: Array, counts: Array) -> Array:
    """The means of consecutive runs of the given lengths, along the last axis."""
    return np.asarray(np.add.reduceat(values, np.cumsum(counts) - counts, axis=-1) / counts)


def _integrated(at_nodes: Latents, counts: Array) -> tuple[Latents, Array]:
    """By the laws of total expectation and variance; and each node's mean less its record's."""
    mean = _averaged(at_nodes.mean, counts)
    deviation = at_nodes.mean - np.repeat(mean, counts, axis=-1)
    second = at_nodes.covariance + deviation[:, None] * deviation
    return Latents(mean, _averaged(second, counts)), deviation


def capped(pmf: Array, cap: Array | None) -> Array:
    """Moves, in place, each row's mass beyond its cap to the cap."""
    if cap is not None:
        beyond = np.arange(pmf.shape[1]) > cap[:, None]
        pmf[np.arange(len(pmf)), cap] += pmf.sum(axis=1, where=beyond)
        pmf[beyond] = 0
    return pmf
