"""The whole server against registries that change, fail and hang, and on lesser platforms."""

import os
import shutil
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from benchmarks import serving_models
from poissa.client import Client, ServerError
from poissa.errors import InputError
from poissa.model import save_model
from poissa.registry import DEFAULT_NAME, DEFAULT_URI, Registry
from poissa.server import Server, Settings
from poissa.server.cache import Cache
from poissa.server.fetched_version import FetchedVersion
from poissa.server.follower import Follower
from poissa.training import fit
from tests.server.harness import Assigned, eventually, gauge, scrape

# Takes from a process what Windows lacks, after the libraries have made their own choices.
LESSER_PLATFORM = """
import asyncio, os, signal, socket, sys
sys.modules["fcntl"] = None
def missing(*arguments): raise NotImplementedError
for method in ("add_signal_handler", "connect_read_pipe", "connect_write_pipe"):
    setattr(asyncio.SelectorEventLoop, method, missing)
del socket.SO_REUSEPORT, signal.SIGHUP, os.getuid, os.fork, os.killpg
"""


@pytest.fixture(scope="module")
def models(cohort):
    settings = {"response": "absence_days", "id": "employee_id", "model": "negbin/linear"}
    return [fit(cohort[start : start + 300], **settings) for start in (0, 50, 100)]


@pytest.fixture(scope="module")
def backup(tmp_path_factory, models):
    """A database whose version 1 is the champion, and 2 the challenger."""
    database = tmp_path_factory.mktemp("backup") / "mlflow.db"
    for model in models[:2]:
        Registry(f"sqlite:///{database}").register(model)
    return database


@pytest.fixture
def store(backup, tmp_path):
    return f"sqlite:///{shutil.copy(backup, tmp_path)}"


def mlflow(store):
    from mlflow import MlflowClient

    return MlflowClient(store, store)


def test_a_few_models_under_load(store, models, cohort, tmp_path):
    first, second, third = models
    versions = [[first, second], [second, third, first], [third]]
    checks = serving_models.run(tmp_path, versions, cohort[:1], "--poll-seconds", 0.1)
    assert [name for name, passed in checks.items() if not passed] == []


def test_a_year_of_versions_on_a_platform_without_posix(store, cohort, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(LESSER_PLATFORM)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delattr(socket, "SO_REUSEPORT")
    flags = {"port": 0, "metrics_port": 0, "cache_dir": tmp_path, "poll_seconds": 0.05}
    with pytest.raises(InputError, match="needs Linux"), Server(Settings(workers=2, **flags)):
        pass
    registry, frame = Registry(store), cohort[:50]
    with Server(Settings(**flags), registry) as server, Client(server.address) as client:

        def metric(name, **labels):
            return scrape(server.metrics_address, name, model=DEFAULT_NAME, **labels)

        assert server.wait_until_serving(60)
        eventually(lambda: metric("challenger_version") == 2)
        client.predict(frame, observed_days=frame["absence_days"])
        assert metric("shadow_records_total", version="1", challenger="2") == 50

        registry.promote(2, force=True)
        eventually(lambda: client.get_model().model_version == 2)
        eventually(lambda: not metric("challenger_version"))
        client.predict(frame, observed_days=frame["absence_days"], version=1)
        assert metric("observed_records_total", version="1") == 100
        assert metric("observed_records_total", version="2") == 0
        assert metric("monitored_records_total") == 0

        mlflow(store).delete_model_version(DEFAULT_NAME, "1")
        with pytest.raises(ServerError, match="not registered"):
            eventually(lambda: client.get_model(version=1).model_version != 1, 10)
        assert scrape(server.metrics_address, "worker_restarts_total") == 0


def test_following_the_challenger_survives_its_promotion(store, tmp_path):
    def start():
        uri = f"models:/{DEFAULT_NAME}@challenger"
        return Follower(uri, Registry(store), tmp_path / "cache", files)

    files = Assigned()
    (follower := start()).poll()
    Registry(store).promote(2, force=True)
    follower.poll()
    (restarted := start()).poll()
    assert [file.version for file in files] == [2, 2]
    assert not follower.is_stale and not restarted.is_stale


def test_a_database_restored_from_a_backup_is_followed(store, backup, models, tmp_path):
    def restore():
        Path(shutil.copy(backup, tmp_path / "restored")).replace(tmp_path / "mlflow.db")

    follower = Follower(DEFAULT_URI, Registry(store), tmp_path / "cache", files := Assigned())
    for model in (models[2], models[0]):
        restore()
        Registry(store).register(model, promote=True, force=True)
        follower.poll()
    restore()
    follower.poll()
    assert [file.version for file in files] == [3, 3, 1]
    assert files[0] != files[1]
    assert not follower.is_stale


@contextmanager
def gateway(reply, folder, model):
    """A registry that answers everything with `reply`, or never; its cache holds version 7."""
    ending = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = reply(self.path) if reply else (ending.wait() and 500, b"")
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        registry = Registry(f"http://127.0.0.1:{http.server_port}")
        save_model(model, path := folder / "model.json")
        cache = Cache(folder, registry.location, DEFAULT_URI)
        cache.write(FetchedVersion(name=DEFAULT_NAME, version=7, model_file=path.read_text()))
        try:
            yield registry, cache
        finally:
            ending.set()
            http.shutdown()


@pytest.mark.parametrize(
    "reply",
    [
        (200, b""),
        (200, b'{"status": "maintenance"}'),
        (404, b'{"message": "no route"}'),
        (403, b"Permission denied"),
    ],
)
def test_a_gateways_reply_withdraws_nothing(models, tmp_path, reply):
    with gateway(lambda _: reply, tmp_path, models[0]) as (registry, cache):
        follower = Follower(DEFAULT_URI, registry, tmp_path, Assigned())
        follower.poll()
        follower.poll()
        assert (follower.version, gauge(follower, "registry_up")) == (7, 0)
        assert follower.fetch_pinned(3).found == "unavailable"
        assert cache.read().version == 7


def test_a_model_deleted_under_basic_auth_is_withdrawn(models, tmp_path):
    def reply(path):
        """As MLflow's basic auth does; tests/registry/test_remote.py has the real one."""
        if not deleted or "/registered-models/get?" not in path:
            return 403, b"Permission denied"
        message = f"Registered Model with name={DEFAULT_NAME} not found"
        return 404, f'{{"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "{message}"}}'.encode()

    with gateway(reply, tmp_path, models[0]) as (registry, cache):
        follower = Follower(DEFAULT_URI, registry, tmp_path, files := Assigned())
        for deleted in (False, True):  # noqa: B007
            follower.poll()
        assert [file and file.version for file in files] == [7, None]
        assert cache.read() is None


def test_a_hung_registry_does_not_delay_a_start_from_the_cache(models, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "600")
    settings = Settings(port=0, metrics_port=0, cache_dir=tmp_path)
    with gateway(None, tmp_path, models[0]) as (registry, _), Server(settings, registry) as server:
        assert server.wait_until_serving(25)
        with Client(server.address) as client:
            assert client.get_model().model_version == 7
        assert scrape(server.metrics_address, "model_stale") == 1
