"""A team's total days of absence.

In each component, the members' pmfs are convolved, and then widened by what the members share. The
team shares its component too, so the total is a mixture over them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from poissa.errors import InputError
from poissa.model.answers import Answers
from poissa.model.arrays import Array, blocks
from poissa.model.batch import Batch
from poissa.model.forecast import Forecasts, Request
from poissa.model.privacy import MIN_PEOPLE, enough
from poissa.model.team_sharing import SharedVariance, Units
from poissa.model.team_total import IndependentSum, Total, mixture_quantiles

if TYPE_CHECKING:
    from poissa.model.model import Model

TEAM_QUANTILES = (0.05, 0.5, 0.95)
SLICE_MEMBERS = 2048


class SmallTeamError(InputError):
    """So few members that a total would say something about each."""


@dataclass(frozen=True)
class TeamForecast:
    """Figures about days are NaN when the model only tells whether there is absence."""

    members: int  # the accepted records, which the figures cover
    refused: int
    mean_days: float
    sd_days: float
    quantiles: dict[float, float]  # of the total days, by level
    expected_any: float  # the expected number of members with any absence
    expected_at_least: dict[int, float]  # and with k days or more, by k
    mean_full_time_days: float | None = None  # if the members of a register have work shares


def forecast_team(
    model: "Model",
    answers: Answers,
    *,
    quantiles: Sequence[float] = TEAM_QUANTILES,
    thresholds: Sequence[int] = Request.thresholds,
) -> TeamForecast:
    """Each record is one member. Expectations are exact sums of the members' own."""
    team = Team(model, answers, Request(tuple(quantiles), tuple(thresholds)))
    for _ in team.slices():
        pass
    return team.forecast()


class Team:
    """A team's forecast, built a slice of members at a time so that a server can stop between."""

    def __init__(self, model: "Model", answers: Answers, request: Request) -> None:
        if not enough(np.count_nonzero(is_informative(answers))):
            raise SmallTeamError(f"a group needs at least {MIN_PEOPLE} people with usable answers")
        self._model, self._answers, self._request = model, answers, request
        units = Units.of(model, answers)
        self._sums = [IndependentSum.of_nobody() for _ in model.components]
        self._shared = [SharedVariance(component, units) for component in model.components]
        self._most_days, self._full_time_days = 0, 0.0
        self._shares = _safe_shares(answers)
        self._expected = np.zeros(2 + len(request.thresholds))  # days, any absence, thresholds

    def slices(self) -> Iterator[tuple[slice, Forecasts]]:
        """Take in the members, and yield each slice of the records with their own forecasts."""
        request = Request((), self._request.thresholds)
        for part in blocks(len(self._answers), SLICE_MEMBERS):
            forecasts = self._model.empty_forecasts(self._answers.part(part), request)
            for rows, batch in self._model.batches(forecasts.answers):
                forecasts.record(rows, self._add(part.start + rows, batch))
            figures = np.column_stack([forecasts.mean_days, forecasts.p_any, forecasts.p_at_least])
            self._expected += figures[forecasts.answers.accepted].sum(axis=0)
            if self._shares is not None:
                accepted, shares = forecasts.answers.accepted, self._shares[part]
                self._full_time_days += float(shares[accepted] @ forecasts.mean_days[accepted])
            yield part, forecasts

    def forecast(self) -> TeamForecast:
        """The figures, once `slices` has run to its end."""
        levels, refused = self._request.quantiles, len(self._answers.problems)
        mean, expected_any, *counts = self._expected.tolist()
        sd, days = (math.nan, [math.nan] * len(levels)) if math.isnan(mean) else self._spread()
        return TeamForecast(
            members=len(self._answers) - refused,
            refused=refused,
            mean_days=mean,
            sd_days=sd,
            quantiles=dict(zip(levels, days, strict=True)),
            expected_any=expected_any,
            expected_at_least=dict(zip(self._request.thresholds, counts, strict=True)),
            mean_full_time_days=None if self._answers.work_share is None else self._full_time_days,
        )

    def _add(self, rows: Array, batch: Batch) -> Array:
        """Add a batch to each component's total, and return its members' pmfs."""
        mixed = np.zeros((len(batch), batch.max_days + 1))
        for index, component in enumerate(self._model.components):
            (member,) = batch.members((component,))
            pmf = batch.pmf_of([member])
            self._sums[index] = self._sums[index].plus(pmf)
            self._shared[index].add(rows, batch, member, pmf @ np.arange(pmf.shape[1]))
            mixed += component.weight * pmf
        self._most_days += len(batch) * batch.max_days if batch.cap is None else batch.cap.sum()
        return mixed

    def _spread(self) -> tuple[float, list[float]]:
        """The total's sd and quantiles."""
        totals = [
            Total(independent, shared.total(self._model.sharing))
            for independent, shared in zip(self._sums, self._shared, strict=True)
        ]
        weights = np.array([component.weight for component in self._model.components])
        means, variances = np.array([(total.mean, total.variance) for total in totals]).T
        days = mixture_quantiles(totals, weights, self._request.quantiles, self._most_days)
        sd = math.sqrt(weights @ (variances + (means - weights @ means) ** 2))
        return sd, days.astype(float).tolist()


def _safe_shares(answers: Answers) -> Array | None:
    """The work shares or, if only a few people's differ from the commonest, their average for all.

    Otherwise the days less the full-time days would be those few people's.
    """
    if (shares := answers.work_share) is None:
        return None
    given = shares[answers.accepted]
    distinct, counts = np.unique(given, return_counts=True)
    unusual = shares != distinct[counts.argmax()]
    if enough(np.count_nonzero(unusual & is_informative(answers))):
        return shares
    weights = None if answers.exposure is None else answers.exposure[answers.accepted]
    return np.full(len(shares), np.average(given, weights=weights))


def is_informative(answers: Answers) -> Array:
    """(n,) the accepted records that are not blank. A blank one's forecast hides no one."""
    return np.asarray(answers.accepted & ~_is_blank(answers))


def _is_blank(answers: Answers) -> Array:
    """(n,) whether a record answers none of the questions, if there are any."""
    return np.asarray(np.isnan(answers.codes).all(axis=1) & (answers.codes.shape[1] > 0))


def count_different(answers: Answers) -> int:
    """The different sets of answers among the accepted records that are not blank."""
    codes = answers.codes[is_informative(answers)] + 0.0  # -0.0 becomes 0.0
    return len({row.tobytes() for row in np.where(np.isnan(codes), np.inf, codes)})
