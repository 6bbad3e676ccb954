"""Accepted records, made ready for any component: inputs, missing values and exposure."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poissa.model.answers import Answers
from poissa.model.arrays import Array, bounded_blocks
from poissa.model.component import Component
from poissa.model.encoding import Encoding
from poissa.model.exposure import exposure_offset
from poissa.model.families import Family
from poissa.model.latents import Latents
from poissa.model.nodes import Nodes, node_counts
from poissa.model.questionnaire import Questionnaire


class Member(NamedTuple):
    """One component's share of the records' forecasts."""

    weight: float
    family: Family
    latents: Latents  # at each record's exposure


class Batch:
    def __init__(self, questionnaire: Questionnaire, encoding: Encoding, answers: Answers) -> None:
        self.max_days = questionnaire.response.max_days
        self.codes = encoding.known_codes(answers.codes)
        self._x = encoding.encode(self.codes)
        self.log_exposure: Array | None = None
        self.cap: Array | None = None  # (n,) the most days that each record can have
        if questionnaire.exposure and answers.exposure is not None:
            self.log_exposure = np.log(answers.exposure) - np.log(questionnaire.exposure.reference)
            if questionnaire.exposure.in_days:
                self.cap = np.minimum(np.ceil(answers.exposure), self.max_days).astype(np.intp)

        self._precision = encoding.precision
        self.filled_in = encoding.fill_often_missing(self._x)  # (n, d) the cells, if any
        self.node_counts = node_counts(self._x)
        gaps = self.node_counts > 1
        if self.filled_in is not None:
            gaps |= self.filled_in.any(axis=1)
        self.has_gaps = gaps if np.count_nonzero(gaps) else None  # (n,) unless all are complete
        self._known: dict[Component, tuple[int, list[Latents]]] = {}

    def __len__(self) -> int:
        return len(self._x)

    @cached_property
    def nodes(self) -> Nodes:
        """For batches of `Model.batches`, which are cut so that these take little memory."""
        if self.has_gaps is None:
            return Nodes(self._x, self._x, self.node_counts)
        return Nodes.of(self._x, self.node_counts, self._precision)

    def latents(self, component: Component) -> Latents:
        """Each record's latents at the reference exposure, its missing answers integrated out."""
        done, known = self._known.get(component, (0, []))
        if known and done == len(self):
            return Latents.joined(known)
        x, counts = self._x, self.node_counts
        parts = [] if self.has_gaps is None else bounded_blocks(len(x), counts * x.shape[1])
        if len(parts) <= 1:
            return component.posterior.latents(self.nodes)
        pieces = (Nodes.of(x[part], counts[part], self._precision) for part in parts)
        return Latents.joined([component.posterior.latents(nodes) for nodes in pieces])

    def remember(self, component: Component, rows: slice, latents: Latents) -> None:
        """Keep latents that effects found. If they come to cover the batch, they are its own."""
        done, known = self._known.get(component, (0, []))
        if rows.start <= done < rows.stop:
            known.append(
                latents if rows.start == done else latents.take(slice(done - rows.start, None))
            )
            self._known[component] = rows.stop, known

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


def capped(pmf: Array, cap: Array | None) -> Array:
    """Moves, in place, each row's mass beyond its cap to the cap."""
    if cap is not None:
        beyond = np.arange(pmf.shape[1]) > cap[:, None]
        pmf[np.arange(len(pmf)), cap] += pmf.sum(axis=1, where=beyond)
        pmf[beyond] = 0
    return pmf
