import io
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.training.absence_register import Columns, Rules, prepare_table, simulate_register

# 2024 has 262 weekdays, and starts on a Monday.
RULES = Rules(register_start=date(2023, 1, 1), register_end=date(2024, 12, 31))
ONE = "id,date\n007,2024-01-01"
TWO = ONE + "\n008,2024-01-01"
WEEK = "id,start,end\n007,2024-01-01,2024-01-07"


def table(text):
    frame = pd.read_csv(io.StringIO(text), dtype=str)
    return frame.set_axis(frame.index + 2)


def run(spells=WEEK, answers=ONE, employment=None, columns=None, **rules):
    return prepare_table(
        table(answers),
        table(spells),
        employment=table(employment) if employment else None,
        columns=columns or Columns(),
        rules=replace(RULES, **rules),
    )


def days(*arguments, **rules):
    return run(*arguments, **rules).table["absence_days"].tolist()


def test_the_year_after_is_the_response_and_the_year_before_a_predictor():
    spells = "id,start,end\n007,2023-12-28,2024-01-03"
    written = run(spells, "age,ID,date\n41,007,2024-01-01").table
    assert written.iloc[:, :6].to_dict("list") == {
        "ID": ["007"],
        "age": ["41"],
        "absence_days": [3],
        "potential_days": [262],
        "planned_days": [262],
        "previous_absence_days": [2],
    }
    assert run(spells, window="before").table.iloc[0, :-1].tolist() == ["007", 2, 260, 2024]


def test_employment_may_stand_in_the_questionnaire():
    answers = "id,date,employment_end,work_share\n007,2024-01-01,2024-01-12,80 %"
    row = run(WEEK, answers).table.iloc[0]
    assert (row["absence_days"], row["potential_days"], row["work_share"]) == (5, 10, 0.8)
    assert "employment_end" not in row


def test_zero_days_need_coverage():
    with pytest.raises(InputError, match=r"row 3.*--unlisted"):
        run(WEEK, TWO)
    assert days(WEEK, TWO, unlisted="zero") == [5, 0]
    assert days(WEEK + "\n008,,", TWO) == [5, 0]
    assert days(WEEK, TWO, "id\n007\n008") == [5, 0]


def test_unmatched_people_on_both_sides_are_listed():
    prepared = run(WEEK + "\n9,2024-02-01,2024-02-01" * 2, TWO, unlisted="exclude")
    assert prepared.left_out.to_numpy().tolist() == [
        ["spells", 3, "no questionnaire"],
        ["spells", 4, "no questionnaire"],
        ["questionnaire", 3, "not in the register"],
    ]
    assert prepared.counts.register_people_without_questionnaire == 1
    assert prepared.counts.not_in_register == 1


def test_lost_leading_zeros_do_not_pass_for_health():
    spells = WEEK.replace("007", "7")
    with pytest.raises(InputError, match="--loose-ids"):
        run(spells, unlisted="zero")
    assert days(spells, loose_ids=True) == [5]


def test_the_register_period_is_asked_unless_spells_span_the_windows():
    unknown = {"register_start": None, "register_end": None}
    with pytest.raises(InputError, match="--register-start and --register-end"):
        run(WEEK + "\n9,2020-01-01,2030-01-01", **unknown)
    assert days(WEEK + "\n9,2023-01-20,2023-01-20\n9,2024-12-02,2024-12-02", **unknown) == [5]


@pytest.mark.parametrize(
    ("dates", "order"),
    [
        ("1.2.2024,13.2.2024", None),
        ("2/1/2024,2/13/2024", None),
        ("2024/02/01,20240213", None),
        ('1 Feb 2024,"February 13, 2024"', None),
        ("2024-02-01T08:00:00,13.02.2024 klo 16.00", None),
        ("2/1/24,2/13/24", "month-first"),
        ("1.2.2024,2024-02-13", "day-first"),
    ],
)
def test_date_forms(dates, order):
    assert days("id,start,end\n007," + dates, date_order=order) == [9]


def test_columns_under_other_names_are_not_passed_over():
    spells = "id,start,end,code\n007,2024-01-01,2024-01-01,1\n007,2024-01-02,2024-01-02,2"
    with pytest.raises(InputError, match="--type-column"):
        run(spells)
    assert days(spells, all_sickness=True) == [2]
    assert days(spells, columns=Columns(type="Code"), sickness_types=("2",)) == [1]
    with pytest.raises(InputError, match="--employment-start-column"):
        run(WEEK, ONE, "id,hired\n007,2024-01-03")


def test_ids_from_another_system_do_not_pass_for_health():
    with pytest.raises(InputError, match="no id in the questionnaire"):
        run(WEEK.replace("007", "x"), unlisted="zero")


def test_open_spells():
    for end in ("", "9999-12-31"):
        assert days(f"id,start,end\n007,2024-12-23,{end}") == [7]
    assert days(WEEK + "\n007,2024-01-01,") == [5]


def test_hours_are_rounded_once_a_year():
    spells = "id,start,end,hours\n007,2024-01-02,,3:45\n007,2024-01-03,,3.75\n007,2024-01-04,,2 h"
    assert [days(spells, rounding=rule) for rule in ("nearest", "up")] == [[1], [2]]


def test_only_common_types_are_named():
    common = "".join(f"{i},2024-01-01,2024-01-02,Flu\n" for i in range(10, 20))
    spells = f"id,start,end,type\n{common}" + "007,2024-01-01,2024-01-02,rare\n" * 10
    with pytest.raises(InputError, match=r"--sickness-type.*\['flu'\]$"):
        run(spells)
    assert days(spells, sickness_types=("RARE.",)) == [2]
    with pytest.raises(InputError, match="no spell has --sickness-type flue"):
        run(spells, sickness_types=("flue",))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("007,1.2.2024,3.2.2024", "row 2, column start.*--date-order"),
        ("007,13.1.2024,1.14.2024", "column end: the date is not day-first"),
        ("007,13.1.24,14.1.24", "two-digit"),
        ("007,45300,45301", "expected a date"),
        ("007,2024-02-30,2024-03-01", "expected a date"),
        ("007,2024-02-02,2024-02-01", "ends before it starts"),
        ("007,,2024-02-01", "no start date"),
        (",2024-02-01,2024-02-01", "id is missing"),
        ("007,2024-02-01,\n007,2024-05-01,2024-05-02", "row 2.*--open-spells"),
        ("007,2024-02-01,2024-02-01,-1", "column hours.*0 or more"),
        ("007,2024-02-01,2024-02-01,25", "24 hours"),
        ("007,2024-02-01,2024-02-01,,150", "above 100%"),
        ("007,2024-02-01,2024-02-01,,50\n007,2024-02-02,2024-02-02,,1", "row 3.*fraction"),
    ],
)
def test_bad_spells_are_refused_without_the_id(rows, message):
    with pytest.raises(InputError, match=message) as caught:
        run("id,start,end,hours,share\n" + rows)
    assert "007" not in str(caught.value)


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (ONE + "\n007,2024-01-01", "row 3.*same id and date"),
        ("id,date\n007,", "date is missing"),
        ("id,age\n007,41", "--questionnaire-date"),
        ("nr,date\n007,2024-01-01", "--id"),
        ("id,person_id,date\n1,007,2024-01-01", "choose among"),
        ("id,date,Absence days\n007,2024-01-01,3", "overwritten"),
    ],
)
def test_bad_questionnaires(answers, message):
    with pytest.raises(InputError, match=message):
        run(WEEK, answers)


def test_a_simulated_register_gives_back_its_days():
    rng = np.random.default_rng(1)
    people = pd.DataFrame(
        {
            "id": np.arange(200),
            "questionnaire_date": np.datetime64("2024-02-01") + rng.integers(0, 60, 200),
            "now": [250, *rng.negative_binomial(0.4, 0.05, 199)],
            "earlier": rng.negative_binomial(0.4, 0.05, 200),
        }
    )
    register = simulate_register(people, days_column="now", previous_days_column="earlier")
    assert register.duplicated().any()
    rules = replace(RULES, sickness_types=("sickness",), register_end=date(2025, 12, 31))
    result = prepare_table(people, register, rules=rules).table
    assert result["absence_days"].tolist() == people["now"].tolist()
    assert result["previous_absence_days"].tolist() == people["earlier"].tolist()
    assert result["potential_days"].iloc[1:].between(235, 237).all()
