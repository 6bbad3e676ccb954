"""How far teams and years differ from their forecasts, beyond what chance explains."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model import Model, Request
from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.model.observed import require_column
from poissa.model.team_sharing import Sharing
from poissa.text import fold, words
from poissa.training.data.dataset import Dataset
from poissa.training.data.identifiers import number_people
from poissa.training.study import Study

_TEAM = re.compile(
    "(work |business |org )?(team|unit|department|dept|division|site|workplace|employer|company"
    "|tiimi|yksikkö|osasto|toimipaikka|työnantaja)( (id|no|name|code))?"
)
_PERIOD = re.compile("(calendar )?year|period|vuosi")
_MAX_ROWS = 50_000
_PRIOR_CELLS = 2.0  # the default counts as much as this many teams or years measured exactly


def period_column(frame: pd.DataFrame) -> str | None:
    """The column that is named like a year, if there is one."""
    return next((name for name in map(str, frame.columns) if _PERIOD.fullmatch(words(name))), None)


def names_team(name: str) -> bool:
    """Whether a column is named like a team, a unit or an employer."""
    return bool(_TEAM.fullmatch(words(name)))


def number_labels(frame: pd.DataFrame, name: str | None, rows: Array) -> Array:
    """0, 1, ... for the labels in a column, of which blank is one; all 0 if it cannot be read."""
    try:
        labels = require_column(frame, name or "").iloc[rows]
        return number_people(labels.astype(object).where(labels.notna(), "no label"))
    except (InputError, TypeError, NotImplementedError):  # absent, repeated, or lists
        return np.zeros(len(rows), dtype=np.intp)


def learn_sharing(model: Model, data: Dataset, frame: pd.DataFrame, study: Study) -> Sharing:
    """The sds that the table's team and year columns show. Without a column, its default stays."""
    sharing, period = Sharing(), period_column(frame)
    teams = _team_columns(frame, study, period, data.questionnaire.id_column)
    if not (period or teams) or not data.kind.served or data.questionnaire.response.max_days == 1:
        return sharing
    data = data.sample(_MAX_ROWS, np.random.default_rng(study.seed))
    names = model.questionnaire.names
    years = number_labels(frame, period, data.positions)
    expected = _expected_days(model, data.answers)
    if period:
        sd = _sd_between(years, 0 * years, data, expected, sharing.year_sd)
        # A model that asks for the year has absorbed past years' swings, but not the next one's.
        if sd is not None and (sd > sharing.year_sd or period not in names):
            sharing = replace(sharing, year_sd=sd, year_column=period)
        expected = _matched(expected, data.y, years)
    found = []
    for name in teams:
        team = number_labels(frame, name, data.positions)
        cells = np.unique(team * (years.max() + 1) + years, return_inverse=True)[1]
        position = names.index(name) if name in names else None
        # If the model knows the team, what is left is how its years differ from each other.
        known = position is not None and model.questionnaire.questions[position].levels
        sd = _sd_between(cells, team if known else years, data, expected, sharing.team_sd)
        new_sd = None
        if position in data.dependence.group_questions:
            codes = np.where(np.arange(len(names)) == position, np.nan, data.answers.codes)
            unnamed = _expected_days(model, replace(data.answers, codes=codes))
            new_sd = _sd_between(cells, years, data, unnamed, sharing.team_sd)
        if sd is not None or new_sd is not None:
            sd = sharing.team_sd if sd is None else sd
            found.append(replace(sharing, team_sd=sd, team_column=name, new_team_sd=new_sd or 0.0))
    return max(found, key=lambda each: max(each.team_sd, each.new_team_sd), default=sharing)


def _expected_days(model: Model, answers: Answers) -> Array:
    return model.forecast(answers, Request((), ())).mean_days


def _team_columns(
    frame: pd.DataFrame, study: Study, period: str | None, id_column: str | None
) -> list[str]:
    sites = study.validation.column if study.validation.method == "sites" else None
    declared = {fold(name) for name in (*study.random, sites) if name}
    others = {fold(name) for name in (period, id_column, study.response, study.exposure) if name}
    return [
        name
        for name in map(str, frame.columns)
        if (fold(name) in declared or names_team(name)) and fold(name) not in others
    ]


def _matched(expected: Array, y: Array, strata: Array) -> Array:
    """Expected days, scaled so that each stratum's sum is the observed one."""
    totals = np.maximum(np.bincount(strata, expected), 1e-12)
    return np.asarray(expected * (np.bincount(strata, y) / totals)[strata])


def _sd_between(
    cells: Array, strata: Array, data: Dataset, expected: Array, default: float
) -> float | None:
    """The relative sd of a factor that a cell's rows share; None if no stratum has two cells.

    A cell's contrast is its residual days less its share of its stratum's. The contrast's square,
    less that of each person's part in it, holds only products of different people's residuals. So
    it estimates the shared variance whatever their tails, and however often they appear.
    """
    expected = _matched(expected, data.y, strata)
    residual, stratum_of = data.y - expected, np.zeros(cells.max() + 1, dtype=np.intp)
    stratum_of[cells] = strata
    size = np.maximum(np.bincount(cells, expected), 1e-12)
    share = size / np.bincount(stratum_of, size)[stratum_of]

    def of_person(values: Array, within: Array) -> Array:
        """For each row, the sum over its person's rows in the same cell or stratum."""
        key = np.unique(within * (data.people.max() + 1) + data.people, return_inverse=True)[1]
        return np.asarray(np.bincount(key, values)[key])

    in_stratum = residual * of_person(residual, strata)
    noise: Array = np.bincount(cells, residual * of_person(residual, cells))
    noise -= 2 * share * np.bincount(cells, in_stratum)
    noise += share**2 * np.bincount(strata, in_stratum)[stratum_of]
    # What a shared variance of 1 adds to the square.
    reach = size**2 * (1 - 2 * share) + share**2 * np.bincount(stratum_of, size**2)[stratum_of]
    reach *= 1 - np.bincount(cells, expected * of_person(expected, cells)) / size**2
    used = (reach > 1e-6 * size**2) & (size > 1e-6)
    if not used.any():
        return None
    estimates = (np.bincount(cells, residual) ** 2 - noise)[used] / reach[used]
    # Weights take a pooled noise: a cell's own would move with its estimate.
    usual = (size * (1 - share))[used]
    error = noise[used].sum() / usual.sum() * usual / reach[used]
    # The posterior mode under a scaled inverse-χ² prior, with the estimates taken as scaled χ².
    variance = default**2
    for _ in range(100):
        information = (1 - share[used]) * (variance / (variance + error)) ** 2
        step = (_PRIOR_CELLS * default**2 + information @ estimates) / (
            _PRIOR_CELLS + information.sum()
        )
        variance = (variance + max(step, 1e-6)) / 2
    return round(float(np.sqrt(variance)), 2)
