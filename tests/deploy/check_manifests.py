"""What kustomize renders. Run by `make check-deploy`."""

import pytest

from tests.deploy.containers import in_kubernetes, manifests, pods


@pytest.mark.parametrize("part", ["base", "mesh", "training"])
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
