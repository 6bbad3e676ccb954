"""PredictTable as a client in another language would meet it."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.arrow_messages import OVERSIZED, compressed, dictionary_deltas
from poissa.client.arrow import MAX_MESSAGE_BYTES, encode
from poissa.errors import PoissaError
from poissa.server import tables
from poissa.server.tables import _observed_days, read_arrow
from poissa.v1 import absence_pb2 as pb
from tests.server.harness import eventually, refused

_COUNTING_POOL = pa.proxy_memory_pool(pa.default_memory_pool())  # must outlive its buffers


def send(server, *messages, **fields):
    requests = [pb.PredictTableRequest(arrow_ipc=message, **fields) for message in messages]
    return list(server.stub.PredictTable(iter(requests)))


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
        "bmi": pa.array([np.nan, 0.0, -0.0, *columns["bmi"][3:]]).dictionary_encode(),
        "smoking": pa.array(columns["smoking"], pa.string_view()),
        "answered": pa.array([date(9999, 12, 31)] * 50),
        "took": pa.array([timedelta(minutes=5)] * 50),
    }
    (reply,) = send(server, encode(pa.table(typed)))
    expected = model.predict(cohort[:50].assign(sex=sex.to_pylist(), bmi=typed["bmi"].to_pylist()))[
        "mean_days"
    ]
    np.testing.assert_allclose(
        pa.ipc.open_stream(reply.arrow_ipc).read_all()["mean_days"], expected
    )


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_small_message_for_a_huge_table_is_refused_before_it_is_decoded(name):
    message = OVERSIZED[name]()
    assert len(message) < MAX_MESSAGE_BYTES
    usual = pa.default_memory_pool()
    pa.set_memory_pool(_COUNTING_POOL)
    try:
        with pytest.raises(PoissaError, match=r"64 MiB|uncompressed|not a valid|send numbers"):
            read_arrow(message)
    finally:
        pa.set_memory_pool(usual)
    assert _COUNTING_POOL.max_memory() < MAX_MESSAGE_BYTES


def test_batches_with_dictionary_deltas_and_the_old_framing_are_read():
    for legacy in (False, True):
        frame = read_arrow(dictionary_deltas(20, 1, use_legacy_format=legacy))
        assert frame["unused"].tolist() == ["x"] + [str(n) for n in range(1, 20)]


def test_a_full_message_of_long_labels_is_read():
    labels = pa.DictionaryArray.from_arrays(np.zeros(65_536, np.int8), ["x" * 100])
    assert read_arrow(encode(pa.table({str(n): labels for n in range(61)}))).shape == (65_536, 61)


@pytest.mark.parametrize("options", [{"pmf": True}, {"effects": True}, {}])
def test_replies_are_small_and_blocks_keep_each_rows_outcome(
    server, model, cohort, options, monkeypatch
):
    monkeypatch.setattr(tables, "_SLICE_BYTES", 50_000)
    monkeypatch.setattr(tables, "_BLOCK_ANSWERS", 150 * len(model.questionnaire.inputs))
    frame = cohort.copy()
    frame.iloc[100:300, 2] = -np.inf  # refused rows' notes take room too
    frame.iloc[300:350, 5:] = None
    days = frame["absence_days"]
    message = encode(pa.Table.from_pandas(frame))
    replies = send(server, message, options=pb.Options(**options), observed_days=days)
    parts = [pa.ipc.open_stream(reply.arrow_ipc).read_all() for reply in replies]
    assert max(part.nbytes for part in parts) < 55_000
    np.testing.assert_allclose(
        pa.concat_tables(parts)["mean_days"], model.predict(frame)["mean_days"]
    )
    counts = server.counts().items()
    (total,) = (n for key, n in counts if key[0] == "observed_outcome" and "days" in key)
    assert total == days.drop(range(100, 300)).sum()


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
