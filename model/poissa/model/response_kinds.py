"""What a model forecasts: days of absence, only whether there is any, or a measurement.

Each kind reads its column, scores forecasts, lays out their table and names its baseline, so that
other code need not ask which kind it has.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.batch import Batch, Member
from poissa.model.component import Component
from poissa.model.effects import Effects
from poissa.model.families import Family
from poissa.model.families.bernoulli import Bernoulli
from poissa.model.families.gaussian import Continuous
from poissa.model.forecast import Forecasts, Request
from poissa.model.latents import Latents
from poissa.model.log_score import LOWEST_LOG_SCORE, log_score
from poissa.model.normal_mixture import NormalMixture
from poissa.model.observed import read_days, read_numbers, refuse_rows
from poissa.model.privacy import MIN_PEOPLE, enough_people
from poissa.model.questionnaire import Response
from poissa.model.terms import JITTER


@dataclass(frozen=True)
class ResponseKind(ABC):
    name: ClassVar[str]
    # With no predictors, the best of these is the baseline that gains are measured from.
    baseline_families: ClassVar[tuple[str, ...]]
    dtype: ClassVar[type]  # of the observed values
    # Whether its models are registered and served. Others stay with the analyst, and take no
    # exposure.
    served: ClassVar[bool] = True

    @abstractmethod
    def read(self, frame: pd.DataFrame, declared: Response) -> tuple[Response, Array]:
        """The response as the model will store it, and a training table's values, NaN if blank."""

    def check_headcount(self, y: Array, people: Array, name: str) -> None:
        """InputError if a model of these values would describe a few people."""
        return

    @abstractmethod
    def outcomes(self, components: Sequence[Component]) -> tuple[str, ...]:
        """The outcomes whose association with each predictor is reported."""

    @abstractmethod
    def score(self, members: Sequence[Member], batch: Batch, y: Array, long: int = 0) -> Array:
        """(3, n) the log predictive density of each observed value, the forecast mean, and the log
        score of whether there were `long` days or more, which is 0 where that is no question."""

    @abstractmethod
    def check(self, members: Sequence[Member], batch: Batch) -> None:
        """ValueError unless the forecasts are distributions."""

    @abstractmethod
    def table(
        self,
        empty: Forecasts,
        components: tuple[Component, ...],
        batches: Iterable[tuple[Array, Batch]],
        effects: Effects | None,
    ) -> pd.DataFrame:
        """The table of forecasts that users get. `empty` holds the answers and the request."""


class Days(ResponseKind):
    """Whole days of absence, from 0 to `max_days`."""

    name = "days"
    baseline_families: ClassVar[tuple[str, ...]] = ("ordinal", "negbin", "hurdle-negbin", "hazard")
    dtype = np.intp

    def read(self, frame: pd.DataFrame, declared: Response) -> tuple[Response, Array]:
        days = read_days(frame, declared)
        cause = f"more than max_days ({declared.max_days}); correct it or raise that setting"
        if declared.rescaled_by:
            cause = f"once rescaled by {declared.rescaled_by}, {cause}"
        refuse_rows(frame, days > declared.max_days, declared.name, cause)
        return declared, days

    def check_headcount(self, y: Array, people: Array, name: str) -> None:
        if not enough_people(people[y > 0]):
            raise InputError(
                f"column {name}: at least {MIN_PEOPLE} people must have some absence, or the "
                "model would describe those few"
            )

    def outcomes(self, components: Sequence[Component]) -> tuple[str, ...]:
        return "days", "any", "days_if_any"

    def score(self, members: Sequence[Member], batch: Batch, y: Array, long: int = 0) -> Array:
        pmf = batch.pmf_of(members)
        sides = np.column_stack([pmf[:, :long].sum(axis=1), pmf[:, long:].sum(axis=1)])
        tail = log_score(sides, (y >= long).astype(np.intp))
        return np.array([log_score(pmf, y), pmf @ np.arange(pmf.shape[1]), tail])

    def check(self, members: Sequence[Member], batch: Batch) -> None:
        pmf = batch.pmf_of(members)
        if not np.allclose(pmf.sum(axis=1), 1) or pmf.min() < 0:
            raise ValueError("the model's forecasts are not distributions")

    def table(
        self,
        empty: Forecasts,
        components: tuple[Component, ...],
        batches: Iterable[tuple[Array, Batch]],
        effects: Effects | None,
    ) -> pd.DataFrame:
        return empty.fill(components, batches, effects).to_frame()


class AnyAbsence(Days):
    """Days cut off at 1, so that the model tells only whether there is any absence."""

    name = "any absence"
    baseline_families = ("bernoulli",)

    def read(self, frame: pd.DataFrame, declared: Response) -> tuple[Response, Array]:
        days = read_days(frame, declared)
        # A column of 0 and 1 loses nothing by the cut, so its forecasts of days are kept.
        return replace(declared, max_days=1, any_only=bool((days > 1).any())), np.sign(days)

    def check_headcount(self, y: Array, people: Array, name: str) -> None:
        if not (enough_people(people[y > 0]) and enough_people(people[y == 0])):
            raise InputError(
                f"column {name}: at least {MIN_PEOPLE} people must have some absence and as many "
                "none, or the model would describe those few"
            )

    def outcomes(self, components: Sequence[Component]) -> tuple[str, ...]:
        return ("any",)


class Measurement(ResponseKind):
    """Any number, modelled by a continuous family."""

    name = "measurement"
    baseline_families = ("gaussian", "student-t")
    dtype = float
    served = False

    def read(self, frame: pd.DataFrame, declared: Response) -> tuple[Response, Array]:
        values = read_numbers(frame, declared.name, declared.missing_codes)
        refuse_rows(frame, np.abs(values) > 1e100, declared.name, "too large; rescale the column")
        return declared, values

    def outcomes(self, components: Sequence[Component]) -> tuple[str, ...]:
        sd_varies = any(len(component.bases) > 1 for component in components)
        return ("mean", "sd") if sd_varies else ("mean",)

    def predictive(self, members: Sequence[Member]) -> NormalMixture:
        """Each record's predictive distribution."""
        mixtures = []
        for _, family, latents in members:
            # A fit counts the jitter as noise, which shows when the response is all but exact.
            covariance = latents.covariance + JITTER * np.eye(len(latents.mean))[..., None]
            mixtures.append(cast(Continuous, family).predictive(Latents(latents.mean, covariance)))
        return NormalMixture.of([member.weight for member in members], mixtures)

    def score(self, members: Sequence[Member], batch: Batch, y: Array, long: int = 0) -> Array:
        mixture = self.predictive(members)
        return np.array([np.maximum(mixture.log_density(y), LOWEST_LOG_SCORE), mixture.mean, 0 * y])

    def check(self, members: Sequence[Member], batch: Batch) -> None:
        if not np.isfinite(self.predictive(members).mean).all():
            raise ValueError("the model's forecasts are not finite")

    def table(
        self,
        empty: Forecasts,
        components: tuple[Component, ...],
        batches: Iterable[tuple[Array, Batch]],
        effects: Effects | None,
    ) -> pd.DataFrame:
        """The mean, sd, quantiles and any effects on the mean, then the notes on each record."""
        request, levels = empty.request, tuple(dict.fromkeys(empty.request.quantiles))
        if request.pmf or request.thresholds not in ((), Request.thresholds):
            raise InputError("a continuous response has no pmf or thresholds; ask for quantiles")
        labels = ["mean", "sd", *(f"q{100 * level:g}" for level in levels)]
        if effects:
            names = empty.questionnaire.names
            labels += [f"effect{end}.{name}" for name in names for end in ("", "_low", "_high")]
        numbers = np.full((len(empty.answers), len(labels)), np.nan)
        for rows, batch in batches:
            mixture = self.predictive(batch.members(components))
            columns = [mixture.mean, mixture.sd, *map(mixture.quantile, levels)]
            if effects:
                on_mean = effects.of(batch)[..., :3]
                columns.append(on_mean.reshape(len(rows), -1))
            numbers[rows] = np.column_stack(columns)
        return empty.table_of(labels, numbers)


DAYS, ANY_ABSENCE, MEASUREMENT = Days(), AnyAbsence(), Measurement()


def kind_of(family: Family) -> ResponseKind:
    """The kind of response that a family models."""
    if isinstance(family, Continuous):
        return MEASUREMENT
    return ANY_ABSENCE if isinstance(family, Bernoulli) else DAYS
