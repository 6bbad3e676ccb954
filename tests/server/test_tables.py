"""PredictTable as a client in another language would meet it."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from poissa.client.arrow import encode
from poissa.errors import PoissaError
from poissa.server.tables import _observed_days, read_arrow
from poissa.v1 import absence_pb2 as pb
from tests.server.harness import eventually, refused


def send(server, *messages, **fields):
    requests = [pb.PredictTableRequest(arrow_ipc=message, **fields) for message in messages]
    return list(server.stub.PredictTable(iter(requests)))


def compressed(table):
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_any_plain_arrow_types_are_read(server, model, cohort):
    typed = cohort.astype({"sex": "category", "age": "Int16", "work_stress": "float32"})
    typed["smoking"] = typed["smoking"].map({"yes": True, "no": False}).astype("boolean")
    (reply,) = send(server, encode(pa.Table.from_pandas(typed)))
    found = pa.ipc.open_stream(reply.arrow_ipc).read_all()
    np.testing.assert_allclose(found["mean_days"], model.predict(cohort)["mean_days"])


def test_typed_columns_follow_the_rules_for_files(server, model, cohort):
    columns = pa.Table.from_pandas(cohort[:50], preserve_index=False).to_pydict()
    sex = pa.array([None, *columns["sex"][1:]]).dictionary_encode(null_encoding="encode")
    typed = columns | {
        "sex": sex,
        "age": pa.array(columns["age"]).cast(pa.decimal128(25, 2)),
        "smoking": pa.array(columns["smoking"], pa.string_view()),
        "answered": pa.array([date(9999, 12, 31)] * 50),
        "took": pa.array([timedelta(minutes=5)] * 50),
    }
    (reply,) = send(server, encode(pa.table(typed)))
    expected = model.predict(cohort[:50].assign(sex=sex.to_pylist()))["mean_days"]
    np.testing.assert_allclose(
        pa.ipc.open_stream(reply.arrow_ipc).read_all()["mean_days"], expected
    )


def test_views_of_one_long_text_are_refused_before_they_are_copied():
    views = pa.array(["x" * 10_000], pa.string_view())
    _, view, text = views.buffers()
    buffers = [None, pa.py_buffer(view.to_pybytes()[:16] * 60_000), text]
    many = pa.Array.from_buffers(pa.string_view(), 60_000, buffers)
    with pytest.raises(PoissaError, match="256 MiB"):
        read_arrow(encode(pa.table({"sex": many})))


def test_a_table_keeps_the_version_that_it_began_with(server, model, cohort):
    request = pb.PredictTableRequest(arrow_ipc=encode(pa.Table.from_pandas(cohort[:5])))

    def requests():
        yield request
        eventually(lambda: server.counts().get(("records", "PredictTable", "answered")))
        server.swap(2, model)
        yield request

    assert [reply.model_version for reply in server.stub.PredictTable(requests())] == [1, 1]


@pytest.mark.parametrize(
    ("message", "code", "words"),
    [
        (b"", "INVALID_ARGUMENT", "not a valid Arrow"),
        (b"age,sex\n45,female\n", "INVALID_ARGUMENT", "not a valid Arrow"),
        (compressed(pa.table({"age": [1.0]})), "INVALID_ARGUMENT", "uncompressed"),
        (
            compressed(pa.table({"sex": pa.array(["a"]).dictionary_encode()})),
            "INVALID_ARGUMENT",
            "uncompressed",
        ),
        (encode(pa.table({"age": [[1]]})), "INVALID_ARGUMENT", "column 1: send numbers"),
        (encode(pa.table({"age": [1]})), "INVALID_ARGUMENT", "lacks columns"),
        (encode(pa.table({"age": pa.nulls(10**6)})), "RESOURCE_EXHAUSTED", "65,536 rows"),
        (encode(pa.table({str(n): [] for n in range(2001)})), "RESOURCE_EXHAUSTED", "columns"),
    ],
    ids=range(8),
)
def test_unusable_messages_are_refused_in_plain_words(server, message, code, words):
    with refused(code, match=words):
        send(server, message)


@pytest.mark.parametrize("days", [[1.0], [1, -1], [1, np.inf]])
def test_unusable_observed_days_are_refused(server, cohort, days):
    with refused("INVALID_ARGUMENT", match="observed_days"):
        send(server, encode(pa.Table.from_pandas(cohort[:2])), observed_days=days)


def test_observed_part_days_are_rounded_as_in_training():
    assert _observed_days([0.4, 0.5, 2.5], 3).tolist() == [0, 1, 3]


def test_damaged_messages_are_read_or_refused(cohort):
    table = pa.Table.from_pandas(cohort.iloc[:5, :5].astype({"sex": "category"}))
    message, rng = encode(table.replace_schema_metadata()), np.random.default_rng(0)
    refusals = 0
    for _ in range(500):
        damaged = bytearray(message)
        damaged[rng.integers(len(message))] = rng.integers(256)
        try:
            read_arrow(bytes(damaged))
        except PoissaError:
            refusals += 1
    assert 50 < refusals < 500
