"""Targets, retries and resumed streams, against real workers."""

import queue
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import grpc
import numpy as np
import pytest

from poissa.client import Client, ServerError
from poissa.client.arrow import answers_to_arrow, encode
from poissa.client.connection import _read_target
from poissa.errors import InputError
from poissa.server import tables
from poissa.v1 import absence_pb2 as pb
from tests.server.conftest import held  # noqa: F401
from tests.server.harness import answers_of, eventually, worker


class Relay:
    """A load balancer on loopback, whose connections can be cut."""

    def __init__(self, server):
        self.server, self.cut_after_bytes, self._open = server, np.inf, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.cut_after_bytes, ends, self._open = np.inf, self._open, []
        for end in ends:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._open.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                far = socket.create_connection(self.server.address.split(":"))
                self._open += [near, far]
                for ends in ((near, far, 0), (far, near, 1)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, is_reply):
        with suppress(OSError):
            while data := source.recv(4096):
                sink.sendall(data)
                self.cut_after_bytes -= is_reply * len(data)
                if is_reply and self.cut_after_bytes < 0:
                    self.cut()
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def start(model, tmp_path, monkeypatch):
    monkeypatch.setattr("poissa.client.connection.FIRST_WAIT_SECONDS", 0.05)
    with ExitStack() as stack:
        yield lambda model=model, **settings: stack.enter_context(
            worker(model, tmp_path, **settings)
        )


@pytest.fixture
def relay(start):
    relay = Relay(start())
    yield relay
    relay.close()


def total(server, name, *labels):
    counts = server.counts().items()
    return sum(n for key, n in counts if key[0] == name and set(labels) <= set(key))


@pytest.mark.parametrize(
    ("target", "is_local"),
    [
        ("dns:///localhost:1", True),
        ("dns:[::1]:1", True),
        ("ipv4:127.0.0.1:1,127.0.0.2:1", True),
        ("ipv6:[::1]:1", True),
        ("unix:///run/poissa", True),
        ("dns:///poissa.invalid:1", False),
        ("dns://names.invalid/localhost:1", False),
        ("dns://localhost/poissa.invalid:1", False),
        ("ipv4:127.0.0.1:1,192.0.2.1:1", False),
        ("localhost.invalid:1", False),
    ],
)
def test_only_a_target_wholly_on_this_machine_goes_without_tls(target, is_local):
    assert _read_target(target)[0] == is_local


@pytest.mark.parametrize(
    "target", ["dns:///a", "dns:1", "unix:1", "xds:///a:1", "dns:///a:1?localhost:1", "ipv4:"]
)
def test_other_targets_are_refused(target):
    with pytest.raises(InputError, match="HOST:PORT"):
        _read_target(target)


def test_calls_take_turns_among_a_targets_servers(start):
    servers = start(), start()
    with Client(f"dns:///{servers[0].address}") as client:
        assert client.get_model().model_version == 1
    with Client(f"ipv4:{servers[0].address},{servers[1].address}") as client:
        eventually(
            lambda: client.get_model() and min(total(s, "calls", "GetModel") for s in servers) > 3,
            5,
        )


def test_a_call_outlasts_a_passing_refusal(start, model):
    server = start(None)
    with Client(server.address) as client, ThreadPoolExecutor(1) as thread:
        reply = thread.submit(client.get_model)
        eventually(lambda: total(server, "calls", "UNAVAILABLE"))
        server.swap(1, model)
        assert reply.result().model_version == 1


def test_a_call_outlasts_a_broken_connection(relay, cohort, held):  # noqa: F811
    with Client(relay.address) as client, ThreadPoolExecutor(1) as thread:
        # A table that is held up keeps MatchColumns waiting at the worker.
        request = pb.PredictTableRequest(arrow_ipc=encode(answers_to_arrow(cohort[:1])))
        table = relay.server.stub.PredictTable(iter([request]))
        eventually(lambda: held.sizes)
        group = thread.submit(client.predict_group, cohort[:20])
        eventually(lambda: relay.server.gauge("queued_records"))
        relay.cut()
        eventually(lambda: total(relay.server, "calls", "MatchColumns", "CANCELLED"))
        held.go.set()
        assert group.result().members == 20
        assert list(table)


def test_a_stream_goes_on_at_another_server_while_its_source_waits(relay, start, model, cohort):
    people, source = answers_of(cohort[:200]), queue.SimpleQueue()
    with Client(relay.address) as client:
        outcomes = client.stream(iter(source.get, None), pmf=True)
        relay.cut_after_bytes = 100_000
        for person in people[:100]:
            source.put(person)
        found = [next(outcomes) for _ in range(100)]
        assert relay.cut_after_bytes == np.inf
        first, relay.server = relay.server, start()
        first.drain().result()
        for person in (*people[100:], None):
            source.put(person)
        found += outcomes
    assert total(relay.server, "records", "answered") == 100
    expected = model.predict(cohort[:200])["mean_days"]
    np.testing.assert_allclose([outcome.forecast.mean_days for outcome in found], expected)


def test_a_table_goes_on_from_its_last_reply(relay, model, cohort, monkeypatch):
    monkeypatch.setattr(tables, "_SLICE_BYTES", 100_000)
    relay.cut_after_bytes = 600_000
    with Client(relay.address) as client:
        table = client.predict(cohort, pmf=True)
    assert relay.cut_after_bytes == np.inf
    np.testing.assert_allclose(table["mean_days"], model.predict(cohort)["mean_days"])


def test_outcomes_that_may_have_been_counted_are_not_sent_again(relay, cohort):
    relay.cut_after_bytes = 100_000
    with Client(relay.address) as client, pytest.raises(ServerError, match="first 0 rows"):
        client.predict(cohort[:100], pmf=True, observed_days=cohort["absence_days"][:100])
    assert total(relay.server, "observed_records") == 100


def test_outcomes_that_were_refused_are_sent_again(start, cohort):
    server, idle = start(max_streams=1), queue.SimpleQueue()
    other = server.stub.PredictStream(iter(idle.get, None))
    eventually(lambda: server.gauge("open_streams"))
    with Client(server.address) as client, ThreadPoolExecutor(1) as thread:
        table = thread.submit(client.predict, cohort, observed_days=cohort["absence_days"])
        eventually(lambda: total(server, "calls", "RESOURCE_EXHAUSTED"))
        idle.put(None)
        assert not list(other)
        assert len(table.result()) == total(server, "observed_records") == len(cohort)


@pytest.mark.parametrize(("model_name", "version"), [("other", None), (None, 2)])
def test_a_server_that_ignores_the_model_or_version_is_not_believed(model_name, version):
    """As one of release 0.1.0 does."""
    reply = pb.GetModelResponse(model_name="served", model_version=1).SerializeToString()
    handler = grpc.unary_unary_rpc_method_handler(lambda *_: reply)
    server = grpc.server(ThreadPoolExecutor(1))
    server.add_registered_method_handlers("poissa.v1.AbsenceService", {"GetModel": handler})
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with (
        Client(f"127.0.0.1:{port}", model=model_name) as client,
        pytest.raises(ServerError, match="upgrade it"),
    ):
        client.get_model(version=version)
    server.stop(None)
