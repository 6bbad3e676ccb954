"""Against a real `mlflow server`, and with none."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.request import urlopen

import pandas as pd
import pytest

from poissa.model import ModelFileError
from poissa.registry import (
    Candidate,
    ModelVersion,
    NotRegisteredError,
    Registry,
    RegistryError,
    RunRecord,
)


@pytest.fixture
def tracking_server(tmp_path, empty_database):
    (tmp_path / "server.db").write_bytes(empty_database.read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", str(port)]
    command += ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "served"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_a_tracking_server_holds_everything(
    tracking_server, folder, model, cohort, monkeypatch, capsys
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_server)
    registry = Registry()
    assert registry.versions() == []
    registry.register(model, RunRecord({"seed": 1}, candidates=[Candidate("negbin/none")]))
    pages = folder.with_name(f"{folder.name}-pages")
    pages.mkdir()
    (pages / "report.html").write_text("<p>report")
    second = registry.register(model, RunRecord(report_folder=pages), promote=True)
    assert (second.version, second.alias) == (2, "champion")
    assert capsys.readouterr().out == ""
    with urlopen(f"{second.files}/report.html") as page:
        assert page.read() == b"<p>report"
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
    next(folder.parent.glob(f"served/*/{second.run_id}/artifacts/model/model.json")).unlink()
    with pytest.raises(ModelFileError, match="no model file"):
        registry.promote(2)
    with pytest.raises(RegistryError, match="not an MLflow server") as raised:
        Registry(f"{tracking_server}/elsewhere").resolve()
    assert not isinstance(raised.value, NotRegisteredError)
    assert not list(folder.iterdir())


def test_a_dead_server_is_reported_without_its_credentials(folder):
    # With MLflow's own retries this takes four minutes.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(RegistryError) as raised:
            Registry(f"http://name:s3cr@t@{address}").prepare()
    assert str(raised.value) == (
        f"cannot use the registry at http://{address}: the server does not answer"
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
