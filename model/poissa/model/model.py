"""A fitted model: all that is needed to forecast, and nothing about any one person."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from poissa.model.answers import AnswerReader, Answers, find_column
from poissa.model.arrays import Array, blocks
from poissa.model.batch import Batch
from poissa.model.component import Component
from poissa.model.drift import DriftReference
from poissa.model.effects import Effects
from poissa.model.encoding import Encoding
from poissa.model.forecast import Forecasts, Request
from poissa.model.questionnaire import Questionnaire
from poissa.model.response_kinds import ResponseKind, kind_of
from poissa.model.stored import stored
from poissa.model.summary import Comparison, Estimate, Validation

_BLOCK_ROWS = 512


@stored("model")
@dataclass(frozen=True, eq=False)
class Model:
    name: str  # family/structure, or the members of a stack
    questionnaire: Questionnaire
    encoding: Encoding
    components: tuple[Component, ...]  # their weights sum to 1
    baseline: tuple[Component, ...] = ()  # the no-predictor model of the same rows
    validation: Validation | None = None
    comparisons: tuple[Comparison, ...] = ()
    drift: DriftReference | None = None
    estimates: tuple[Estimate, ...] = ()

    @cached_property
    def reader(self) -> AnswerReader:
        return AnswerReader(self.questionnaire)

    @property
    def kind(self) -> ResponseKind:
        """What it forecasts: days, any absence or a measurement."""
        return kind_of(self.components[0].family)

    def predict(
        self,
        frame: pd.DataFrame,
        *,
        effects: bool = False,
        pmf: bool = False,
        quantiles: Sequence[float] = Request.quantiles,
        thresholds: Sequence[int] = Request.thresholds,
    ) -> pd.DataFrame:
        """A row of forecasts for each row of `frame`, on the same index.

        A refused row has its cause in `error`. `attrs["ignored_columns"]` names unused columns.
        A continuous response gets `mean`, `sd` and the quantiles.
        """
        request = Request(tuple(quantiles), tuple(thresholds), pmf, effects)
        empty = self._unfilled(self.reader.read_table(frame), request)
        batches = self.batches(empty.answers)
        table = self.kind.table(empty, self.components, batches, self._effects if effects else None)
        table.index = frame.index
        id_column = self.questionnaire.id_column
        if id_column and (ids := find_column(frame, id_column)) is not None:
            table.insert(0, id_column, ids.array)
        table.attrs["ignored_columns"] = self.reader.extra_columns(frame)
        return table

    def forecast(self, answers: Answers, request: Request) -> Forecasts:
        """Forecasts as arrays, for answers that `reader` has checked."""
        empty, effects = (
            self._unfilled(answers, request),
            self._effects if request.effects else None,
        )
        return empty.fill(self.components, self.batches(empty.answers), effects)

    def log_scores(self, answers: Answers, y: Array) -> Array:
        """(2, n) log predictive densities of `y`, and forecast means; NaN if refused."""
        scores = np.full((2, len(y)), np.nan)
        for rows, batch in self.batches(answers):
            scores[:, rows] = self.kind.score(batch.members(self.components), batch, y[rows])
        return scores

    def batches(self, answers: Answers) -> Iterator[tuple[Array, Batch]]:
        """The accepted records a few at a time, with their positions."""
        accepted = np.flatnonzero(answers.accepted)
        for block in blocks(len(accepted), _BLOCK_ROWS):
            rows = accepted[block]
            yield rows, Batch(self.questionnaire, self.encoding, answers.take(rows))

    @cached_property
    def reference_codes(self) -> Array:
        return np.array([question.reference for question in self.questionnaire.questions])

    def learned_levels(self, question: int) -> Array:
        """The codes of a question's levels that were common enough in training to learn from."""
        unlearned = self.encoding.unlearned
        levels = np.arange(len(self.questionnaire.questions[question].levels))
        return np.setdiff1d(levels, unlearned[unlearned[:, 0] == question, 1]).astype(float)

    def check(self) -> None:
        """Forecast two made-up records, which also builds the tables; ValueError if that fails."""
        if not np.isclose(sum(component.weight for component in self.components), 1):
            raise ValueError("the components' weights do not sum to 1")
        codes = np.array([self.reference_codes, self.reference_codes + np.nan])
        answers = Answers(codes, np.zeros(codes.shape, dtype=np.int8), None, {})
        batch = Batch(self.questionnaire, self.encoding, answers)
        self._effects.of(batch)
        self.kind.check(batch.members(self.components), batch)

    def _unfilled(self, answers: Answers, request: Request) -> Forecasts:
        # A level too rare to learn from is integrated over, so it is listed as missing too.
        answers = replace(answers, codes=self.encoding.known_codes(answers.codes))
        return Forecasts(self.questionnaire, answers, request)

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self.encoding, self.reference_codes, self.components)
