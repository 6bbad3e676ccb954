from dataclasses import replace

import numpy as np
import pytest
from google.protobuf import json_format
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from poissa.client import make_record
from poissa.model import Model
from poissa.model.summary import Comparison, Validation
from poissa.training import fit
from poissa.v1 import absence_pb2 as pb
from tests.server.harness import NOT_SERVING, SERVING, health, refused


def test_results_match_the_model_in_process(server, model, cohort, records):
    options = pb.Options(quantiles=[0.25], thresholds_days=[3], pmf=True, effects=True)
    reply = server.stub.Predict(pb.PredictRequest(records=records[:300], options=options))
    table = model.predict(cohort[:300], effects=True, pmf=True, quantiles=[0.25], thresholds=[3])
    assert reply.model_version == 1
    assert "not causes" in reply.effects_note
    assert (table["missing"] != "").any()
    for result, row in zip(reply.results, table.to_dict("records"), strict=True):
        forecast = result.forecast
        found = {
            "mean_days": forecast.mean_days,
            "sd_days": forecast.sd_days,
            "p_any": forecast.any_absence_probability,
            "q25": forecast.quantiles[0].days,
            "p_ge_3": forecast.exceedances[0].probability,
            **{f"pmf_{days}": mass for days, mass in enumerate(forecast.pmf)},
        }
        for effect in forecast.effects:
            for end in ("", "_low", "_high"):
                found[f"effect_days{end}.{effect.question}"] = getattr(effect, f"days{end}")
                chance = getattr(effect, f"any_absence_probability{end}")
                found[f"effect_p_any{end}.{effect.question}"] = chance
        numbers = {k: v for k, v in row.items() if isinstance(v, float) and not np.isnan(v)}
        assert found.keys() == numbers.keys()
        np.testing.assert_allclose([found[k] for k in numbers], list(numbers.values()), atol=1e-7)
        assert (result.id, "; ".join(forecast.missing)) == (row["employee_id"], row["missing"])


def test_json_answers_may_be_numbers_text_booleans_or_null(server):
    def forecast(answers):
        request = json_format.ParseDict({"records": [{"answers": answers}]}, pb.PredictRequest())
        return server.stub.Predict(request).results[0].forecast

    plain = forecast({"age": 45, "smoking": "no", "bullying": "yes", "deps_score": 0})
    loose = {"Age": "45", "smoking": False, "bullying": True, "deps_score": 0, "bmi": None}
    assert forecast(loose) == plain
    assert "bmi" in plain.missing
    assert not {"deps_score", "smoking"} & set(plain.missing)
    assert [q.level for q in plain.quantiles] == [0.5, 0.9]
    assert [e.threshold_days for e in plain.exceedances] == [10, 30]
    assert list(forecast({"age": 900}).clamped) == ["age"]


@pytest.mark.parametrize(
    ("answers", "reason", "question"),
    [
        ({"age": "old"}, "NOT_A_NUMBER", "age"),
        ({"age": float("inf")}, "NOT_A_NUMBER", "age"),
        ({"sex": "robot"}, "UNKNOWN_LEVEL", "sex"),
        ({"shoe_size": 42}, "UNKNOWN_QUESTION", ""),
        ({"age": 40, "AGE": 41}, "REPEATED_QUESTION", "age"),
        ({"age": [40]}, "NOT_AN_ANSWER", ""),
        ({f"q{n}": 1 for n in range(2001)}, "NOT_AN_ANSWER", ""),
    ],
)
def test_a_bad_record_fails_alone(server, records, answers, reason, question):
    request = pb.PredictRequest(records=[records[0], make_record(answers), records[1]])
    first, bad, last = server.stub.Predict(request).results
    assert (bad.error.reason, bad.error.question) == (reason, question)
    assert first.forecast.mean_days > 0
    assert last.forecast.mean_days > 0
    assert server.counts()["records", "Predict", "refused"] == 1


def test_bad_requests_are_refused_whole(server):
    with refused("INVALID_ARGUMENT", "BAD_REQUEST", "between 0 and 1"):
        server.stub.Predict(pb.PredictRequest(options=pb.Options(quantiles=[90])))
    with refused("INVALID_ARGUMENT", "BAD_REQUEST", "not a valid PredictRequest"):
        server.channel.unary_unary("/poissa.v1.AbsenceService/Predict")(b"\xff\xff")
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_RECORDS", "at most 1,000"):
        server.stub.Predict(pb.PredictRequest(records=[pb.Record()] * 1001))
    with refused("RESOURCE_EXHAUSTED"):
        server.stub.Predict(pb.PredictRequest(records=[pb.Record(id="x" * 5_000_000)]))
    assert not server.stub.Predict(pb.PredictRequest()).results


def test_the_largest_reply_allowed_fits_a_default_client(server, records):
    def request(count):
        options = pb.Options(pmf=True, effects=True)
        return pb.PredictRequest(records=(records * 3)[:count], options=options)

    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_RECORDS") as caught:
        server.stub.Predict(request(1000))
    most = int(caught.value.details().split()[3])
    assert len(server.stub.Predict(request(most)).results) == most > 500


def test_a_model_of_any_absence_reports_no_days(start, cohort, records):
    model = fit(cohort, response="absence_days", id="employee_id", model="bernoulli/linear")
    request = pb.PredictRequest(records=records[:1], options=pb.Options(effects=True))
    forecast = start(model).stub.Predict(request).results[0].forecast
    assert forecast.any_absence_probability == pytest.approx(model.predict(cohort)["p_any"][0])
    assert not forecast.HasField("mean_days")
    assert not forecast.quantiles
    assert not forecast.effects[0].HasField("days")


def test_get_model_describes_the_questionnaire_and_validation(start, model):
    validation = Validation("kfold", 400, 400, -2.0, -2.2, 0.03, "ordinal/none")
    comparison = Comparison("age", "", "days", 0.1, 0.05, 0.15, -0.1, 0.3, 20.0)
    server = start(replace(model, validation=validation, comparisons=(comparison,)))
    reply = server.stub.GetModel(pb.GetModelRequest())
    questions = {question.name: question for question in reply.questionnaire.questions}
    assert tuple(questions) == model.questionnaire.names
    assert questions["sex"].kind == pb.QUESTION_KIND_BINARY
    assert (questions["sex"].levels, questions["sex"].reference.string_value) == (
        ["female", "male"],
        "female",
    )
    assert (reply.model_version, reply.method) == (1, model.name)
    assert (reply.validation.cv_mlpd, reply.comparisons[0].high95) == (-2.0, 0.3)
    assert "not causes" in reply.effects_note


def test_not_serving_until_there_is_a_model(start, model):
    server = start(None)
    assert health(server.channel) == NOT_SERVING
    with refused("UNAVAILABLE", "NO_MODEL"):
        server.stub.Predict(pb.PredictRequest())
    server.swap(7, model)
    assert health(server.channel) == SERVING
    assert server.stub.Predict(pb.PredictRequest()).model_version == 7


def test_reflection_offers_the_contract(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    assert "poissa.v1.AbsenceService" in database.get_services()
    assert database.FindFileContainingSymbol("poissa.v1.Record").name == "poissa/v1/absence.proto"


def test_a_fault_shows_its_place_but_never_its_text(server, records, monkeypatch, caplog):
    def broken(*_):
        raise ValueError("MARKER")

    monkeypatch.setattr(Model, "forecast", broken)
    with refused("INTERNAL", "INTERNAL") as caught:
        server.stub.Predict(pb.PredictRequest(records=records[:1]))
    assert "ValueError at" in caplog.text
    assert "MARKER" not in caplog.text + str(caught.value)
