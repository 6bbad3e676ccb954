"""Block elimination against plain linear algebra, and every gradient against differences."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag

from poissa.training.inference.mcmc.targets import Full
from poissa.training.priors.covariance import CovariancePrior, CovarianceRoot
from poissa.training.priors.jeffreys import Jeffreys
from poissa.training.structure.effects import effects_of, without_effects
from poissa.training.study.fitting import SdPrior
from tests.training.inference.test_evidence import assert_gradient_matches_differences
from tests.training.mixed.support import COLUMNS, evidence_for, workforce

SLOPES = {"slopes": ["strain", "hours"]}
WITHIN = {"coordinates": ["year"], "within": "person"}
CASES = {
    "intercepts": ("negbin/linear", {"random": {"person": {}}}),
    "slopes": ("poisson/linear", {"random": {"team": SLOPES}}),
    "wishart": ("gaussian/none", {"random": {"team": SLOPES | {"prior": "inverse-wishart"}}}),
    "nested": (
        "hurdle-negbin/linear",
        {"random": {"person": {"prior": "inverse-gamma"}, "team": {}}},
    ),
    "crossed": ("ordinal/spline", {"random": {"person": {}, "job": {"slopes": ["strain"]}}}),
    "two latents": ("zinb/linear", {"random": {"person": {}, "job": {}}}),
    "spread": ("negbin-varying/linear:lasso", {"random": {"person": {}, "job": {}}}),
    "process": ("negbin/matern52", {"random": {"team": {}}}),
    "series": ("negbin/linear", {"random": {"person": {}}, "errors": WITHIN}),
    "places": ("gaussian/linear:zellner", {"errors": {"coordinates": ["hours", "year"]}}),
    "lasso": ("student-t/linear:lasso", {"random": {"team": {}}}),
}


def evidence_of(case, **more):
    model, settings = CASES[case]
    return evidence_for(workforce(teams=4), model, **COLUMNS, **settings, **more)


def nearby(start, seed=0):
    return start + 0.3 * np.random.default_rng(seed).standard_normal(len(start))


@pytest.mark.parametrize("case", CASES)
def test_gradient_of_the_evidence(case):
    assert_gradient_matches_differences(evidence_of(case), tolerance=1e-4)


@pytest.mark.parametrize("case", ["slopes", "nested", "crossed", "two latents", "spread", "series"])
def test_factor_matches_plain_linear_algebra(case):
    evidence = evidence_of(case)
    state = evidence.at(nearby(evidence.space.start), evidence.engine.offset)
    n, features, loadings, priors = len(evidence.x), [], [], []
    for basis in state.bases:
        features.append(without_effects(basis).features(evidence.x)[0])
        loadings.append(np.zeros((n, 0)))
        for effect in effects_of(basis):
            z, prior = np.zeros((n, effect.size)), np.zeros((effect.size, effect.size))
            z[np.arange(n), effect.columns] = effect.values
            for block, covariance in zip(effect.blocks, effect.covariances, strict=True):
                prior[block[:, :, None], block[:, None]] = covariance
            loadings[-1] = np.hstack([loadings[-1], z])
            priors.append(prior)
    x = np.hstack([block_diag(*features), block_diag(*loadings)])
    prior = block_diag(np.eye(sum(own.shape[1] for own in features)), *priors)
    factor, a = state.posterior.factor, state.posterior.a
    w = np.block([[np.diag(block) for block in row] for row in factor.curvature])
    covariance = np.linalg.inv(np.linalg.inv(prior) + x.T @ w @ x)

    assert factor.log_determinant == pytest.approx(
        np.linalg.slogdet(prior)[1] - np.linalg.slogdet(covariance)[1], abs=2e-3
    )
    of_latents = (x @ covariance @ x.T).reshape(len(a), n, len(a), n).diagonal(0, 1, 3)
    assert factor.marginals() == pytest.approx(of_latents, abs=1e-4)
    joint, everything = factor.joint(a), np.arange(len(prior))
    assert joint.mean == pytest.approx(prior @ x.T @ a.ravel(), abs=1e-8)
    assert np.abs(joint.covariance(everything, everything) - covariance).max() < 1e-4
    rng = np.random.default_rng(0)
    draws = np.array([factor.draw(a, rng) for _ in range(300)]) - joint.mean
    assert np.mean(draws @ np.linalg.inv(covariance) * draws) == pytest.approx(1, abs=0.07)


def test_only_a_crossing_grouping_becomes_dense():
    def blocked(names):
        random = dict.fromkeys(names, SLOPES)
        evidence = evidence_for(workforce(teams=40), "poisson/none", **COLUMNS, random=random)
        return evidence.make_prior.args[0].is_blocked

    assert blocked(["person", "job"]) == [True, False]
    assert blocked(["person", "team"]) == [True, True]


@pytest.mark.parametrize(
    ("case", "exact"), [*((case, False) for case in CASES), ("process", True), ("jeffreys", False)]
)
def test_gradient_of_the_samplers_density(case, exact):
    if case == "jeffreys":
        evidence = evidence_for(workforce(teams=4), "negbin/linear:jeffreys", **COLUMNS)
    else:
        evidence = evidence_of(case)
    mode, prior = evidence.at(evidence.space.start, evidence.engine.offset), None
    if case == "jeffreys":
        prior = Jeffreys(mode.likelihood, mode.bases[0].features(evidence.x)[0], 366)
    target = Full(evidence, mode, np.full(len(mode.theta), 0.3), exact, prior)
    rng = np.random.default_rng(0)
    position = target.centre + target.reach * rng.standard_normal(len(target.centre))
    gradient = target.log_density(position)[1]
    for only_theta in (True, False):
        step = 1e-5 * target.reach * rng.standard_normal(len(position))
        step[len(mode.theta) :] *= not only_theta
        above, below = (target.log_density(position + s)[0] for s in (step, -step))
        assert (above - below) / 2 == pytest.approx(gradient @ step, rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("name", ["half-cauchy", "inverse-gamma", "inverse-wishart"])
def test_covariance_priors_are_the_named_densities(name):
    units, lower, below = np.array([2.0, 0.5, 1.0]), np.tril_indices(3), np.tril_indices(3, -1)
    own = {"inverse-gamma": {"shape": 3}, "inverse-wishart": {"degrees": 6}}.get(name, {})
    prior = CovariancePrior(SdPrior(prior=name, scale=1.5, **own), units)

    def named_variables(theta):
        covariance = CovarianceRoot(theta, 3).covariance * np.outer(units, units)
        if name == "inverse-wishart":
            return covariance[lower], stats.invwishart(6, 1.5 * np.eye(3)).logpdf(covariance)
        sd = np.sqrt(covariance.diagonal())
        correlations = (covariance / np.outer(sd, sd))[below]  # uniform
        if name == "half-cauchy":
            return np.append(sd, correlations), stats.halfcauchy(0, 1.5).logpdf(sd).sum()
        return np.append(sd**2, correlations), stats.invgamma(3, 0, 1.5).logpdf(sd**2).sum()

    gaps = []
    for theta in 0.7 * np.random.default_rng(0).standard_normal((3, 6)):
        values, density = named_variables(theta)
        jacobian = [(named_variables(theta + step)[0] - values) / 1e-7 for step in 1e-7 * np.eye(6)]
        gaps.append(prior.log_density(theta)[0] - density - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(gaps) < 1e-4
