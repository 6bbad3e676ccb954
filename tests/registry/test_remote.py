"""Against a real `mlflow server`, and with none."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.request import urlopen

import pandas as pd
import pytest
import requests

from poissa.model import ModelFileError
from poissa.registry import (
    Candidate,
    ModelVersion,
    NotRegisteredError,
    Registry,
    RegistryError,
    RunRecord,
    UnavailableError,
)

NAME = "sickness-absence"
PASSWORD = "a-password-for-tests"


@pytest.fixture(scope="module")
def server_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def server_address(server_folder, empty_database):
    """A server with MLflow's basic auth, where every user may read."""
    (server_folder / "server.db").write_bytes(empty_database.read_bytes())
    (server_folder / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///auth.db\n"
        f"admin_username = admin\nadmin_password = {PASSWORD}\nauth_cache_ttl_seconds = 600\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", str(port)]
    command += ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "served"]
    command += ["--app-name", "basic-auth"]
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_AUTH_CONFIG_PATH": "auth.ini",
        "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD,
    }
    with subprocess.Popen(
        command, cwd=server_folder, env=environment, start_new_session=True
    ) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture
def tracking_server(server_address, folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server_address)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    return server_address


def test_a_tracking_server_holds_everything(
    tracking_server, server_folder, folder, model, cohort, capsys
):
    registry = Registry()
    assert registry.versions() == []
    registry.register(model, RunRecord({"seed": 1}, candidates=[Candidate("negbin/none")]))
    pages = folder.with_name(f"{folder.name}-pages")
    pages.mkdir()
    (pages / "report.html").write_text("<p>report")
    second = registry.register(model, RunRecord(report_folder=pages), promote=True)
    assert (second.version, second.alias) == (2, "champion")
    assert capsys.readouterr().out == ""
    page = requests.get(f"{second.files}/report.html", auth=("admin", PASSWORD))
    assert page.content == b"<p>report"
    assert registry.rollback().version == 1
    assert [info.aliases for info in registry.versions()] == [("champion",), ()]
    loaded, version = registry.load()
    assert version == ModelVersion("sickness-absence", 1)
    pd.testing.assert_frame_equal(loaded.predict(cohort), model.predict(cohort))
    with pytest.raises(NotRegisteredError, match="no sickness-absence version 3"):
        registry.promote(3)
    for uri in ("models:/another@champion", "models:/sickness-absence@nobody"):
        with pytest.raises(NotRegisteredError):
            registry.resolve(uri)
    next(server_folder.glob(f"served/*/{second.run_id}/artifacts/model/model.json")).unlink()
    with pytest.raises(ModelFileError, match="no model file"):
        registry.promote(2)
    with pytest.raises(RegistryError, match="not an MLflow server") as raised:
        Registry(f"{tracking_server}/elsewhere").resolve()
    assert not isinstance(raised.value, NotRegisteredError)
    assert not list(folder.iterdir())


def test_a_server_that_would_refuse_another_stores_run_says_so_first(
    tracking_server, registry, monkeypatch
):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", tracking_server.replace("127.0.0.1", "localhost"))
    Registry().prepare("split")  # the same server by another name
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    with pytest.raises(RegistryError, match="shared storage"):
        Registry().prepare("split")


def test_a_reader_tells_a_deletion_from_a_loss_of_permission(tracking_server, model, monkeypatch):
    from mlflow import MlflowClient
    from mlflow.server.auth.client import AuthServiceClient

    def as_user(user):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)

    def reader_gets(error, *uris):
        as_user("reader")
        for uri in uris:
            with pytest.raises(error):
                registry.resolve(f"models:/guarded{uri}")
        as_user("admin")

    registry, client, auth = Registry(), MlflowClient(), AuthServiceClient(tracking_server)
    auth.create_user("reader", PASSWORD)
    auth.create_user("trainer", PASSWORD)
    as_user("trainer")
    for _ in range(2):
        registry.prepare("guarded")
        registry.register(model, name="guarded")
    as_user("reader")
    assert registry.load("models:/guarded/1")[1].version == 1
    with pytest.raises(UnavailableError, match="refused access"):
        registry.prepare("guarded")
    as_user("admin")
    role = auth.create_role(workspace="default", name="barred")
    auth.assign_role("reader", role.id)
    for resource in (("registered_model", "guarded"), ("registered_model_version", "*")):
        denial = auth.add_role_permission(role.id, *resource, "DENY")
        reader_gets(UnavailableError, "/1", "@champion")
        auth.remove_role_permission(denial.id)
    client.delete_model_version("guarded", "1")
    reader_gets(NotRegisteredError, "/1", "@champion")
    client.delete_registered_model("guarded")
    reader_gets(NotRegisteredError, "/2", "@challenger")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, b""),
        (200, b"{}"),
        (200, b'{"status": "maintenance"}'),
        (200, b"[]"),
        (404, b'{"message": "no Route matched"}'),
        (404, b'{"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "no such workspace"}'),
        (400, b'{"error_code": "INVALID_PARAMETER_VALUE", "message": "champion, 1"}'),
    ],
)
def test_a_gateways_reply_is_never_taken_for_a_deletion(status, body):
    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        Thread(target=gateway.serve_forever, args=[0.01]).start()
        registry = Registry(f"http://127.0.0.1:{gateway.server_port}")
        try:
            for uri in (f"models:/{NAME}@champion", f"models:/{NAME}/1"):
                with pytest.raises(UnavailableError):
                    registry.resolve(uri)
            for call in (registry.versions, registry.rollback, registry.prepare):
                with pytest.raises(UnavailableError):
                    call()
        finally:
            gateway.shutdown()


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg"])
def test_a_dead_server_is_reported_soon_and_without_its_credentials(folder, scheme):
    # With MLflow's own retries this takes minutes.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address, start = f"127.0.0.1:{closed.getsockname()[1]}", time.monotonic()
        with pytest.raises(RegistryError) as raised:
            Registry(f"{scheme}://name:s3cr{'@' * (scheme == 'http')}t@{address}").prepare()
    assert time.monotonic() - start < 60
    assert str(raised.value) == (
        f"cannot use the registry at {scheme}://{address}: the server does not answer"
    )
    assert os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] == "1"


def test_telemetry_is_turned_off_though_mlflow_came_first(tmp_path):
    # MLflow turns telemetry off under pytest and CI, so the process gets a bare environment.
    # The audit hook keeps it from reaching the network in the moment that telemetry is on.
    script = """
import sys
def offline(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError
sys.addaudithook(offline)
from mlflow.telemetry import get_telemetry_client
assert get_telemetry_client() is not None
import poissa.registry
assert get_telemetry_client() is None
"""
    kept = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    subprocess.run([sys.executable, "-c", script], env=kept | {"HOME": str(tmp_path)}, check=True)
