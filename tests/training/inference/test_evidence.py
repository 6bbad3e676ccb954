"""The evidence's gradient, and the agreement of methods that should agree."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from poissa.model.families import FAMILIES
from poissa.model.kernels import KERNELS
from poissa.model.latents import Latents
from poissa.model.log_score import log_score
from poissa.model.terms import Basis, Process
from poissa.training import Study
from poissa.training.data.dataset import make_dataset
from poissa.training.data.design import Design
from poissa.training.inference.dense import DenseCovariance
from poissa.training.inference.hyperposterior import ENGINES, HyperparameterPosterior
from poissa.training.inference.integrate import sample_hyperparameters
from poissa.training.inference.low_rank import LowRankCovariance
from poissa.training.inference.optimise import maximise
from poissa.training.priors.hyperparameters import Hyperparameters
from poissa.training.priors.hyperpriors import family_hyperprior
from poissa.training.simulate import simulate_cohort
from poissa.training.structure.terms import build_structure

FORMS = [DenseCovariance, LowRankCovariance]


@cache
def design():
    predictors = ("deps_score", "pain_impairment", "work_status")
    study = Study(response="absence_days", predictors=predictors)
    return Design(make_dataset(simulate_cohort(150, seed=2), study), study.fitting, 0)


def evidence_for(family, structure, form, priors="pooled", inference="laplace"):
    data = design().data
    y = np.sign(data.y) if family in ("bernoulli", "probit") else data.y
    part = FAMILIES[family].parts(y, np.arange(len(y)))[-1]
    likelihood = part.likelihood.with_shape(part.y, data.people[part.rows], 366)
    x = design().inputs(part.rows)
    terms = build_structure(tuple(structure.split("+")), design(), np.arange(x.shape[1]), priors)
    hyperpriors = {
        name: family_hyperprior(priors, likelihood, name) for name in likelihood.parameters
    }
    offset = np.tile(likelihood.start(part.y)[:, None], len(x))
    engine = ENGINES[inference](part.y, offset, tolerance=1e-8)
    return HyperparameterPosterior(Hyperparameters(likelihood, hyperpriors, terms), engine, form, x)


def assert_gradient_matches_differences(evidence, tolerance=1e-5):
    rng = np.random.default_rng(0)
    theta = evidence.space.start + 0.3 * rng.standard_normal(len(evidence.space.start))
    state = evidence.at(theta, evidence.engine.offset)
    gradient = evidence.gradient(state)
    for step in 1e-4 * rng.standard_normal((2, len(theta))):
        above, below = (evidence.at(theta + s, state).value for s in (step, -step))
        assert (above - below) / 2e-4 == pytest.approx(gradient @ step / 1e-4, 1e-5, tolerance)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", FAMILIES)
def test_gradient_for_each_family(family, form):
    assert_gradient_matches_differences(evidence_for(family, "matern52", form))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("priors", ["pooled", "log-gaussian", "hierarchical"])
@pytest.mark.parametrize("structure", ["none", "linear", "spline+matern52", *KERNELS])
def test_gradient_for_each_structure_and_prior(structure, priors, form):
    assert_gradient_matches_differences(evidence_for("negbin", structure, form, priors))


@pytest.mark.parametrize("family", ["negbin", "hurdle-negbin", "ordinal", "zinb"])
def test_gradient_under_ep(family):
    evidence = evidence_for(family, "matern52", LowRankCovariance, inference="ep")
    assert_gradient_matches_differences(evidence, tolerance=1e-3)


@pytest.mark.parametrize("family", ["hurdle-negbin", "zinb"])
def test_both_forms_match_plain_linear_algebra_with_negative_curvature(family):
    evidence = evidence_for(family, "matern52", DenseCovariance)
    theta = np.append(evidence.space.start[:-1], np.log(0.1))
    likelihood, bases = evidence.space.build(theta)
    x, count = evidence.x, len(bases)
    terms = [replace(t, points=x) if isinstance(t, Process) else t for t in bases[0].terms]
    bases = (Basis(tuple(terms)),) * count
    features, residual = bases[0].features(x)
    k = np.kron(np.eye(count), features @ features.T + np.diag(residual))
    for form in FORMS:
        posterior = evidence.engine.approximate(
            likelihood, form(bases, x), evidence.engine.offset + 2
        )
        curvature = posterior.factor.curvature
        assert np.linalg.eigvalsh(curvature.T).min() < -1e-3
        w = np.block([[np.diag(block) for block in row] for row in curvature])
        widened = np.eye(len(k)) + k @ w
        assert posterior.factor.log_determinant == pytest.approx(
            np.linalg.slogdet(widened)[1], abs=1e-3
        )
        covariance = np.linalg.solve(widened, k).reshape(count, len(x), count, len(x))
        assert posterior.factor.marginals() == pytest.approx(covariance.diagonal(0, 1, 3), abs=1e-4)


@pytest.mark.parametrize("family", ["negbin", "bernoulli"])
def test_fast_loo_matches_refitting_without_each_row(family):
    evidence = evidence_for(family, "matern52", DenseCovariance)
    state = evidence.at(evidence.space.start, evidence.engine.offset)
    y, x, offset = evidence.engine.y, evidence.x, evidence.engine.offset
    k = np.array([state.prior.times(unit[None])[0] for unit in np.eye(len(y))])
    rows, means, variances = np.arange(0, len(y), 5), [], []
    for row in rows:
        rest = np.arange(len(y)) != row
        engine = replace(evidence.engine, y=y[rest], offset=offset[:, rest])
        fit = engine.approximate(
            state.likelihood, DenseCovariance(state.bases, x[rest]), offset[:, rest]
        )
        noisy = k[np.ix_(rest, rest)] + np.diag(1 / fit.factor.curvature[0, 0])
        means.append(offset[0, row] + k[row, rest] @ fit.a[0])
        variances.append(k[row, row] - k[row, rest] @ np.linalg.solve(noisy, k[row, rest]))
    brute = Latents(np.array([means]), np.array([[variances]]))
    fast = Latents(*state.posterior.cavities()).take(rows)
    scores = [log_score(state.likelihood.pmf(each, 366), y[rows]) for each in (brute, fast)]
    assert scores[1] == pytest.approx(scores[0], abs=0.02)
    assert scores[1].mean() == pytest.approx(scores[0].mean(), abs=0.002)


def test_hyperparameter_draws_follow_their_posterior():
    evidence = evidence_for("negbin", "none", LowRankCovariance)
    evidence = replace(evidence, engine=replace(evidence.engine, tolerance=1e-4))
    start = evidence.at(evidence.space.start, evidence.engine.offset)
    mode, spread = maximise(evidence, start, np.eye(1) / 75, 1e-4)
    grid = mode.theta[0] + np.linspace(-0.8, 0.8, 41)
    density = np.exp([evidence.at(np.array([t]), mode).value - mode.value for t in grid])
    mean = np.average(grid, weights=density)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    states = sample_hyperparameters(evidence, mode, spread, 120, np.random.default_rng(0))
    draws = np.array([state.theta[0] for state in states])
    assert grid[density.argmax()] == mode.theta[0]
    assert draws.mean() == pytest.approx(mean, abs=0.3 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.25)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", ["hurdle-negbin", "zinb"])
def test_gradient_with_tempered_curvature(family, form):
    evidence = evidence_for(family, "matern52", form)
    tempered = replace(evidence, engine=replace(evidence.engine, negative_share=0.25))
    assert_gradient_matches_differences(tempered)
