"""Spells over the wire give the forecasts of `prepare --as-of`."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from poissa.client import Client, arrow, make_record
from poissa.errors import InputError
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.server.spells import MAX_SPELLS
from poissa.training import fit
from poissa.training.absence_register import Rules, Workforce, prepare_table, simulate_workforce
from poissa.v1 import absence_pb2 as pb
from tests.server.harness import worker

DERIVED = [*HISTORY_COLUMNS, "planned_days", "potential_days", "poissa_rules"]
NEW = {"as_of": "2024-03-01", "employment_start": "2021-01-01", "unit": "unit A"}
COLD = {"start": "2024-02-05", "end": "2024-02-06"}


def prepared(staff, **rules):
    rules = Rules(country="FI", sickness_types=("sickness",), same_day="largest", **rules)
    return prepare_table(
        staff.questionnaire, staff.spells, employment=staff.employment, rules=rules
    ).table


@pytest.fixture(scope="module")
def staff():
    staff, rng = simulate_workforce(200, years=4), np.random.default_rng(0)
    size = len(staff.spells)
    spells = staff.spells.assign(
        type=rng.choice(["Sickness", "study leave"], size, p=[0.8, 0.2]),
        share=rng.choice([1, 0.5], size, p=[0.9, 0.1]),
    )
    return Workforce(spells, staff.employment, staff.questionnaire)


@pytest.fixture(scope="module")
def trained(staff):
    return fit(prepared(staff, every_year=True), model="negbin/linear")


@pytest.fixture(scope="module")
def running(trained, tmp_path_factory):
    with worker(trained, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="module")
def client(running):
    with Client(running.address) as client:
        yield client


@pytest.mark.parametrize("day", ["2020-04-15", "2022-01-01", "2023-07-03"])
def test_every_call_agrees_with_the_prepared_table(
    staff, trained, running, client, day, monkeypatch
):
    known = staff.known_on(day)
    known = Workforce(known.spells, staff.employment, staff.questionnaire)  # ends known ahead
    ahead = prepared(known, as_of=date.fromisoformat(day))
    assert ahead["employment_end"].notna().any()
    expected, bare = trained.predict(ahead), ahead.drop(columns=DERIVED)
    assert (expected["error"] == "").all()

    team, total = client.predict_group(bare, spells=known.spells), trained.predict_team(ahead)
    assert team.mean_days == pytest.approx(total.mean_days, rel=1e-12)
    assert team.mean_full_time_days == pytest.approx(expected["mean_days"] @ ahead["work_share"])
    monkeypatch.setattr(arrow, "_CHUNK_BYTES", 10_000)
    pd.testing.assert_frame_equal(client.predict(bare, spells=known.spells), expected, rtol=1e-12)

    people = bare.set_index("employee_id").head(100)
    assert (people["work_share"] < 1).sum() >= 10  # with fewer, all count at the average share
    spells = known.spells.set_index("employee_id")
    records = [{**row, "spells": spells[spells.index == who]} for who, row in people.iterrows()]
    streamed = [reply.forecast.mean_days for reply in client.stream(records)]
    assert streamed == pytest.approx(expected["mean_days"][:100].tolist(), rel=1e-12)
    request = pb.ForecastGroupRequest(records=map(make_record, records))
    in_full_time = running.stub.ForecastGroup(request).mean_full_time_days
    assert in_full_time == pytest.approx(np.dot(streamed, people["work_share"]))


def ask(running, *records):
    request = pb.PredictRequest(records=map(make_record, records))
    return running.stub.Predict(request).results


def test_which_spells_count(running):
    none, one, reopened, future, halved = (
        result.forecast.mean_days
        for result in ask(
            running,
            NEW | {"spells": []},
            NEW | {"spells": [COLD]},
            NEW | {"spells": [COLD, {"start": COLD["start"]}]},
            NEW | {"spells": [{"start": date(2024, 3, 1)}]},
            NEW | {"spells": [], "planned_days": 100},
        )
    )
    assert none != one == pytest.approx(reopened)
    assert halved < future == pytest.approx(none)


@pytest.mark.parametrize(
    ("change", "reason", "message"),
    [
        ({"spells": [COLD] * (MAX_SPELLS + 1)}, "TOO_MANY_SPELLS", "1,000"),
        ({"spells": [COLD, {"start": "5.2.2024"}]}, "BAD_HISTORY", "spells[1].start"),
        ({"spells": [COLD | {"end": "2024-02-04"}]}, "BAD_HISTORY", "before it starts"),
        ({"spells": [COLD | {"share": 50}]}, "BAD_HISTORY", "share"),
        ({"spells": [COLD | {"type": "sicknes"}]}, "BAD_HISTORY", "resembles"),
        ({"spells": [COLD, {"start": "2023-02-01"}]}, "BAD_HISTORY", "later spell"),
        ({"spells": [], "employment_start": None}, "BAD_HISTORY", "employment_start"),
        ({"spells": [], "employment_end": "2024-02-29"}, "BAD_HISTORY", "not employed"),
    ],
)
def test_a_bad_history_fails_alone_and_is_not_repeated(running, change, reason, message):
    bad, good = ask(running, NEW | change, NEW | {"spells": [COLD] * MAX_SPELLS})
    assert (bad.error.reason, message in bad.error.message) == (reason, True)
    assert "202" not in bad.error.message.replace("2024-01-31", "")
    assert good.forecast == ask(running, NEW | {"spells": [COLD]})[0].forecast


def test_a_model_without_a_register_says_so(server):
    (result,) = ask(server, {"employment_start": "2021-01-01", "spells": []})
    assert result.error.reason == "SPELLS_NOT_TAKEN"


def test_get_model_describes_the_outcome(client):
    register = client.get_model().questionnaire.register
    assert register.outcome == "working days of sickness absence"
    assert "2020 to 2023" in register.period
    assert "spell_rate_3y" in register.history_questions


def test_the_client_refuses_spells_that_it_would_misread(staff, client):
    ahead = prepared(staff, as_of=date(2023, 1, 1))
    for frame, spells, message in (
        (ahead, staff.spells.assign(hours=3), "hours could change"),
        (ahead, staff.spells.assign(employee_id="e" + staff.spells["employee_id"].str[1:]), "case"),
        (ahead.drop(columns="employment_start"), staff.spells, "employment_start"),
    ):
        with pytest.raises(InputError, match=message):
            client.predict(frame, spells=spells)
