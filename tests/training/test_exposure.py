"""Exposure in families with several latents, against simulations from a known truth."""

import numpy as np
import pandas as pd
import pytest

from poissa.model import load_model, save_model
from poissa.training import fit

TWO_PART = ["hazard", "zinb", "hurdle-negbin", "hurdle-ordinal"]


def days_of_spells(rng, rate):
    spells = rng.poisson(rate)
    return spells + rng.poisson(3 * spells)


def fitted(family, **columns):
    return fit(pd.DataFrame(columns), response="days", exposure="years", model=f"{family}/linear")


@pytest.mark.parametrize("family", TWO_PART)
@pytest.mark.parametrize("truth", ["spells", "immunity"])
def test_unequal_exposure_invents_no_group_effect(family, truth, request):
    rng, years = np.random.default_rng(0), np.repeat([0.5, 1.0], 1500)
    if truth == "spells":
        days, chance = days_of_spells(rng, years), 1 - np.exp(-1)
    else:
        days, chance = rng.poisson(6 * years) * (rng.random(3000) < 0.6), 0.6
    model = fitted(family, group=np.repeat(["a", "b"], 1500), years=years, days=days)
    table = model.predict(pd.DataFrame({"group": ["a", "b"], "years": 1.0}), effects=True)
    assert table.p_any.to_numpy() == pytest.approx(chance, abs=0.04)
    if (family, truth) == ("hurdle-ordinal", "immunity"):
        reason = "no shift of an ordinal latent turns one Poisson into another, so a bias remains"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert (table["effect_p_any_low.group"] * table["effect_p_any_high.group"] <= 0).all()


@pytest.mark.parametrize("family", TWO_PART)
@pytest.mark.parametrize("shape", [0.7, 100])
def test_joiners_and_leavers(family, shape, tmp_path):
    """People's rates of spells are gamma with this shape, so their counts are negative binomial."""
    rng = np.random.default_rng(1)
    years = np.where(rng.random(3000) < 0.3, rng.uniform(0.1, 1, 3000), 1)
    days = days_of_spells(rng, 1.5 * years * rng.gamma(shape, 1 / shape, 3000))
    save_model(fitted(family, noise=rng.normal(size=3000), years=years, days=days), tmp_path / "m")
    model, new = (
        load_model(tmp_path / "m"),
        pd.DataFrame({"noise": 0, "years": [0.1, 0.25, 0.5, 1]}),
    )
    table = model.predict(new)
    chance = 1 - (1 + 1.5 * new.years / shape) ** -shape
    assert table.p_any.to_numpy() == pytest.approx(chance, abs=0.05)
    assert (table.mean_days / new.years).to_numpy() == pytest.approx(table.mean_days[3], rel=0.01)
    assert model.predict(new.head(1)).p_any[0] == pytest.approx(table.p_any[0], rel=1e-9)


@pytest.mark.parametrize("family", TWO_PART)
def test_where_exposure_never_varied_spells_count_as_independent(family):
    rng = np.random.default_rng(2)
    days = days_of_spells(rng, np.ones(2000))
    model = fitted(family, noise=rng.normal(size=2000), years=1.0, days=days)
    new = pd.DataFrame({"noise": 0, "years": [0.25, 0.5]})
    assert model.predict(new).p_any.to_numpy() == pytest.approx(1 - np.exp(-new.years), abs=0.05)
