"""Scores a model's challenger on the outcomes that are reported for its other versions.

Only the difference in log score is counted, in whole blocks. The challenger can refuse other
records than the version did, so a sum of the version's own scores here, taken from the one in
`monitor.py`, could describe one person.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from poissa.errors import InputError
from poissa.model import Model
from poissa.model.answers import Answers
from poissa.model.arrays import Array, blocks
from poissa.server.logs import log_fault
from poissa.server.metrics import Tally
from poissa.server.monitor import Blocks, outcome_scores, pmf_of

_SLICE_ROWS = 1024


@dataclass(frozen=True)
class _Challenger:
    version: int
    load: Callable[[], Model]
    gains: defaultdict[int, Blocks] = field(default_factory=lambda: defaultdict(Blocks))

    @cached_property
    def model(self) -> Model:
        """Loaded with the first outcomes, which most challengers never meet."""
        return self.load()


class Shadow:
    def __init__(self, name: str, tally: Tally) -> None:
        self._name, self._tally = name, tally
        self._challenger: _Challenger | None = None

    def set_challenger(self, version: int, load: Callable[[], Model] | None) -> None:
        self._challenger = _Challenger(version, load) if load else None

    def compare(
        self, model: Model, version: int, read: Callable[[Model], Answers], days: Array
    ) -> Iterator[bool]:
        """Yields True after each slice, where other calls get a turn. Never raises.

        `read` gives the request's records as a model recodes them, and `days` has an entry for
        each, NaN where it is not known.
        """
        rival = self._challenger
        if not rival or rival.version == version or np.isnan(days).all():
            return
        try:
            if _outcome(rival.model) != _outcome(model):
                return
            theirs, ours = read(rival.model), read(model)
            known = np.flatnonzero(ours.accepted & theirs.accepted & ~np.isnan(days))
            for part in blocks(len(known), _SLICE_ROWS):
                rows = known[part]
                loss = _loss(model, ours.take(rows), days[rows])
                gains = loss - _loss(rival.model, theirs.take(rows), days[rows])
                if block := rival.gains[version].add(gains):
                    self._count(version, rival.version, *block)
                yield True
        except InputError:
            return  # the table lacks a column that the challenger needs
        except Exception as error:
            log_fault("scoring the challenger failed", error)

    def _count(self, version: int, challenger: int, gains: Array) -> None:
        labels = self._name, str(version), str(challenger)
        self._tally.add(
            [
                (("shadow_records", *labels), len(gains)),
                (("shadow_log_score_gain", *labels), float(gains.sum())),
                (("shadow_squared_gain", *labels), float(gains @ gains)),
            ]
        )


def _loss(model: Model, answers: Answers, days: Array) -> Array:
    return outcome_scores(pmf_of(model, answers), days)[:, 0]


def _outcome(model: Model) -> tuple[object, ...]:
    """What must be the same for two models' log scores to be comparable."""
    response, rules = model.questionnaire.response, model.questionnaire.register
    scale = response.rescaled_by and response.full_year
    return response.any_only, response.max_days, scale, rules and rules.definition
