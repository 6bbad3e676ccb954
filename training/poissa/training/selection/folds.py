"""Which rows are held out together. A person's rows are never on both sides."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.observed import refuse_rows, require_column
from poissa.model.privacy import MIN_PEOPLE, count_people, enough_people
from poissa.reprs import brief_repr
from poissa.training.data.dataset import Dataset
from poissa.training.data.identifiers import number_people
from poissa.training.study.schema import ValidationSettings

_SORTABLE = r"(?i)\d{4}([-/.:T ]{0,2}[QHWM]?\d+)*"


@brief_repr
@dataclass(frozen=True)
class Split:
    train: Array
    test: Array


def make_splits(
    data: Dataset, frame: pd.DataFrame, settings: ValidationSettings, seed: int
) -> tuple[list[Split], str]:
    """The splits, and their description. The method "loo" gets the K folds that check it."""
    # Not stratified by days: folds that mirror each other would flatter a learned shape.
    rng = np.random.default_rng(seed)
    rank = rng.permutation(count_people(data.people))[data.people]
    if settings.method == "holdout":
        tests = [rank < settings.holdout_share * (rank.max() + 1)]
        description = f"a holdout of {settings.holdout_share:.0%} of the people"
    elif settings.method == "latest":
        tests = [_latest(_column(data, frame, settings))]
        description = f"a holdout of the latest {settings.column}"
    elif settings.method == "sites":
        sites = number_people(_column(data, frame, settings))
        fold = rng.permutation(sites.max() + 1)[sites] % settings.folds
        tests = [fold == index for index in np.unique(fold)]
        description = f"{len(tests)} folds of whole {settings.column}"
    else:
        tests = [
            rank % settings.folds == index for index in range(min(settings.folds, rank.max() + 1))
        ]
        description = f"{len(tests)}-fold cross-validation"
    splits = []
    for test in tests:
        # A later period of the same people is what "latest" is meant to test.
        held = test if settings.method == "latest" else np.isin(data.people, data.people[test])
        if not enough_people(data.people[~held]) or not test.any():
            raise InputError(f"{description} leaves fewer than {MIN_PEOPLE} people to train on")
        splits.append(Split(np.flatnonzero(~held), np.flatnonzero(test)))
    if not enough_people(data.people[np.any(tests, axis=0)]):
        raise InputError(f"{description} leaves fewer than {MIN_PEOPLE} people to test on")
    return splits, description


def _column(data: Dataset, frame: pd.DataFrame, settings: ValidationSettings) -> pd.Series:
    column = require_column(frame, settings.column or "")
    used = np.zeros(len(frame), dtype=bool)
    used[data.positions] = True
    refuse_rows(frame, column.isna().to_numpy() & used, str(column.name), "validation needs it")
    return column.iloc[data.positions]


def _latest(periods: pd.Series) -> Array:
    if periods.dtype.kind not in "iufM":
        periods = periods.astype(str)
        # Only text that starts with the year and pads its parts sorts in time order.
        if not periods.str.fullmatch(_SORTABLE).all() or periods.str.len().nunique() > 1:
            raise InputError(
                f"column {periods.name}: periods must be numbers or start with the year, "
                "as 2026, 2026-Q1 or 2026-01-31 do"
            )
    ordered = periods.sort_values()
    latest = periods == ordered.iloc[-1]
    if latest.mean() < 0.05:  # dates rather than periods: hold out the last fifth
        latest = periods >= ordered.iloc[len(ordered) * 4 // 5]
    return np.asarray(latest)
