"""Fitting one factor of a likelihood: its hyperparameters, then its weights on all of its rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array, blocks
from poissa.model.component import Component
from poissa.model.families import Part
from poissa.model.latents import Latents
from poissa.model.privacy import MIN_PEOPLE, count_people
from poissa.model.summary import Estimate
from poissa.model.terms import Process
from poissa.reprs import brief_repr
from poissa.training.data.design import Design
from poissa.training.fitting.estimates import (
    coefficient_estimates,
    group_estimates,
    of_part,
    sample_estimates,
    spread_estimates,
)
from poissa.training.inference.dense import DenseCovariance
from poissa.training.inference.evidence import ENGINES, HyperparameterPosterior, State
from poissa.training.inference.integrate import sample_hyperparameters
from poissa.training.inference.joint import skew_corrected
from poissa.training.inference.laplace import Laplace
from poissa.training.inference.layout import Layout
from poissa.training.inference.low_rank import LowRankCovariance
from poissa.training.inference.mcmc.posterior import sample_posterior
from poissa.training.inference.mixed import MixedCovariance, MixedFactor
from poissa.training.inference.optimise import maximise
from poissa.training.inference.stored_effects import stored_component
from poissa.training.priors.coefficients import (
    needs_jeffreys,
    parameter_hyperpriors,
    with_coefficient_prior,
)
from poissa.training.priors.hyperparameters import Hyperparameters, Structure
from poissa.training.priors.jeffreys import Jeffreys, at_jeffreys_mode
from poissa.training.structure.dependence import effect_priors, without_exposed_people
from poissa.training.study import FittingSettings

CHUNK_ROWS = 30_000  # the hyperparameters are learned on one chunk; the others update the weights
HYPERPARAMETER_DRAWS = 10
_TOLERANCE = 0.01  # nats of log posterior, for each thousand rows
_REPORTED_TOLERANCE = 0.002  # where the hyperparameters themselves are results
_RIDGE_TOLERANCE = 0.001  # the thesis's priors leave long, flat ridges on the way to the mode
_PILOT_ROWS = 4000


@brief_repr
@dataclass(frozen=True)
class PartFit:
    draws: tuple[Component, ...]  # one at the hyperparameters' mode, or one for each draw of them
    rows: Array  # those that `cavities` describes
    cavities: Latents  # at the mode: each row's latents, offset included, without that row
    log_evidence: float
    estimates: tuple[Estimate, ...] = ()


def fit_part(
    part: Part,
    structure: Structure,
    design: Design,
    settings: FittingSettings,
    offset: Array,
    imputation: int = 0,
) -> PartFit:
    """`offset` is (L, n) for all rows of the design."""
    dependent = bool(design.data.dependence) and settings.dependence == "declared"
    if dependent:
        part = without_exposed_people(part, design.data)
    people, response = design.data.people[part.rows], design.data.questionnaire.response
    if count_people(people) < MIN_PEOPLE:
        raise FitError(f"one of the family's parts has fewer than {MIN_PEOPLE} people")
    likelihood = part.likelihood.with_shape(part.y, people, response.max_days)
    rng = np.random.default_rng([design.seed, imputation])
    if dependent or settings.coefficients or settings.inference == "mcmc":
        part = replace(part, likelihood=likelihood)
        x = design.inputs(part.rows, imputation)
        return _fit_at_once(part, structure, design, settings, offset[:, part.rows], x, rng)
    order = rng.permutation(len(people)) if len(people) > CHUNK_ROWS else np.arange(len(people))
    first, *later = (
        replace(part, rows=part.rows[order[chunk]], y=part.y[order[chunk]])
        for chunk in blocks(len(order), CHUNK_ROWS)
    )

    evidence = HyperparameterPosterior(
        Hyperparameters(likelihood, parameter_hyperpriors(likelihood, settings), structure),
        Laplace(first.y, offset[:, first.rows]),
        LowRankCovariance,
        design.inputs(first.rows, imputation),
    )
    exact = _has_process(structure) and len(order) <= settings.exact_rows
    fine = None if settings.priors == "pooled" else _RIDGE_TOLERANCE
    evidence, state, spread = _find_mode(evidence, exact, settings.inference, fine)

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

    states = _states(evidence, state, spread, settings, rng)
    cavities = Latents(*state.posterior.cavities())
    return PartFit(tuple(map(compact, states)), first.rows, cavities, state.posterior.log_evidence)


def _fit_at_once(
    part: Part,
    structure: Structure,
    design: Design,
    settings: FittingSettings,
    offset: Array,
    x: Array,
    rng: np.random.Generator,
) -> PartFit:
    """With effects, a named prior or the sampler, which all need every row together."""
    likelihood, dependence = part.likelihood, design.data.dependence
    structure = with_coefficient_prior(structure, design, settings, likelihood, part.y, x)
    dependent = bool(dependence) and settings.dependence == "declared"
    if dependent:
        structure += effect_priors(design, part.rows, x, likelihood)
    nugget = dependence.places.settings.nugget if dependent and dependence.places else True
    space = Hyperparameters(
        likelihood, parameter_hyperpriors(likelihood, settings, nugget), structure
    )
    evidence = HyperparameterPosterior(space, Laplace(part.y, offset), LowRankCovariance, x)
    if dependent:
        layout = Layout(space.build(space.start)[1])
        evidence = replace(evidence, make_prior=partial(MixedCovariance, layout))
    jeffreys = needs_jeffreys(structure, settings, likelihood)
    exact = _has_process(structure) and len(x) <= settings.exact_rows and not dependent
    sampled = settings.inference == "mcmc"
    inference = "laplace" if sampled else settings.inference
    evidence, mode, spread = _find_mode(evidence, exact, inference, _REPORTED_TOLERANCE)
    prior = None
    if jeffreys:
        max_days = design.data.questionnaire.response.max_days
        prior = Jeffreys(mode.likelihood, mode.bases[0].features(x)[0], max_days)

    def stored(state: State) -> Component:
        factor, a = state.posterior.factor, state.posterior.a
        if isinstance(factor, MixedFactor):
            joint = factor.joint(skew_corrected(evidence.engine, state))
            return stored_component(state.likelihood, state.bases, joint)
        component = Component(1.0, state.likelihood, state.bases, *factor.weights(a))
        return at_jeffreys_mode(component, prior, x, part.y, offset) if prior else component

    if sampled:
        sample = sample_posterior(
            evidence, mode, spread, settings.mcmc, rng, exact=exact, prior=prior
        )
        draws, weights = sample.components, sample.weights
        estimates = sample_estimates(evidence, mode, sample)
    else:
        draws, weights = tuple(map(stored, _states(evidence, mode, spread, settings, rng))), ()
        estimates = spread_estimates(evidence, mode)
    estimates += [*coefficient_estimates(design, draws, weights), *group_estimates(design, draws)]
    cavities, log_evidence = Latents(*mode.posterior.cavities()), mode.posterior.log_evidence
    return PartFit(draws, part.rows, cavities, log_evidence, of_part(estimates, part.label))


def _has_process(structure: Structure) -> bool:
    return any(isinstance(prior.term, Process) for prior in structure)


def _states(
    evidence: HyperparameterPosterior,
    mode: State,
    spread: Array,
    settings: FittingSettings,
    rng: np.random.Generator,
) -> Iterator[State]:
    if settings.hyperparameters == "integrate" and len(mode.theta):
        return sample_hyperparameters(evidence, mode, spread, HYPERPARAMETER_DRAWS, rng)
    return iter([mode])


def _mode_misleads(space: Hyperparameters, rows: int) -> bool:
    """Whether the mean can follow the rows closely, under a density that rewards it without end."""
    likelihood, (basis, *_) = space.build(space.start)
    flexible = rows < 50 * basis.width or any(isinstance(term, Process) for term in basis.terms)
    return flexible and not likelihood.bounded


def _find_mode(
    evidence: HyperparameterPosterior, exact: bool, inference: str, fine: float | None = None
) -> tuple[HyperparameterPosterior, State, Array]:
    """Low-rank Laplace is by far the cheapest, and leaves a dearer method few steps to take."""
    y, offset, space = evidence.engine.y, evidence.engine.offset, evidence.space
    if _mode_misleads(space, len(y)):
        evidence, inference = replace(evidence, engine=ENGINES["ep"](y, offset, 1e-3)), "ep"
        exact = False  # EP's many sweeps would each cost n³
    final = replace(
        evidence,
        engine=ENGINES[inference](y, offset),
        make_prior=DenseCovariance if exact else evidence.make_prior,
    )
    level = space.build(space.start)[0].start(y) - offset.mean(axis=1)
    theta, latents, spread = space.start, offset + level[:, None], space.spread(len(y))
    if len(y) > _PILOT_ROWS and evidence.make_prior is LowRankCovariance:
        # A pilot fit to every few rows finds the neighbourhood of the mode at a small cost.
        engine = replace(evidence.engine, y=y[::5], offset=offset[:, ::5])
        with suppress(FitError):
            pilot = replace(evidence, engine=engine, x=evidence.x[::5])
            theta = _find_mode(pilot, False, "laplace")[1].theta
    fine = fine or _TOLERANCE * max(1, len(y) / 1000)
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
