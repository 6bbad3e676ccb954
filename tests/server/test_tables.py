"""PredictTable as a client in another language would meet it."""

import numpy as np
import pyarrow as pa
import pytest

from poissa.client.arrow import encode
from poissa.errors import PoissaError
from poissa.server.tables import read_arrow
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


@pytest.mark.parametrize("days", [[1.0], [1, -1], [1, 0.5], [1, np.inf]])
def test_unusable_observed_days_are_refused(server, cohort, days):
    with refused("INVALID_ARGUMENT", match="observed_days"):
        send(server, encode(pa.Table.from_pandas(cohort[:2])), observed_days=days)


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
