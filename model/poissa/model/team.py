"""A team's total days of absence.

The members share one draw from the posterior, so what the model does not know about them does
not average out. Each has their own residual, missing answers, exposure and noise.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import Answers
from poissa.model.arrays import Array, blocks
from poissa.model.batch import Batch
from poissa.model.component import Component
from poissa.model.encoding import Encoding, MissingValues, missing_values
from poissa.model.forecast import Forecasts, Request
from poissa.model.privacy import MIN_PEOPLE, enough
from poissa.model.questionnaire import Questionnaire

TEAM_QUANTILES = (0.05, 0.5, 0.95)
DRAWS = 4000
MAX_SIMULATED_MEMBERS = 1000
SLICE_MEMBERS = 2048
_BLOCK_CELLS = 100_000


class FittedModel(Protocol):
    """What this module needs of `Model`, which imports it."""

    @property
    def questionnaire(self) -> Questionnaire: ...
    @property
    def encoding(self) -> Encoding: ...
    @property
    def components(self) -> tuple[Component, ...]: ...
    def forecast(self, answers: Answers, request: Request) -> Forecasts: ...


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


def forecast_team(
    model: FittedModel,
    answers: Answers,
    *,
    quantiles: Sequence[float] = TEAM_QUANTILES,
    thresholds: Sequence[int] = Request.thresholds,
    seed: int = 0,
) -> TeamForecast:
    """Each record is one member. Expectations are exact; the sd and quantiles are simulated."""
    steps = team_steps(model, answers, Request(tuple(quantiles), tuple(thresholds)), seed)
    return next(filter(None, steps))


def team_steps(
    model: FittedModel, answers: Answers, request: Request, seed: int = 0
) -> Iterator[TeamForecast | None]:
    """Yields None after each slice of members, where a server can stop, and then the forecast."""
    members = _in_canonical_order(answers.take(np.flatnonzero(answers.accepted)))
    # A blank record's forecast is a known constant, so it hides no one.
    if not enough(np.count_nonzero(~_is_blank(members))):
        raise SmallTeamError(f"a group needs at least {MIN_PEOPLE} people with usable answers")
    mean_days, expected_any = np.empty(len(members)), 0.0
    counts = np.zeros(len(request.thresholds))
    for rows in blocks(len(members), SLICE_MEMBERS):
        forecasts = model.forecast(members.take(rows), Request((), request.thresholds))
        mean_days[rows] = forecasts.mean_days
        expected_any += float(forecasts.p_any.sum())
        counts += forecasts.p_at_least.sum(axis=0)
        yield None
    totals = np.array([np.nan])
    if forecasts.has_days:
        totals = _simulate_totals(model, members, mean_days, np.random.default_rng(seed))
    days = np.quantile(totals, request.quantiles, method="inverted_cdf").tolist()
    yield TeamForecast(
        members=len(members),
        refused=len(answers) - len(members),
        mean_days=float(mean_days.sum()),
        sd_days=float(totals.std()),
        quantiles=dict(zip(request.quantiles, days, strict=True)),
        expected_any=expected_any,
        expected_at_least=dict(zip(request.thresholds, counts.tolist(), strict=True)),
    )


def _is_blank(answers: Answers) -> Array:
    """(n,) whether a record answers none of the questions, if there are any."""
    return np.asarray(np.isnan(answers.codes).all(axis=1) & (answers.codes.shape[1] > 0))


def count_different(answers: Answers) -> int:
    """The different sets of answers among the accepted records that are not blank."""
    codes = answers.codes[answers.accepted & ~_is_blank(answers)]
    return len(np.unique(_digests(codes)))


def _in_canonical_order(members: Answers) -> Answers:
    """So that the same people get the same random numbers, however they were listed."""
    columns = [members.codes] if members.exposure is None else [members.codes, members.exposure]
    return members.take(np.argsort(_digests(*columns), kind="stable"))


def _digests(*columns: Array) -> Array:
    keys = np.column_stack([*columns, np.zeros(len(columns[0]))]) + 0.0  # -0.0 becomes 0.0
    keys[np.isnan(keys)] = np.inf
    digests = pd.util.hash_pandas_object(pd.DataFrame(keys), index=False, categorize=False)
    return digests.to_numpy()


def _simulate_totals(
    model: FittedModel, members: Answers, mean_days: Array, rng: np.random.Generator
) -> Array:
    """(DRAWS,) total days. A large team is scaled up from members spread evenly over its risks."""
    simulated = min(len(members), MAX_SIMULATED_MEMBERS)
    scale = len(members) / simulated
    chosen = np.argsort(mean_days, kind="stable")[
        ((np.arange(simulated) + 0.5) * scale).astype(int)
    ]
    batch = Batch(model.questionnaire, model.encoding, members.take(chosen))
    gaps = list(missing_values(model.encoding.encode(batch.codes), model.encoding.precision))
    # Systematic sampling gives each component its share of the draws to within one.
    cumulative = np.cumsum([0.0, *(component.weight for component in model.components)])
    counts = np.diff(np.floor(DRAWS * cumulative / cumulative[-1] + rng.random())).astype(int)
    totals, shared = np.hstack(
        [
            _draw(component, batch, gaps, count, rng, with_shared=scale > 1)
            for component, count in zip(model.components, counts, strict=True)
            if count
        ]
    )
    if scale == 1:
        return np.asarray(totals)
    # What the members share grows with their number; their own noise, with its square root.
    shared /= shared.mean()
    noise = totals - shared * totals.mean()
    return np.asarray(np.rint(np.maximum(shared * mean_days.sum() + math.sqrt(scale) * noise, 0)))


def _draw(
    component: Component,
    batch: Batch,
    gaps: list[MissingValues],
    count: int,
    rng: np.random.Generator,
    with_shared: bool,
) -> Array:
    """(2, count) the batch's total days, and on request the total expected at each draw."""
    family = component.family
    latents = batch.exposed(family, batch.latents(component))
    own_root = _own_noise_root(component, batch.x, latents.covariance)
    own_sd = np.maximum(np.linalg.norm(own_root, axis=2).T, 1e-6)[..., None]
    cap = None if batch.cap is None else batch.cap[:, None]
    departures = component.draw_weights(count, rng) - component.mean[:, None]
    moved, _ = component.latents_given(batch.x, departures)
    widened = _change_in_gap_variance(component, batch.x, gaps, departures)
    drawn = np.zeros((2, count))
    for block in blocks(count, max(1, _BLOCK_CELLS // len(batch))):
        f = latents.mean[..., None] + moved[..., block]
        sd = np.sqrt(np.maximum(own_sd**2 + widened[..., block], 0))
        if with_shared:
            either_side = family.outcomes(np.stack([f - sd, f + sd], axis=1), batch.max_days, cap)
            drawn[1, block] = either_side[0].mean(axis=0).sum(axis=0)
        f += sd / own_sd * np.einsum("nab,bns->ans", own_root, rng.standard_normal(f.shape))
        days = family.sample(f, batch.max_days, rng)
        drawn[0, block] = (days if cap is None else np.minimum(days, cap)).sum(axis=0)
    return drawn


def _change_in_gap_variance(
    component: Component, x: Array, gaps: list[MissingValues], departures: Array
) -> Array:
    """(L, n, draws), to first order. A draw in which a question matters more widens the latents
    of everyone who skipped it, which moves their expected days together."""
    change = np.zeros((len(component.bases), len(x), departures.shape[1]))
    for group in gaps:
        nodes = group.nodes(x)
        for latent, (basis, span) in enumerate(zip(component.bases, component.spans, strict=True)):
            features = basis.features(np.concatenate(nodes))[0].reshape(*nodes.shape[:2], -1)
            features -= features.mean(axis=1, keepdims=True)
            gradient = 2 * np.mean((features @ component.mean[span])[..., None] * features, axis=1)
            change[latent, group.rows] = gradient @ departures[span]
    return change


def _own_noise_root(component: Component, x: Array, covariance: Array) -> Array:
    """(n, L, L) roots of what remains of each member's latent covariance given the weights.

    It holds the residual and the missing answers, so that each member's simulated days have the
    distribution of their own forecast.
    """
    _, residual = component.latents_given(x, component.mean[:, None])
    private = (
        covariance - component.latents(x).covariance + np.eye(len(residual))[..., None] * residual
    )
    values, vectors = np.linalg.eigh(private.transpose(2, 0, 1))
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.mT)
