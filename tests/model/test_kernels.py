"""One contract for every entry of KERNELS. A new kernel needs only its formula here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import gamma, kv

from poissa.model import load_model, save_model
from poissa.model.kernels import KERNELS
from poissa.model.terms import Process
from poissa.training import fit

X, Z = np.split(np.random.default_rng(0).normal(size=(12, 3)), [7])

pytestmark = pytest.mark.parametrize("name", KERNELS)


def make(name):
    kind, rng = KERNELS[name], np.random.default_rng(1)
    sizes = dict.fromkeys(kind.shared, 1) | dict.fromkeys(kind.per_input, X.shape[1])
    return kind(**{field: rng.uniform(0.5, 2, size) for field, size in sizes.items()})


def distance(kernel, x, z):
    return np.linalg.norm((x - z) / kernel.length_scale)


def matern(kernel, x, z, nu):
    """The general form (GPML, eq. 4.14)."""
    s = np.sqrt(2 * nu) * distance(kernel, x, z)
    return kernel.magnitude[0] * 2 ** (1 - nu) / gamma(nu) * s**nu * kv(nu, s)


def neural(kernel, x, z):
    """GPML, eq. 4.29."""

    def dot(a, b):
        return 2 * (kernel.bias[0] + a @ (kernel.weight * b))

    return 2 / np.pi * np.arcsin(dot(x, z) / np.sqrt((1 + dot(x, x)) * (1 + dot(z, z))))


FORMULAS = {
    "matern52": lambda kernel, x, z: matern(kernel, x, z, 2.5),
    "exponential": lambda kernel, x, z: matern(kernel, x, z, 0.5),
    "sexp": lambda kernel, x, z: kernel.magnitude[0] * np.exp(-(distance(kernel, x, z) ** 2) / 2),
    "neural": neural,
}


def test_values_match_the_formula(name):
    kernel = make(name)
    expected = np.array([[FORMULAS[name](kernel, x, z) for z in Z] for x in X])
    assert kernel.linearise(X, Z)[0] == pytest.approx(expected)


def test_diagonal_and_pairs_agree_with_the_matrix(name):
    kernel = make(name)
    assert kernel.linearise_diagonal(X)[0] == pytest.approx(kernel.linearise(X, X)[0].diagonal())
    assert kernel.paired(X, X) == pytest.approx(kernel.linearise_diagonal(X)[0])
    assert kernel.paired(X[: len(Z)], Z) == pytest.approx(kernel.linearise(X, Z)[0].diagonal())


@pytest.mark.parametrize("scale", [1e-3, 1, 100])
def test_covariance_is_valid_with_repeated_near_and_far_points(name, scale):
    x = scale * np.vstack([X, X[:2], Z])
    covariance, pullback = make(name).linearise(x, x)
    assert covariance == pytest.approx(covariance.T, abs=1e-5)
    assert np.linalg.eigvalsh(covariance).min() > -1e-5
    assert all(np.isfinite(own).all() for own in pullback(np.ones_like(covariance)).values())


@pytest.mark.parametrize(
    "evaluate",
    [lambda k: k.linearise(X, Z), lambda k: k.linearise(X, X), lambda k: k.linearise_diagonal(X)],
    ids=["cross", "square", "diagonal"],
)
def test_pullback_matches_finite_differences(name, evaluate):
    kernel = make(name)
    value, pullback = evaluate(kernel)
    adjoint = np.random.default_rng(2).normal(size=value.shape)
    gradients = pullback(adjoint.copy())
    for field in (*kernel.shared, *kernel.per_input):
        own = getattr(kernel, field)
        changes = [
            evaluate(replace(kernel, **{field: own * np.exp(step)}))[0]
            - evaluate(replace(kernel, **{field: own * np.exp(-step)}))[0]
            for step in 1e-5 * np.eye(len(own))
        ]
        numeric = [np.vdot(adjoint, change) / 2e-5 for change in changes]
        assert gradients.get(field, 0 * own) == pytest.approx(numeric, abs=1e-6)


def test_features_and_residual_add_up_to_the_kernel(name):
    term = Process(np.arange(3), make(name), Z)
    own, of_points = term.features(X), term.features(Z)
    assert own @ of_points.T == pytest.approx(term.kernel.linearise(X, Z)[0], abs=1e-4)
    variance = np.sum(own**2, axis=1) + term.residual(X, own)
    assert variance == pytest.approx(term.kernel.linearise_diagonal(X)[0])


def test_storage_round_trip(name, cohort, tmp_path):
    predictors = ("deps_score", "pain_impairment")
    model = fit(cohort, response="absence_days", predictors=predictors, model=f"bernoulli/{name}")
    save_model(model, tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert type(loaded.components[0].bases[0].terms[-1].kernel) is KERNELS[name]
    pd.testing.assert_frame_equal(loaded.predict(cohort), model.predict(cohort), check_exact=True)
