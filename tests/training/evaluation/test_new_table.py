from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.model.summary import Validation
from poissa.training import fit
from poissa.training.evaluation import evaluate
from poissa.training.report.evaluation_page import summary_blocks


def simulate(rows, seed, dispersion=1.0):
    rng = np.random.default_rng(seed)
    x, weeks = rng.standard_normal(rows), rng.integers(20, 60, rows)
    days = rng.negative_binomial(dispersion, 1 / (1 + np.exp(0.8 + 0.6 * x) / dispersion))
    sex = rng.choice(["female", "male"], rows)
    return pd.DataFrame({"days": np.minimum(days, 60), "x": x, "sex": sex, "weeks": weeks})


def fitted(name, frame=None, **settings):
    frame = simulate(3000, 0) if frame is None else frame
    return fit(frame, model=name, response="days", predictors=("x",), max_days=60, **settings)


def pmf_of(model, frame):
    return model.predict(frame, pmf=True).filter(like="pmf_").to_numpy()


def mlpd_of(model, frame, y):
    return np.log(pmf_of(model, frame)[np.arange(len(y)), y]).mean()


@pytest.fixture(scope="module")
def plain():
    return fitted("negbin/none")


@pytest.fixture(scope="module")
def true(plain):
    return replace(fitted("negbin/linear"), baseline=plain.components)


def test_scores_match_brute_force_and_long_absences_count_as_the_last_day(true, plain):
    frame = simulate(700, 1)
    frame.loc[0, "days"] = 500
    found, y = evaluate(true, frame), frame.days.clip(upper=60).to_numpy()
    own, pmf, days = found.evidence.overall, pmf_of(true, frame), np.arange(61)
    # The other form of the score: E|X − y| − E|X − X'| / 2.
    rps = (pmf * abs(days - y[:, None]) - pmf * (pmf @ abs(days - days[:, None])) / 2).sum(axis=1)
    assert own.rps == pytest.approx(rps.mean())
    assert own.mlpd == pytest.approx(mlpd_of(true, frame, y))
    assert own.baseline_mlpd == pytest.approx(mlpd_of(plain, frame, y))
    assert own.thresholds[1].brier == pytest.approx(np.mean((pmf[:, 10:].sum(1) - (y >= 10)) ** 2))
    for each in found.evidence.histogram:
        inside = (days >= each.first) & (days <= (60 if each.last is None else each.last))
        assert inside[y].sum() == pytest.approx(700 * each.observed) and inside[y].sum() >= 10
        assert each.forecast == pytest.approx(pmf[:, inside].sum() / 700)
    women = (frame.sex == "female").to_numpy()
    assert found.evidence.breakdowns[0].groups[0].figures.rps == pytest.approx(rps[women].mean())
    assert "60 days" in found.notes[0]


def test_the_true_model_is_calibrated_and_a_narrow_one_is_not(true):
    frame = simulate(8000, 2)
    own = evaluate(true, frame, by=()).evidence.overall
    for each in own.coverage:
        assert each.whole_days > each.randomised == pytest.approx(each.level, abs=0.02)
    assert [each.density for each in own.pit] == pytest.approx([1] * 10, abs=0.13)
    assert own.thresholds[0].slope == pytest.approx(1, abs=0.15)
    assert own.mlpd_gain.p_positive > 0.99 and own.rps_gain.mean > 0
    narrow = evaluate(fitted("poisson/linear"), frame, by=()).evidence.overall
    assert narrow.coverage[2].randomised < 0.75 and narrow.mlpd_gain is None


def test_rivals_meet_on_the_rows_that_both_accept(true):
    rival = fit(simulate(500, 0), model="negbin/linear", response="days", predictors=("sex",))
    frame = simulate(600, 3).astype({"days": float, "x": object})
    frame.loc[:1, "days"], frame.loc[1:3, "x"], frame.loc[3:6, "sex"] = np.nan, "SECRET", "SECRET"
    found = evaluate(true, frame, against=rival)
    assert (found.no_response, found.refused, found.evidence.overall.rows) == (2, 5, 593)
    assert "SECRET" not in repr(found)
    y = frame.days[7:].to_numpy(int)
    gain = mlpd_of(true, frame[7:], y) - mlpd_of(rival, frame[7:], y)
    assert found.against.mlpd_gain.mean == pytest.approx(gain, abs=2e-3)
    assert found.against.mlpd_gain.p_positive > 0.99


def test_a_model_of_any_absence_is_judged_and_compared_on_that_alone(true):
    frame, binary = simulate(500, 4), fitted("bernoulli/linear")
    own = evaluate(binary, frame).evidence.overall
    assert own.mlpd == pytest.approx(mlpd_of(binary, frame, np.sign(frame.days)))
    assert [event.days for event in own.thresholds] == [1]
    assert abs(evaluate(true, frame, against=binary).against.mlpd_gain.mean) < 0.01
    with pytest.raises(InputError, match="any absence alone"):
        evaluate(binary, frame, thresholds=[10])


def test_days_are_rescaled_as_in_training(true):
    frame = simulate(300, 5).assign(days=lambda rows: rows.days.clip(upper=20))
    rescaled = fitted("negbin/linear", frame, exposure="weeks", rescale_to_days=52)
    y = np.floor(frame.days * 52 / frame.weeks + 0.5).astype(int)
    assert evaluate(rescaled, frame).evidence.overall.mlpd == pytest.approx(
        mlpd_of(rescaled, frame, y)
    )
    with pytest.raises(InputError, match="different responses"):
        evaluate(rescaled, frame, against=true)


def test_exposure_caps_the_model_and_its_baseline():
    frame = simulate(300, 6).assign(weeks=lambda rows: np.maximum(rows.weeks // 8, rows.days))
    model, none = (
        fitted(f"negbin/{kind}", frame, exposure="weeks", exposure_in_days=True)
        for kind in ("linear", "none")
    )
    own = evaluate(replace(model, baseline=none.components), frame).evidence.overall
    assert own.mlpd == pytest.approx(mlpd_of(model, frame, frame.days))
    assert own.baseline_mlpd == pytest.approx(mlpd_of(none, frame, frame.days))
    frame.loc[4, "days"] = 59
    with pytest.raises(InputError, match="row 5, days: more days than weeks"):
        evaluate(model, frame)


def test_people_are_counted_by_their_id(true):
    with pytest.raises(InputError, match="at least 10 people"):
        evaluate(true, simulate(90, 7).assign(employee_id=np.arange(90) % 9))


def test_a_breakdown_that_differs_from_another_by_one_person_is_hidden(true):
    frame = simulate(200, 8).assign(site=["north", "south"] * 100)
    frame["unit"] = ["south", *frame.site[1:]]
    site, unit = evaluate(true, frame, by=["site", "unit"]).evidence.breakdowns
    assert len(site.groups) == 2 and not unit.groups and "site" in unit.hidden


def said(found):
    return [block for block in summary_blocks(found, "The model") if isinstance(block, str)]


def test_a_clear_miss_is_in_the_summary(true):
    frame = simulate(1500, 9)
    assert "not clearly too high or too low" in " ".join(said(evaluate(true, frame)))
    found = evaluate(true, frame.assign(days=frame.days * np.where(frame.sex == "male", 2, 1)))
    assert said(found)[1].startswith("Overall, the forecasts of days are too low")
    assert "Where sex is male" in " ".join(said(found)) and "female" not in " ".join(said(found))


def test_totals_are_those_of_team_forecasts_in_each_year(true):
    frame = simulate(600, 10).assign(site=list("abc") * 200)
    frame.loc[frame.site == "c", "days"] //= 3
    (test,) = evaluate(true, frame, by=["site"]).totals
    team = true.predict_team(frame[frame.site == "a"])
    assert (test.groups[0].low, test.groups[0].high) == (team.quantiles[0.05], team.quantiles[0.95])
    assert test.groups[0].observed == frame.days[frame.site == "a"].sum()
    assert (test.checked, test.held) == (3, 2) and not evaluate(true, frame).totals
    twice = frame.assign(employee_id=np.arange(600) % 300)
    assert "No total by site" in " ".join(said(evaluate(true, twice, by=["site"])))
    (test,) = evaluate(true, twice.assign(year=np.arange(600) // 300), by=["site"]).totals
    assert (test.checked, test.groups) == (6, ())


def test_the_training_table_is_recognised_in_any_order(model, cohort, true):
    found = evaluate(model, cohort.sample(frac=1, random_state=0).iloc[:, ::-1])
    assert found.training_table and "was trained on" in said(found)[0]
    assert not evaluate(model, cohort.assign(absence_days=cohort.absence_days + 1)).training_table
    other = fitted("negbin/linear", simulate(100, 11))
    assert "rival was trained" in evaluate(true, simulate(100, 11), against=other).notes[-1]


@pytest.mark.parametrize(
    ("gain", "baseline", "informative", "learned"),
    [
        (0.1, "negbin/none", False, True),
        (0.0, "negbin/none", False, False),
        (0.0, "negbin/none", True, True),
        (0.1, "", True, None),
        (0.0, "", True, False),
    ],
)
def test_what_is_claimed_for_the_gain(true, gain, baseline, informative, learned):
    validation = Validation("folds", 3000, 3000, gain - 2, -2, 0.01, baseline)
    frame = simulate(500, 12)
    if not informative:
        frame["x"] = frame.x.to_numpy()[::-1]
    found = evaluate(replace(true, validation=validation), frame)
    assert found.learned is learned
    assert ("did not learn" in said(found)[0]) == (learned is False)
    assert ("best model without predictors" in " ".join(said(found))) == bool(baseline)


def test_a_yes_or_no_share_does_not_give_away_a_hidden_count():
    cases = [2, 15, 20]
    days = np.concatenate([np.arange(40) < number for number in cases]).astype(int)
    frame = simulate(120, 1).assign(days=days, team=np.repeat(["a", "b", "c"], 40))
    model = fit(frame, model="bernoulli/linear", response="days", predictors=("x",))
    groups = evaluate(model, frame, by=["team"]).evidence.breakdowns[0].groups
    shares = [group.figures.observed_mean for group in groups]
    assert shares == pytest.approx([np.nan, np.nan, 0.5], nan_ok=True)


def test_a_group_with_one_absentee_does_not_show_their_days(plain):
    frame = simulate(400, 5).assign(unit=np.repeat(["a", "b", "c"], [20, 100, 280]))
    frame.loc[:19, "days"] = [47] + [0] * 19
    groups = evaluate(plain, frame, by=["unit"]).evidence.breakdowns[0].groups
    for group in groups[:2]:  # the second, or the total less the others would give the first
        assert np.isnan(group.figures.observed_mean)
        assert np.isnan(group.figures.observed_over_expected[0].observed)
    assert groups[2].figures.observed_mean == pytest.approx(frame.days[120:].mean())
