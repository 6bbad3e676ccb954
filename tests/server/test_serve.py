"""`poissa serve` as a process, with a real MLflow store."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager
from copy import copy as shallow_copy
from itertools import cycle
from pathlib import Path

import grpc
import psutil
import pytest

from poissa.client import Client, make_record
from poissa.errors import InputError, PoissaError
from poissa.registry import DEFAULT_NAME, DEFAULT_URI, Registry
from poissa.server import Server, Settings, supervisor
from poissa.server.follower import Follower
from poissa.server.metrics import DEFINITIONS
from poissa.training import fit
from poissa.v1 import absence_pb2 as pb
from poissa.v1.absence_pb2_grpc import AbsenceServiceStub
from tests.server.harness import (
    DIRECT,
    NOT_SERVING,
    Assigned,
    eventually,
    gauge,
    health,
    refused,
    scrape,
    singles,
)


class Store:
    """Versions 1 and 2 are good and differ; version 3's file is damaged."""

    def __init__(self, folder, models):
        self.uri, self.models = f"sqlite:///{folder}/mlflow.db", models
        for model in models.values():
            Registry(self.uri).register(model)
        damaged = Registry(self.uri).register(models[1])
        (file,) = folder.glob(f"**/{damaged.run_id}/**/model.json")
        file.write_bytes(file.read_bytes()[:500])

    @property
    def client(self):
        from mlflow import MlflowClient

        return MlflowClient(self.uri, self.uri)

    def point_at(self, version):
        self.client.set_registered_model_alias(DEFAULT_NAME, "champion", str(version))


@pytest.fixture(scope="module")
def store(tmp_path_factory, model, cohort):
    other = fit(cohort, response="absence_days", id="employee_id", model="negbin/linear")
    return Store(tmp_path_factory.mktemp("store"), {1: model, 2: other})


class Serving:
    def __init__(self, process, log):
        self.process, self.log = process, log
        pattern = r"gRPC on (\S+), metrics on (\S+)/metrics"
        eventually(lambda: re.search(pattern, log.read_text()) or process.poll() is not None)
        self.address, self.http = re.search(pattern, log.read_text()).groups()

    def get(self, path):
        with DIRECT.open(self.http + path, timeout=20) as reply:
            return reply.read().decode()

    def metric(self, name):
        return scrape(self.http.removeprefix("http://"), name)

    def channel(self):
        return grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])

    def workers(self):
        return psutil.Process(self.process.pid).children()


@contextmanager
def serving(store, folder, workers=1):
    store.point_at(1)
    command = [Path(sys.executable).with_name("poissa"), "serve", "--poll-seconds", "0.1"]
    command += ["--port", "0", "--metrics-port", "0", "--workers", str(workers)]
    env = os.environ | {"MLFLOW_TRACKING_URI": store.uri}
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            server = Serving(process, folder / "log")
            eventually(
                lambda: server.metric("model_version") and server.metric("workers") == workers
            )
            eventually(lambda: not server.metric("model_stale"))
            yield server
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def pair(store, tmp_path_factory):
    with serving(store, tmp_path_factory.mktemp("pair"), workers=2) as server:
        yield server


def test_metrics_are_summed_over_workers_in_whole_blocks(pair, records):
    before, seen = pair.metric("records_total"), set()
    for _ in range(24):
        with pair.channel() as channel:
            AbsenceServiceStub(channel).Predict(pb.PredictRequest(records=records[:7]))
        seen.add(pair.metric("monitored_records_total"))
    assert pair.metric("records_total") == before + 24 * 7
    assert len(seen) > 1
    assert all(count % 50 == 0 for count in seen)
    assert pair.get("/readyz") == pair.get("/healthz") == "OK\n"


def test_a_second_server_cannot_share_the_ports(pair):
    port, metrics_port = (int(address.rpartition(":")[2]) for address in (pair.address, pair.http))
    for ports in ({"port": port, "metrics_port": 0}, {"port": 0, "metrics_port": metrics_port}):
        with pytest.raises(InputError, match="already in use"), Server(Settings(**ports)):
            pass


def test_markers_reach_no_log_metric_or_error(pair, cohort, records):
    marker, number, errors = "MARKER", 987654.25, []
    good = pb.Record(id=marker, answers=make_record({"bmi": number}).answers)
    bad = [{"age": marker}, {"sex": marker}, {marker: marker}, {"sex": number}, {"age": [marker]}]
    with pair.channel() as channel, Client(pair.address) as client:
        request = pb.PredictRequest(records=[good, *map(make_record, bad)] * 20)
        errors += [result.error for result in AbsenceServiceStub(channel).Predict(request).results]
        frame = cohort.assign(employee_id=marker, bmi=number, sex=marker, **{marker: marker})
        errors += client.predict(frame)["error"].tolist()
        with pytest.raises(PoissaError) as caught:
            client.predict_group(frame)
        errors.append(caught.value)
        for method in pb.DESCRIPTOR.services_by_name["AbsenceService"].methods_by_name:
            call = channel.stream_stream(f"/poissa.v1.AbsenceService/{method}")
            table = pb.PredictTableRequest(arrow_ipc=marker.encode())
            for message in (
                marker.encode(),
                table.SerializeToString(),
                request.SerializeToString(),
            ):
                try:
                    list(call(iter([message]), metadata=[("authorization", f"Bearer {marker}")]))
                except grpc.RpcError as error:
                    errors.append(error)
    shown = " ".join(map(str, errors)) + pair.get("/metrics") + pair.log.read_text()
    assert "INVALID_ARGUMENT" in pair.log.read_text()
    assert "INTERNAL" not in shown
    assert marker.lower() not in shown.lower()
    assert "987654.2" not in shown
    assert all(json.loads(line)["time"] for line in pair.log.read_text().splitlines())


def test_no_call_fails_while_the_alias_moves(pair, store, cohort, records):
    expected = {v: model.predict(cohort[:1])["mean_days"][0] for v, model in store.models.items()}
    outcomes, stop = Counter(), threading.Event()

    def call():
        with pair.channel() as channel:
            while not stop.wait(0.005):
                try:
                    reply = AbsenceServiceStub(channel).Predict(
                        pb.PredictRequest(records=records[:1])
                    )
                    mean, version = reply.results[0].forecast.mean_days, reply.model_version
                    outcomes[version if mean == pytest.approx(expected[version]) else "wrong"] += 1
                except grpc.RpcError:
                    outcomes["failed"] += 1

    (thread := threading.Thread(target=call)).start()
    try:
        eventually(lambda: outcomes[1])
        store.point_at(2)
        eventually(lambda: outcomes[2] and not pair.metric("model_stale"))
        store.point_at(3)
        eventually(lambda: pair.metric("model_stale"))
        assert (pair.metric("model_version"), pair.metric("registry_up")) == (2, 1)
        assert 'version="1"' not in pair.get("/metrics")
        so_far = outcomes[2]
        eventually(lambda: outcomes[2] > so_far + 5)
        store.point_at(1)
        eventually(lambda: not pair.metric("model_stale"))
    finally:
        stop.set()
        thread.join()
    assert set(outcomes) == {1, 2}


def test_deleting_the_alias_stops_the_service_until_it_is_set_again(pair, store, records):
    request = pb.PredictRequest(records=records[:1])
    with pair.channel() as channel:
        store.client.delete_registered_model_alias(DEFAULT_NAME, "champion")
        eventually(lambda: health(channel) == NOT_SERVING)
        with refused("UNAVAILABLE", "NO_MODEL"):
            AbsenceServiceStub(channel).Predict(request)
        with pytest.raises(OSError, match="503"):
            pair.get("/readyz")
        assert (pair.metric("model_version"), pair.metric("registry_up")) == (0, 1)
        store.point_at(1)
        eventually(lambda: not pair.metric("model_stale"))
        assert AbsenceServiceStub(channel).Predict(request).model_version == 1


def test_a_dead_worker_is_replaced_and_its_counts_remain(pair, records):
    before, dead = pair.metric("records_total"), pair.workers()[0]
    dead.kill()
    eventually(lambda: pair.metric("worker_restarts_total") == 1 and pair.metric("workers") == 2)
    assert dead not in pair.workers()
    for _ in range(10):
        with pair.channel() as channel:
            AbsenceServiceStub(channel).Predict(pb.PredictRequest(records=records[:1]))
    assert pair.metric("records_total") == before + 10


def test_a_stuck_worker_is_killed_and_replaced(store, tmp_path, records, monkeypatch):
    store.point_at(1)
    monkeypatch.setattr(supervisor, "_CHECK_SECONDS", 0.05)
    settings = Settings(port=0, metrics_port=0, workers=1, cache_dir=tmp_path)
    others = set(psutil.Process().children())
    with Server(settings, Registry(store.uri)) as server:
        assert server.wait_until_serving(60)
        (stuck,) = set(psutil.Process().children()) - others
        stuck.suspend()

        def killed_after_an_hour_of_silence():
            for child in list(server._pool._children):
                if child.process.pid == stuck.pid:
                    child.last_heard -= 3600
            return not stuck.is_running()

        eventually(killed_after_an_hour_of_silence)
        eventually(lambda: set(psutil.Process().children()) - others - {stuck})
        assert server.wait_until_serving(60)
        with grpc.insecure_channel(server.address) as channel:
            reply = AbsenceServiceStub(channel).Predict(pb.PredictRequest(records=records[:1]))
        assert reply.results[0].forecast.mean_days > 0
        with DIRECT.open(f"http://{server.metrics_address}/metrics") as metrics:
            assert b"poissa_worker_restarts_total 1.0" in metrics.read()


def test_after_sigterm_every_accepted_record_has_its_reply(store, tmp_path, records):
    with serving(store, tmp_path) as server, server.channel() as channel:
        workers, ids = server.workers(), []
        with pytest.raises(grpc.RpcError, match="shutting down"):
            for reply in AbsenceServiceStub(channel).PredictStream(cycle(singles(records))):
                ids.append(reply.results[0].id)
                if len(ids) == 300:
                    server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
    assert ids == [record.id for record, _ in zip(cycle(records), ids)]
    entries = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert [e["records"] for e in entries if e.get("status") == "UNAVAILABLE"] == [len(ids)]
    assert not any(worker.is_running() for worker in workers)


def test_a_server_waits_for_its_first_model(tmp_path):
    settings = Settings(port=0, metrics_port=0, cache_dir=tmp_path)
    with (
        Server(settings, Registry(f"sqlite:///{tmp_path}/mlflow.db")) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        with pytest.raises(OSError, match="503"):
            DIRECT.open(f"http://{server.metrics_address}/readyz")
        # Before any worker listens, the port is already held.
        with pytest.raises(InputError, match="already in use"):
            Server(
                Settings(port=int(server.address.rpartition(":")[2]), metrics_port=0)
            ).__enter__()
        grpc.channel_ready_future(channel).result(60)
        assert health(channel) == NOT_SERVING
        assert not server.wait_until_serving(0)


def test_a_restart_serves_from_the_cache_until_the_registry_is_back(store, tmp_path):
    def restart(model=DEFAULT_URI, cache_dir=tmp_path / "cache"):
        follower = Follower(model, Registry(store.uri), cache_dir, files := Assigned())
        follower.poll()
        return follower, files

    store.point_at(2)
    _, (fetched,) = restart()
    database = Path(store.uri.removeprefix("sqlite:///"))
    away = database.rename(tmp_path / "away.db")
    try:
        follower, files = restart()
        assert files == [fetched]
        assert follower.is_stale
        assert gauge(follower, "registry_up") == 0
        assert restart(model="models:/another@champion")[1] == []
        next((tmp_path / "cache").iterdir()).write_text("{")
        assert restart()[1] == []
    finally:
        away.rename(database)
    store.point_at(1)
    follower.poll()
    assert (files[-1].version, follower.is_stale) == (1, False)

    follower, files = restart(cache_dir=database / "not a folder")
    assert (len(files), gauge(follower, "model_cache_error")) == (1, 1)


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("deleted", ["model", "version", "version behind a damaged one"])
def test_a_deleted_model_is_not_served_even_in_a_later_outage(store, tmp_path, deleted, restarted):
    def start():
        return Follower(DEFAULT_URI, Registry(copy.uri), tmp_path / "cache", files)

    store.point_at(1)
    database = Path(shutil.copy(store.uri.removeprefix("sqlite:///"), tmp_path))
    copy, files = shallow_copy(store), Assigned()
    copy.uri = f"sqlite:///{database}"
    (follower := start()).poll()
    if deleted == "model":
        copy.client.delete_registered_model(DEFAULT_NAME)
    else:
        copy.point_at(1 if deleted == "version" else 3)
        copy.client.delete_model_version(DEFAULT_NAME, "1")
    (follower := start() if restarted else follower).poll()
    assert (follower.version, gauge(follower, "registry_up")) == (0, 1)
    database.unlink()
    start().poll()
    assert [file and file.version for file in files] == [1, None]


def test_a_rebuilt_store_is_followed_though_its_version_number_is_the_same(store, tmp_path):
    folder, files = tmp_path / "store", Assigned()
    uri = f"sqlite:///{folder}/mlflow.db"
    follower = Follower(DEFAULT_URI, Registry(uri), tmp_path, files)
    store.point_at(1)
    original = Path(store.uri.removeprefix("sqlite:///"))
    folder.mkdir()
    for renumber in (False, False, True):
        with closing(sqlite3.connect(shutil.copy(original, folder))) as database, database:
            if renumber:
                database.execute("DELETE FROM model_version_tags")
                database.execute("DELETE FROM model_versions WHERE version = 1")
                database.execute("UPDATE model_versions SET version = 1 WHERE version = 2")
        follower.poll()
        (folder / "mlflow.db").write_bytes(b"")
        follower.poll()
    assert [(r.version, r.load().name) for r in files] == [
        (1, model.name) for model in store.models.values()
    ]


def test_every_metric_is_documented():
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    assert [name for name in DEFINITIONS if f"`poissa_{name}" not in page] == []
