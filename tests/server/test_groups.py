import threading
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest

from poissa.client import Client, SmallGroupError, make_record
from poissa.client.arrow import encode_whole
from poissa.errors import InputError
from poissa.model.batch import Batch
from poissa.model.team import SLICE_MEMBERS, Team, forecast_team
from poissa.training import fit
from poissa.v1 import absence_pb2 as pb
from tests.server.harness import eventually, refused
from tests.training.mixed.support import COLUMNS, workforce


@pytest.mark.parametrize("family", [None, "bernoulli"])
def test_the_client_gets_the_models_own_team_forecast(start, model, cohort, family):
    if family:
        model = fit(cohort, response="absence_days", id="employee_id", model=f"{family}/linear")
    team = cohort[:60].copy()
    team.loc[3, "sex"] = "x"
    server, refusals = start(model), {("sex", "UNKNOWN_LEVEL"): 1}
    with Client(server.address) as client:
        for options in ({}, {"quantiles": (0.8,), "thresholds": ()}):
            expected = forecast_team(model, model.reader.read_table(team), **options)
            found = asdict(client.predict_group(team, **options))
            np.testing.assert_equal(
                found, asdict(expected) | {"model_version": 1, "refusals": refusals}
            )
    assert (found["members"], found["refused"]) == (59, 1)
    assert server.counts()["monitored_records", "1"] == 100


def test_members_may_come_as_records(server, model, cohort, records):
    reply = server.stub.ForecastGroup(pb.ForecastGroupRequest(records=records[:10]))
    table = model.predict(cohort[:10])
    assert reply.mean_days == pytest.approx(table["mean_days"].sum())
    assert reply.long_absences[1].expected_members == pytest.approx(table["p_ge_30"].sum())
    assert [quantile.level for quantile in reply.quantiles] == [0.05, 0.5, 0.95]


def test_a_small_group_cannot_be_padded_with_bad_or_repeated_records(server, cohort, records):
    def ask(members, **fields):
        server.stub.ForecastGroup(pb.ForecastGroupRequest(records=members, **fields))

    for members in (records[:9], records[:9] + [make_record({"age": "x"})] * 5):
        with refused("INVALID_ARGUMENT", "GROUP_TOO_SMALL", "at least 10"):
            ask(members)
    with refused("INVALID_ARGUMENT", match="same id"):
        ask(records[:1] * 10)
    with refused("INVALID_ARGUMENT", match="not both"):
        ask(records[:10], arrow_ipc=b"x")
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_RECORDS"):
        ask([pb.Record()] * 1001)
    with Client(server.address) as client:
        for rows in (0, 9):
            with pytest.raises(SmallGroupError):
                client.predict_group(cohort[:rows])
        with pytest.raises(InputError, match="same id"):
            client.predict_group(cohort.loc[[0] * 10])
        crowd = cohort.drop(columns="employee_id").sample(40_000, replace=True, random_state=0)
        with pytest.raises(InputError, match="does not fit one request"):
            client.predict_group(crowd)


def test_blank_records_and_repeated_ids_in_a_table_do_not_make_a_group(server, cohort, records):
    with refused("INVALID_ARGUMENT", "GROUP_TOO_SMALL", "at least 10"):
        server.stub.ForecastGroup(pb.ForecastGroupRequest(records=records[:9] + [pb.Record()] * 9))
    reply = server.stub.ForecastGroup(pb.ForecastGroupRequest(records=[*records[:10], pb.Record()]))
    assert reply.members == 11
    twice = encode_whole(pa.Table.from_pandas(cohort.loc[[0, *range(12)]]))
    with refused("INVALID_ARGUMENT", match="same id"):
        server.stub.ForecastGroup(pb.ForecastGroupRequest(arrow_ipc=twice))


def test_an_employer_cannot_fill_a_group_with_copies(start, cohort, tmp_path):
    entry = '[[caller]]\nname = "{0}"\nscope = "{0}"\ntoken = "{0}-0123456789abcdef"\n'
    (tmp_path / "callers.toml").write_text(entry.format("group") + entry.format("individual"))
    server, nameless = start(callers=tmp_path / "callers.toml"), cohort.drop(columns="employee_id")
    with Client(server.address, token="group-0123456789abcdef") as client:
        for rows in ([0] * 10, [*range(9)] * 3):
            with pytest.raises(SmallGroupError, match="10 people whose answers differ"):
                client.predict_group(nameless.loc[rows])
        assert client.predict_group(nameless.loc[[0, *range(10)]]).members == 11
    with Client(server.address, token="individual-0123456789abcdef") as client:
        assert client.predict_group(nameless.loc[[0] * 10]).members == 10


@pytest.mark.parametrize("settings", [{"random": {"team": {}}}, {}])
def test_unseen_units_are_told_apart_in_tables_and_in_records(start, settings):
    model = fit(workforce(), model="poisson/linear", **COLUMNS, **settings)
    team = workforce(teams=10, years=1)[["team", "strain", "hours"]]
    team["team"] = "new " + team["team"]
    expected, server = model.predict_team(team).sd_days, start(model)
    assert expected < 0.6 * model.predict_team(team.assign(team="new")).sd_days
    with Client(server.address) as client:
        assert client.predict_group(team).sd_days == pytest.approx(expected)
    request = pb.ForecastGroupRequest(records=map(make_record, team.to_dict("records")))
    assert server.stub.ForecastGroup(request).sd_days == pytest.approx(expected)


def test_a_cancelled_group_stops_after_its_slice(server, cohort, held, monkeypatch):
    slices = Team.slices

    def waiting_slices(team):
        for rows, forecasts in slices(team):
            held.sizes.append(len(forecasts.answers))
            assert held.go.wait(30)
            yield rows, forecasts

    monkeypatch.setattr(Team, "slices", waiting_slices)
    crowd = cohort.drop(columns="employee_id").sample(3 * SLICE_MEMBERS, replace=True)
    request = pb.ForecastGroupRequest(arrow_ipc=encode_whole(pa.Table.from_pandas(crowd)))
    call = server.stub.ForecastGroup.future(request)
    eventually(lambda: held.sizes)
    call.cancel()
    eventually(lambda: not server.gauge("queued_records"))
    held.go.set()
    server.stub.MatchColumns(pb.MatchColumnsRequest())  # waits its turn on the same thread
    assert held.sizes == [SLICE_MEMBERS]


def test_refusals_are_counted_by_cause_whoever_they_belong_to(server, records):
    bad = [{"sex": "x"}, {"age": "x"}, {"MARKER": 1}, {"sex": "y"}]
    for members in (bad, bad[::-1]):
        request = pb.ForecastGroupRequest(records=[*map(make_record, members), *records[:10]])
        reply = server.stub.ForecastGroup(request)
        assert [(each.question, each.reason, each.members) for each in reply.refusals] == [
            ("sex", "UNKNOWN_LEVEL", 2),
            ("", "UNKNOWN_QUESTION", 1),
            ("age", "NOT_A_NUMBER", 1),
        ]


def test_a_group_that_refusals_left_too_small_says_why_and_reaches_the_metrics(server, cohort):
    def counted():
        counts = server.counts().items()
        return sum(n for key, n in counts if key[0] == "answers_out_of_range" and "sex" in key)

    team = cohort[:33].assign(sex=["female"] * 3 + ["x"] * 30)
    with Client(server.address) as client:
        for whole_blocks in (0, 50):
            with pytest.raises(SmallGroupError, match=r"refused: 30 for UNKNOWN_LEVEL sex$"):
                client.predict_group(team)
            assert counted() == whole_blocks


def test_each_member_is_forecast_once(server, model, records, monkeypatch):
    sizes, pmf_of = [], Batch.pmf_of
    monkeypatch.setattr(Batch, "pmf_of", lambda b, *a: sizes.append(len(b)) or pmf_of(b, *a))
    server.stub.ForecastGroup(pb.ForecastGroupRequest(records=records[:60]))
    assert sum(sizes) == 60 * len(model.components)


def test_twenty_small_teams_at_once_are_all_let_in(server, records, monkeypatch):
    go, slices = threading.Event(), Team.slices
    monkeypatch.setattr(Team, "slices", lambda team: go.wait(30) and slices(team))
    request = pb.ForecastGroupRequest(records=records[:12])
    calls = [server.stub.ForecastGroup.future(request) for _ in range(20)]
    eventually(lambda: server.gauge("queued_records") >= 20 * 28 or any(c.done() for c in calls))
    go.set()
    assert [call.code().name for call in calls] == ["OK"] * 20
