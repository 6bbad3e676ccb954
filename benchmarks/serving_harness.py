"""What the serving scripts share: servers as child processes, and ready-made requests.

Everything listens on loopback only.
"""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import pandas as pd
import psutil
from prometheus_client.parser import text_string_to_metric_families

from poissa.client import make_record
from poissa.model import Model
from poissa.v1 import absence_pb2 as pb

METHODS = "/poissa.v1.AbsenceService/"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def fetch(url: str) -> str:
    with _DIRECT.open(url, timeout=10) as reply:
        return str(reply.read().decode())


def wait_for(what: str, condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except OSError:
            pass
        time.sleep(0.2)
    raise SystemExit(f"gave up waiting for {what}")


@dataclass
class Running:
    process: subprocess.Popen[bytes]

    def family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return float(sum(sum(member.cpu_times()[:2]) for member in self.family()))

    def megabytes(self) -> float:
        return float(sum(member.memory_info().rss for member in self.family()) / 1e6)

    def stop(self) -> None:
        if self.process.poll() is None:
            family = self.family()
            for member in family:
                member.terminate()
            for member in psutil.wait_procs(family, timeout=10)[1]:
                member.kill()


@contextmanager
def running(
    command: Sequence[object], folder: Path, env: Mapping[str, str] | None = None
) -> Iterator[Running]:
    """A program whose output goes to a log in `folder`, stopped with all its children."""
    settings = {"OPENBLAS_NUM_THREADS": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}
    with (folder / f"{Path(str(command[0])).name}.log").open("ab") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env={**os.environ, **settings, **(env or {})},
            stdout=log,
            stderr=log,
        )
    program = Running(process)
    try:
        yield program
    finally:
        program.stop()


@dataclass
class Poissa:
    program: Running
    address: str
    metrics_address: str

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples of poissa_NAME that have these labels."""
        families = text_string_to_metric_families(fetch(f"http://{self.metrics_address}/metrics"))
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"poissa_{name}" and labels.items() <= sample.labels.items()
        )

    def channel(self) -> grpc.aio.Channel:
        return grpc.aio.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])


@contextmanager
def serving(folder: Path, store: str, *flags: object) -> Iterator[Poissa]:
    """`poissa serve` on the MLflow store at the URI `store`, once it is ready."""
    port, metrics_port = free_port(), free_port()
    command = [Path(sys.executable).with_name("poissa"), "serve", "--port", port, *flags]
    command += ["--metrics-port", metrics_port]
    with running(command, folder, {"MLFLOW_TRACKING_URI": store}) as program:
        wait_for("poissa serve", lambda: fetch(f"http://127.0.0.1:{metrics_port}/readyz"))
        yield Poissa(program, f"127.0.0.1:{port}", f"127.0.0.1:{metrics_port}")


def records_of(frame: pd.DataFrame, model: Model) -> list[pb.Record]:
    answers = frame[list(model.questionnaire.names)]
    return [make_record(row) for row in answers.to_dict("records")]


def request_bytes(records: Sequence[pb.Record], effects: bool) -> bytes:
    request = pb.PredictRequest(records=records, options=pb.Options(effects=effects))
    return request.SerializeToString()


def report(checks: Mapping[str, bool]) -> None:
    for name, passed in checks.items():
        print("pass" if passed else "FAIL", name)
    if not all(checks.values()):
        raise SystemExit(1)
