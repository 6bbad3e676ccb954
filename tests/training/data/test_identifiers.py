"""Ids, names and free text are left out; ordinary predictors are not."""

import numpy as np
import pandas as pd
import pytest

from poissa.training.data.dataset import make_dataset
from poissa.training.data.identifiers import number_people
from poissa.training.study import make_study

ROWS = 360
RNG = np.random.default_rng(0)
NAMES = [f"{a} {b}" for a in ("Äly", "Bo", "Cai", "Dan", "Eli") for b in ("Aho", "Öst", "Ek")]
SALARY = RNG.lognormal(13, 0.3, ROWS).round()


def dataset(frame, **study):
    frame = frame.assign(days=np.arange(len(frame)) % 7)
    return make_dataset(frame, make_study({"response": "days"} | study))


def column(name, values):
    return pd.DataFrame({name: np.resize(np.array(values), ROWS)})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", RNG.permutation(ROWS)),
        ("x", np.sort(RNG.choice(30_000, ROWS, replace=False))),
        ("x", RNG.integers(10**7, 10**8, ROWS)),
        ("x", [f"E{at:04}" for at in range(ROWS)]),
        ("x", [f"E{at:04}" for at in range(30)]),
        ("x", NAMES),
        ("x", ["a@example.org", "b@example.org", "c@example.org"]),
        ("x", ["2024-01-31", "2024-02-29", "2024-03-31"]),
        ("x", ["none"] * 200 + [f"my back hurt {at} times" for at in range(160)]),
        ("Sukunimi", ["Aho", "Ek", "Öst"]),
        ("teamID", [1, 2, 3]),
    ],
)
def test_left_out_with_a_message(name, values):
    data = dataset(column(name, values))
    assert (data.questionnaire.names, data.questionnaire.unused) == ((), (name,))
    assert data.notes[0].startswith(f"Left out {name}: ")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", SALARY),
        ("x", np.sort(SALARY)),
        ("salary", RNG.integers(200_000, 900_000, ROWS)),
        ("x", RNG.integers(18, 65, ROWS)),
        ("x", ["Human Resources", "Customer Service", "Field Sales"]),
        ("uses_mobile", ["yes", "no"]),
    ],
)
def test_ordinary_predictors_stay(name, values):
    data = dataset(column(name, values))
    assert (data.questionnaire.names, data.notes) == ((name,), ())


def panel(keys, traits):
    """30 people with 12 rows each, in no order."""
    rng = np.random.default_rng(1)
    people = pd.DataFrame({name: rng.choice(["a", "b"], 30) for name in traits})
    people = people.assign(
        pay=SALARY[:30], k=keys, job=["pilot"] + ["clerk", "cook"] * 14 + ["cook"]
    )
    rows = people.loc[rng.permutation(ROWS) % 30].reset_index(drop=True)
    return rows.assign(load=rng.integers(0, 80, ROWS))


@pytest.mark.parametrize("traits", [["sex"], ["a", "b"]])
@pytest.mark.parametrize("keys", [range(100, 130), [f"who{chr(945 + at)}" * 2 for at in range(30)]])
def test_a_repeating_id_is_found_under_any_name(keys, traits):
    data = dataset(panel(keys, traits))
    assert data.questionnaire.id_column == "k"
    assert data.questionnaire.names == (*traits, "pay", "job", "load")
    assert data.questionnaire.questions[-2].levels == ("clerk", "cook", "other")


def test_a_site_with_its_own_traits_is_no_person():
    frame = panel([f"site {at}" for at in range(30)], ["a", "b", "c"])
    data = dataset(frame.assign(sex=np.random.default_rng(2).choice(["f", "m"], ROWS)))
    assert data.questionnaire.id_column is None
    assert "k" in data.questionnaire.names


def test_the_person_is_preferred_to_the_row_as_the_id():
    frame = pd.DataFrame({"id": range(ROWS), "Henkilönumero": np.arange(ROWS) // 3})
    schema = dataset(frame).questionnaire
    assert (schema.id_column, schema.names) == ("Henkilönumero", ())


def test_the_analyst_has_the_last_word():
    frame = column("x", range(ROWS))
    assert dataset(frame, columns={"x": {"type": "numeric"}}).questionnaire.names == ("x",)


def test_ids_ignore_case_and_blanks_are_nobody_in_common():
    people = number_people(pd.Series(["a1", " A1", "007", "7", "", " ", None]))
    assert people.tolist() == [0, 0, 1, 2, 3, 4, 5]
