"""Forecasts of a continuous response, which are for analysis and are not served."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.batch import Batch
from poissa.model.component import Component
from poissa.model.effects import Effects
from poissa.model.families import Family
from poissa.model.families.gaussian import Continuous
from poissa.model.forecast import Forecasts, Request
from poissa.model.latents import Latents
from poissa.model.normal_mixture import NormalMixture
from poissa.model.terms import JITTER


def predictive_of(family: Family, latents: Latents) -> NormalMixture:
    # A fit counts the jitter as noise, which shows when the response is all but exact.
    covariance = latents.covariance + JITTER * np.eye(len(latents.mean))[..., None]
    return cast(Continuous, family).predictive(Latents(latents.mean, covariance))


def predictive(components: tuple[Component, ...], batch: Batch) -> NormalMixture:
    return NormalMixture.of(
        [component.weight for component in components],
        [predictive_of(component.family, batch.latents(component)) for component in components],
    )


def continuous_table(
    empty: Forecasts,
    components: tuple[Component, ...],
    batches: Iterable[tuple[Array, Batch]],
    effects: Effects | None,
) -> pd.DataFrame:
    """The mean, sd, quantiles and any effects on the mean, then the usual notes on each record."""
    request, levels = empty.request, tuple(dict.fromkeys(empty.request.quantiles))
    if request.pmf or request.thresholds not in ((), Request.thresholds):
        raise InputError("a continuous response has no pmf or thresholds; ask for quantiles")
    labels = ["mean", "sd", *(f"q{100 * level:g}" for level in levels)]
    if effects:
        names = empty.questionnaire.names
        labels += [f"effect{end}.{name}" for name in names for end in ("", "_low", "_high")]
    numbers = np.full((len(empty.answers), len(labels)), np.nan)
    for rows, batch in batches:
        mixture = predictive(components, batch)
        columns = [mixture.mean, mixture.sd, *map(mixture.quantile, levels)]
        if effects:
            columns.append(effects.of(batch)[..., :3].reshape(len(rows), -1))
        numbers[rows] = np.column_stack(columns)
    notes = empty.to_frame().select_dtypes(exclude="number")
    return pd.concat([pd.DataFrame(numbers, columns=labels), notes], axis=1)
