"""Fitting one factor of a likelihood: its hyperparameters, then its weights on all of its rows."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array, blocks
from poissa.model.component import Component
from poissa.model.families import Part
from poissa.model.latents import Latents
from poissa.model.privacy import MIN_PEOPLE, count_people
from poissa.model.terms import Process
from poissa.training.data.design import Design
from poissa.training.hyperparameters import Space
from poissa.training.inference.dense import DenseCovariance
from poissa.training.inference.evidence import ENGINES, Evidence, State
from poissa.training.inference.integrate import sample_hyperparameters
from poissa.training.inference.laplace import Laplace
from poissa.training.inference.low_rank import LowRankCovariance
from poissa.training.inference.optimise import maximise
from poissa.training.prior_sets import family_belief
from poissa.training.structures import Structure
from poissa.training.study import FittingSettings

CHUNK_ROWS = 30_000  # the hyperparameters are learned on one chunk; the others update the weights
HYPERPARAMETER_DRAWS = 10
_TOLERANCE = 0.01  # nats of log posterior, for each thousand rows
_PILOT_ROWS = 4000


@dataclass(frozen=True)
class PartFit:
    draws: tuple[Component, ...]  # one at the hyperparameters' mode, or one for each draw of them
    rows: Array  # those that `cavities` describes
    cavities: Latents  # at the mode: each row's latents, offset included, without that row
    log_evidence: float


def fit_part(
    part: Part,
    structure: Structure,
    design: Design,
    settings: FittingSettings,
    offset: Array,
    imputation: int = 0,
) -> PartFit:
    """`offset` is (L, n) for all rows of the design."""
    people, response = design.data.people[part.rows], design.data.questionnaire.response
    if count_people(people) < MIN_PEOPLE:
        raise FitError(f"one of the family's parts has fewer than {MIN_PEOPLE} people")
    likelihood = part.likelihood.with_shape(part.y, people, response.max_days)
    rng = np.random.default_rng([design.seed, imputation])
    order = rng.permutation(len(people)) if len(people) > CHUNK_ROWS else np.arange(len(people))
    first, *later = (
        replace(part, rows=part.rows[order[chunk]], y=part.y[order[chunk]])
        for chunk in blocks(len(order), CHUNK_ROWS)
    )

    beliefs = {
        name: family_belief(settings.priors, likelihood, name) for name in likelihood.parameters
    }
    evidence = Evidence(
        Space(likelihood, beliefs, structure),
        Laplace(first.y, offset[:, first.rows]),
        LowRankCovariance,
        design.inputs(first.rows, imputation),
    )
    has_process = any(isinstance(prior.term, Process) for prior in structure)
    exact = has_process and len(order) <= settings.exact_rows
    evidence, state, spread = _find_mode(evidence, exact, settings.inference)

    def compact(state: State) -> Component:
        mean, covariance = state.posterior.factor.weights(state.posterior.a)
        for chunk in later:
            # One chunk's posterior is the next one's prior, so memory does not grow with n.
            x = design.inputs(chunk.rows, imputation)
            prior = LowRankCovariance(state.bases, x, covariance)
            expected = offset[:, chunk.rows] + prior.from_weights(mean)
            engine = replace(evidence.engine, y=chunk.y, offset=expected)
            posterior = engine.approximate(state.likelihood, prior, expected)
            change, covariance = posterior.factor.weights(posterior.a)
            mean = mean + change
        return Component(1.0, state.likelihood, state.bases, mean, covariance)

    states = iter([state])
    if settings.hyperparameters == "integrate" and len(state.theta):
        states = sample_hyperparameters(evidence, state, spread, HYPERPARAMETER_DRAWS, rng)
    cavities = Latents(*state.posterior.cavities())
    return PartFit(tuple(map(compact, states)), first.rows, cavities, state.posterior.log_evidence)


def _find_mode(evidence: Evidence, exact: bool, inference: str) -> tuple[Evidence, State, Array]:
    """Low-rank Laplace is by far the cheapest, and leaves a dearer method few steps to take."""
    y, offset, space = evidence.engine.y, evidence.engine.offset, evidence.space
    final = replace(
        evidence,
        engine=ENGINES[inference](y, offset),
        make_prior=DenseCovariance if exact else LowRankCovariance,
    )
    level = space.build(space.start)[0].start(y) - offset.mean(axis=1)
    theta, latents, spread = space.start, offset + level[:, None], space.spread(len(y))
    if len(y) > _PILOT_ROWS:
        # A pilot fit to every few rows finds the neighbourhood of the mode at a small cost.
        engine = replace(evidence.engine, y=y[::5], offset=offset[:, ::5])
        with suppress(FitError):
            pilot = replace(evidence, engine=engine, x=evidence.x[::5])
            theta = _find_mode(pilot, False, "laplace")[1].theta
    fine = _TOLERANCE * max(1, len(y) / 1000)
    stages = [(evidence, 10 * fine)] * (exact or inference != "laplace")
    for stage, tolerance in (*stages, (final, fine)):
        try:
            state, spread = maximise(stage, stage.at(theta, latents), spread, tolerance)
        except FitError:
            if not isinstance(stage.engine, Laplace):
                raise
            stage = replace(stage, engine=replace(stage.engine, negative_share=0.25))
            state, spread = maximise(stage, stage.at(theta, latents), spread, tolerance)
        theta, latents = state.theta, state.posterior.mean
    return stage, state, spread
