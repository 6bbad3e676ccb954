"""What kustomize renders, and what buf refuses. Run by `make check-deploy`."""

import json
import shutil
import subprocess

import pytest

from poissa.server import Settings
from tests.deploy.containers import ROOT, in_kubernetes, manifests, pods


@pytest.mark.parametrize("part", ["base", "mesh", "training", "retraining"])
def test_every_pod_is_confined(part):
    assert pods(part)
    for pod in pods(part).values():
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert pod["spec"]["automountServiceAccountToken"] is False
        for container in pod["spec"]["containers"]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}


@pytest.mark.parametrize("part", ["base", "mesh"])
def test_services_stay_in_the_cluster_and_reach_a_port_of_a_pod(part):
    for service in (item["spec"] for item in manifests(part) if item["kind"] == "Service"):
        assert service.get("type", "ClusterIP") == "ClusterIP"
        (pod,) = (
            pod["spec"]
            for pod in pods(part).values()
            if service["selector"].items() <= pod["metadata"]["labels"].items()
        )
        open_ports = {port["containerPort"] for port in pod["containers"][0]["ports"]}
        assert {port["port"] for port in service["ports"]} <= open_ports


def test_mlflow_admits_just_the_pods_that_use_it():
    (policy,) = (item for item in manifests("base") if item["metadata"]["name"] == "to-mlflow")
    ((peer,),) = (rule["from"] for rule in policy["spec"]["ingress"])
    (admitted,) = peer["podSelector"]["matchExpressions"]
    users = (pods("base")["poissa"], pods("training")["poissa-training"])
    assert admitted["values"] == [pod["metadata"]["labels"][admitted["key"]] for pod in users]


def test_only_the_mesh_has_a_grpc_probe_since_the_kubelet_speaks_no_tls():
    for part, has_tls in (("base", True), ("mesh", False)):
        server = in_kubernetes(part, "poissa")
        assert any(word.startswith("--tls-") for word in server.command) == has_tls
        assert any("grpc" in probe for probe in server.probes.values()) != has_tls


@pytest.mark.parametrize(("part", "protocol"), [("base", "tls"), ("mesh", "grpc")])
def test_istio_is_told_the_ports_protocol_and_its_sidecar_outlasts_the_drain(part, protocol):
    services = (item["spec"] for item in manifests(part) if item["kind"] == "Service")
    ports = (port for service in services for port in service["ports"] if port["port"] == 50051)
    assert [port["name"] for port in ports] == [protocol] * 2
    pod = pods(part)["poissa"]
    proxy = json.loads(pod["metadata"]["annotations"]["proxy.istio.io/config"])
    _, pause = pod["spec"]["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    sidecar = int(proxy["terminationDrainDuration"].removesuffix("s"))
    assert int(pause) + Settings().drain_seconds < sidecar
    assert sidecar < pod["spec"]["terminationGracePeriodSeconds"]


def test_retraining_is_the_training_job_with_promote_and_runs_alone():
    (job,), (again,) = pods("training").values(), pods("retraining").values()
    assert job["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    (container,) = job["spec"]["containers"]
    assert not {"--promote", "--force"} & set(container["args"])
    promoting = container | {"args": [*container["args"], "--promote"]}
    assert again == job | {"spec": job["spec"] | {"containers": [promoting]}}
    (cron,) = manifests("retraining")
    assert cron["spec"]["concurrencyPolicy"] == "Forbid"


def test_a_breaking_edit_of_the_contract_is_caught(tmp_path):
    proto = shutil.copytree(ROOT / "proto", tmp_path / "proto") / "poissa/v1/absence.proto"
    proto.write_text(proto.read_text().replace("observed_days = 3;", "observed_days = 30;"))
    command = ["buf", "breaking", tmp_path / "proto", "--against", "tests/deploy/released/0.1.0"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode and 'field "3" with name "observed_days"' in done.stdout
