"""Several models on one worker: who reaches which, pinned versions, and the shadow challenger."""

import queue
from dataclasses import replace

import grpc
import numpy as np
import pyarrow as pa
import pytest

from poissa.client import Client
from poissa.client.arrow import encode
from poissa.errors import InputError
from poissa.model import Model
from poissa.registry import DEFAULT_NAME
from poissa.server import Settings, catalogue
from poissa.server.security import Caller, _narrowest, read_callers
from poissa.training import fit
from poissa.v1 import absence_pb2 as pb
from tests.server.harness import NOT_SERVING, SERVING, eventually, health, on_loop, refused

URIS = [f"models:/{name}@champion" for name in ("harbour", "mill", "quarry")]
METHODS = list(pb.DESCRIPTOR.services_by_name["AbsenceService"].methods)
BINDINGS = {"one": '["mill"]', "two": '["harbour", "mill", "elsewhere"]', "all": '["*"]'}


@pytest.fixture(scope="module")
def other(cohort):
    """It asks in another order, so codes that were read for `model` would mislead it."""
    table = cohort[:200].iloc[:, ::-1]
    return fit(table, response="absence_days", id="employee_id", model="negbin/linear")


def entry(name, models=None):
    text = f'[[caller]]\nname = "{name}"\nscope = "individual"\ntoken = "{name}-0123456789abcdef"\n'
    return text + (f"models = {models}\n" if models else "")


def token(name):
    return [("authorization", f"Bearer {name}-0123456789abcdef")]


@pytest.fixture
def shared(start, tmp_path):
    (path := tmp_path / "callers.toml").write_text("".join(map(entry, BINDINGS, BINDINGS.values())))
    return start(model_uris=URIS, callers=path)


def ask(server, caller=None, records=(), **naming):
    request = pb.PredictRequest(records=records, **naming)
    return server.stub.Predict.future(request, metadata=caller and token(caller))


def on_its_loop(step, *arguments):
    async def run():
        return step(*arguments)

    return on_loop(run()).result()


def test_each_request_gets_the_model_that_it_names(shared, model, other, cohort, records):
    shared.swap(4, other, "mill")
    for name, version, expected in (("harbour", 1, model), ("mill", 4, other)):
        reply = ask(shared, "two", records[:1], model=name).result()
        assert (reply.model_name, reply.model_version) == (name, version)
        mean = expected.predict(cohort[:1])["mean_days"][0]
        assert reply.results[0].forecast.mean_days == pytest.approx(mean)
        assert shared.counts(name)["records", "Predict", "answered"] == 1
    assert [(e["models"], e["model_versions"]) for e in shared.audit()] == [
        (["harbour"], [1]),
        (["mill"], [4]),
    ]
    assert ask(shared, "one").result().model_name == "mill"
    assert ask(shared, "all", model="quarry").result().model_name == "quarry"
    with refused("INVALID_ARGUMENT", "MODEL_REQUIRED", "harbour, mill") as caught:
        ask(shared, "two").result()
    assert "quarry" not in caught.value.details()


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_another_callers_model_looks_like_none(shared, method):
    call, said = shared.channel.stream_stream(f"/poissa.v1.AbsenceService/{method.name}"), set()
    for name, version in (("harbour", 0), ("harbour", 2), ("nowhere", 0)):
        request = getattr(pb, method.input_type.name)(model=name, version=version)
        with refused("NOT_FOUND", "UNKNOWN_MODEL") as caught:
            list(call(iter([request.SerializeToString()]), metadata=token("one")))
        said.add(caught.value.details())
    assert len(said) == 1
    assert not shared.asked_for


def test_a_stream_loses_a_model_when_its_caller_does(shared, tmp_path):
    outbox = queue.SimpleQueue()
    replies = shared.stub.PredictStream(iter(outbox.get, None), metadata=token("two"))
    outbox.put(pb.PredictStreamRequest(model="harbour"))
    assert next(replies).model_name == "harbour"
    (tmp_path / "callers.toml").write_text(entry("two", '["mill"]'))
    shared.worker.security.refresh()
    outbox.put(pb.PredictStreamRequest(model="harbour"))
    with refused("NOT_FOUND", "UNKNOWN_MODEL"):
        next(replies)
    outbox.put(None)


def test_no_caller_gets_several_models_by_default(tmp_path):
    (path := tmp_path / "callers.toml").write_text(entry("old"))
    assert [c.models for c in read_callers(path, False, ["a"]).by_token.values()] == [("a",)]
    with pytest.raises(InputError, match="caller 1: several models are served"):
        read_callers(path, False, ["a", "b"])
    path.write_text(entry("old", '"ab"'))
    with pytest.raises(InputError, match="must be a list"):
        read_callers(path, False, ["a", "b"])
    with pytest.raises(InputError, match="need --callers"):
        Settings(model=URIS, behind_mesh=True).check(loopback=False)
    with pytest.raises(InputError, match="names mill twice"):
        Settings(model=[*URIS, "models:/mill/3"]).check(loopback=True)
    both = _narrowest([Caller("x", "individual", ("a", "b")), Caller("y", "group", ("b", "c"))])
    assert (both.scope, both.models) == ("group", ("b",))


def test_readiness_waits_for_each_models_first_try_and_no_longer(start, model):
    server = start(None, model_uris=URIS)
    server.swap(1, model, "mill")
    on_loop(server.worker.withdraw("quarry")).result()
    assert health(server.channel) == NOT_SERVING
    on_loop(server.worker.withdraw("harbour")).result()
    assert health(server.channel) == SERVING
    assert ask(server, model="mill").result().model_version == 1
    with refused("UNAVAILABLE", "NO_MODEL"):
        ask(server, model="quarry", version=1).result()


def test_pinned_versions_load_once_into_a_bounded_cache(server, model, monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_PINNED", 3)
    server.registered = {(DEFAULT_NAME, version): model for version in range(2, 8)}

    def loaded():
        return sorted(version for _, version in on_its_loop(server.worker.catalogue.other_versions))

    for version in (1, 2, 3, 4, 2, 5):
        assert ask(server, version=version).result().model_version == version
    assert [version for _, version in server.asked_for] == [2, 3, 4, 5]
    eventually(lambda: loaded() == [2, 4, 5], 5)
    monkeypatch.setattr(catalogue, "MAX_PINNED_BYTES", 1)
    ask(server, version=6).result()
    eventually(lambda: loaded() == [6], 5)
    for version in (8, 2**32 - 1):
        with refused("NOT_FOUND", "UNKNOWN_VERSION"):
            ask(server, version=version).result()
    on_loop(server.worker.withdraw(DEFAULT_NAME)).result()
    assert loaded() == []


def test_a_flood_of_pins_holds_up_only_its_caller(shared, model, records, monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_WAITING_BYTES", 100_000)
    shared.supplies = False
    flood = [ask(shared, "one", version=version) for version in range(2, 42)]
    eventually(lambda: sum(call.done() for call in flood) == 34)
    assert {call.code().name for call in flood if call.done()} == {"RESOURCE_EXHAUSTED"}
    for call in flood:
        call.cancel()
    eventually(lambda: shared.counts("mill").get(("calls", "Predict", "CANCELLED")) == 6)
    waiting = ask(shared, "one", version=99)
    assert ask(shared, "one", records[:1]).result().results
    shared.supplies, shared.registered = True, {("mill", 50): model}
    assert ask(shared, "two", model="mill", version=50).result().model_version == 50
    # Cancelling its calls did not free the first caller to begin more loads.
    assert len(shared.asked_for) == 2
    drained = shared.drain()
    with refused("UNAVAILABLE", "SHUTTING_DOWN"):
        waiting.result()
    drained.result(10)


def test_a_table_outlasts_a_swap_but_not_its_versions_deletion(server, model, cohort):
    outbox = queue.SimpleQueue()
    replies = server.stub.PredictTable(iter(outbox.get, None))

    def version():
        outbox.put(pb.PredictTableRequest(arrow_ipc=encode(pa.Table.from_pandas(cohort[:2]))))
        return next(replies).model_version

    assert version() == 1
    server.swap(2, model)
    assert (version(), server.asked_for) == (1, [])
    assert on_its_loop(server.worker.catalogue.other_versions) == [(DEFAULT_NAME, 1)]
    on_its_loop(server.worker.catalogue.refuse_pinned, DEFAULT_NAME, 1, "not registered")
    with refused("NOT_FOUND", "UNKNOWN_VERSION"):
        version()
    outbox.put(None)


@pytest.mark.parametrize("call", ["table", "records", "group"])
def test_outcomes_score_the_pinned_version_and_the_challenger(
    server, model, other, cohort, records, call, monkeypatch
):
    server.swap(2, other)
    server.registered[DEFAULT_NAME, 1] = model
    server.worker.catalogue.set_challenger(DEFAULT_NAME, 3, lambda: other)
    monkeypatch.setattr("poissa.server.tables._BLOCK_ANSWERS", 30 * len(model.questionnaire.inputs))
    days = cohort["absence_days"].astype(int)

    def send(rows):
        told = [
            pb.Record(id=record.id, answers=record.answers, observed_days=y)
            for record, y in zip(records[rows], days[rows], strict=True)
        ]
        if call == "table":
            with Client(server.address) as client:
                client.predict(cohort[rows], observed_days=days[rows], version=1)
        elif call == "records":
            ask(server, records=told, version=1).result()
        else:
            server.stub.ForecastGroup(pb.ForecastGroupRequest(records=told, version=1))
        return server.counts()

    assert not [key for key in send(slice(49)) if key[0].startswith(("shadow", "observed"))]
    counts = send(slice(49, 120))
    ours, theirs = (
        np.log([table.at[row, f"pmf_{days[row]}"] for row in range(100)])
        for table in (each.predict(cohort[:100], pmf=True) for each in (model, other))
    )
    assert counts["observed_records", "1"] == counts["shadow_records", "1", "3"] == 100
    assert counts["observed_log_loss", "1"] == pytest.approx(-ours.sum())
    assert counts["shadow_log_score_gain", "1", "3"] == pytest.approx((theirs - ours).sum())
    assert counts["shadow_squared_gain", "1", "3"] == pytest.approx(((theirs - ours) ** 2).sum())
    assert not [key for key in counts if key[1] == "2"]


@pytest.mark.parametrize("fault", ["fails", "lacks a column", "another outcome"])
def test_an_unfit_challenger_leaves_the_call_alone(server, other, cohort, monkeypatch, fault):
    questionnaire, forecast = other.questionnaire, Model.forecast
    if fault == "lacks a column":
        first, *rest = questionnaire.questions
        questionnaire = replace(questionnaire, questions=(replace(first, name="new"), *rest))
    elif fault == "another outcome":
        response = replace(questionnaire.response, rescaled_by="worked")
        questionnaire = replace(questionnaire, response=response)
    rival = replace(other, questionnaire=questionnaire)
    if fault == "fails":
        monkeypatch.setattr(
            Model, "forecast", lambda m, *a: 1 / 0 if m is rival else forecast(m, *a)
        )
    server.worker.catalogue.set_challenger(DEFAULT_NAME, 2, lambda: rival)
    with Client(server.address) as client:
        client.predict(cohort[:50], observed_days=cohort["absence_days"][:50])
    assert server.counts()["observed_records", "1"] == 50
    assert ("shadow_records", "1", "2") not in server.counts()


def test_a_request_id_is_audited_and_returned(server):
    returned = []
    for given, version in (("abc-1", 0), ("abc-2", 9), ('"x" y', 0), ("x" * 65, 0), ("", 0)):
        metadata = [("x-request-id", given)] if given else None
        call = server.stub.Predict.future(pb.PredictRequest(version=version), metadata=metadata)
        assert call.code() == (grpc.StatusCode.NOT_FOUND if version else grpc.StatusCode.OK)
        returned.append(dict(call.trailing_metadata())["x-request-id"])
    assert [entry["request_id"] for entry in server.audit()] == returned
    assert returned[:2] == ["abc-1", "abc-2"]
    assert len(set(returned)) == 5
    assert not any("x" in made for made in returned)
