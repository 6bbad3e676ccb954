"""Updates on simulated rows, judged on fresh ones or against a direct calculation."""

import gzip
from datetime import date

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm, poisson

from poissa.errors import InputError
from poissa.model import load_model, save_model
from poissa.model.component import Component
from poissa.model.families.counts import Poisson
from poissa.model.terms import Basis, Constant
from poissa.training import fit, update
from poissa.training.absence_register import Rules, prepare_table, simulate_workforce
from poissa.training.evaluation import evaluate
from poissa.training.simulate import simulate_cohort
from poissa.training.updating.components import common_answers, moved_model
from poissa.training.updating.new_rows import read_new_rows
from poissa.training.updating.weights import LEVEL_SDS, PartRows, moved_weights
from tests.model.stored_models import FOLDER

SETTINGS = {"response": "absence_days", "id": "employee_id"}
PREDICTORS = ("deps_score", "pain_impairment", "work_status", "sex")


def people(count, seed, factor=1):
    frame = simulate_cohort(count, seed)
    days = factor * frame.absence_days
    return frame.assign(absence_days=days, years=0.5 + frame.index % 3 / 4, team=frame.index % 4)


def moved(model, frame):
    return moved_model(*read_new_rows(model, frame, None))


def scores(model, frame):
    """The MLPD, and forecast over observed days."""
    y = np.minimum(frame.absence_days.to_numpy(), model.questionnaire.response.max_days)
    mlpd, days, _ = model.log_scores(model.reader.read_table(frame), y).mean(axis=1)
    return mlpd, days / y.mean()


def stored(name, folder):
    (folder / name).write_bytes(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    return load_model(folder / name)


@pytest.fixture(scope="module")
def parent():
    return fit(people(1500, 1), model="hazard/linear", predictors=PREDICTORS, **SETTINGS)


def test_a_poisson_level_agrees_with_quadrature():
    y = np.random.default_rng(0).poisson(2.6, 80)
    basis, start = Basis((Constant(np.full(1, 4.0)),)), np.log(2.0)
    old = Component(1.0, Poisson(), (basis,), np.full(1, start / 2), np.full((1, 1), 0.05**2 / 4))
    new = moved_weights(old, PartRows(y, np.arange(80), np.zeros((80, 0)), np.full((1, 80), start)))
    f = np.linspace(0, 2, 2001)
    prior = sum(p * norm.pdf(f, start, np.hypot(sd, 0.05)) for sd, p in LEVEL_SDS.items())
    posterior = softmax(np.log(prior) + poisson.logpmf(y[:, None], np.exp(f)).sum(axis=0))
    mean, sd = posterior @ f, np.sqrt(posterior @ (f - posterior @ f) ** 2)
    assert 2 * new.mean[0] == pytest.approx(mean, abs=0.02)
    assert 2 * np.sqrt(new.covariance[0, 0]) == pytest.approx(sd, rel=0.2)


@pytest.mark.parametrize(("factor", "least_gain"), [(1, -0.005), (2, 0.1)])
def test_it_follows_a_shift_and_costs_little_without_one(parent, factor, least_gain):
    fresh = people(2000, 2, factor)
    draws = [scores(moved(parent, people(150, seed, factor)), fresh) for seed in range(10, 18)]
    mlpd, ratio = np.mean(draws, axis=0)
    assert mlpd - scores(parent, fresh)[0] > least_gain
    assert ratio == pytest.approx(1, abs=0.15)


def test_large_personal_effects_are_not_taken_for_a_shift():
    def rows(count, seed, each=1):
        rng = np.random.default_rng([seed, count])
        rates = np.exp(rng.normal(0.2, 1.2, count // each)).repeat(each)
        return people(count, seed).assign(
            employee_id=np.arange(count) // each, absence_days=rng.poisson(rates)
        )

    settings = {"predictors": PREDICTORS, "random": {"employee_id": {}}, **SETTINGS}
    old, fresh = fit(rows(900, 1, each=3), model="poisson/linear", **settings), rows(2000, 2)
    mlpd, ratio = np.mean([scores(moved(old, rows(150, seed)), fresh) for seed in range(3, 9)], 0)
    assert mlpd > scores(old, fresh)[0] - 0.005
    assert ratio == pytest.approx(scores(old, fresh)[1], rel=0.15)


def test_many_rows_move_the_slopes(parent):
    def reversed_scale(frame):
        return frame.assign(pain_impairment=8 - frame.pain_impairment.clip(upper=8))

    rows, fresh = reversed_scale(people(1500, 3)), reversed_scale(people(2000, 2))
    anew = fit(rows, model="hazard/linear", predictors=PREDICTORS, **SETTINGS)
    assert scores(moved(parent, rows), fresh)[0] > scores(anew, fresh)[0] - 0.03


@pytest.mark.parametrize(
    "name",
    [
        path.name.removesuffix(".json.gz")
        for path in sorted(FOLDER.glob("*.json.gz"))
        if not path.name.startswith(("gaussian", "student"))
    ],
)
def test_every_stored_model_follows_a_fall_in_absence(name, tmp_path):
    old, rows = stored(name, tmp_path), people(400, 4)
    rows["absence_days"] *= rows.index % 5 < 2
    save_model(moved(old, rows[:200]), tmp_path / "new.json")
    (before, too_high), (after, ratio) = (
        scores(each, rows[200:]) for each in (old, load_model(tmp_path / "new.json"))
    )
    assert after > before or name == "dirichlet"  # whose classes can only move together
    assert ratio < too_high


def test_on_noise_the_shape_does_not_pass_for_a_gain(tmp_path):
    rows = people(300, 5)
    rows["absence_days"] = np.random.default_rng(0).permutation(rows.absence_days)
    old = stored("trained", tmp_path)
    result = update(old, rows)
    updated, learned = result.model, np.hstack([each.data.positions for each in result.held_out])
    assert not updated.validation.learned
    assert updated.validation.baseline and updated.baseline and updated.drift is not old.drift
    assert updated.parent.mlpd == pytest.approx(scores(old, rows.iloc[learned])[0])
    with pytest.raises(InputError, match="already learned"):
        update(updated, rows[::-1])


def test_an_answer_of_a_few_people_is_learned_from_as_the_usual_one(parent):
    rows = people(120, 6).assign(work_status=np.repeat(["clerical", "specialist"], [80, 40]))
    data = read_new_rows(parent, rows, None)[1]
    rows.loc[:2, "work_status"] = "manager"
    codes = common_answers(read_new_rows(parent, rows, None)[1]).answers.codes
    np.testing.assert_array_equal(codes, common_answers(data).answers.codes)


def test_a_question_that_few_answered_is_not_learned_from(parent):
    rows = people(120, 6).assign(deps_score=lambda rows: rows.deps_score.where(rows.index < 4))
    codes = common_answers(read_new_rows(parent, rows, None)[1]).answers.codes
    assert np.isnan(codes[:, PREDICTORS.index("deps_score")]).all()


def test_new_units_get_effects_and_small_ones_are_not_stored(tmp_path):
    old, rows = stored("groups", tmp_path), people(300, 7)
    rows["team"] = np.repeat(["north", "south", "tiny", "wee"], [144, 144, 6, 6])
    rows["absence_days"] *= np.where(rows.team == "north", 5, 1)
    new = moved(old, rows)
    save_model(new, tmp_path / "new.json")
    assert "tiny" not in (tmp_path / "new.json").read_text()
    days = {team: new.predict(rows.assign(team=team)).mean_days.mean() for team in set(rows.team)}
    assert days["north"] > 1.2 * days["south"] and days["tiny"] == days["wee"]
    term = new.components[0].group_effects[0][1]
    assert not new.components[0].mean[-len(term.covariance) :].any()  # any other unit's draw


def test_a_new_employer_is_accepted_but_a_misspelt_answer_is_not():
    rows = people(300, 8).assign(employer=["mill", "bank"] * 150)
    old = fit(rows, model="negbin/linear", predictors=("employer", "sex"), **SETTINGS)
    rows = people(60, 9).assign(employer="harbour")
    assert moved(old, rows).predict(rows).mean_days.notna().all()
    with pytest.raises(InputError, match=r"row \d+, sex: not one of its levels") as refusal:
        update(old, rows.replace("female", "woman"))
    assert "woman" not in str(refusal.value)


def test_a_registers_earlier_years_do_not_count_twice():
    staff = simulate_workforce(150, first_year=2022, years=3)
    rules = Rules(every_year=True, sickness_types=("sickness",))
    table = prepare_table(None, staff.spells, employment=staff.employment, rules=rules).table
    updated = update(fit(table[table.year < 2024], model="negbin/linear"), table)
    assert set(table.year.iloc[updated.data.positions]) == {2024}
    assert updated.model.questionnaire.register.years == (2022, 2024)
    with pytest.raises(InputError, match="already learned"):
        update(updated.model, table)


@pytest.mark.parametrize("use", [update, evaluate])
def test_a_table_to_forecast_from_is_told_apart_from_one_that_lacks_a_column(parent, use):
    staff, rules = simulate_workforce(60, years=2), Rules(as_of=date(2022, 1, 1))
    table = prepare_table(None, staff.spells, employment=staff.employment, rules=rules).table
    with pytest.raises(InputError, match=r"to forecast from.*--every-year"):
        use(parent, table)
    with pytest.raises(InputError, match="no column named absence_days"):
        use(parent, people(60, 9).drop(columns="absence_days"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:49], "at least 50 people"),
        (lambda rows: rows.assign(employee_id=rows.index // 2), "at least 50 people"),
        (lambda rows: rows.assign(absence_days=1 * (rows.index < 9)), "10 people must have some"),
        (lambda rows: rows.drop(columns="employee_id"), "--id"),
        (lambda rows: rows.drop(columns="sex"), "lacks columns"),
        (lambda rows: rows.assign(absence_days=400 + rows.index), "row 1, absence_days: more"),
    ],
)
def test_refusals(parent, change, message):
    with pytest.raises(InputError, match=message):
        update(parent, change(people(60, 9)))
