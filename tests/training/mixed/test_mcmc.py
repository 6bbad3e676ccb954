"""Short runs against JAGS, a closed form and the Laplace approximation.

benchmarks/mixed_models.py has the long runs.
"""

import sys

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.training import Study, fit, train
from poissa.training.inference.mcmc.sampler import Diagnostics
from tests.training.mixed.support import JAW, estimates

pytest.importorskip("nutpie")

SHORT = {"mcmc": {"chains": 2, "warmup": 100, "draws": 250}}


def test_one_way_model_matches_jags():
    # height ~ N(a[boy], σ²), a ~ N(μ, τ²), μ ~ N(0, 1000²), σ and τ half-Cauchy(1); JAGS 4.3.1.
    jags = {
        ("Coefficients", "intercept"): (50.077, 0.57338),
        ("Family parameters", "residual sd"): (1.4717, 0.13691),
        ("Random effects: boy", "sd of intercept"): (2.425, 0.44508),
        ("Random effects: boy", "intraclass correlation"): (0.71897, 0.080357),
    }
    model = fit(
        JAW,
        response="height_mm",
        id="boy",
        model="gaussian/none:gaussian:mcmc",
        random={"boy": {"scale": 1}},
        fitting=SHORT | {"noise": {"scale": 1}, "intercept_sd": 1000},
    )
    found = estimates(model)
    size = found["Sampler", "smallest effective sample size"].mean
    for key, (mean, sd) in jags.items():
        assert found[key].mean == pytest.approx(mean, abs=3 * sd / np.sqrt(size))
        assert found[key].high - found[key].low == pytest.approx(3.92 * sd, rel=0.15)
    assert [len(component.mean) for component in model.components] == [1] * 4  # no boy's effect


def test_laplace_and_mcmc_agree_on_a_small_gp():
    rng = np.random.default_rng(0)
    strain = rng.uniform(-2, 2, 40)
    days = rng.negative_binomial(1, 1 / (1 + np.exp(1 + 0.5 * np.cos(1.5 * strain))))
    frame = pd.DataFrame({"strain": strain, "days": days})
    laplace, mcmc = (
        fit(frame, response="days", model=name, fitting=fitting).predict(frame, pmf=True)
        for name, fitting in (("negbin/matern52", None), ("negbin/matern52:mcmc", SHORT))
    )
    apart = np.abs(laplace.filter(like="pmf_") - mcmc.filter(like="pmf_")).sum(axis=1) / 2
    assert 0 < apart.mean() < 0.04
    assert np.abs(laplace["p_any"] - mcmc["p_any"]).max() < 0.06


def test_a_run_that_has_not_mixed_is_never_chosen(cohort):
    study = Study(
        response="absence_days",
        predictors=("deps_score",),
        models=("negbin/linear:mcmc", "poisson/none"),
        validation={"method": "holdout"},
        fitting={"mcmc": {"chains": 2, "warmup": 20, "draws": 20, "doublings": 0}},
    )
    training = train(cohort, study, workers=1)
    assert training.model.name == "poisson/none"
    assert training.leaderboard[-1].status.startswith("failed: the chains have not mixed")


def test_diagnostics_catch_each_kind_of_failure():
    good = np.random.default_rng(0).standard_normal((4, 500, 2))
    assert Diagnostics.of(good, 0).problem is None
    first = (np.arange(4) == 0)[:, None, None]
    for traces in (good + first, good * (1 + 3 * first), np.repeat(good[:, :10], 50, axis=1)):
        assert "not mixed" in Diagnostics.of(traces, 0).problem
    assert "30 of 2000 draws diverged" in Diagnostics.of(good, 30).problem


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie.compiled_pyfunc", None)
    with pytest.raises(InputError, match=r"extra \[mcmc\]"):
        fit(JAW, response="height_mm", model="gaussian/none:mcmc")
