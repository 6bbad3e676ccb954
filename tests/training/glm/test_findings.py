"""Simulated tables on which maximum likelihood has no ordinary answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from poissa.model.families import FAMILIES
from poissa.training.glm import COUNT_FAMILIES, fit_glms
from poissa.training.inference.maximum_likelihood import LogLikelihood


def simulated(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    days = rng.negative_binomial(1.5, 1.5 / (1.5 + np.exp(1 + 0.5 * x)))
    return pd.DataFrame({"days": days, "x": x, "team": rng.choice(list("abc"), rows)})


def fit(frame, family, **settings):
    return fit_glms(frame, families=[family], response="days", **settings).models[0]


def estimates(found, part="count"):
    return {c.term.label: c.estimate for c in found.coefficients if c.part == part}


@pytest.mark.parametrize("family", [*COUNT_FAMILIES, "bernoulli"])
def test_gradient_and_hessian_match_finite_differences(family):
    rng = np.random.default_rng(1)
    y = simulated(60)["days"].to_numpy()
    part = FAMILIES[family].parts(np.sign(y) if family == "bernoulli" else y, np.arange(60))[-1]
    likelihood, n = part.likelihood, len(part.y)
    offset = rng.normal(size=(likelihood.latent_count, n))
    objective = LogLikelihood(likelihood, part.y, rng.normal(size=(3, n)), offset)
    at = 0.3 * rng.normal(size=objective.weight_count + len(likelihood.parameters))
    point, steps = objective.point(at), 1e-5 * np.eye(len(at))
    slopes = [objective.loglik(at + s) - objective.loglik(at - s) for s in steps]
    bends = [objective.point(at - s).gradient - objective.point(at + s).gradient for s in steps]
    np.testing.assert_allclose(np.array(slopes) / 2e-5, point.gradient, atol=1e-5)
    np.testing.assert_allclose(np.array(bends) / 2e-5, point.information, atol=1e-5)


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_a_level_with_only_zeros_is_separation_and_spares_the_rest(family):
    frame = simulated()
    frame.loc[frame["team"] == "c", "days"] = 0
    found, without = fit(frame, family), fit(frame[frame["team"] != "c"], family)
    assert found.status == "separation"
    assert found.problems[0].explanation.endswith("for team")
    assert found.loglik == pytest.approx(without.loglik, abs=1e-6)
    expected = estimates(without) | {"team: c vs a": np.nan}
    assert estimates(found) == pytest.approx(expected, abs=1e-5, nan_ok=True)
    assert found.coefficients[1].se == pytest.approx(without.coefficients[1].se, rel=1e-4)


def test_complete_separation():
    frame = simulated().assign(days=lambda f: (f["x"] > 0.2).astype(int))
    found = fit(frame, "bernoulli")
    assert found.status == "separation"
    assert found.loglik == pytest.approx(0, abs=1e-6)
    assert found.ratios()["ratio"].isna().all()


def test_one_far_outlier_is_not_separation():
    frame = simulated()
    far = pd.concat([frame, pd.DataFrame({"days": [3], "x": [9999.0], "team": ["a"]})])
    found = fit(far, "bernoulli")
    assert found.status == "regular"
    expected = estimates(fit(frame, "bernoulli"), "any absence")
    assert estimates(found, "any absence") == pytest.approx(expected, abs=1e-4)


def test_underdispersed_counts_lie_on_the_poisson_boundary():
    frame = simulated().assign(days=np.random.default_rng(2).binomial(4, 0.5, 300))
    table = fit_glms(frame, response="days", predictors=[])
    poisson, negbin, _, hurdle, inflated, both = table.models
    assert negbin.status == hurdle.status == "boundary: dispersion infinite"
    assert inflated.status == "boundary: no inflation"
    assert both.status == "boundary: dispersion infinite; boundary: no inflation"
    assert np.isnan(negbin.dispersion)
    for found in (negbin, inflated, both):
        assert found.loglik == pytest.approx(poisson.loglik, abs=1e-5)
        assert estimates(found) == pytest.approx(estimates(poisson), abs=1e-5)


def test_a_very_long_tail_ends_at_the_logarithmic_series():
    days = np.minimum(np.random.default_rng(3).zipf(1.8, 300), 2000)
    found = fit(pd.DataFrame({"days": np.r_[days, np.zeros(300)]}), "hurdle-negbin")
    limit = optimize.minimize_scalar(
        lambda logit: -stats.logser.logpmf(days, 1 / (1 + np.exp(-logit))).sum(), (1, 3)
    )
    assert found.status == "boundary: dispersion 0"
    assert found.loglik == pytest.approx(600 * np.log(0.5) - limit.fun, abs=1e-5)


def test_mirror_image_optima_are_both_found():
    # Extra zeros at both ends of x: a linear gate can take either end, but not both.
    x = np.linspace(0, 1, 200)
    days = np.random.default_rng(4).poisson(0.8, 200) * (x < 0.85)
    found = fit(pd.DataFrame({"days": np.r_[days, days[:-2]], "x": np.r_[x, -x[:-2]]}), "zip")
    assert "several optima" in found.status


def test_collinear_and_constant_columns_are_named_and_cost_no_parameters():
    frame = simulated()
    plain = fit(frame, "negbin")
    found = fit(frame.assign(twice=2 * frame["x"] + 1, year=2024.1, site="north"), "negbin")
    assert found.status == "constant columns; collinear columns"
    assert found.problems[0].explanation.endswith("year, site")
    assert found.problems[1].explanation.endswith("x, twice")
    assert found.aic == pytest.approx(plain.aic)
    finite = {term: value for term, value in estimates(found).items() if np.isfinite(value)}
    assert finite == pytest.approx({t: v for t, v in estimates(plain).items() if "team" in t})


def test_more_columns_than_rows():
    frame = pd.DataFrame(np.random.default_rng(5).normal(size=(12, 15))).add_prefix("q")
    table = fit_glms(frame.assign(days=np.arange(12)), response="days")
    assert {found.status for found in table.models} == {"more columns than rows"}
    assert table.summary()["aic"].isna().all()
    assert table.best is None


def test_a_diverging_fit_is_not_chosen_for_its_low_aic():
    frame = simulated()
    frame.loc[frame["x"] > 1, "days"] = 0
    table = fit_glms(frame, families=["negbin", "zinb"], response="days", predictors=["x"])
    negbin, inflated = table.models
    assert "separation" in inflated.status
    below = frame[frame["x"] <= frame["x"][frame["days"] > 0].max()]
    limit = fit(below, "negbin", predictors=["x"])
    assert inflated.loglik == pytest.approx(limit.loglik, abs=1e-5)
    assert inflated.aic < negbin.aic
    assert table.best is negbin
    assert "passed over" in table.notes[-1]


@pytest.mark.parametrize("seed", range(4))
def test_a_larger_model_never_fits_worse(seed):
    table = fit_glms(simulated(40, seed), response="days")
    loglik = {found.family: found.loglik + 1e-5 * found.parameters for found in table.models}
    assert loglik["zinb"] >= max(loglik["zip"], loglik["negbin"])
    assert min(loglik["zip"], loglik["negbin"]) >= loglik["poisson"]
    assert loglik["hurdle-negbin"] >= loglik["hurdle-poisson"]
