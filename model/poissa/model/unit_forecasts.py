"""An employer's forecast: days, absence percentage and cost by unit, and the grand total.

The units shown hold every usable row and at least ten people each, so no subtraction among them and
the total leaves a few people.
"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poissa.errors import InputError, require_frame
from poissa.ids import insert_ids
from poissa.model.answers import Answers, find_column
from poissa.model.arrays import Array
from poissa.model.display import to_frame
from poissa.model.history.rules import WORK_SHARE
from poissa.model.model import Model, require_model
from poissa.model.observed import refuse_rows, require_column
from poissa.model.privacy import pool_classes
from poissa.model.team import forecast_team, is_informative
from poissa.text import fold, tidy

INTERVAL = 0.05, 0.95


@dataclass(frozen=True)
class UnitForecast:
    """`q5` to `q95` is a 90% interval. Percentages and costs are NaN if they cannot be told."""

    name: str
    members: int
    mean_days: float
    q5: float
    q95: float
    absence_percent: float  # of the days at risk
    absence_percent_q5: float
    absence_percent_q95: float
    mean_cost: float
    cost_q5: float
    cost_q95: float


@dataclass(frozen=True)
class UnitForecasts:
    by: str
    units: tuple[UnitForecast, ...]  # by name, and any remainder last
    total: UnitForecast
    pooled: int  # units that are too small to stand alone
    refusals: dict[str, int]  # rows that are in no figure, by cause
    in_full_time: bool  # whether days are weighted by work share
    cost_per_day: float | None
    outcome: str  # what is forecast, in words
    learned: bool  # False if validation found the model no better than one without predictors

    @property
    def refused(self) -> int:
        return sum(self.refusals.values())

    def to_frame(self) -> pd.DataFrame:
        """A row for each unit, without the total."""
        table = to_frame(UnitForecast, self.units).dropna(axis=1, how="all")
        insert_ids(table, self.by, table.pop("name"))
        return table


def forecast_units(
    model: Model,
    frame: pd.DataFrame,
    by: str,
    *,
    cost_per_day: float | None = None,
    working_days: float | None = None,
    id_column: str | None = None,
) -> UnitForecasts:
    """Totals that an employer may see. Units of fewer than ten people are pooled.

    Args:
        model: A model of days.
        frame: A row for each employee. With a register's `work_share`, days are full-time days.
        by: The column that names the unit.
        cost_per_day: What a full day of absence costs.
        working_days: Each person's in the forecast's period, for the absence percentage. Only for
            a model that has no exposure in days.
        id_column: The column that names the person. By default, the model's.

    Example:
        >>> found = forecast_units(model, frame, "sex", cost_per_day=300, working_days=220)
        >>> found.total.members, round(found.total.mean_cost / found.total.mean_days)
        (400, 300)
    """
    require_model(model)
    require_frame(frame)
    if not model.kind.served or model.questionnaire.response.max_days == 1:
        raise InputError("totals by unit are of days, and this model does not forecast days")
    for name, amount in ("cost per day", cost_per_day), ("working days", working_days):
        if amount is not None and not 0 < amount < math.inf:
            raise InputError(f"{name}: give a number above 0")
    _refuse_repeats(model, frame, id_column)
    answers, column = model.reader.read_table(frame), require_column(frame, by)
    accepted, at_risk = answers.accepted, _days_at_risk(model, answers, working_days)
    if answers.work_share is not None:
        wrong = np.isnan(answers.work_share) & accepted
        refuse_rows(frame, wrong, WORK_SHARE, "must be a fraction from 0 to 1")
        at_risk = at_risk * answers.work_share
    everyone = answers.take(np.flatnonzero(accepted))
    whole = forecast_team(model, everyone, quantiles=INTERVAL, thresholds=())
    names, unit_of, pooled = _units(column, answers)

    def unit(name: str, rows: Array, mean: float, ends: list[float]) -> UnitForecast:
        days = np.array([mean, *np.round(ends, 6)])
        percent = 100 * days / (at_risk[rows].sum() or math.nan)
        figures = np.r_[days, percent, days * (cost_per_day or math.nan)]
        return UnitForecast(name, len(rows), *figures.tolist())

    units = []
    for number in np.unique(unit_of[accepted]):
        rows = np.flatnonzero(accepted & (unit_of == number))
        team = forecast_team(model, answers.take(rows), quantiles=INTERVAL, thresholds=())
        mean = team.mean_days if team.mean_full_time_days is None else team.mean_full_time_days
        ends = [days * mean / team.mean_days for days in team.quantiles.values()]
        units.append(unit(names[number], rows, mean, ends))
    # The sum of what is shown, so that the total holds nothing more to subtract from.
    mean = sum(each.mean_days for each in units)
    ends = [days * mean / whole.mean_days for days in whole.quantiles.values()]
    causes = Counter(str(problem).rsplit(";", 1)[0] for problem in answers.problems.values())
    return UnitForecasts(
        str(column.name),
        tuple(units),
        unit("Total", np.flatnonzero(accepted), mean, ends),
        pooled,
        dict(causes.most_common()),
        answers.work_share is not None,
        cost_per_day,
        outcome_in_words(model, frame),
        model.validation is None or model.validation.learned,
    )


def outcome_in_words(model: Model, frame: pd.DataFrame) -> str:
    """What the model forecasts for these rows and, if they have one as-of date, from when."""
    if (rules := model.questionnaire.register) is None:
        return f"{model.questionnaire.response.name}, over a period as long as in the training data"
    column = find_column(frame, "as_of")
    dates = [] if column is None else column.dropna().astype("str").str[:10].unique().tolist()
    return f"{rules.definition}, in " + (
        f"the year from {dates[0]}" if len(dates) == 1 else "a year"
    )


def _refuse_repeats(model: Model, frame: pd.DataFrame, named: str | None) -> None:
    stored = model.questionnaire.id_column
    ids = require_column(frame, named) if named else find_column(frame, stored) if stored else None
    if ids is not None:
        text = ids.astype("str").fillna("").str.strip()
        cause = "an earlier row has the same id; list each person once"
        refuse_rows(frame, (text.duplicated() & (text != "")).to_numpy(), str(ids.name), cause)


def _days_at_risk(model: Model, answers: Answers, working_days: float | None) -> Array:
    exposure, response = model.questionnaire.exposure, model.questionnaire.response
    if exposure and exposure.in_days and answers.exposure is not None:
        if working_days:
            raise InputError(f"working days: leave it out, since each row has {exposure.name}")
        return answers.exposure
    year = response.full_year if response.rescaled_by else math.nan
    return np.full(len(answers), working_days or year, dtype=float)


def _units(column: pd.Series, answers: Answers) -> tuple[list[str], Array, int]:
    """The names, each row's number among them, and how many units were pooled."""
    labels = column.astype("str").fillna("").map(tidy).to_numpy(dtype=object)
    keys = np.array([fold(label) for label in labels], dtype=object)
    _, first, classes = np.unique(keys, return_index=True, return_inverse=True)
    names = [label or f"No {column.name} given" for label in labels[first]]
    counted = np.flatnonzero(is_informative(answers))
    hosts = pool_classes(classes[counted], np.arange(len(counted)), len(names), len(names))
    used = np.unique(classes[answers.accepted])
    small = used[hosts[used] != used]
    names.append("Smaller units together")
    if len(small) and (host := hosts[small[0]]) < len(first):
        names[host] += " and smaller units"
    return names, hosts[classes], len(small)
