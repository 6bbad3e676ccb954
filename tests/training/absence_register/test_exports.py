"""Simulated registers shaped like HR exports: each gives the right days, or asks."""

from datetime import date

import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.training.absence_register import Columns, Rules, prepare_table
from tests.training.absence_register.test_rules import ONE, RULES, WEEK, days, run, table

FORMS = "ID,Employee number,date\n1,3,2024-01-01\n2,1,2024-01-01\n3,2,2024-01-01"
ABSENCES = "\n1,2024-03-04,2024-03-15\n2,2024-03-04,2024-03-04"


@pytest.mark.parametrize("columns", [Columns(), Columns(register_id="Employee number")])
def test_the_join_is_on_the_person_and_not_on_a_row_counter(columns):
    prepared = run("Employee number,start,end" + ABSENCES, FORMS, None, columns, unlisted="zero")
    assert prepared.table.iloc[:, :2].to_numpy().tolist() == [["3", 0], ["1", 10], ["2", 1]]
    assert set(prepared.counts.joined_on.values()) == {"Employee number"}


@pytest.mark.parametrize("person", ["Employee number", "Badge"])
def test_a_row_counter_with_a_rival_is_asked_about(person):
    spells, answers = "id,start,end" + ABSENCES, FORMS.replace("Employee number", person)
    with pytest.raises(InputError, match=rf"number the rows.*{person}.*--id"):
        run(spells, answers, unlisted="zero")
    assert days(spells, answers, None, Columns(id=person), unlisted="zero") == [0, 10, 1]


def test_a_registers_id_may_number_its_spells():
    spells = "ID,Who,start,end" + "".join(
        f"\n{n},2,2024-03-0{n + 3},2024-03-0{n + 3}" for n in (1, 2, 3)
    )
    answers = "id,date\n7,2024-01-01\n2,2024-01-01"
    with pytest.raises(InputError, match=r"spells: column ID.*--register-id-column"):
        run(spells, answers, all_sickness=True)
    assert days(
        spells, answers, None, Columns(register_id="Who"), unlisted="zero", all_sickness=True
    ) == [0, 3]


def extra(name, *cells):
    """Spells from Monday to Tuesday in successive weeks, with one more column."""
    rows = (
        f"\n007,2024-01-{8 + 7 * n:02},2024-01-{9 + 7 * n},sick,{c}" for n, c in enumerate(cells)
    )
    return f"id,start,end,type,{name}" + "".join(rows)


@pytest.mark.parametrize(
    ("name", "cells", "answer", "total"),
    [
        ("Status", ["Approved", "Cancelled"], {"keep": (("status", "approved"),)}, 2),
        ("Zustand", ["Genehmigt", "Storniert"], {"keep": (("Zustand", "Genehmigt"),)}, 2),
        ("Notes", ["", "Rejected"], {"keep": (("Notes", ""),)}, 2),
        ("Total days", ["1.5", "1.5"], {"columns": Columns(days="Total days")}, 3),
        ("Colour", ["red", "blue"], {"ignored_columns": ("colour",)}, 4),
    ],
)
def test_a_column_that_could_change_the_count_stops_it(name, cells, answer, total):
    with pytest.raises(InputError, match=f"column {name} could change the count"):
        run(extra(name, *cells))
    assert days(extra(name, *cells), **answer) == [total]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("Status", ["Approved"] * 2), ("Days", "22"), ("Department", "ab"), ("Approved by", "ab")],
)
def test_a_column_that_cannot_is_passed_over(name, cells):
    assert days(extra(name, *cells)) == [4]


def test_a_contracts_unread_share_stops_the_count():
    contracts = "id,start,FTE\n007,2020-01-01,0.8"
    with pytest.raises(InputError, match="FTE could change the count"):
        run(WEEK, ONE, contracts)
    assert days(WEEK, ONE, contracts, Columns(work_share="FTE")) == [5]


def test_a_misspelt_type_is_not_taken_for_leave():
    spells = (
        extra("x", "", "", "").replace("sick", "Sick leave", 1).replace(",sick", ",Sik leave", 1)
    )
    spells, wanted = spells.replace(",sick", ",Study leave"), ("Sick leave",)
    with pytest.raises(InputError, match=r"row 3, column type.*--leave-type"):
        run(spells, sickness_types=wanted)
    assert days(spells, sickness_types=(*wanted, "sik leave")) == [4]
    assert days(spells, sickness_types=wanted, leave_types=("sik leave",)) == [2]


def four_days(header, *parts):
    rows = (f"\n007,{part.replace('D', f'2024-03-0{day}')}" for day in "4567" for part in parts)
    return f"id,{header}" + "".join(rows)


@pytest.mark.parametrize(
    ("spells", "total"),
    [
        (four_days("start,end,hours", "D 08:00,D 11:45,3.75", "D 12:15,D 16:00,3.75"), 4),
        (four_days("start,end,hours", "D 08:00,D 11:45,3.75", "D 08:00,D 11:45,3.75"), 2),
        (four_days("start,end", "D 8:00 AM,D 11:45 AM", "D 12:15 PM,D 4:00 PM"), 4),
        (four_days("start,end", "D 08:00,D 11:45"), 2),
        (four_days("start,end", "D 08:00,D 16:00"), 4),
        (four_days("start,end,Half day", "D,D,yes"), 2),
        (four_days("start,end,Half day", "D,D,AM", "D,D,PM"), 4),
    ],
)
def test_part_days(spells, total):
    assert days(spells) == [total]


def test_two_parts_with_no_times_are_asked_about():
    spells = four_days("start,end,hours", "D,D,3.75", "D,D,3.75")
    with pytest.raises(InputError, match="--same-day"):
        run(spells)
    assert [days(spells, same_day=rule) for rule in ("add", "largest")] == [[4], [2]]


@pytest.mark.parametrize(
    ("times", "total"),
    [
        ("2024-03-04 22:00,2024-03-05 06:00", 1),
        ("2024-03-04 22:00,2024-03-07 06:00", 3),
        ("2024-03-04 08:00,2024-03-05 00:00", 1),
        ("2024-03-04 08:00,2024-03-05 16:00", 2),
        ("2024-03-04T00:00:00+02:00,2024-03-04T23:59:59+02:00", 1),
        ("2024-03-04 00:00,2024-03-05 00:00\n007,2024-04-02 00:00,2024-04-02 00:00", 3),
        ("2024-03-04 00:00,2024-03-05 00:00\n007,2024-04-02 22:00,2024-04-03 06:00", 2),
    ],
)
def test_times_of_day(times, total):
    assert days("id,start,end\n007," + times) == [total]


def test_midnight_to_midnight_is_asked_about():
    spells = "id,start,end\n007,2024-03-04 00:00:00,2024-03-05 00:00:00"
    with pytest.raises(InputError, match="--end-time"):
        run(spells)
    assert [days(spells, end_time=rule) for rule in ("inclusive", "exclusive")] == [[2], [1]]
    typed = table(spells).astype(dict.fromkeys(("start", "end"), "datetime64[s]"))
    assert prepare_table(table(ONE), typed, rules=RULES).table["absence_days"].item() == 2


def test_utc_needs_the_time_zone():
    spells = "id,start,end\n007,2024-03-03T22:00:00.000Z,2024-03-04T21:59:59Z"  # a Monday
    with pytest.raises(InputError, match="--timezone"):
        run(spells)
    assert days(spells, timezone="Europe/Helsinki") == [1]
    with pytest.raises(InputError, match="--timezone"):
        Rules(timezone="Helsinki")


CHRISTMAS = "id,start,end\n007,2024-12-23,2024-12-27"


def test_a_holiday_taken_for_a_header_still_counts():
    holidays = pd.DataFrame({"2024-12-24": [date(2024, 12, 25), date(2024, 12, 26)]})
    row = prepare_table(table(ONE), table(CHRISTMAS), holidays=holidays, rules=RULES).table.iloc[0]
    assert (row["absence_days"], row["potential_days"]) == (2, 259)


def test_a_countrys_holidays():
    # Finland had 252 working days in 2024.
    row = run(CHRISTMAS, country="fi").table.iloc[0]
    assert (row["absence_days"], row["potential_days"]) == (2, 252)
    with pytest.raises(InputError, match="--country"):
        run(CHRISTMAS, country="Atlantis")
