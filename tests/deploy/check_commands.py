"""The manifests' own commands and probes, and the Node.js client, on loopback.

Run by `make check-deploy`.
"""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest

from benchmarks.serving_harness import fetch, running, wait_for
from poissa.registry import Registry
from poissa.training.simulate import simulate_cohort
from tests.deploy.containers import DEPLOY, ROOT, Machine, in_compose, in_kubernetes, output

PEOPLE = simulate_cohort(120, seed=2, missing=0.05).drop(columns="absence_days")
STUDY = 'response = "absence_days"\nid = "employee_id"\nmodels = ["negbin/linear"]\n'


def passes(machine, probe):
    if "httpGet" in probe:
        port = machine.ports[{"metrics": 9464, "http": 5000}[probe["httpGet"]["port"]]]
        return fetch(f"http://127.0.0.1:{port}{probe['httpGet']['path']}")
    if "grpc" in probe:
        request = json.dumps({"service": probe["grpc"]["service"]})
        address = f"127.0.0.1:{machine.ports[probe['grpc']['port']]}"
        command = ["grpcurl", "-plaintext", "-d", request, address, "grpc.health.v1.Health/Check"]
        return b'"SERVING"' in subprocess.run(command, capture_output=True).stdout
    command = [sys.executable, *machine.command(probe["test"][2:])]  # after CMD and python
    return not subprocess.run(command, capture_output=True).returncode


@contextmanager
def started(machine, container):
    command = machine.command(container.command)
    with running(command, machine.folder, machine.env(container)) as program:
        for name, probe in container.probes.items():
            wait_for(f"{name}; see {machine.folder}", lambda probe=probe: passes(machine, probe))
        yield program.process


def run(machine, container, *arguments):
    command = machine.command([*container.command, *arguments])
    return output(*command, env=machine.env(container), cwd=machine.folder)


def node(machine, lines, *flags, scope="individual", tls=True):
    secrets = machine.folder / "secrets"
    command = ["node", ROOT / "examples/node/client.js", *flags]
    command += ["--server", f"localhost:{machine.ports[50051]}"]
    command += ["--token-file", secrets / f"{scope}.token"] if scope else []
    command += ["--tls-ca", secrets / "server/tls.crt"] if tls else []
    done = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, timeout=60
    )
    assert bool(done.returncode) == bool(done.stderr), done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """With its secrets, MLflow, and a model from the training Job."""
    machine = Machine(tmp_path_factory.mktemp("deploy"))
    output(DEPLOY / "make-secrets", machine.folder / "secrets")
    simulate_cohort(300).to_csv(machine.folder / "survey.csv", index=False)
    (machine.folder / "study.toml").write_text(STUDY)
    with started(machine, in_kubernetes("base", "mlflow")):
        run(machine, in_kubernetes("training", "poissa-training"))
        yield machine


@pytest.fixture(scope="module")
def expected(machine):
    model, _ = Registry(machine.local("http://mlflow:5000")).load()
    return model.predict(PEOPLE)["mean_days"].tolist()


@pytest.fixture(scope="module")
def lines():
    rows = json.loads(PEOPLE.to_json(orient="records"))
    return [json.dumps({"id": row.pop("employee_id"), "answers": row}) for row in rows]


def test_secrets_are_private_and_never_overwritten(machine):
    secrets = machine.folder / "secrets"
    token = (secrets / "group.token").read_text()
    assert subprocess.run([DEPLOY / "make-secrets", secrets], capture_output=True).returncode
    assert (secrets / "group.token").read_text() == token
    assert secrets.stat().st_mode & 0o077 == 0


def test_compose_runs_the_same_mlflow_and_its_cli_reaches_it(machine):
    compose, kubernetes = in_compose("mlflow"), in_kubernetes("base", "mlflow")
    assert (compose.command, compose.env) == (kubernetes.command, kubernetes.env)
    assert passes(machine, compose.probes["healthcheck"])
    assert "champion" in run(machine, in_compose("cli"), "models", "--json")


def test_mlflow_answers_to_its_service_name_and_refuses_an_unlisted_one(machine):
    def models(host):
        url = machine.local("http://mlflow:5000/api/2.0/mlflow/registered-models/search")
        return fetch(urllib.request.Request(url, headers={"Host": machine.local(host)}))

    assert "sickness-absence" in models("mlflow:5000")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        models("unlisted.invalid:5000")


@pytest.mark.parametrize("part", ["compose", "base", "mesh"])
def test_the_server_starts_answers_known_callers_and_drains(machine, lines, expected, part):
    server = in_compose("server") if part == "compose" else in_kubernetes(part, "poissa")
    tls = part != "mesh"
    with started(machine, server) as process:
        replies, _ = node(machine, lines, "--effects", tls=tls)
        assert [reply["id"] for reply in replies] == PEOPLE["employee_id"].tolist()
        assert [reply["forecast"]["meanDays"] for reply in replies] == pytest.approx(expected)
        assert all(reply["forecast"]["effects"] for reply in replies)

        (team,), _ = node(machine, lines, "--group", scope="group", tls=tls)
        assert "NOT_FOUND" in node(machine, lines, "--model", "other", tls=tls)[1]
        assert team["meanDays"] == pytest.approx(sum(expected), rel=0.02)
        assert "PERMISSION_DENIED" in node(machine, lines, scope="group", tls=tls)[1]
        assert "UNAUTHENTICATED" in node(machine, lines, scope=None, tls=tls)[1]
        process.terminate()
        assert process.wait(30) == 0


def test_the_mesh_server_does_not_start_without_a_sidecar(machine):
    server = in_kubernetes("mesh", "poissa")
    server.env["SIDECAR"] = ""
    with pytest.raises(AssertionError, match="did not add its sidecar"):
        run(machine, server)


def test_the_example_reports_bad_input_without_its_answers(machine):
    with started(machine, in_kubernetes("base", "poissa")):
        (reply,), _ = node(machine, ['\ufeff{"answers": {"age": "marker"}}\r', ""])
        assert reply["error"]["reason"] == "NOT_A_NUMBER"
        for line in ('{"answers": marker}', '{"answers": {"age": ["marker"]}}', '{"age": 45}'):
            _, error = node(machine, ["", line])
            assert error.startswith("line 2: expected") and "marker" not in error
    assert "UNAVAILABLE" in node(machine, ['{"answers": {}}'])[1]
