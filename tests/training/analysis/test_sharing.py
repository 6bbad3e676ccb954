import numpy as np
import pandas as pd
import pytest

from poissa.model.team_sharing import Sharing
from poissa.training import fit


def simulate(teams=100, size=30, years=1, team_sd=0.0, year_sd=0.0, both_sd=0.0):
    """People with lasting differences of their own, in teams, over years."""
    rng = np.random.default_rng(0)
    person, year = np.divmod(np.arange(teams * size * years), years)
    team, x = person // size, rng.normal(size=len(person))
    log_rate = 1 + 0.4 * x + rng.normal(0, 0.6, teams * size)[person]
    for sd, cell in ((team_sd, team), (year_sd, year), (both_sd, team * years + year)):
        effects = rng.normal(size=cell.max() + 1)
        log_rate += sd * (effects / (effects.std() or 1))[cell]
    days = np.minimum(rng.negative_binomial(1, 1 / (1 + np.exp(log_rate))), 366)
    return pd.DataFrame({"id": person, "Unit": team, "year": year, "x": x, "days": days})


def learned(frame, predictors=("x",), **settings):
    return fit(
        frame, response="days", id="id", predictors=predictors, model="negbin/linear", **settings
    ).sharing


def test_without_such_columns_the_defaults_stay():
    assert learned(simulate(10, team_sd=0.5).drop(columns=["Unit", "year"])) == Sharing()


def test_a_team_sd_is_learned_and_one_year_teaches_nothing():
    found = learned(simulate(team_sd=0.4))
    assert found.team_sd == pytest.approx(0.4, abs=0.08) and found.team_column == "Unit"
    assert (found.year_sd, found.year_column) == (Sharing().year_sd, "")


@pytest.mark.parametrize("settings", [{}, {"random": {"Unit": {}}}])
def test_new_teams_vary_as_much_as_the_old_and_average_out(settings):
    frame = simulate(team_sd=0.4)
    model = fit(
        frame, response="days", id="id", predictors=["x"], model="hurdle-negbin/linear", **settings
    )
    one, many = (model.predict_team(frame.assign(Unit=unit)) for unit in (-1, -1 - frame.Unit))
    assert one.sd_days / one.mean_days == pytest.approx(0.4, abs=0.08)
    assert many.sd_days / many.mean_days < 0.1


@pytest.mark.parametrize("labels", [[[1]] * 300, np.nan, "one"])
def test_a_column_without_labels_teaches_nothing(labels):
    assert learned(simulate(10).assign(Unit=labels, year=labels)) == Sharing()


def test_a_year_sd_is_learned_and_repeated_people_are_no_team():
    found = learned(simulate(30, 30, years=12, year_sd=0.25))
    assert found.year_sd == pytest.approx(0.25, abs=0.05) and found.team_sd <= 0.12


@pytest.mark.parametrize("both_sd", [0.0, 0.3])
def test_a_random_effect_leaves_only_how_a_teams_years_differ(both_sd):
    found = learned(simulate(60, years=3, team_sd=0.5, both_sd=both_sd), random={"Unit": {}})
    assert found.team_sd == pytest.approx(both_sd, abs=0.08 if both_sd else 0.12)
