"""A fitted model: all that is needed to forecast, and nothing about any one person."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame, require_type
from poissa.ids import insert_ids, require_distinct_ids
from poissa.model.answers import AnswerReader, Answers, find_column
from poissa.model.arrays import Array, bounded_blocks, one_blas_thread
from poissa.model.batch import Batch
from poissa.model.component import Component
from poissa.model.display import Summary, to_frame
from poissa.model.drift import DriftReference
from poissa.model.effects import EFFECT_FIELDS, Effects
from poissa.model.encoding import Encoding
from poissa.model.forecast import Forecasts, Request
from poissa.model.questionnaire import Questionnaire
from poissa.model.response_kinds import ResponseKind, kind_of
from poissa.model.stored import stored
from poissa.model.summary import Comparison, Estimate, Parent, Validation
from poissa.model.team import TEAM_QUANTILES, TeamForecast, forecast_team
from poissa.model.team_sharing import Sharing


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
    sharing: Sharing = field(default_factory=Sharing)
    fingerprint: str = ""  # a digest of the whole training table
    parent: Parent | None = None  # if it is an update of another model

    @property
    def digest(self) -> str:
        """Of the fitted weights, which tell one model from another."""
        weights = np.concatenate([np.append(each.mean, each.weight) for each in self.components])
        return hashlib.sha256((weights + 0.0).astype("<f8").tobytes()).hexdigest()

    @cached_property
    def reader(self) -> AnswerReader:
        return AnswerReader(self.questionnaire, self.sharing.team_column)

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

        Args:
            frame: A column for each predictor; an empty cell is a missing answer.
            effects: Add each answer's effect on the forecast.
            pmf: Add the chance of each number of days.
            quantiles: The levels of the quantiles of days.
            thresholds: For each k, add the chance of k days or more.

        Example:
            >>> list(model.predict(frame, quantiles=[0.9], thresholds=[30]).columns[:6])
            ['employee_id', 'mean_days', 'sd_days', 'p_any', 'q90', 'p_ge_30']
        """
        require_frame(frame)
        request = Request(tuple(quantiles), tuple(thresholds), pmf, effects)
        empty = self.empty_forecasts(self.reader.read_table(frame), request)
        batches = self.batches(empty.answers)
        table = self.kind.table(empty, self.components, batches, self._effects if effects else None)
        table.index = frame.index
        if (ids := self._ids(frame)) is not None:
            insert_ids(table, str(self.questionnaire.id_column), ids.array)
        table.attrs["ignored_columns"] = self.reader.extra_columns(frame)
        return table

    def predict_team(
        self,
        frame: pd.DataFrame,
        *,
        quantiles: Sequence[float] = TEAM_QUANTILES,
        thresholds: Sequence[int] = Request.thresholds,
    ) -> TeamForecast:
        """The total absence of a team, and no one member's.

        Args:
            frame: A row for each member. Fewer than ten raise SmallTeamError.
            quantiles: The levels of the quantiles of total days.
            thresholds: For each k, count the members expected to have k days or more.

        Example:
            >>> team = model.predict_team(frame.head(40))
            >>> team.members, team.quantiles[0.05] < team.mean_days < team.quantiles[0.95]
            (40, True)
        """
        require_frame(frame)
        if not self.kind.served:
            raise InputError("team totals are of days; this model has a continuous response")
        if (ids := self._ids(frame)) is not None:
            require_distinct_ids(ids.dropna().tolist())
        answers = self.reader.read_table(frame)
        return forecast_team(self, answers, quantiles=quantiles, thresholds=thresholds)

    def estimates_frame(self) -> pd.DataFrame:
        """The fitted parameters: `section`, `name`, `mean` and any 95% limits `low` and `high`.

        Example:
            >>> model.estimates_frame().shape == (len(model.estimates), 5)
            True
        """
        return to_frame(Estimate, self.estimates).astype({"low": float, "high": float})

    def summary(self) -> Summary:
        """The response, predictors, validation, parameters and associations, as text.

        Example:
            >>> print(model.summary())
            Model hurdle-negbin/matern52
              Response: absence_days (days)
            ...
        """
        comparisons = to_frame(Comparison, self.comparisons)
        tables = {
            "Fitted parameters, with any 95% credible intervals": self.estimates_frame(),
            "Average predictive comparisons (associations, not causes)": comparisons[
                ["question", "level", "outcome", "mean", "low95", "high95"]
            ],
        }
        return Summary.of(f"Model {self.name}", self._facts(), tables)

    def __repr__(self) -> str:
        response, count = self.questionnaire.response.name, len(self.questionnaire.questions)
        return f"Model({self.name!r}, response={response!r}, predictors={count})"

    def _repr_html_(self) -> str:
        return Summary.of(f"Model {self.name}", self._facts(), {})._repr_html_()

    def forecast(self, answers: Answers, request: Request) -> Forecasts:
        """Forecasts as arrays, for answers that `reader` has checked."""
        empty, effects = (
            self.empty_forecasts(answers, request),
            self._effects if request.effects else None,
        )
        return empty.fill(self.components, self.batches(empty.answers), effects)

    def empty_forecasts(self, answers: Answers, request: Request) -> Forecasts:
        """Forecasts that are yet to be filled in."""
        # A level too rare to learn from is integrated over, so it is listed as missing too.
        if (codes := self.encoding.known_codes(answers.codes)) is not answers.codes:
            answers = replace(answers, codes=codes)
        return Forecasts(self.questionnaire, answers, request)

    def log_scores(self, answers: Answers, y: Array, long: int = 0) -> Array:
        """(3, n) `kind.score` of the forecasts against the observed `y`; NaN if refused."""
        scores = np.full((3, len(y)), np.nan)
        for rows, batch in self.batches(answers):
            scores[:, rows] = self.kind.score(batch.members(self.components), batch, y[rows], long)
        return scores

    def batches(self, answers: Answers) -> Iterator[tuple[Array, Batch]]:
        """The accepted records a few at a time, with their positions."""
        accepted = answers.accepted.nonzero()[0]
        sizes: Array | int = self._numbers_per_record
        if len(accepted) > 1:
            gaps = np.isnan(self.encoding.known_codes(answers.codes))
            sizes = np.maximum(sizes, np.einsum("nq,q->n", gaps, self._numbers_per_gap))[accepted]
        parts = bounded_blocks(len(accepted), sizes)
        # For a single batch, limiting the threads costs more than it saves.
        with one_blas_thread() if len(parts) > 1 else nullcontext():
            for block in parts:
                rows = accepted[block]
                whole = len(rows) == len(answers)
                yield (
                    rows,
                    Batch(
                        self.questionnaire, self.encoding, answers if whole else answers.take(rows)
                    ),
                )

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

    def _ids(self, frame: pd.DataFrame) -> "pd.Series | None":
        name = self.questionnaire.id_column
        return find_column(frame, name) if name else None

    def _facts(self) -> dict[str, str]:
        questionnaire = self.questionnaire
        facts = {
            "Response": f"{questionnaire.response.name} ({self.kind.name})",
            "Predictors": ", ".join(questionnaire.names) or "none",
        }
        if questionnaire.register:
            facts["Outcome"] = str(questionnaire.register)
        if questionnaire.exposure:
            facts["Exposure"] = questionnaire.exposure.name
        if self.parent:
            facts["Updated from"] = self.parent.uri or "an unregistered model"
        facts["Validation"] = str(self.validation or "none; `train` validates, `fit` does not")
        return facts

    @cached_property
    def _numbers_per_record(self) -> int:
        """What a complete record adds to a batch's arrays: its pmfs or its effects, if large."""
        latents = max(len(component.bases) for component in self.components)
        days = self.questionnaire.response.max_days + 1
        return max(
            (latents + 1) // 2 * days, len(EFFECT_FIELDS) * len(self.encoding.question), 1024
        )

    @cached_property
    def _numbers_per_gap(self) -> Array:
        """(questions,) what a missing answer adds: a node for each of its inputs."""
        question = self.encoding.question
        return len(question) * np.bincount(question, minlength=len(self.questionnaire.questions))

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self.encoding, self.reference_codes, self.components)


def require_model(value: object, name: str = "model") -> None:
    """Refuse an argument that is not a Model."""
    require_type(value, Model, name, "a Model (from fit, load_model or train(...).model)")
