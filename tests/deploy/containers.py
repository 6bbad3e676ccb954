"""Containers as Compose and kustomize render them, and their commands run as local processes."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from benchmarks.serving_harness import free_port

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
_PORTS = re.compile(r"(?<=[:=])(5000|50051|9464)\b")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@cache
def manifests(part):
    return list(yaml.safe_load_all(output("kustomize", "build", DEPLOY / "kubernetes" / part)))


def pods(part):
    kinds = ("Deployment", "StatefulSet", "Job", "CronJob")
    return {
        item["metadata"]["name"]: item["spec"].get("jobTemplate", item)["spec"]["template"]
        for item in manifests(part)
        if item["kind"] in kinds
    }


@dataclass
class Container:
    command: list[str]
    env: dict[str, str]
    probes: dict[str, dict]


def in_kubernetes(part, name):
    (container,) = pods(part)[name]["spec"]["containers"]
    return Container(
        container.get("command", ["poissa"]) + container["args"],
        {entry["name"]: entry.get("value", "from the cluster") for entry in container["env"]},
        {key: value for key, value in container.items() if key.endswith("Probe")},
    )


def in_compose(name):
    file = DEPLOY / "compose.yaml"
    config = output("docker-compose", "--file", file, "--profile=cli", "config", "--format=json")
    service = json.loads(config)["services"][name]
    return Container(
        (service["entrypoint"] or ["poissa"]) + (service["command"] or []),
        service["environment"],
        {"healthcheck": service["healthcheck"]} if "healthcheck" in service else {},
    )


class Machine:
    """Puts loopback, free ports and a scratch folder in place of a container's own."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {port: str(free_port()) for port in (5000, 50051, 9464)}

    def local(self, text):
        for inside in ("/var/lib/poissa", "/data"):
            text = text.replace(inside, str(self.folder))
        text = text.replace("/etc/poissa", str(self.folder / "secrets/server"))
        text = text.replace("0.0.0.0", "127.0.0.1").replace("//mlflow:", "//127.0.0.1:")
        return _PORTS.sub(lambda found: self.ports[int(found[0])], text)

    def command(self, words):
        return [self.local(word) for word in words]

    def env(self, container):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        own = {name: self.local(value) for name, value in container.env.items()}
        return os.environ | {"PATH": path} | own
