"""`poissa serve` under load while its alias moves and its MLflow server goes away.

    python -m benchmarks.serving_failover

The alias moves to a good version, then to a damaged one; then `mlflow server` is stopped, and
`poissa serve` is restarted. The data are simulated. The script exits with 1 if a call fails or a
reply differs from the forecast of the version that it names.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.serving_harness import fetch, free_port, report, running, serving, wait_for
from poissa.client import Client
from poissa.errors import PoissaError
from poissa.model import Model
from poissa.registry import CHAMPION, DEFAULT_NAME, Registry
from poissa.training import fit
from poissa.training.simulate import simulate_cohort

_FLAGS = ("--workers", 2, "--poll-seconds", 0.5)


@contextmanager
def load(address: str, frame: pd.DataFrame, models: dict[int, Model]) -> Iterator[Counter[object]]:
    """Table calls and endless streams; counts replies by version, and all else by its cause."""
    means = {v: model.predict(frame)["mean_days"].to_numpy() for v, model in models.items()}
    records = frame[list(models[1].questionnaire.names)].to_dict("records")
    outcomes: Counter[object] = Counter()
    stop, lock = threading.Event(), threading.Lock()

    def note(version: int, rows: int | slice, found: object) -> None:
        right = version in means and np.allclose(found, means[version][rows], rtol=0, atol=1e-6)
        with lock:
            outcomes[version if right else "wrong forecast"] += 1

    def tables(client: Client) -> None:
        table = client.predict(frame)
        note(table.attrs["model_version"], slice(None), table["mean_days"])

    def stream(client: Client) -> None:
        def source() -> Iterator[dict[str, object]]:
            while not stop.wait(0.1):
                yield from records

        for number, (version, forecast, _) in enumerate(client.stream(source())):
            note(version, number % len(records), forecast.mean_days)

    def caller(work: Callable[[Client], None]) -> None:
        with Client(address) as client:
            while not stop.is_set():
                try:
                    work(client)
                except PoissaError as error:
                    outcomes[str(error)] += 1

    threads = [threading.Thread(target=caller, args=(work,)) for work in (tables, stream) * 2]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def main() -> None:
    from mlflow import MlflowClient

    cohort = simulate_cohort(541, seed=0)
    models = {
        version: fit(cohort, response="absence_days", id="employee_id", model=name)
        for version, name in enumerate(["hurdle-negbin/matern52", "negbin/linear"], 1)
    }
    port = free_port()
    store = f"http://127.0.0.1:{port}"
    command = [Path(sys.executable).with_name("mlflow"), "server", "--host", "127.0.0.1"]
    command += ["--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///mlflow.db"]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with TemporaryDirectory() as scratch, running(command, Path(scratch), quiet) as mlflow:
        folder, aliases = Path(scratch), MlflowClient(store, store)
        wait_for("mlflow server", lambda: fetch(f"{store}/health"))
        *_, damaged = (Registry(store).register(models[version]) for version in (1, 2, 1))
        (file,) = folder.glob(f"**/{damaged.run_id}/**/model.json")
        file.write_bytes(file.read_bytes()[:1000])

        with serving(folder, store, *_FLAGS) as server:
            wait_for("both workers", lambda: server.metric("workers") == 2)
            with load(server.address, cohort[:50], models) as outcomes:

                def expect(step: str, **wanted: int) -> None:
                    wait_for(step, lambda: all(server.metric(k) == v for k, v in wanted.items()))
                    time.sleep(2)
                    print(f"{step}: {wanted}; replies so far, by version: {dict(outcomes)}")

                expect("at the start", model_version=1, model_stale=0, registry_up=1)
                aliases.set_registered_model_alias(DEFAULT_NAME, CHAMPION, "2")
                expect("a good version", model_version=2, model_stale=0, registry_up=1)
                aliases.set_registered_model_alias(DEFAULT_NAME, CHAMPION, "3")
                expect("a damaged version", model_version=2, model_stale=1, registry_up=1)
                mlflow.stop()
                expect("no registry", model_version=2, model_stale=1, registry_up=0)
        with serving(folder, store) as server, Client(server.address) as client:
            restarted = client.get_model().model_version
    report(
        {
            "no call failed, and each reply names its version": set(outcomes) == {1, 2},
            "a restart in the outage serves the last good version": restarted == 2,
        }
    )


if __name__ == "__main__":
    main()
