"""Tables and small helpers for the tests of effects, coefficient priors and MCMC."""

from functools import cache, partial

import numpy as np
import pandas as pd

from poissa.training.data.design import Design
from poissa.training.fitting.spec import parse_spec
from poissa.training.fitting.training_data import dataset_for
from poissa.training.inference.hyperposterior import HyperparameterPosterior
from poissa.training.inference.laplace import Laplace
from poissa.training.inference.layout import Layout
from poissa.training.inference.low_rank import LowRankCovariance
from poissa.training.inference.mixed import MixedCovariance
from poissa.training.priors.coefficients import parameter_hyperpriors, with_coefficient_prior
from poissa.training.priors.hyperparameters import Hyperparameters
from poissa.training.structure.dependence import effect_priors
from poissa.training.structure.terms import build_structure
from poissa.training.study import make_study

# Ramus heights in mm of 20 boys at four ages (Elston and Grizzle 1962, Biometrics 18).
_HEIGHTS = """
47.8 48.8 49.0 49.7  46.4 47.3 47.7 48.4  46.3 46.8 47.8 48.5  45.1 45.3 46.1 47.2
47.6 48.5 48.9 49.3  52.5 53.2 53.3 53.7  51.2 53.0 54.3 54.5  49.8 50.0 50.3 52.7
48.1 50.8 52.3 54.4  45.0 47.0 47.3 48.3  51.2 51.4 51.6 51.9  48.5 49.2 53.0 55.5
52.1 52.8 53.7 55.0  48.2 48.9 49.3 49.8  49.6 50.4 51.2 51.8  50.7 51.7 52.7 53.3
47.2 47.7 48.4 49.5  53.3 54.6 55.1 55.3  46.2 47.5 48.1 48.4  46.3 47.6 51.3 51.8
"""
JAW = pd.DataFrame(
    {
        "boy": np.repeat(np.arange(1, 21), 4),
        "age": np.tile([8, 8.5, 9, 9.5], 20),
        "height_mm": np.array(_HEIGHTS.split(), dtype=float),
    }
)
UNWARPED = {"warp_skewed": False}


@cache
def workforce(teams=8, size=12, years=3, own_sd=0.5, seed=0):
    """Simulated people in teams, followed over years. Jobs cross the teams."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(teams * size), years)
    team, count = person // size, teams * size
    truth = rng.normal(0, 0.6, teams)[team]
    strain = rng.standard_normal(len(person)).round(2)
    rate = np.exp(0.8 + 0.4 * strain + truth + rng.normal(0, own_sd, count)[person])
    return pd.DataFrame(
        {
            "person": person,
            "team": [f"team {number}" for number in team],
            "job": rng.choice(["driver", "nurse", "clerk"], count)[person],
            "year": np.tile(np.arange(years), count) + rng.integers(0, 2, count)[person],
            "strain": strain,
            "hours": rng.normal(38, 4, len(person)).round(1),
            "days": np.minimum(rng.negative_binomial(2, 2 / (2 + rate)), 366),
            "truth": truth,
        }
    )


COLUMNS = {"response": "days", "id": "person", "predictors": ("strain", "hours")}


def estimates(model):
    return {(own.section, own.name): own for own in model.estimates}


def evidence_for(frame, model, **settings):
    """Of the family's last part."""
    study = make_study({}, **settings)
    spec = parse_spec(model, study.fitting)
    data = dataset_for(frame, study, [spec])
    design, part = (
        Design(data, study.fitting, 0),
        spec.family.parts(data.y, np.arange(len(data)))[-1],
    )
    likelihood = part.likelihood.with_shape(part.y, data.people[part.rows], 366)
    x = design.inputs(part.rows)
    terms = build_structure(spec.structure, design, design.encoding.predictors, "pooled")
    terms = with_coefficient_prior(terms, design, spec.settings, likelihood, part.y, x)
    terms += effect_priors(design, part.rows, x, likelihood)
    nugget = study.errors.nugget if study.errors else True
    space = Hyperparameters(
        likelihood, parameter_hyperpriors(likelihood, spec.settings, nugget), terms
    )
    engine = Laplace(part.y, np.tile(likelihood.start(part.y)[:, None], len(x)), tolerance=1e-8)
    form = LowRankCovariance
    if data.dependence:
        form = partial(MixedCovariance, Layout(space.build(space.start)[1]))
    return HyperparameterPosterior(space, engine, form, x)
