"""Fitting one factor of a likelihood: its hyperparameters, then its weights on all of its rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array, blocks
from poissa.model.component import Component
from poissa.model.families import Likelihood, Part
from poissa.model.latents import Latents
from poissa.model.privacy import MIN_PEOPLE, enough_people
from poissa.model.summary import Estimate
from poissa.model.terms import Process
from poissa.reprs import brief_repr
from poissa.training.data.design import Design
from poissa.training.fitting.estimates.coefficients import coefficient_estimates, group_estimates
from poissa.training.fitting.estimates.inflation import widened
from poissa.training.fitting.estimates.parameters import parameter_estimates, sample_estimates
from poissa.training.inference.hyperposterior import HyperparameterPosterior, State
from poissa.training.inference.integrate import sample_hyperparameters
from poissa.training.inference.joint import skew_corrected
from poissa.training.inference.laplace import Laplace
from poissa.training.inference.layout import Layout
from poissa.training.inference.low_rank import LowRankCovariance
from poissa.training.inference.mcmc.posterior import Sample, sample_posterior
from poissa.training.inference.mixed import MixedCovariance, MixedFactor
from poissa.training.inference.mode import Mode, find_mode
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
# In nats of log posterior.
_REPORTED_TOLERANCE = 0.002  # where the analyst is after the hyperparameters themselves
_RIDGE_TOLERANCE = 0.001  # the thesis's priors leave long, flat ridges on the way to the mode


@brief_repr
@dataclass(frozen=True)
class PartFit:
    draws: tuple[Component, ...]  # one at the hyperparameters' mode, or one for each draw of them
    rows: Array  # those that `cavities` describes
    cavities: Latents  # at the mode: each row's latents, offset included, without that row
    log_evidence: float
    estimates: tuple[Estimate, ...] | None  # None if they were not asked for


@dataclass(frozen=True)
class _Rows:
    """Some of a part's rows, ready for inference."""

    positions: Array  # in the design
    x: Array
    y: Array
    offset: Array


def fit_part(
    part: Part,
    structure: Structure,
    design: Design,
    settings: FittingSettings,
    offset: Array,
    imputation: int = 0,
    estimates: bool = False,
    trial: bool = False,
) -> PartFit:
    """`offset` is (L, n): what exposure adds to the latents of every row of the design."""
    dependent = bool(design.data.dependence) and settings.dependence == "declared"
    if dependent:
        part = without_exposed_people(part, design.data)
    people, max_days = design.data.people[part.rows], design.data.questionnaire.response.max_days
    if not enough_people(people):
        raise FitError(f"one of the family's parts has fewer than {MIN_PEOPLE} people")
    likelihood = part.likelihood.with_shape(part.y, people, max_days)
    rng, sampled = np.random.default_rng([design.seed, imputation]), settings.inference == "mcmc"

    def ready(chunk: Array) -> _Rows:
        rows = part.rows[chunk]
        return _Rows(rows, design.inputs(rows, imputation), part.y[chunk], offset[:, rows])

    # Random effects, the named priors and the sampler each need all rows at once.
    whole = dependent or sampled or settings.coefficients is not None
    head, *later = _chunks(len(people), len(people) if whole else CHUNK_ROWS, rng)
    first = ready(head)
    structure = with_coefficient_prior(structure, design, settings, likelihood, first.y, first.x)
    if dependent:
        structure += effect_priors(design, first.positions, first.x, likelihood)
    jeffreys = needs_jeffreys(structure, settings, likelihood)
    has_process = any(isinstance(prior.term, Process) for prior in structure)
    exact = has_process and len(people) <= settings.exact_rows and not dependent
    tolerance = None if settings.priors == "pooled" else _RIDGE_TOLERANCE
    mode = find_mode(
        _target(likelihood, structure, first, design, settings, dependent),
        exact,
        "laplace" if sampled else settings.inference,
        _REPORTED_TOLERANCE if whole else tolerance,
        trial,
    )
    target, state, prior, sample = mode.target, mode.state, None, None
    if jeffreys:
        prior = Jeffreys(state.likelihood, state.bases[0].features(first.x)[0], max_days)
    if sampled:
        sample = sample_posterior(
            target, state, mode.covariance, settings.mcmc, rng, exact=exact, prior=prior
        )
        draws = sample.components
    else:
        states: Iterable[State] = [state]
        if settings.hyperparameters == "integrate" and len(state.theta):
            states = sample_hyperparameters(
                target, state, mode.covariance, HYPERPARAMETER_DRAWS, rng
            )
        draws = tuple(_component(target, each, prior, map(ready, later)) for each in states)
    reported = draws
    if estimates and design.data.kind.served and not (dependent or sampled):
        people = design.data.people[first.positions]
        reported = tuple(
            widened(draw, first.y, draw.latents(first.x).shifted(first.offset), people)
            for draw in draws
        )
    return PartFit(
        draws,
        first.positions,
        Latents(*state.posterior.cavities()),
        state.posterior.log_evidence,
        _estimates(part.label, design, mode, reported, sample) if estimates else None,
    )


def _chunks(count: int, size: int, rng: np.random.Generator) -> list[Array]:
    order = rng.permutation(count) if count > size else np.arange(count)
    return [order[chunk] for chunk in blocks(count, size)]


def _target(
    likelihood: Likelihood,
    structure: Structure,
    rows: _Rows,
    design: Design,
    settings: FittingSettings,
    dependent: bool,
) -> HyperparameterPosterior:
    places = design.data.dependence.places
    nugget = places.settings.nugget if dependent and places else True
    space = Hyperparameters(
        likelihood, parameter_hyperpriors(likelihood, settings, nugget), structure
    )
    target = HyperparameterPosterior(space, Laplace(rows.y, rows.offset), LowRankCovariance, rows.x)
    if not dependent:
        return target
    return replace(target, make_prior=partial(MixedCovariance, Layout(space.build(space.start)[1])))


def _component(
    target: HyperparameterPosterior, state: State, prior: Jeffreys | None, later: Iterable[_Rows]
) -> Component:
    """The posterior at one value of the hyperparameters, in the stored form."""
    engine, factor = target.engine, state.posterior.factor
    if isinstance(factor, MixedFactor):
        joint = factor.joint(skew_corrected(engine, state))
        return stored_component(state.likelihood, state.bases, joint)
    mean, covariance = factor.weights(state.posterior.a)
    for rows in later:
        # One chunk's posterior is the next one's prior, so memory does not grow with the table.
        earlier = LowRankCovariance(state.bases, rows.x, covariance)
        expected = rows.offset + earlier.from_weights(mean)
        updater = replace(engine, y=rows.y, offset=expected)
        posterior = updater.approximate(state.likelihood, earlier, expected)
        change, covariance = posterior.factor.weights(posterior.a)
        mean = mean + change
    component = Component(1.0, state.likelihood, state.bases, mean, covariance)
    return (
        at_jeffreys_mode(component, prior, target.x, engine.y, engine.offset)
        if prior
        else component
    )


def _estimates(
    label: str, design: Design, mode: Mode, draws: tuple[Component, ...], sample: Sample | None
) -> tuple[Estimate, ...]:
    found = [
        *(
            sample_estimates(mode.target, mode.state, sample)
            if sample
            else parameter_estimates(mode.target, mode.state)
        ),
        *coefficient_estimates(design, draws, sample.weights if sample else ()),
        *group_estimates(design, draws),
    ]
    suffix = "" if label == "all" else f" (days {label.removeprefix('all, ')})"
    return tuple(replace(estimate, section=estimate.section + suffix) for estimate in found)
