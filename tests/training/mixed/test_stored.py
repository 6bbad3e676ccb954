"""What a model with effects stores, and how it forecasts known, small and unseen groups."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.model.families import FAMILIES
from poissa.model.response_kinds import kind_of
from poissa.model.storage import load_model, save_model
from poissa.model.team import forecast_team
from poissa.training import Study, fit
from poissa.training.checking.table import check_table
from poissa.training.inference import stored_effects as joint
from tests.training.mixed.support import COLUMNS, estimates, workforce

NESTED = {"random": {"team": {}, "person": {}}}


@cache
def nested():
    return fit(workforce(teams=30), model="negbin/linear", **COLUMNS, **NESTED)


def people_of(team, count=1, **answers):
    return pd.DataFrame([{"team": team, "strain": 0.0, "hours": 38.0} | answers] * count)


def latents(model, frame):
    x = model.encoding.impute(model.reader.read_table(frame).codes)
    found = model.components[0].latents(x)
    return found.mean[0], found.covariance[0, 0]


def saved(model, folder):
    save_model(model, folder / "model.json")
    return (folder / "model.json").read_text()


def test_simulated_truth_is_recovered():
    found, truth = estimates(nested()), workforce(teams=30).groupby("team")["truth"].first()
    for key, value in {
        ("Random effects: team", "sd of intercept"): truth.std(),
        ("Random effects: person", "sd of intercept"): 0.5,
        ("Family parameters", "dispersion"): 2.0,
        ("Coefficients", "strain: per unit"): 0.4,
    }.items():
        assert found[key].low < value < found[key].high
    own = [
        (found["Group effects: team", name], value)
        for name, value in (truth - truth.mean()).items()
    ]
    assert np.mean([effect.low < value < effect.high for effect, value in own]) >= 0.9
    assert np.corrcoef([(effect.mean, value) for effect, value in own], rowvar=False)[0, 1] > 0.85


def test_an_unseen_or_missing_group_gets_the_population():
    model, found = nested(), estimates(nested())
    frame = pd.concat([people_of(team) for team in ("new team", None, "team 3")])
    mean, variance = latents(model, frame)
    team, person = (found[f"Random effects: {n}", "sd of intercept"].mean for n in NESTED["random"])
    assert mean[0] == pytest.approx(mean[1])
    assert variance[:2] == pytest.approx(team**2 + person**2, abs=0.03)
    assert person**2 < variance[2] < person**2 + team**2 / 4
    table = model.predict(frame)
    assert table[["pooled", "missing", "error"]].to_numpy().tolist() == [
        ["team", "", ""],
        ["", "team", ""],
        ["", "", ""],
    ]


def test_small_groups_are_counted_in_people_and_leave_no_trace(tmp_path):
    frame = workforce(teams=12).copy()
    frame.loc[frame["person"] < 24, "team"] = "secret " + (frame["person"] // 8).astype(str)
    model = fit(frame, model="poisson/linear", **COLUMNS, **NESTED)  # 24 rows each, but 8 people
    assert "secret" not in saved(model, tmp_path)
    assert len(model.components[0].mean) == 3 + 10 + 1  # coefficients, teams, any other team
    pd.testing.assert_frame_equal(
        load_model(tmp_path / "model.json").predict(frame), model.predict(frame)
    )
    mean, _ = latents(model, pd.concat([people_of("secret 1"), people_of("new")]))
    assert mean[0] == mean[1]


def test_the_stored_effects_cannot_give_away_a_lone_outsider():
    frame, fits = workforce().copy(), []
    frame.loc[frame["person"] == 0, "team"] = "alone"
    for days in (0, 200):
        frame.loc[frame["person"] == 0, "days"] = days
        fits.append(fit(frame, model="negbin/linear", **COLUMNS, random={"team": {}}))
    np.testing.assert_array_equal(*(model.components[0].mean for model in fits))


def test_each_part_and_each_slope_needs_ten_people():
    frame = workforce(size=30, years=1).copy()
    frame.loc[(frame["team"] == "team 0") & (frame["person"] > 5), "days"] = 0
    frame.loc[(frame["team"] == "team 1") & (frame["person"] > 35), "days"] = 0
    found = estimates(fit(frame, model="hurdle-poisson/linear", **COLUMNS, random={"team": {}}))
    assert found["Group effects: team (days ≥1 or not)", "team 0"].high < 0
    assert found["Group effects: team (days ≥1)", "team 0"].mean == 0
    frame.loc[(frame["team"] == "team 2") & (frame["person"] > 62), "strain"] = 0.0
    random = {"team": {"slopes": ["strain"]}}
    found = estimates(fit(frame, model="poisson/linear", **COLUMNS, random=random))
    assert found["Group effects: team", "team 2"].mean == 0
    assert found["Group effects: team", "team 3"].mean != 0


def test_without_an_id_no_group_is_stored(tmp_path):
    frame = workforce()[["team", "strain", "days"]]
    model = fit(frame, response="days", model="poisson/linear", random={"team": {}})
    assert model.questionnaire.names == ("strain",)
    assert "team 1" not in saved(model, tmp_path)


@pytest.mark.parametrize("slopes", [[], ["strain"]])
def test_many_groups_are_stored_as_regressions_with_the_same_forecasts(slopes, monkeypatch):
    frame, random = workforce(teams=70, years=1), {"team": {"slopes": slopes}, "job": {}}
    direct = fit(frame, model="negbin/linear", **COLUMNS, random=random)
    monkeypatch.setattr(joint, "MAX_OWN_WEIGHTS", 20)
    compact = fit(frame, model="negbin/linear", **COLUMNS, random=random)
    assert len(compact.components[0].mean) < len(direct.components[0].mean)
    np.testing.assert_allclose(latents(compact, frame), latents(direct, frame), atol=1e-8)
    team = people_of("team 5", 40, job="nurse")
    totals = [forecast_team(m, m.reader.read_table(team)).sd_days for m in (direct, compact)]
    assert totals[1] == pytest.approx(totals[0], rel=0.08)


def test_a_team_shares_its_effect_but_not_its_members_own():
    model = nested()

    def relative_sd(team):
        total = forecast_team(model, model.reader.read_table(people_of(team, 400)))
        return total.sd_days / total.mean_days

    team = estimates(model)["Random effects: team", "sd of intercept"].mean
    assert relative_sd("new team") == pytest.approx(np.sqrt(np.expm1(team**2)), rel=0.15)
    assert relative_sd("team 3") < 0.3


def test_a_persons_own_variance_does_not_widen_an_effect():
    model = fit(workforce(60, own_sd=1.0), model="negbin/linear", **COLUMNS, random={"person": {}})
    person = people_of(None, strain=1.0)
    table = model.predict(person, effects=True).iloc[0]
    # Brute force: for each draw of the weights, the change in days averaged over people.
    component, rng = model.components[0], np.random.default_rng(0)
    both = pd.concat([person, person.assign(strain=model.reference_codes[0])])
    x = model.encoding.impute(model.reader.read_table(both).codes)
    f, variance = component.latents_given(x, component.draw_weights(4000, rng))
    days = np.exp(f[0] + variance.T / 2)
    expected = np.quantile(days[0] - days[1], [0.025, 0.975])
    found = table[["effect_days_low.strain", "effect_days_high.strain"]].to_numpy(dtype=float)
    assert found == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("family", [name for name, own in FAMILIES.items() if kind_of(own).served])
def test_every_count_family_takes_effects_and_exposure(family):
    frame = workforce(teams=5, size=20).assign(time=np.tile([0.5, 1.0, 1.0], 100))
    frame.loc[(frame["team"] == "team 0") & (frame["year"] > 0), "days"] = 0
    settings = COLUMNS | {"exposure": "time", "max_days": 120}
    model = fit(frame, model=f"{family}/linear", **settings, random={"team": {}})
    model.check()
    teams = pd.concat([people_of(name, time=1.0) for name in ("team 0", "team 1", "new")])
    healthy, usual, unseen = model.predict(teams)["p_any"]
    assert healthy + 0.15 < min(usual, unseen)


def test_the_table_check_knows_the_groups():
    found = check_table(workforce(), Study(response="days", id="person", **NESTED))
    roles = {column.name: column.role for column in found.columns}
    assert (roles["team"], roles["person"], found.errors) == ("group", "id", [])


def test_dates_count_in_days():
    frame = workforce().copy()
    frame["day"] = 100 * frame["year"]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["day"], unit="D")
    ranges = []
    for column in (frame["day"], dates, dates.dt.strftime("%Y-%m-%d")):
        errors = {"coordinates": ["when"], "within": "person"}
        model = fit(frame.assign(when=column), model="poisson/linear", **COLUMNS, errors=errors)
        ranges.append(estimates(model)["Correlated errors", "range"].mean)
    assert ranges[1:] == pytest.approx([ranges[0]] * 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"random": {"site": {}}}, "no column named site"),
        ({"random": {"days": {}}}, "cannot name groups"),
        ({"random": {"same": {}}}, "at least two groups"),
        ({"random": {"team": {"slopes": ["year"]}}}, "year must be a numeric"),
        ({"random": {"team": {"degrees": 4}}}, 'only prior = "inverse-wishart"'),
        ({"random": {"team": {}}, "model": "poisson/dp"}, "add :independent"),
        ({"random": {"team": {}}, "model": "poisson/linear:jeffreys"}, "use the prior gaussian"),
        ({"errors": {"coordinates": ["gap"]}}, "row 6, gap: correlated errors need a number"),
        ({"errors": {"coordinates": ["job"]}}, "row 1, job: not a number"),
        ({"errors": {"coordinates": ["same"]}}, "all have the same"),
        ({"errors": {"coordinates": ["year"], "nugget": False}}, "only the family gaussian"),
    ],
)
def test_bad_declarations_are_explained(settings, message):
    frame = workforce().assign(same=1, gap=lambda own: own["year"].mask(own.index == 5))
    with pytest.raises(InputError, match=message):
        fit(frame, **{"model": "poisson/linear", **COLUMNS, **settings})


def test_too_many_linked_errors_are_refused():
    frame = workforce(teams=100).assign(when=np.arange(3600))
    with pytest.raises(InputError, match="round the coordinates"):
        fit(frame, model="poisson/none", **COLUMNS, errors={"coordinates": ["when"]})
