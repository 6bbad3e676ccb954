"""Accepted records, made ready for any component: inputs, missing values and exposure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.encoding import Encoding, missing_values
from poissa.model.exposure import exposure_offset
from poissa.model.families import Family
from poissa.model.latents import Latents
from poissa.model.questionnaire import Questionnaire

_NONE = np.zeros(0, dtype=int)


class Member(NamedTuple):
    """One component's share of the records' forecasts."""

    weight: float
    family: Family
    latents: Latents  # at each record's exposure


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

        # A complete record is its own single node; one with missing values has several.
        self._nodes, self._owners, self._sizes = self.x, _NONE, _NONE
        self._known: dict[Component, Latents] = {}
        missing = np.isnan(self.x)
        if missing.any():
            owners = [np.flatnonzero(~missing.any(axis=1))]
            nodes = [self.x[owners[0], None]]
            for gaps in missing_values(self.x, encoding.precision):
                owners.append(gaps.rows)
                nodes.append(gaps.nodes(self.x))
                self.x[gaps.rows[:, None], gaps.columns] = gaps.mean
            self._nodes = np.concatenate([group.reshape(-1, self.x.shape[1]) for group in nodes])
            self._owners = np.concatenate(owners)
            self._sizes = np.concatenate([np.full(len(group), group.shape[1]) for group in nodes])

    def __len__(self) -> int:
        return len(self.x)

    def latents(self, component: Component) -> Latents:
        """Each record's latents at the reference exposure, its missing answers integrated out."""
        if component in self._known:
            return self._known[component]
        at_nodes = component.latents(self._nodes)
        if not len(self._owners):
            return at_nodes
        # The laws of total expectation and variance over each record's nodes.
        starts = np.cumsum(self._sizes) - self._sizes
        mean = np.add.reduceat(at_nodes.mean, starts, axis=-1) / self._sizes
        deviation = at_nodes.mean - np.repeat(mean, self._sizes, axis=-1)
        second = at_nodes.covariance + deviation[:, None] * deviation
        covariance = np.add.reduceat(second, starts, axis=-1) / self._sizes
        return Latents(mean, covariance).take(np.argsort(self._owners))

    def latents_with_changes(
        self, component: Component, rows: slice, changed: Array, origin: Array
    ) -> tuple[Latents, Array]:
        """The latent posterior at the records `rows` and at their counterfactuals `changed`.

        The records' own latents are cached, so that the forecast need not compute them again.
        """
        x = self.x[rows]
        latents, cross = component.latents_with_changes(x, changed, origin)
        if len(x) == len(self._nodes):
            self._known[component] = latents.take(slice(len(x)))
        return latents, cross

    def exposed(self, family: Family, latents: Latents, rows: Array | None = None) -> Latents:
        """The latents at the exposure of each record, or of the records `rows`."""
        if self.log_exposure is None:
            return latents
        log_ratio = self.log_exposure if rows is None else self.log_exposure[rows]
        return latents.shifted(exposure_offset(family, latents, log_ratio, self.max_days))

    def members(self, components: tuple[Component, ...]) -> list[Member]:
        return [
            Member(part.weight, part.family, self.exposed(part.family, self.latents(part)))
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


def capped(pmf: Array, cap: Array | None) -> Array:
    """Moves, in place, each row's mass beyond its cap to the cap."""
    if cap is not None:
        beyond = np.arange(pmf.shape[1]) > cap[:, None]
        pmf[np.arange(len(pmf)), cap] += pmf.sum(axis=1, where=beyond)
        pmf[beyond] = 0
    return pmf
