"""The employer's page and the nurse's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from poissa.errors import InputError
from poissa.model.history.rules import RegisterRules
from poissa.model.person_risk import explain_person
from poissa.model.summary import Validation
from poissa.model.unit_forecasts import forecast_units
from poissa.tables import read_table
from poissa.training import fit
from poissa.training.absence_register import Rules, prepare_table, simulate_workforce
from poissa.training.report import write_person_page, write_unit_page
from poissa.training.report.questions import share_sentence
from poissa.training.selection.shortening import Length, Shortening

MARKUP = "=<img src=x>"


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ([50, 20, 6, 6], {MARKUP: 50, "B": 20, "Smaller units together": 12}),
        ([50, 20, 6, 1], {MARKUP: 50, "B and smaller units": 27}),
        ([4, 4, 4, 4], {"Smaller units together": 16}),
    ],
)
def test_units_hold_everyone_and_ten_people_each(model, cohort, sizes, shown, tmp_path):
    staff = cohort.head(sum(sizes)).assign(unit=np.repeat([MARKUP, "B", "C", None], sizes))
    found = forecast_units(model, staff, "unit", cost_per_day=300, working_days=200)
    assert {unit.name: unit.members for unit in found.units} == shown
    days, team = model.predict(staff)["mean_days"].sum(), model.predict_team(staff)
    assert found.total.mean_days == pytest.approx(days)
    assert found.total.absence_percent == pytest.approx(100 * days / (200 * len(staff)))
    assert found.total.cost_q95 == pytest.approx(300 * team.quantiles[0.95])
    page = write_unit_page(found, tmp_path).read_text(encoding="utf-8")
    assert "<img" not in page and "S000" not in page
    assert pd.read_csv(tmp_path / "tables/units.csv").members.min() >= 10


def test_blank_records_do_not_make_up_the_ten_and_no_one_is_listed_twice(model, cohort):
    staff = cohort.head(60).assign(unit=["a"] * 48 + ["b"] * 12)
    staff = staff.assign(**{n: staff[n].where(staff.index < 50) for n in model.questionnaire.names})
    assert [unit.members for unit in forecast_units(model, staff, "unit").units] == [60]
    with pytest.raises(InputError, match="row 61, employee_id: an earlier row has the same id"):
        forecast_units(model, pd.concat([staff, staff]), "unit")


def test_full_time_days_give_away_no_lone_part_timer(model, cohort):
    rules = RegisterRules("2020-01-01")
    model = replace(model, questionnaire=replace(model.questionnaire, register=rules))
    shares = np.r_[0.5, np.ones(39), np.tile([0.5, 1], 20)]
    staff = cohort.head(80).assign(unit=["a"] * 40 + ["b"] * 40, work_share=shares)
    days, found = model.predict(staff)["mean_days"], forecast_units(model, staff, "unit")
    expected = [days[:40].sum() * 39.5 / 40, days[40:] @ shares[40:]]
    assert [unit.mean_days for unit in found.units] == pytest.approx(expected)
    assert found.total.mean_days == pytest.approx(sum(expected))


def test_the_reasons_are_the_three_largest_changes_in_the_chance(model, cohort, tmp_path):
    chances = model.predict(cohort)["p_ge_30"]
    row = cohort.loc[[chances.idxmax()]].assign(employee_id=MARKUP)
    changed = {
        question.name: model.predict(row.assign(**{question.name: question.reference_answer}))
        for question in model.questionnaire.questions
        if row[question.name].notna().all()
    }
    usual = pd.Series({name: table["p_ge_30"].item() for name, table in changed.items()})
    largest = usual[(usual - chances.max()).abs().nlargest(3).index]
    risk = explain_person(model, row, MARKUP)
    assert risk.chance == pytest.approx(chances.max())
    assert {r.question: r.reference_chance for r in risk.reasons} == pytest.approx(dict(largest))
    assert risk.overall_chance == pytest.approx(chances.mean(), abs=0.02)
    assert "img" not in repr(risk) and risk.reasons[0].question not in repr(risk.reasons)
    page = write_person_page(risk, tmp_path / "page.html").read_text(encoding="utf-8")
    dots = round(100 * risk.chance), round(100 * risk.overall_chance)
    assert f"{dots[0]} in 100 people who answer like this" in page and "<img" not in page
    assert page.count("<circle") == 200 and page.count('fill="#c2571a"') == sum(dots)


def test_a_model_that_learned_nothing_gives_no_reasons(model, cohort, tmp_path):
    idle = replace(model, validation=Validation("5 folds", 400, 400, -2.0, -2.0, 0.01))
    risk = explain_person(idle, cohort, cohort.employee_id[0])
    assert not risk.reasons
    assert "could not tell" in write_person_page(risk, tmp_path / "p.html").read_text("utf-8")


def test_labels_pass_from_spss_through_prepare_to_the_page(tmp_path):
    staff = simulate_workforce(150, years=2)
    labels = {"pain": "Pain, 0 to 10 & <more>", "sleep_hours": "Sleep"}
    pyreadstat.write_sav(staff.questionnaire, tmp_path / "survey.sav", column_labels=labels)
    survey = read_table(tmp_path / "survey.sav")
    rules = Rules(every_year=True, sickness_types=("sickness",))
    table = prepare_table(survey, staff.spells, employment=staff.employment, rules=rules).table
    table.to_csv(tmp_path / "years.csv", index=False)
    table = read_table(tmp_path / "years.csv")
    model = fit(table, model="negbin/linear", columns={"sleep_hours": {"label": "Hours asleep"}})
    titles = model.questionnaire.titles
    assert (titles["pain"], titles["sleep_hours"]) == (labels["pain"], "Hours asleep")
    latest = table[table.year == 2021]
    person = latest.employee_id[latest.previous_absence_days.idxmax()]
    assert explain_person(model, latest, person).reasons[0].question == "Earlier absence"
    with pytest.raises(InputError, match="one row for each person"):
        explain_person(model, table, person)


def test_the_nurses_figures_name_the_diagnosis_that_they_count(model, cohort, tmp_path):
    rules = RegisterRules("2020-01-01", diagnoses=("F",))
    model = replace(model, questionnaire=replace(model.questionnaire, register=rules))
    risk = explain_person(model, cohort, cohort["employee_id"][0])
    page = write_person_page(risk, tmp_path / "page.html").read_text(encoding="utf-8")
    assert "30 or more days of absence with diagnosis F, against" in page
    assert "Only absence with diagnosis F counts here." in page


@pytest.mark.parametrize(
    ("questions", "said"), [(0, "no questionnaire to shorten"), (1, "asks 1 of 1 question,")]
)
def test_a_questionnaire_too_short_to_shorten_is_put_in_plain_words(questions, said):
    length = Length(questions, 0.1, 0.01)
    assert said in share_sentence(Shortening((), length, length, 1.0, 0.0, ()))
