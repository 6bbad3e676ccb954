from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from poissa.errors import FitError, InputError
from poissa.model.families import PoissonMixture
from poissa.model.latents import Latents
from poissa.model.storage import load_model, save_model
from poissa.model.team import forecast_team
from poissa.training import fit
from poissa.training.dirichlet.chain import Draw
from poissa.training.dirichlet.regression import Normal
from poissa.training.fitting.dirichlet import stored_classes


@pytest.fixture(scope="module")
def table():
    """Simulated: 70% have 2 days a year; the rest 20, or 40 with pain."""
    rng = np.random.default_rng(0)
    pain, years = rng.integers(0, 2, 400), rng.uniform(0.5, 1.5, 400)
    rate = np.where(np.arange(400) < 280, 2, 20 + 20 * pain)
    return pd.DataFrame({"days": rng.poisson(rate * years), "pain": pain, "years": years})


def fit_dp(table, model="poisson/dp", **dp):
    return fit(table, response="days", exposure="years", model=model, fitting={"dp": dp})


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("dp") / "model.json"
    save_model(fit_dp(table, chains=2, sweeps=400, mass=0.3), path)
    return load_model(path)


def test_the_stored_model_forecasts_the_true_mixture_and_its_effect(model):
    records = pd.DataFrame({"pain": [0, 1, 1, None], "years": [1, 1, 0.5, 1]})
    forecast = model.predict(records, pmf=True, effects=True)
    days = np.arange(367)
    truth = 0.7 * stats.poisson.pmf(days, 2) + 0.3 * stats.poisson.pmf(days, 40)
    assert np.abs(forecast.filter(like="pmf_").iloc[1] - truth).sum() / 2 < 0.08
    assert forecast["mean_days"].tolist() == pytest.approx([7.4, 13.4, 6.7, 10.4], rel=0.1)
    differing = forecast.iloc[forecast["effect_days.pain"][:2].abs().argmax()]
    assert abs(differing["effect_days.pain"]) == pytest.approx(6, rel=0.15)
    low, high = differing["effect_days_low.pain"], differing["effect_days_high.pain"]
    assert low < differing["effect_days.pain"] < high


def test_team_members_have_classes_of_their_own(model):
    team = pd.DataFrame({"pain": [1] * 25, "years": 1.0})
    total = forecast_team(model, model.reader.read_table(team))
    assert total.sd_days == pytest.approx(5 * model.predict(team)["sd_days"][0], rel=0.12)


def test_an_unmixed_run_or_another_family_is_refused(table):
    with pytest.raises(FitError, match="have not mixed"):
        fit_dp(table, sweeps=20, doublings=0, chains=2)
    with pytest.raises(InputError, match="only as poisson/dp"):
        fit_dp(table, "negbin/dp")


def test_classes_of_fewer_than_ten_people_are_never_stored():
    labels, base = np.repeat([0, 1, 2], [10, 30, 5]), Normal(np.zeros(1), np.full(1, 2.0))
    people = np.r_[np.arange(10), 10 + np.arange(30) % 5, 15 + np.arange(5)]
    draw, rng = Draw(labels, np.array([[1.0], [3.0], [5.0]]), 1.0, base), np.random.default_rng(0)
    family, coefficients = stored_classes(draw, people, np.ones(1), rng)
    assert coefficients.ravel() == pytest.approx([1, 4, 0])
    assert family.spreads == pytest.approx([0, 1, 2])
    fewer = replace(draw, labels=labels[:-1])  # nine people are too few even to pool
    assert stored_classes(fewer, people[:-1], np.ones(1), rng)[1].ravel().tolist() == [1, 0]


def test_the_family_agrees_with_itself():
    family, f = PoissonMixture(np.array([0.7, 0.3]), np.array([0, 0.8])), np.array([[0.5], [2.5]])
    latents, days = Latents(f, np.zeros((2, 2, 1))), np.arange(367)
    (pmf,) = family.pmf(latents, 366)
    assert pmf[:60] == pytest.approx(np.exp(family.log_density(days[:60], f)), abs=1e-4)
    mean = 0.7 * np.exp(0.5) + 0.3 * np.exp(2.5 + 0.32)
    assert family.outcomes(f, 366)[:, 0] == pytest.approx([mean, 1 - pmf[0]], rel=1e-3)
    unsure = Latents(f, 0.1 * np.eye(2)[..., None])
    capped = family.pmf(unsure, 366)[0] @ np.minimum(days, 30)
    assert family.expected_outcomes(unsure, 366, np.array([30]))[0] == pytest.approx(
        capped, rel=0.01
    )
