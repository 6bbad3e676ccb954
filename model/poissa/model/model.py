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
from poissa.model.continuous import continuous_table
from poissa.model.drift import DriftReference
from poissa.model.effects import Effects
from poissa.model.encoding import Encoding
from poissa.model.forecast import Forecasts, Request
from poissa.model.questionnaire import Questionnaire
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
    def continuous(self) -> bool:
        """Whether the response is a measurement and not days. Such a model is never served."""
        return not self.components[0].family.counts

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
        answers = self.reader.read_table(frame)
        if self.continuous:
            empty = Forecasts(self.questionnaire, answers, request)
            of_answers = self._effects if effects else None
            table = continuous_table(empty, self.components, self.batches(answers), of_answers)
        else:
            table = self.forecast(answers, request).to_frame()
        table.index = frame.index
        id_column = self.questionnaire.id_column
        if id_column and (ids := find_column(frame, id_column)) is not None:
            table.insert(0, id_column, ids.array)
        table.attrs["ignored_columns"] = self.reader.extra_columns(frame)
        return table

    def forecast(self, answers: Answers, request: Request) -> Forecasts:
        # A level too rare to learn from is integrated over, so it is listed as missing too.
        answers = replace(answers, codes=self.encoding.known_codes(answers.codes))
        forecasts = Forecasts(self.questionnaire, answers, request)
        for rows, batch in self.batches(answers):
            effects = self._effects.of(batch) if request.effects else None
            forecasts.fill(rows, batch.pmf(self.components), effects)
        return forecasts

    def batches(self, answers: Answers) -> Iterator[tuple[Array, Batch]]:
        """The accepted records a few at a time, with their positions."""
        accepted = np.flatnonzero(answers.accepted)
        for block in blocks(len(accepted), _BLOCK_ROWS):
            rows = accepted[block]
            yield rows, Batch(self.questionnaire, self.encoding, answers.take(rows))

    @cached_property
    def reference_codes(self) -> Array:
        return np.array([question.reference for question in self.questionnaire.questions])

    def check(self) -> None:
        """Forecast a made-up record, which also builds the tables; ValueError if it goes wrong."""
        if not np.isclose(sum(component.weight for component in self.components), 1):
            raise ValueError("the components' weights do not sum to 1")
        if self.continuous:
            blank = pd.DataFrame(np.nan, [0], [each.name for each in self.questionnaire.inputs])
            if not np.isfinite(self.predict(blank)["mean"]).all():
                raise ValueError("the model's forecasts are not finite")
            return
        codes = np.array([self.reference_codes, self.reference_codes + np.nan])
        answers = Answers(codes, np.zeros(codes.shape, dtype=np.int8), None, {})
        pmf = self.forecast(answers, Request(pmf=True, effects=True)).pmf
        if pmf is None or not np.allclose(pmf.sum(axis=1), 1) or pmf.min() < 0:
            raise ValueError("the model's forecasts are not distributions")

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self.encoding, self.reference_codes, self.components)
