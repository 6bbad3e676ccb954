"""Many employers' models on one worker, while one is promoted and one corrupted under load.

    python -m benchmarks.serving_models [--models 50] [--challengers]

Each employer has a simulated cohort, a model and a token. Callers ask for their own forecasts and
for their neighbour's, while one more floods the server with pinned versions. The script exits with
1 if a call fails, a reply is not its own model's, or the server's processes pass 1 GB together.
"""

import argparse
import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import numpy as np
import pandas as pd

from benchmarks.serving_harness import Poissa, records_of, report, serving, wait_for
from poissa.model import Model
from poissa.registry import CHAMPION, Registry
from poissa.training import fit
from poissa.training.simulate import simulate_cohort
from poissa.v1 import absence_pb2 as pb
from poissa.v1.absence_pb2_grpc import AbsenceServiceStub

MOST_MEGABYTES = 1000


@dataclass
class Employer:
    name: str
    means: dict[int, float]  # the probe's forecast by each version
    run_ids: dict[int, str]

    @property
    def metadata(self) -> tuple[tuple[str, str]]:
        return (("authorization", f"Bearer {self.name}-0123456789abcdef"),)


def register(
    registry: Registry, name: str, models: Sequence[Model], probe: pd.DataFrame
) -> Employer:
    employer = Employer(name, {}, {})
    for model in models:
        made = registry.register(model, name=name)
        employer.means[made.version] = float(model.predict(probe)["mean_days"].iloc[0])
        employer.run_ids[made.version] = made.run_id
    return employer


def write_callers(path: Path, employers: Sequence[Employer]) -> None:
    path.write_text(
        "".join(
            f'[[caller]]\nname = "{each.name}"\nscope = "individual"\n'
            f'token = "{each.name}-0123456789abcdef"\nmodels = ["{each.name}"]\n'
            for each in employers
        )
    )


class Load:
    """Calls in turn for each employer, from threads, and counts what came of them."""

    def __init__(self, address: str, employers: Sequence[Employer], probe: Sequence[pb.Record]):
        self.outcomes: Counter[str] = Counter()
        self.answered: Counter[tuple[str, int]] = Counter()
        self.seconds: list[float] = []
        self._address, self._employers, self._probe = address, employers, probe
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._threads: list[threading.Thread] = []

    def start(self, work: Callable[[AbsenceServiceStub, int], None]) -> None:
        def run() -> None:
            with grpc.insecure_channel(self._address) as channel:
                stub = AbsenceServiceStub(channel)  # type: ignore[no-untyped-call]
                for turn in itertools.takewhile(
                    lambda _: not self._stop.is_set(), itertools.count()
                ):
                    work(stub, turn)

        self._threads.append(threading.Thread(target=run))
        self._threads[-1].start()

    def stop(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def own_and_neighbours(self, stub: AbsenceServiceStub, turn: int) -> None:
        employer, neighbour = (self._employers[(turn + n) % len(self._employers)] for n in (0, 1))
        began = time.perf_counter()
        self._call(stub, employer, "own")
        self.seconds.append(time.perf_counter() - began)
        self._call(stub, employer, "neighbour's", model=neighbour.name, version=turn % 2)

    def pins(self, stub: AbsenceServiceStub, turn: int) -> None:
        employer = self._employers[turn % len(self._employers)]
        self._call(stub, employer, "pinned", version=2 if len(employer.means) == 2 else 1)
        self._call(stub, employer, "unregistered", version=1000 + turn)

    def _call(
        self,
        stub: AbsenceServiceStub,
        caller: Employer,
        kind: str,
        model: str = "",
        version: int = 0,
    ) -> None:
        request = pb.PredictRequest(records=self._probe, model=model, version=version)
        try:
            reply = stub.Predict(request, metadata=caller.metadata, timeout=60)
        except grpc.RpcError as error:
            outcome = error.code().name
        else:
            found, wanted = reply.results[0].forecast.mean_days, caller.means[reply.model_version]
            right = reply.model_name == caller.name and abs(found - wanted) < 1e-9
            outcome = "right" if right and version in (0, reply.model_version) else "wrong"
        with self._lock:
            self.outcomes[f"{kind}: {outcome}"] += 1
            if (kind, outcome) == ("own", "right"):
                self.answered[caller.name, reply.model_version] += 1

    def one_round(self) -> None:
        """Wait until about every employer has been answered twice more."""
        wanted = len(self.seconds) + 4 * len(self._employers)
        wait_for("a round of calls", lambda: len(self.seconds) >= wanted)


def run(
    folder: Path, versions: Sequence[Sequence[Model]], probe: pd.DataFrame, *flags: object
) -> dict[str, bool]:
    """`versions` has each employer's models. The first needs two, and the second three."""
    from mlflow import MlflowClient

    store = f"sqlite:///{folder}/mlflow.db"
    registry = Registry(store)
    employers = [
        register(registry, f"employer-{number}", models, probe)
        for number, models in enumerate(versions)
    ]
    promoted, corrupted = employers[:2]
    write_callers(callers := folder / "callers.toml", employers)
    uris = [word for each in employers for word in ("--model", f"models:/{each.name}@{CHAMPION}")]
    began, peak = time.monotonic(), 0.0
    with serving(folder, store, "--callers", callers, *uris, *flags) as server:
        print(f"{len(employers)} models ready after {time.monotonic() - began:.1f} s")
        load = Load(server.address, employers, records_of(probe, versions[0][0]))

        def expect(step: str, condition: Callable[[Poissa], object]) -> None:
            def holds() -> object:
                nonlocal peak
                peak = max(peak, server.program.megabytes())
                return condition(server)

            wait_for(step, holds)
            load.seconds.clear()
            load.one_round()
            holds()
            median, high = 1000 * np.quantile(load.seconds, [0.5, 0.99])
            print(f"{step}: peak {peak:.0f} MB; Predict {median:.1f} ms, 99% within {high:.0f} ms")

        try:
            load.start(load.own_and_neighbours)
            load.start(load.own_and_neighbours)
            expect("at the start", lambda _: True)
            load.start(load.pins)
            expect("with pins", lambda _: load.outcomes["pinned: right"] >= 2 * len(employers))
            (file,) = folder.glob(f"**/{corrupted.run_ids[3]}/**/model.json")
            file.write_bytes(file.read_bytes()[:1000])
            MlflowClient(store, store).set_registered_model_alias(corrupted.name, CHAMPION, "3")
            registry.promote(2, name=promoted.name, force=True)
            expect("one promoted", lambda _: load.answered[promoted.name, 2])
            expect("one corrupted", lambda it: it.metric("model_stale", model=corrupted.name))
            sizes = [round(each.memory_info().rss / 1e6) for each in server.program.family()]
            print("MB of the supervisor and the worker at the end:", sizes)
            stale = server.metric("model_stale")
        finally:
            load.stop()
    print(dict(load.outcomes))
    expected = {"own: right", "pinned: right", "neighbour's: NOT_FOUND", "unregistered: NOT_FOUND"}
    served = {(each.name, 1) for each in employers} | {(promoted.name, 2)}
    return {
        "the models' forecasts differ": len({e.means[1] for e in employers}) == len(employers),
        "no call failed, and none reached another's model": set(load.outcomes) == expected,
        "each model answered, and only the promoted one changed": set(load.answered) == served,
        "only the corrupted model is stale": stale == 1,
        f"supervisor and worker stayed under {MOST_MEGABYTES} MB": peak < MOST_MEGABYTES,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=50, help="how many employers")
    parser.add_argument(
        "--model", default="hurdle-negbin/matern52", help="what each is fitted with"
    )
    parser.add_argument("--challengers", action="store_true", help="give every employer one")
    arguments = parser.parse_args()
    models = [
        fit(
            simulate_cohort(541, seed),
            response="absence_days",
            id="employee_id",
            model=arguments.model,
        )
        for seed in range(arguments.models + 2)
    ]
    counts = [2, 3] + [1 + arguments.challengers] * (arguments.models - 2)
    versions = [models[first : first + count] for first, count in enumerate(counts)]
    with TemporaryDirectory() as scratch:
        report(run(Path(scratch), versions, simulate_cohort(10, seed=999)[:1]))


if __name__ == "__main__":
    main()
