"""Batching, order, back-pressure, limits, cancellation and draining."""

import queue
import threading
import time
from itertools import repeat

import grpc
import pytest

from poissa.client import make_record
from poissa.model import Model
from poissa.v1 import absence_pb2 as pb
from tests.server.harness import SERVING, eventually, health, refused, singles


class OpenStream:
    def __init__(self, server):
        self.outbox = queue.SimpleQueue()
        self.replies = server.stub.PredictStream(iter(self.outbox.get, None), timeout=60)

    def ask(self, record):
        self.outbox.put(singles([record])[0])
        return next(self.replies)


def submit(server, records, **settings):
    return server.stub.Predict.future(pb.PredictRequest(records=records), **settings)


def test_a_stream_answers_in_order_whatever_each_message_asks(server, records):
    requests = singles(records[:100]) + singles(records[100:150], pmf=True)
    requests[20:20] = [pb.PredictStreamRequest(), pb.PredictStreamRequest(records=records)]
    replies = list(server.stub.PredictStream(iter(requests)))
    for request, reply in zip(requests, replies, strict=True):
        assert [r.id for r in reply.results] == [r.id for r in request.records]
        assert all(bool(r.forecast.pmf) == request.options.pmf for r in reply.results)


def test_a_bad_message_ends_a_stream_after_the_earlier_replies(server, records):
    requests = [*singles(records[:30]), *singles(records[:1], quantiles=[2])]
    answered = []
    with refused("INVALID_ARGUMENT"):
        answered.extend(server.stub.PredictStream(iter(requests)))
    assert len(answered) == 30


def test_an_open_stream_moves_to_a_new_version(server, model, records):
    stream = OpenStream(server)
    assert stream.ask(records[0]).model_version == 1
    server.swap(2, model)
    assert stream.ask(records[0]).model_version == 2
    stream.outbox.put(None)
    assert not list(stream.replies)
    assert server.audit()[-1]["model_versions"] == [1, 2]


def test_waiting_records_are_scored_together(server, records, held):
    calls = [submit(server, [records[0]])]
    eventually(lambda: held.sizes)
    calls += [submit(server, [record]) for record in records[1:21]]
    eventually(lambda: server.gauge("queued_records") == 21)
    held.go.set()
    assert [call.result().results[0].id for call in calls] == [r.id for r in records[:21]]
    assert held.sizes == [1, 20]


def test_one_callers_fault_does_not_fail_its_batch(server, records, held, monkeypatch):
    forecast = Model.forecast

    def fragile(self, answers, request):
        if (answers.codes[:, 0] == 33.25).any():
            raise ArithmeticError
        return forecast(self, answers, request)

    monkeypatch.setattr(Model, "forecast", fragile)
    first = submit(server, records[:1])
    eventually(lambda: held.sizes)
    good, bad = submit(server, records[:1]), submit(server, [make_record({"age": 33.25})])
    eventually(lambda: server.gauge("queued_records") == 3)
    held.go.set()
    assert good.result() == first.result()
    assert bad.code() == grpc.StatusCode.INTERNAL


def test_a_full_queue_refuses_while_health_answers(start, records, held):
    server = start(max_queued_records=10)
    accepted = submit(server, records[:8])
    eventually(lambda: held.sizes)
    with refused("RESOURCE_EXHAUSTED", "QUEUE_FULL"):
        submit(server, records[:3]).result()
    assert health(server.channel) == SERVING
    held.go.set()
    assert len(accepted.result().results) == 8
    eventually(lambda: server.gauge("queued_records") == 0)


def test_cancelled_and_late_calls_are_not_scored(server, records, held):
    begun = submit(server, records)
    eventually(lambda: held.sizes)
    late = submit(server, records[:5], timeout=0.5)
    assert late.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    begun.cancel()
    eventually(lambda: server.gauge("queued_records") == 0)
    held.go.set()
    submit(server, records[:1]).result()
    assert held.sizes == [128, 1]
    assert server.counts()["calls", "Predict", "DEADLINE_EXCEEDED"] == 1
    assert server.counts()["calls", "Predict", "CANCELLED"] == 1


def test_idle_streams_are_limited_and_starve_no_one(start, records):
    server = start(max_streams=20)
    streams = [OpenStream(server) for _ in range(20)]
    eventually(lambda: server.gauge("open_streams") == 20)
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_STREAMS"):
        list(server.stub.PredictStream(iter([])))
    assert health(server.channel) == SERVING
    assert submit(server, records[:1]).result().results
    for stream in streams:
        stream.replies.cancel()
        stream.outbox.put(None)
    eventually(lambda: server.gauge("open_streams") == 0)


def test_a_caller_who_does_not_read_is_not_read_from(server, records):
    request = singles([pb.Record(id="x" * 200_000)])[0]
    replies = server.stub.PredictStream(repeat(request, 2000))
    answered = [-1, 0]
    while answered[-1] != answered[-2] or not answered[-1]:
        time.sleep(0.3)
        answered.append(server.counts().get(("records", "PredictStream", "answered"), 0))
    assert answered[-1] < 1000
    assert submit(server, records[:1]).result().results
    replies.cancel()
    eventually(lambda: server.gauge("open_streams") == 0)


def test_a_drain_answers_all_that_was_taken(server, records, held):
    idle, busy = OpenStream(server), OpenStream(server)
    busy.outbox.put(pb.PredictStreamRequest(records=records[:200]))
    eventually(lambda: held.sizes and server.gauge("open_streams") == 2)
    waiting = submit(server, records[:3])
    eventually(lambda: server.gauge("queued_records") == 3)
    drained = server.drain()
    with refused("UNAVAILABLE", "SHUTTING_DOWN"):
        next(idle.replies)
    with pytest.raises(grpc.RpcError):
        submit(server, records[:1]).result()
    held.go.set()
    assert len(waiting.result().results) == 3
    assert len(next(busy.replies).results) == 200
    with refused("UNAVAILABLE", "SHUTTING_DOWN"):
        next(busy.replies)
    drained.result(10)
    idle.outbox.put(None)
    busy.outbox.put(None)


def test_a_quiet_worker_gives_the_same_replies_without_its_thread(server, records, monkeypatch):
    threads, forecast = [], Model.forecast

    def noting_forecast(*arguments):
        threads.append(threading.current_thread().name.startswith("records"))
        return forecast(*arguments)

    monkeypatch.setattr(Model, "forecast", noting_forecast)
    request = pb.PredictRequest(records=[records[0], make_record({"age": "x"})])
    replies = []
    for _ in range(20):
        replies.append(server.stub.Predict(request))
        eventually(lambda: not server.gauge("queued_records"))
    assert (threads[0], threads[-1]) == (True, False)
    assert replies[0] == replies[-1]
    assert server.counts()["records", "Predict", "refused"] == 20


def test_a_model_whose_batches_turn_slow_goes_back_to_the_thread(server, records, monkeypatch):
    threads, forecast = [], Model.forecast

    def slowing_forecast(*arguments):
        threads.append(threading.current_thread().name.startswith("records"))
        end = time.thread_time() + 0.04 * (len(threads) == 20)
        while time.thread_time() < end:
            pass
        return forecast(*arguments)

    submit(server, records[:1]).result()  # the first fills the model's tables
    monkeypatch.setattr(Model, "forecast", slowing_forecast)
    for _ in range(21):
        submit(server, records[:1]).result()
    assert threads[-3:] == [False, False, True]
