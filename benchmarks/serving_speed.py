"""Requests per second of `poissa serve` beside `mlflow models serve` and MLServer.

    python -m benchmarks.serving_speed ANSWERS.csv --store sqlite:///mlflow.db \
        --mlflow-env VENV --mlserver-env VENV

The peers serve a PoissonRegressor on the same columns and return one number. The first
environment holds mlflow and scikit-learn; the second mlserver, mlserver-sklearn and uvloop<0.22.
Requests are encoded beforehand and replies are not parsed. Servers take turns in each round.
"""

import argparse
import asyncio
import http.client
import json
import os
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.serving_harness import (
    METHODS,
    Poissa,
    Running,
    fetch,
    free_port,
    records_of,
    request_bytes,
    running,
    serving,
    wait_for,
)
from poissa.client import Client
from poissa.model import Model
from poissa.registry import Registry

Load = Callable[[float], int]  # runs for some seconds, and returns the requests answered

_CALLERS = (1, 16)
_FIT = """
import pandas as pd
from sklearn.linear_model import PoissonRegressor
x = pd.read_csv("numbers.csv")
y = x.pop("response")
"""
_SAVE_MLFLOW = """
import mlflow
model = PoissonRegressor().fit(x, y)
signature = mlflow.models.infer_signature(x, model.predict(x))
mlflow.sklearn.save_model(model, "regressor", signature=signature, pip_requirements=[])
"""
_SAVE_MLSERVER = """
import joblib
from mlserver.grpc import dataplane_pb2 as pb
joblib.dump(PoissonRegressor().fit(x.to_numpy(), y), "model.joblib")
request = pb.ModelInferRequest(model_name="m", raw_input_contents=[x.to_numpy()[0].tobytes()])
request.inputs.add(name="x", datatype="FP64", shape=[1, x.shape[1]])
open("request.bin", "wb").write(request.SerializeToString())
"""


def unary(address: str, method: str, requests: Sequence[bytes], callers: int) -> Load:
    async def run(seconds: float) -> int:
        async with grpc.aio.insecure_channel(address) as channel:
            call, end, source = channel.unary_unary(method), time.time() + seconds, cycle(requests)

            async def caller() -> int:
                count = 0
                while time.time() < end:
                    await call(next(source))
                    count += 1
                return count

            return sum(await asyncio.gather(*(caller() for _ in range(callers))))

    return lambda seconds: asyncio.run(run(seconds))


def stream(address: str, requests: Sequence[bytes], in_flight: int = 256) -> Load:
    async def run(seconds: float) -> int:
        async with grpc.aio.insecure_channel(address) as channel:
            call = channel.stream_stream(METHODS + "PredictStream")()
            room, end = asyncio.Semaphore(in_flight), time.time() + seconds

            async def send() -> None:
                for request in cycle(requests):
                    await room.acquire()
                    if time.time() > end:
                        break
                    await call.write(request)
                await call.done_writing()

            sending, count = asyncio.create_task(send()), 0
            async for _ in call:
                room.release()
                count += 1
            await sending
            return count

    return lambda seconds: asyncio.run(run(seconds))


def rest(port: int, body: bytes, callers: int) -> Load:
    def caller(end: float) -> int:
        connection, count = http.client.HTTPConnection("127.0.0.1", port), 0
        while time.time() < end:
            connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if b"predictions" not in reply.read():
                raise SystemExit(f"mlflow models serve answered {reply.status}")
            count += 1
        connection.close()
        return count

    def run(seconds: float) -> int:
        with ThreadPoolExecutor(callers) as threads:
            return sum(threads.map(caller, [time.time() + seconds] * callers))

    return run


@contextmanager
def mlflow_peer(env: Path, folder: Path) -> Iterator[dict[str, tuple[Running, Load]]]:
    port, path = free_port(), f"{env / 'bin'}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([env / "bin/python", "-c", _FIT + _SAVE_MLFLOW], cwd=folder, check=True)
    row = pd.read_csv(folder / "numbers.csv", nrows=1).drop(columns="response")
    body = json.dumps({"dataframe_split": row.to_dict("split", index=False)}).encode()
    command = [env / "bin/mlflow", "models", "serve", "-m", "regressor", "--env-manager", "local"]
    with running([*command, "-h", "127.0.0.1", "-p", port], folder, {"PATH": path}) as program:
        wait_for("mlflow models serve", lambda: fetch(f"http://127.0.0.1:{port}/ping"))
        yield {f"mlflow, {n} in flight": (program, rest(port, body, n)) for n in _CALLERS}


@contextmanager
def mlserver_peer(env: Path, folder: Path) -> Iterator[dict[str, tuple[Running, Load]]]:
    subprocess.run([env / "bin/python", "-c", _FIT + _SAVE_MLSERVER], cwd=folder, check=True)
    ports = {name: free_port() for name in ("http_port", "grpc_port", "metrics_port")}
    # In-process workers and no request log are its fastest setting.
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
    (folder / "settings.json").write_text(json.dumps(settings))
    model = {"name": "m", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "model-settings.json").write_text(json.dumps(model))
    ready = f"http://127.0.0.1:{ports['http_port']}/v2/models/m/ready"
    load = partial(
        unary,
        f"127.0.0.1:{ports['grpc_port']}",
        "/inference.GRPCInferenceService/ModelInfer",
        [(folder / "request.bin").read_bytes()],
    )
    with running([env / "bin/mlserver", "start", "."], folder) as program:
        wait_for("MLServer", lambda: fetch(ready) is not None)
        yield {f"MLServer, {n} in flight": (program, load(n)) for n in _CALLERS}


def own_loads(server: Poissa, frame: pd.DataFrame, model: Model) -> dict[str, tuple[Running, Load]]:
    records = records_of(frame.head(2000), model)
    plain, effects = ([request_bytes([r], wanted) for r in records] for wanted in (False, True))
    loads = {
        f"poissa Predict with effects, {n} in flight": unary(
            server.address, METHODS + "Predict", effects, n
        )
        for n in _CALLERS
    }
    loads["poissa PredictStream"] = stream(server.address, plain)
    loads["poissa PredictStream with effects"] = stream(server.address, effects)
    return {name: (server.program, load) for name, load in loads.items()}


def compare_requests(loads: dict[str, tuple[Running, Load]], rounds: int, seconds: float) -> None:
    rates, costs = defaultdict(list), defaultdict(list)
    for _, load in loads.values():
        load(0.3)
    for _ in range(rounds):
        for name, (program, load) in loads.items():
            cpu, began = program.cpu_seconds(), time.perf_counter()
            count = load(seconds)
            rates[name].append(count / (time.perf_counter() - began))
            costs[name].append(1e3 * (program.cpu_seconds() - cpu) / count)
    print(f"{'one record a request':45}{'median/s':>10}{'best/s':>10}{'server CPU ms':>15}")
    for name, rate in rates.items():
        cost = statistics.median(costs[name])
        print(f"{name:45}{statistics.median(rate):10,.0f}{max(rate):10,.0f}{cost:15.3f}")


def compare_tables(server: Poissa, frame: pd.DataFrame, model: Model, rounds: int) -> None:
    print(f"\n{'CPU µs a record':25}{'in process':>12}{'server':>10}{'client':>10}{'ratios':>16}")
    with Client(server.address) as client:
        for rows, effects in ((100_000, False), (10_000, True)):
            table, costs = frame.sample(rows, replace=True, random_state=0), []
            for _ in range(rounds):
                start = time.process_time()
                model.predict(table, effects=effects)
                middle, before = time.process_time(), server.program.cpu_seconds()
                client.predict(table, effects=effects)
                end, after = time.process_time(), server.program.cpu_seconds()
                costs.append((middle - start, after - before, end - middle))
            local, remote, own = (
                1e6 * statistics.median(c) / rows for c in zip(*costs, strict=True)
            )
            name = f"{rows:,} rows" + (", effects" if effects else "")
            ratios = f"{remote / local:.2f}, both {(remote + own) / local:.2f}"
            print(f"{name:25}{local:12.1f}{remote:10.1f}{own:10.1f}{ratios:>18}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("answers", type=Path, help="a CSV with the champion's columns")
    parser.add_argument("--store", required=True, help="an MLflow URI, with an absolute path")
    parser.add_argument("--mlflow-env", type=Path)
    parser.add_argument("--mlserver-env", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2.0)
    arguments = parser.parse_args()
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    frame, (model, _) = pd.read_csv(arguments.answers), Registry(arguments.store).load()
    print(f"{model.name}; {os.cpu_count()} cores; load average {os.getloadavg()[0]:.1f}\n")
    with TemporaryDirectory() as scratch, ExitStack() as servers, threadpool_limits(1):
        folder = Path(scratch)
        codes = pd.DataFrame(
            model.reader.read_table(frame).codes, columns=model.questionnaire.names
        )
        numbers = ((codes - codes.mean()) / codes.std()).fillna(0)
        numbers["response"] = frame[model.questionnaire.response.name]
        numbers.dropna().to_csv(folder / "numbers.csv", index=False)
        server = servers.enter_context(serving(folder, arguments.store))
        loads = own_loads(server, frame, model)
        if arguments.mlflow_env:
            loads |= servers.enter_context(mlflow_peer(arguments.mlflow_env.absolute(), folder))
        if arguments.mlserver_env:
            loads |= servers.enter_context(mlserver_peer(arguments.mlserver_env.absolute(), folder))
        compare_requests(loads, arguments.rounds, arguments.seconds)
        compare_tables(server, frame, model, arguments.rounds)


if __name__ == "__main__":
    main()
