import socket
import subprocess
import sys
from decimal import Decimal
from itertools import count, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from poissa.client import Client, RequestError, ServerError
from poissa.client.arrow import MAX_MESSAGE_BYTES, encode_chunks
from poissa.errors import InputError
from poissa.server import tables
from poissa.training import fit
from tests.server.harness import answers_of, eventually, worker


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    with worker(model, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.address) as connected:
        yield connected


def assert_same_table(client, model, frame, **options):
    found, expected = client.predict(frame, **options), model.predict(frame, **options)
    pd.testing.assert_frame_equal(found, expected, atol=1e-7, rtol=0)
    assert found.attrs == expected.attrs | {"model_version": 1}
    return found


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"effects": True, "pmf": True},
        {"quantiles": (), "thresholds": ()},
        {"quantiles": np.array([0.1, 0.1, 0.975]), "thresholds": np.array([0, 400])},
    ],
)
def test_the_table_is_the_models_own(client, model, cohort, options):
    assert_same_table(client, model, cohort[:120], **options)


def test_an_untidy_table_is_read_as_in_process(client, model, cohort):
    frame = cohort[:8].rename(columns={"employee_id": " Employee_ID", "bmi": "BMI "})
    frame.index = pd.Index(list("aabbccdd"), name="key")
    frame["age"] = [41, "42", " 43 ", Decimal("44.5"), None, "old", True, np.inf]
    frame["smoking"] = [True, False, pd.NA, "YES", "", 1, np.nan, "no"]
    frame["bullying"] = pd.array([True, False, None, True] * 2, dtype="boolean")
    frame["cardiovascular"] = None
    frame = frame.astype({"sex": "category", "deps_score": "Int8", "BMI ": "float32"})
    frame["insomnia"] = frame["insomnia"].astype(pd.StringDtype("python"))
    frame["intoxicants"] = frame["intoxicants"].astype(pd.ArrowDtype(pa.string()))
    frame[7], frame["notes"], frame[""] = 1.0, [["a list"]] * 8, "x"
    found = assert_same_table(client, model, frame)
    assert 0 < (found["error"] != "").sum() < 8


def test_no_rows_and_no_id(client, model, cohort):
    assert_same_table(client, model, cohort[:0], effects=True)
    assert_same_table(client, model, cohort[:3].drop(columns="employee_id"))


def test_a_reply_beyond_one_message_keeps_rows_and_errors_in_place(client, model, cohort):
    frame = cohort.loc[cohort.index.repeat(8)].copy()
    frame.iloc[[0, 1500, -1], frame.columns.get_loc("sex")] = "x"
    found = assert_same_table(client, model, frame, pmf=True)
    assert found.memory_usage().sum() > 2 * MAX_MESSAGE_BYTES


def test_a_table_beyond_one_message_keeps_its_order(client, model, cohort):
    assert_same_table(client, model, cohort.sample(30_000, replace=True, random_state=0))


def test_chunks_fit_however_unevenly_the_text_is_spread():
    table = pa.table({"text": ["x" * 10**6] * 10 + [""] * 1000})
    chunks = list(encode_chunks(table))
    assert max(len(message) for _, message in chunks) < MAX_MESSAGE_BYTES
    assert pa.concat_tables(pa.ipc.open_stream(m).read_all() for _, m in chunks) == table


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "bernoulli/linear"},
        {"model": "negbin/none", "predictors": ()},
        {"model": "negbin/linear", "exposure": "bmi", "predictors": ("age", "sex")},
        {
            "model": "negbin/linear",
            "predictors": ("age", "mood"),
            "columns": {"mood": {"items": ("work_stress", "contentment")}},
        },
    ],
    ids=["any absence", "no predictors", "exposure", "summed scale"],
)
def test_other_kinds_of_model(cohort, tmp_path, settings):
    training = cohort.dropna(subset="bmi")
    model = fit(training, response="absence_days", id="employee_id", **settings)
    with worker(model, tmp_path) as server, Client(server.address) as client:
        assert_same_table(client, model, cohort, effects=True)
        client.predict(cohort, observed_days=cohort["absence_days"])
        assert server.counts()["observed_records", "1"] >= 350


@pytest.mark.parametrize(
    ("spoil", "options"),
    [
        (lambda frame: frame.drop(columns=["age", "sex"]), {}),
        (lambda frame: frame[["employee_id"]], {}),
        (lambda frame: frame[[]], {}),
        (lambda frame: frame.assign(AGE=1), {}),
        (lambda frame: pd.concat([frame, frame["age"]], axis=1), {}),
        (lambda frame: frame.assign(EMPLOYEE_ID=1), {}),
        (lambda frame: frame.assign(sex=[["a"]] * len(frame)), {}),
        (lambda frame: frame, {"quantiles": [50]}),
        (lambda frame: frame, {"thresholds": [-1]}),
    ],
)
def test_bad_input_gets_the_models_own_error(client, model, cohort, spoil, options):
    with pytest.raises(InputError) as expected:
        model.predict(spoil(cohort), **options)
    with pytest.raises(InputError) as found:
        client.predict(spoil(cohort), **options)
    assert str(found.value) == str(expected.value)


def test_refused_input_has_its_reason(client, cohort):
    with pytest.raises(RequestError) as caught:
        client.predict(cohort[["age"]])
    assert caught.value.reason == "BAD_REQUEST"


def test_only_the_columns_that_the_model_reads_travel(client, model, cohort, monkeypatch):
    received, opened = [], tables._open
    monkeypatch.setattr(tables, "_open", lambda m: received.append(m) or opened(m))
    client.predict(cohort.assign(diagnosis="MARKER"))
    assert tuple(tables.read_arrow(received[0]).columns) == model.questionnaire.names
    assert b"MARKER" not in received[0]
    assert b"S000001" not in received[0]


def test_runaway_text_is_refused_before_it_is_sent(client, cohort):
    with pytest.raises(InputError, match="3 MiB"):
        client.predict(cohort[:1].assign(sex="x" * 5_000_000))


def test_streamed_records_match_the_table(client, model, cohort):
    answers = [*answers_of(cohort[:60]), {"age": "old"}, {"age": np.int64(40), "sex": pd.NA}]
    *good, bad, last = client.stream(answers, effects=True)
    expected = model.predict(cohort[:60])["mean_days"]
    np.testing.assert_allclose([outcome.forecast.mean_days for outcome in good], expected)
    assert (bad.model_version, bad.forecast, bad.error.question) == (1, None, "age")
    assert [effect.question for effect in last.forecast.effects] == ["age"]


@pytest.mark.parametrize("record", ["age", {"age": 10**400}, {"sex": "\ud800"}], ids=range(3))
def test_a_record_that_cannot_be_sent_is_an_input_error(client, record):
    with pytest.raises(InputError):
        list(client.stream([record]))


def test_leaving_an_endless_stream_ends_its_call(client, server):
    outcomes = client.stream({"age": 20 + n % 40} for n in count())
    assert len(list(islice(outcomes, 5))) == 5
    outcomes.close()
    eventually(lambda: server.gauge("open_streams") == 0)


def test_a_failing_source_raises_its_own_error_after_the_replies(client, caplog):
    def source():
        yield {"age": 40}
        raise KeyError("MARKER")

    outcomes = client.stream(source())
    assert next(outcomes).forecast
    with pytest.raises(KeyError):
        next(outcomes)
    assert "MARKER" not in caplog.text


def test_failures_are_in_plain_words(tmp_path, cohort, monkeypatch):
    monkeypatch.setattr("poissa.client.connection.FIRST_WAIT_SECONDS", 0.02)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with (
            Client(f"127.0.0.1:{closed.getsockname()[1]}") as client,
            pytest.raises(ServerError, match="cannot reach a server") as caught,
        ):
            client.predict(cohort)
    assert (caught.value.code, caught.value.reason) == ("UNAVAILABLE", "")
    with (
        worker(None, tmp_path) as empty,
        Client(empty.address) as client,
        pytest.raises(ServerError, match="no model") as caught,
    ):
        client.get_model()
    assert caught.value.reason == "NO_MODEL"


def test_a_token_file_may_be_as_an_editor_saves_it(model, tmp_path):
    callers, saved = tmp_path / "callers.toml", tmp_path / "token"
    callers.write_text('[[caller]]\nname="a"\nscope="group"\ntoken="0123456789abcdef"')
    saved.write_bytes(b"\xef\xbb\xbf0123456789abcdef\r\n")
    with (
        worker(model, tmp_path, callers=callers) as server,
        Client(server.address, token_file=saved) as client,
    ):
        assert client.get_model().model_version == 1
        with pytest.raises(ServerError, match="group forecasts only"):
            list(client.stream([{}]))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"address": "127.0.0.1"}, "HOST:PORT"),
        ({"address": "http://127.0.0.1:1"}, "HOST:PORT"),
        ({"cert": __file__}, "go together"),
        ({"ca": __file__}, "not a PEM"),
        ({"ca": __file__, "plaintext": True}, "no certificates"),
        ({"token": "two words"}, "one word"),
        ({"token_file": "absent"}, "No such file"),
    ],
)
def test_bad_connection_settings(settings, words):
    with pytest.raises(InputError, match=words):
        Client(**settings)


def test_the_client_imports_neither_the_model_nor_mlflow():
    check = (
        "import sys, poissa.client; sys.exit(bool({'poissa.model', 'mlflow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
