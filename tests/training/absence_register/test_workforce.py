"""Tables of a whole workforce: their rows, their outcomes, and what training makes of them."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.model import load_model, save_model
from poissa.model.compatibility import breaking_changes
from poissa.model.history import table_note
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.tables import read_table, write_table
from poissa.training import Study, fit, train
from poissa.training.absence_register import Columns, Rules, prepare_table, simulate_workforce
from poissa.training.checking.table import check_table
from poissa.training.data.dataset import make_dataset as read_rows
from poissa.training.data.prepared import study_of_table
from poissa.training.evaluation import evaluate
from poissa.training.glm import fit_glms
from poissa.training.report import write_report
from tests.training.absence_register.test_rules import RULES, table

YEARLY = replace(RULES, every_year=True)
STAFF = "id,start,end\na,2020-01-01,"
PAIN = ["mild", "bad", "awful"]


def run(spells, employment=STAFF, answers=None, columns=None, **rules):
    return prepare_table(
        answers and table(answers),
        table(spells),
        employment=employment and table(employment),
        columns=columns or Columns(),
        rules=replace(YEARLY, **rules),
    )


def make_dataset(frame, study):
    return read_rows(frame, study_of_table(frame, study))


def spells_of(*periods):
    return "id,start,end,diagnosis" + "".join(f"\na,{period}" for period in periods)


COLDS = spells_of(*(f"2024-0{month}-10,2024-0{month}-16,J06" for month in range(1, 9)))
CHAIN = spells_of("2024-03-04,2024-03-22,F32.1", "2024-03-25,2024-04-05,F32.1")


@pytest.mark.parametrize(
    ("spells", "rules", "expected"),
    [
        (COLDS, {}, 40),
        (COLDS, {"outcome": "long-spell"}, 0),
        (COLDS, {"outcome": "frequent"}, 1),
        (CHAIN, {"outcome": "long-spell"}, 1),
        (CHAIN, {"outcome": "long-spell", "long_spell_days": 34}, 0),
        (CHAIN + "\na,2024-06-03,2024-06-03,Flu", {"diagnoses": ("f",)}, 25),
    ],
)
def test_outcomes(spells, rules, expected):
    assert run(spells, **rules).table.iloc[-1, 1] == expected


def test_long_spells_leave_out_who_is_off_sick_or_undecided():
    prepared = run(spells_of("2023-12-20,2024-02-20,F32"), outcome="long-spell")
    assert prepared.table[["year", "long_spell"]].to_numpy().tolist() == [[2023, 1]]
    assert prepared.counts.off_sick_at_baseline == 1
    assert run(spells_of("2024-12-20,,F32"), outcome="long-spell").counts.outcome_not_yet_known == 1


def test_joiners_leavers_and_fixed_terms():
    staff = (
        "id,start,end,planned_end,unit\n"
        "a,2020-01-01,2024-01-31,,x\nb,2024-12-02,,,y\nc,2024-01-01,2024-01-12,2024-01-31,z"
    )
    rows = run(COLDS, staff).table.query("year == 2024")
    assert rows["unit"].tolist() == ["x", "y", "z"]
    assert rows["potential_days"].tolist() == [23, 22, 10]
    assert rows["planned_days"].tolist() == [262, 22, 23]
    assert rows["spell_rate_3y"].isna().tolist() == [False, True, True]


def test_the_year_ahead_needs_no_follow_up():
    staff = STAFF + "\nb,2020-01-01,2025-01-31\nc,2020-01-01,2024-12-31\nd,2025-02-03,"
    rows = run(COLDS + "\na,2024-12-30,,J06", staff, as_of=date(2025, 1, 1)).table
    assert "absence_days" not in rows
    assert rows.set_index("id")["planned_days"].to_dict() == {"a": 261, "b": 23}
    assert rows["open_spell_days"].tolist() == [2, 0]


def test_part_time_is_not_health():
    week = "2024-03-04,2024-03-08"
    spells = f"id,start,end,hours\na,{week},\nb,{week},\nc,{week},18.75"
    staff = "id,start,work_share\na,2020-01-01,1\nb,2020-01-01,0.5\nc,2020-01-01,0.5"
    for rules in ({}, {"as_of": date(2025, 1, 1)}):
        rows = run(spells, staff, **rules).table.tail(3)
        assert rows["work_share"].tolist() == [1, 0.5, 0.5]
        assert len(rows.drop(columns=["id", "work_share"]).drop_duplicates()) == 1


@pytest.mark.parametrize(("days", "longest"), [("calendar", 10), ("working", 14)])
def test_days_in_place_of_an_end(days, longest):
    spells = "id,start,n\na,2023-03-03,10"
    rows = run(spells, columns=Columns(days="n"), days=days).table
    assert (rows["absence_days"][0], rows["longest_spell_days"][1]) == (10, longest)


def test_a_stray_spell_does_not_stretch_the_register():
    staff = simulate_workforce(100, years=2)
    staff.spells.loc[0, ["start", "end"]] = "2002-03-04"
    prepared = prepare_table(
        None, staff.spells, employment=staff.employment, rules=Rules(every_year=True)
    )
    assert prepared.counts.register_period == ["2020-01-01", "2021-12-31"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"employment": None}, "--employment"),
        ({"every_year": False}, "--questionnaire"),
        ({"register_end": date(2023, 12, 30)}, "whole calendar year"),
        ({"register_end": None, "as_of": date(2025, 1, 1)}, "--register-end"),
        ({"as_of": date(2026, 1, 1)}, "after --register-end"),
        ({"diagnoses": ("M",)}, "no sickness has --diagnosis M"),
        ({"employment": "id,start\nx,2020-01-01"}, "no id in the employment"),
        ({"window": "before"}, "--window"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        run(COLDS, **arguments)


def test_a_repeated_column_is_refused():
    with pytest.raises(InputError, match="spells: column end is there twice"):
        prepare_table(None, table(COLDS)[["id", "start", "end", "end"]], rules=YEARLY)


@pytest.fixture(scope="module")
def staff():
    staff = simulate_workforce(200, years=4)
    answers = staff.questionnaire
    answers["pain"] = pd.Categorical.from_codes(answers["pain"] // 3 % 3, PAIN, ordered=True)
    answers["asthma"] = np.where(answers.index % 3, None, "x")
    return staff


def prepared(staff, **rules):
    rules = Rules(every_year=True, country="FI", **rules)
    return prepare_table(
        staff.questionnaire, staff.spells, employment=staff.employment, rules=rules
    ).table


@pytest.fixture(scope="module")
def years(staff):
    return prepared(staff)


def test_a_non_respondents_tick_box_is_missing(years):
    assert years["asthma"].isna().equals(years["sleep_hours"].isna())
    data = make_dataset(years, Study())
    codes = data.answers.codes[:, data.questionnaire.names.index("asthma")]
    assert np.isnan(codes).tolist() == years["sleep_hours"].isna().tolist()


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_the_rules_survive_files_and_copies(years, suffix, tmp_path):
    write_table(years, path := tmp_path / f"table.{suffix}")
    copy = read_table(path).sample(frac=0.8, random_state=0).iloc[:, ::-1]
    copy.to_csv(path := tmp_path / "copy.csv", sep=";", decimal=",", index=False, encoding="cp1252")
    data = make_dataset(read_table(path), Study())
    asked = data.questionnaire
    assert set(asked.names) <= {"pain", "sleep_hours", "asthma", "unit", "sex", *HISTORY_COLUMNS}
    assert (asked.id_column, asked.response.name) == ("employee_id", "absence_days")
    assert (asked.exposure.name, asked.exposure.in_days) == ("planned_days", True)
    assert (asked.register.country, asked.register.years) == ("FI", (2020, 2023))
    pain = asked.questions[asked.names.index("pain")]
    assert (pain.kind, pain.levels) == ("ordinal", tuple(PAIN))


def test_a_long_table_has_the_whole_rules_in_some_rows(staff, monkeypatch):
    monkeypatch.setattr(table_note, "_NOTE_BYTES", 1000)
    long = prepared(staff)
    assert (long["poissa_rules"].str.len() > 10).mean() < 0.02
    assert make_dataset(long.iloc[1:], Study()).questionnaire.register.country == "FI"


def test_lost_or_damaged_rules_are_not_passed_over(staff, years):
    lost = years.drop(columns="poissa_rules")
    with pytest.raises(InputError, match="--response"):
        make_dataset(lost, Study())
    data = make_dataset(lost, Study(response="absence_days"))
    assert "lost its column poissa_rules" in " ".join(data.notes)
    assert data.questionnaire.exposure.name == "planned_days"
    assert not {"potential_days", "year", "work_share"} & set(data.questionnaire.names)
    for frame, message in (
        (years.assign(poissa_rules=years["poissa_rules"].str[:40]), "cut short"),
        (years.drop(columns="planned_days"), "lost its column planned_days"),
        (pd.concat([years, prepared(staff, days="calendar")]), "prepare them all alike"),
        (prepared(staff, as_of=date(2024, 1, 1)), "for forecasting"),
    ):
        with pytest.raises(InputError, match=message):
            make_dataset(frame, Study())
    with pytest.raises(InputError, match="known only after"):
        make_dataset(years, Study(predictors=("potential_days",)))


def test_validation_holds_out_the_latest_year_if_the_others_have_history(years):
    assert study_of_table(years, Study()).validation.method == "latest"
    assert study_of_table(years[years["year"] < 2022], Study()).validation.method == "kfold"
    assert study_of_table(years, Study(validation={"folds": 3})).validation.method == "kfold"


def test_every_analysis_takes_the_table_as_it_is(years):
    assert check_table(years, Study()).errors == []
    assert fit_glms(years, families=["poisson"], predictors=("sex",)).response == "absence_days"


def test_the_model_keeps_the_outcome_and_forecasts_the_year_ahead(staff, years, tmp_path):
    few = ("sex", "spell_rate_3y")
    model = train(prepared(staff, outcome="frequent"), predictors=few, workers=1).model
    assert model.questionnaire.response.any_only
    assert model.validation.method == "a holdout of the latest year"
    save_model(model, tmp_path / "model.json")
    assert "3 or more new spells" in str(load_model(tmp_path / "model.json").summary())
    ahead = prepared(staff.known_on("2024-01-01"), as_of=date(2024, 1, 1))
    assert model.predict(ahead)["p_any"].between(0, 1).all()
    with pytest.raises(InputError, match="--days working"):
        model.predict(prepared(staff, as_of=date(2024, 1, 1), days="calendar"))
    other = fit(years, model="negbin/linear", predictors=few).questionnaire
    assert any("outcome changes" in c for c in breaking_changes(model.questionnaire, other))


def test_a_model_of_long_spells_refuses_who_is_already_off_sick(staff):
    model = fit(prepared(staff, outcome="long-spell"), model="bernoulli/linear")
    ahead = prepared(staff, as_of=date(2023, 6, 1))
    off_sick = model.predict(ahead)["error"].str.contains("already off sick")
    assert off_sick.any() and off_sick.equals(ahead["open_spell_days"] > 0)


def test_joiners_and_non_respondents_are_forecast_as_they_were_learned(years):
    model = fit(years, model="poisson/linear")
    forecasts = model.predict(years, effects=True)
    # A Poisson fit matches its rows' total, but for its prior.
    joiners = years["history_years"] == 0
    assert forecasts["mean_days"].sum() == pytest.approx(years["absence_days"].sum(), rel=0.02)
    rows = years[joiners & (years["sex"] == "male")].head(20)
    alone = [model.predict(rows.iloc[[n]])["mean_days"].item() for n in range(3)]
    assert alone == pytest.approx(forecasts["mean_days"][rows.index[:3]].tolist(), rel=1e-10)
    change = (
        model.predict(rows)["mean_days"] - model.predict(rows.assign(sex="female"))["mean_days"]
    )
    assert forecasts.filter(regex="sex").loc[rows.index].iloc[:, 0].tolist() == pytest.approx(
        change.tolist(), rel=1e-3
    )


def test_a_model_is_not_scored_against_another_outcome(staff, years):
    model = fit(years, model="negbin/linear")
    with pytest.raises(InputError, match=r"table counts working days .* with diagnosis F, and"):
        evaluate(model, prepared(staff, diagnoses=("F",)))


def test_a_report_does_not_call_another_outcome_any_absence(staff, tmp_path):
    training = train(prepared(staff, outcome="frequent"), models=["bernoulli/linear"], workers=1)
    page = write_report(training, tmp_path).read_text(encoding="utf-8").lower()
    assert "chance of the outcome" in page and "any absence" not in page


def test_days_are_not_forecast_without_those_who_are_off_sick(staff, years):
    ahead = prepared(staff, as_of=date(2023, 6, 1), outcome="long-spell")
    with pytest.raises(InputError, match="prepare it with --outcome days"):
        fit(years, model="negbin/linear").predict(ahead)
