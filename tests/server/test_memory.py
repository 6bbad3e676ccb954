"""The memory budget, scaled down. `benchmarks.serving_memory` has the peaks."""

import gc
import gzip
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path

import grpc
import psutil
import pyarrow as pa
import pytest

from poissa.client.arrow import encode
from poissa.model import Request
from poissa.model.families.table import PmfTable
from poissa.server import budget
from poissa.server.budget import Budget, Room, parsed_bytes
from poissa.server.fetched_version import FetchedVersion
from poissa.server.refusal import Refusal
from poissa.v1 import absence_pb2 as pb
from poissa.v1.absence_pb2_grpc import AbsenceServiceStub
from tests.server.harness import eventually, refused

MB = 10**6
STORED = Path(__file__).parents[1] / "model" / "stored"
HEAVY, OTHER = ([("authorization", f"Bearer {name}-0123456789abcdef")] for name in "ab")


@pytest.fixture
def tight(start, tmp_path, monkeypatch):
    """Starts a worker with two callers, whose streams share so many megabytes."""

    def begin(megabytes, wait=0.05):
        monkeypatch.setattr(budget, "BUDGET_BYTES", (megabytes + 10) * MB)
        monkeypatch.setattr(budget, "_UNARY_BYTES", 10 * MB)
        monkeypatch.setattr(budget, "_WAIT_SECONDS", wait)
        (callers := tmp_path / "callers.toml").write_text(
            "".join(
                f'[[caller]]\nname = "{n}"\nscope = "individual"\ntoken = "{n}-0123456789abcdef"\n'
                for n in "ab"
            )
        )
        return start(callers=callers)

    return begin


@pytest.fixture
def slow_reader():
    """Gives a stub whose window stays small, so that replies which are not read stall at once."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    with ExitStack() as stack:
        yield lambda server: AbsenceServiceStub(
            stack.enter_context(grpc.insecure_channel(server.address, options))
        )


def table(frame, **options):
    message = encode(pa.Table.from_pandas(frame))
    return pb.PredictTableRequest(arrow_ipc=message, options=pb.Options(**options))


@pytest.mark.parametrize("method", ["PredictTable", "PredictStream"])
def test_stalled_streams_are_limited_and_keep_no_one_out(
    tight, slow_reader, cohort, records, method
):
    server, calls = tight(100), []
    request = table(cohort, pmf=True)
    if method == "PredictStream":
        request = pb.PredictStreamRequest(records=records, options=pb.Options(pmf=True))
    stream = getattr(slow_reader(server), method)
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_STREAMS", "memory"):
        for _ in range(20):
            calls.append(stream(repeat(request), metadata=HEAVY))
            next(calls[-1])
    assert 2 < len(calls) < 16
    for caller in (HEAVY, OTHER):
        assert server.stub.Predict(pb.PredictRequest(records=records[:1]), metadata=caller).results
    assert list(getattr(server.stub, method)(iter([request]), metadata=OTHER))
    for call in calls:
        call.cancel()
    eventually(lambda: server.gauge("held_bytes") == 0)


def test_busy_streams_wait_their_turn_for_memory(tight, records):
    server, request = tight(25, wait=30), pb.PredictStreamRequest(records=records[:150])
    assert 4 * parsed_bytes(request.ByteSize()) > 17 * MB  # the caller's share

    def replies(_):
        return len(list(server.stub.PredictStream(repeat(request, 3), metadata=HEAVY)))

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(replies, range(6))) == [3] * 6


def test_predict_is_charged_for_its_reply(tight, held):
    server, request = tight(25), pb.PredictRequest(records=[{}] * 990, options={"pmf": True})
    first = server.stub.Predict.future(request, metadata=HEAVY)
    eventually(lambda: held.sizes)
    with refused("RESOURCE_EXHAUSTED", "QUEUE_FULL", "memory"):
        server.stub.Predict(pb.PredictRequest(records=[{"id": "x" * 90_000}]), metadata=HEAVY)
    held.go.set()
    assert first.result().ByteSize() > 2.8 * MB
    eventually(lambda: server.gauge("held_bytes") == 0)


def test_a_unary_request_has_its_room_before_it_is_read(tight):
    server, go = tight(45), threading.Event()

    def late():
        go.wait(30)
        yield b""

    method = server.channel.stream_unary("/poissa.v1.AbsenceService/Predict")
    calls = [method.future(late(), metadata=HEAVY) for _ in range(4)]
    eventually(lambda: server.gauge("held_bytes") > 32 * MB)
    with refused("RESOURCE_EXHAUSTED", "QUEUE_FULL", "memory"):
        method(late(), metadata=HEAVY, timeout=10)
    with refused("UNAUTHENTICATED"):
        method(late(), timeout=10)
    with refused("INVALID_ARGUMENT", "BAD_REQUEST", "no request"):
        method(iter([]), metadata=OTHER)
    go.set()
    assert {call.code().name for call in calls} == {"OK"}


def test_a_group_is_charged_for_its_members_however_small_its_message(tight, cohort):
    server = tight(10)
    blank = {name: pa.nulls(10_000) for name in cohort.columns[2:]}
    request = pb.ForecastGroupRequest(arrow_ipc=encode(pa.table(blank)))
    assert request.ByteSize() < 50_000
    with refused("RESOURCE_EXHAUSTED", "QUEUE_FULL", "memory"):
        server.stub.ForecastGroup(request, metadata=HEAVY)


@pytest.mark.parametrize(
    ("kind", "part"),
    [
        (pb.PredictTableRequest, {"histories": [{}]}),
        (pb.PredictTableRequest, {"histories": [{"spells": [{}] * 100}]}),
        (pb.PredictRequest, {"records": [{"answers": {"": None}}]}),
    ],
)
def test_the_charge_covers_what_parsing_takes(kind, part):
    unit = kind(**part).SerializeToString()
    message, memory = unit * (600_000 // len(unit)), psutil.Process().memory_info
    before = memory().rss
    request = kind.FromString(message)
    assert memory().rss - before < parsed_bytes(len(message), request)


def test_a_message_of_nothing_but_empty_histories_is_refused(server):
    request = pb.PredictTableRequest.FromString(b"\x22\x00" * 400_001)
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_RECORDS", "400,000"):
        list(server.stub.PredictTable(iter([request])))


def test_however_many_callers_take_all_they_can_unary_calls_have_room():
    shared = Budget()
    for caller in "abcdefgh":
        while Room(shared, caller, streams=True).try_take(MB):
            pass
    # Each gets two thirds of what the last one left.
    assert [shared.used[caller] // MB for caller in "abcd"] == [133, 44, 15, 5]
    Room(shared, "z", streams=False).take(25 * MB)
    with pytest.raises(Refusal):
        Room(shared, "z", streams=False).take(5 * MB)


@pytest.mark.parametrize("name", ["hurdle-negbin_linear", "negbin_linear", "three-part_linear"])
def test_an_unloaded_model_frees_its_tables_at_once(name, monkeypatch):
    tables, make = weakref.WeakSet(), PmfTable.__init__
    monkeypatch.setattr(PmfTable, "__init__", lambda t, *given: tables.add(t) or make(t, *given))
    text = gzip.decompress((STORED / f"{name}.json.gz").read_bytes()).decode()
    gc.disable()
    try:
        model = FetchedVersion(name="a", version=1, model_file=text).load()
        model.forecast(model.reader.read_records([[]]), Request(effects=True))
        assert tables
        del model
        assert not tables
    finally:
        gc.enable()
