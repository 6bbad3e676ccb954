from dataclasses import asdict

import numpy as np
import pytest

from poissa.client import Client, SmallGroupError, make_record
from poissa.errors import InputError
from poissa.model.team import forecast_team
from poissa.training import fit
from poissa.v1 import absence_pb2 as pb
from tests.server.harness import refused


@pytest.mark.parametrize("family", [None, "bernoulli"])
def test_the_client_gets_the_models_own_team_forecast(start, model, cohort, family):
    if family:
        model = fit(cohort, response="absence_days", id="employee_id", model=f"{family}/linear")
    team = cohort[:60].copy()
    team.loc[3, "sex"] = "x"
    server = start(model)
    with Client(server.address) as client:
        for options in ({}, {"quantiles": (0.8,), "thresholds": ()}):
            expected = forecast_team(model, model.reader.read_table(team), **options)
            found = asdict(client.predict_group(team, **options))
            np.testing.assert_equal(found, asdict(expected) | {"model_version": 1})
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
