"""Real workers on loopback, run on a background event loop of the test process."""

import asyncio
import json
import threading
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager
from functools import cache

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_status import rpc_status
from prometheus_client.parser import text_string_to_metric_families

from poissa.client import make_record
from poissa.registry import DEFAULT_NAME
from poissa.server import Settings
from poissa.server.metrics import DEFINITIONS
from poissa.server.worker import Worker
from poissa.v1 import absence_pb2 as pb
from poissa.v1.absence_pb2_grpc import AbsenceServiceStub

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SERVING = health_pb2.HealthCheckResponse.SERVING
NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def on_loop(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


class Running:
    """`registered` stands in for the supervisor: it maps (name, version) to a model to pin."""

    def __init__(self, model, settings):
        self.registered, self.asked_for, self.supplies = {}, [], True

        async def start():
            self.worker = Worker(settings, self._ask_for)
            for name in settings.names if model else ():
                await self.worker.swap(name, 1, model)
            return await self.worker.listen("127.0.0.1:0")

        self.address = f"127.0.0.1:{on_loop(start()).result()}"
        self.channel = grpc.insecure_channel(self.address)
        self.stub = AbsenceServiceStub(self.channel)
        self._audit_log, self._drained = settings.audit_log, None

    def swap(self, version, model, name=DEFAULT_NAME):
        on_loop(self.worker.swap(name, version, model)).result()

    def _ask_for(self, *key):
        self.asked_for.append(key)
        catalogue, later = self.worker.catalogue, asyncio.get_running_loop().call_soon
        if self.supplies and key in self.registered:
            later(catalogue.add_pinned, *key, self.registered[key], 1000)
        elif self.supplies:
            later(catalogue.refuse_pinned, *key, "not registered")

    def drain(self):
        self._drained = self._drained or on_loop(self.worker.drain())
        return self._drained

    def counts(self, name=DEFAULT_NAME):
        """Of one model, or of none, with the model's name taken out of each key."""
        counts = Counter()
        for key, count in self.worker.tally.snapshot(self.worker.catalogue.current_versions()):
            if DEFINITIONS[key[0]].labels[:1] != ("model",):
                counts[key] += count
            elif key[1] in (name, ""):
                counts[key[0], *key[2:]] += count
        return dict(counts)

    def gauge(self, name):
        return dict(self.worker.gauges())[name,]

    def audit(self):
        return [json.loads(line) for line in self._audit_log.read_text().splitlines()]


@contextmanager
def worker(model, folder, model_uris=None, **settings):
    running = Running(model, Settings(model=model_uris, audit_log=folder / "audit.log", **settings))
    try:
        yield running
    finally:
        running.channel.close()
        running.drain().result(30)


class Assigned(list):
    """Stands in for the workers, and lists each change of the current version."""

    def assign(self, assign):
        if assign.role == "current" and (assign.file or (self and self[-1])):
            self.append(assign.file)

    def other_versions(self, name):
        return set()


def gauge(follower, name):
    return dict(follower.samples(set()))[name, DEFAULT_NAME]


def scrape(address, name, **labels):
    """The sum of the samples of poissa_NAME that have these labels."""
    with DIRECT.open(f"http://{address}/metrics", timeout=20) as reply:
        families = list(text_string_to_metric_families(reply.read().decode()))
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"poissa_{name}" and labels.items() <= sample.labels.items()
    )


def health(channel):
    request = health_pb2.HealthCheckRequest()
    return health_pb2_grpc.HealthStub(channel).Check(request, timeout=20).status


def answers_of(frame):
    return frame.drop(columns=["employee_id", "absence_days"]).to_dict("records")


def records_of(frame):
    records = [make_record(answers) for answers in answers_of(frame)]
    for record, name in zip(records, frame["employee_id"], strict=True):
        record.id = name
    return records


def singles(records, **options):
    return [pb.PredictStreamRequest(records=[r], options=pb.Options(**options)) for r in records]


@contextmanager
def refused(code, reason=None, match=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code().name == code, caught.value.details()
    assert match in caught.value.details()
    if reason:
        info = error_details_pb2.ErrorInfo()
        rpc_status.from_call(caught.value).details[0].Unpack(info)
        assert info.reason == reason


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
