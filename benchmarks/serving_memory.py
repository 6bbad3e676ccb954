"""A worker's peak memory under the costliest requests, and another caller's Predict meanwhile.

    python -m benchmarks.serving_memory [messages] [streams] [records] [groups]

Needs Linux, for the peak. Each line but those of `messages` has a server of its own.
"""

import re
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from pathlib import Path

import grpc
import numpy as np
import pandas as pd
import pyarrow as pa
from google.protobuf.message import Message

from benchmarks.arrow_messages import OVERSIZED, dictionary_deltas, shared_text
from benchmarks.serving_harness import Poissa, report, serving
from poissa.client import make_record
from poissa.client.arrow import answers_to_arrow, encode, encode_chunks, encode_whole
from poissa.registry import Registry
from poissa.training import fit
from poissa.training.simulate import simulate_cohort
from poissa.v1 import absence_pb2 as pb
from poissa.v1.absence_pb2_grpc import AbsenceServiceStub

MOST_MEGABYTES = 600
PROMPT_SECONDS = 0.25  # for 99 in 100 of the other caller's calls
OTHER, *HEAVIES = ([("authorization", f"Bearer {name}-0123456789abcdef")] for name in "abcde")
HEAVY = HEAVIES[0]
CALLERS = "".join(
    f'[[caller]]\nname = "{name}"\nscope = "individual"\ntoken = "{name}-0123456789abcdef"\n'
    for name in "abcde"
)
COHORT = simulate_cohort(2000, missing=0.02)
ANSWERS = COHORT.drop(columns=["employee_id", "absence_days"])


@dataclass
class Bench:
    folder: Path
    checks: dict[str, bool] = field(default_factory=dict)

    @property
    def store(self) -> str:
        return f"sqlite:///{self.folder}/mlflow.db"

    @contextmanager
    def server(self, name: str = "usual") -> Iterator[Poissa]:
        flags = ["--workers", 1, "--callers", "callers.toml", "--model", f"models:/{name}/1"]
        with serving(self.folder, self.store, *flags) as server:
            yield server

    def measure(
        self, name: str, server: Poissa, load: Callable[[], str], person: pd.DataFrame = ANSWERS
    ) -> None:
        request = pb.PredictRequest(records=[make_record(person.iloc[0].to_dict())])
        seconds, done = [], threading.Event()

        def ask() -> None:
            with connection(server) as stub:
                while not seconds or not done.wait(0.02):
                    start = time.perf_counter()
                    try:
                        stub.Predict(request, metadata=OTHER, timeout=60)
                        seconds.append(time.perf_counter() - start)
                    except grpc.RpcError:
                        seconds.append(60.0)

        (other := threading.Thread(target=ask)).start()
        start = time.perf_counter()
        try:
            outcome = load()
        finally:
            done.set()
            other.join()
        took, peak = time.perf_counter() - start, peak_megabytes(server)
        median, slow = np.quantile(seconds, [0.5, 0.99])
        print(
            f"{name:<52}{peak:6.0f} MB {took:6.2f} s   Predict {1000 * median:4.0f} ms, "
            f"p99 {1000 * slow:4.0f} ms   {outcome}",
            flush=True,
        )
        self.checks[name] = peak < MOST_MEGABYTES and slow < PROMPT_SECONDS


def worker_status(server: Poissa) -> str:
    (worker,) = (p for p in server.program.family()[1:] if "worker" in " ".join(p.cmdline()))
    return Path(f"/proc/{worker.pid}/status").read_text()


def peak_megabytes(server: Poissa) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", worker_status(server))[0]) * 1024 / 1e6


@contextmanager
def connection(server: Poissa) -> Iterator[AbsenceServiceStub]:
    # Without the probe the window stays small, so a reader that stops soon stalls the server.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(server.address, options) as channel:
        yield AbsenceServiceStub(channel)


def both_ways(server: Poissa, message: bytes) -> str:
    """The message as a group, and then as a table."""
    table = iter([pb.PredictTableRequest(arrow_ipc=message)])
    with connection(server) as stub:
        codes = [group(server, message)]
        try:
            list(stub.PredictTable(table, metadata=HEAVY))
            codes.append("OK")
        except grpc.RpcError as error:
            codes.append(error.code().name)
    return ", ".join(dict.fromkeys(codes))


def group(server: Poissa, message: bytes, at_once: int = 1) -> str:
    with connection(server) as stub:
        request = pb.ForecastGroupRequest(arrow_ipc=message)
        calls = [stub.ForecastGroup.future(request, metadata=HEAVY) for _ in range(at_once)]
        codes = Counter(call.code().name for call in calls)
    return ", ".join(f"{n} {code}" if at_once > 1 else code for code, n in codes.items())


def stalled(server: Poissa, streams: int, request: Message, callers: int = 1) -> str:
    """Endless streams, each on its own connection, whose readers stop after one reply."""
    method = "PredictTable" if isinstance(request, pb.PredictTableRequest) else "PredictStream"
    with ExitStack() as stack:
        stubs = [stack.enter_context(connection(server)) for _ in range(streams)]
        calls = [
            getattr(stub, method)(repeat(request), metadata=HEAVIES[n % callers])
            for n, stub in enumerate(stubs)
        ]
        codes: Counter[str] = Counter()
        for call in calls:
            try:
                next(call)
                codes["stalled"] += 1
            except grpc.RpcError as error:
                codes[error.code().name] += 1
        before = -np.inf
        while (now := server.metric("records_total", method=method)) > before:
            before = now
            time.sleep(3)
    return ", ".join(f"{n} {code}" for code, n in codes.items())


def people(rows: int, **columns: pa.Array) -> pa.Table:
    table = answers_to_arrow(ANSWERS.sample(rows, replace=True, random_state=0))
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def densest() -> bytes:
    """The most rows that a message may hold, at a byte for each answer."""
    table = people(65_536).combine_chunks()
    kind = pa.dictionary(pa.int16(), pa.float64()), pa.dictionary(pa.int8(), pa.large_string())
    columns = [c.dictionary_encode().cast(kind[c.type != pa.float64()]) for c in table.columns]
    return encode(pa.table(columns, names=table.column_names))


def different_views(rows: int, length: int) -> pa.Array:
    """Overlapping parts of one text, which one emoji in each makes four times larger in Python."""
    letters = np.random.default_rng(0).integers(97, 123, rows + length, np.uint8).tobytes()
    text = letters[: rows + 4] + "\N{GRINNING FACE}".encode() + letters[rows + 4 :]
    views = b"".join(
        np.int32(length).tobytes() + text[n : n + 4] + np.int32([0, n]).tobytes()
        for n in range(rows)
    )
    buffers = [None, pa.py_buffer(views), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string_view(), rows, buffers)


def messages(bench: Bench) -> None:
    cases = {
        "2,000 members whose id is one 600 kB text": lambda: encode(
            people(2000, employee_id=shared_text())
        ),
        **OVERSIZED,
        "within the limit: 20 dictionary deltas": lambda: dictionary_deltas(20),
        "within the limit: ids that share a text": lambda: encode(
            people(25, employee_id=shared_text(25))
        ),
        "within the limit: different views": lambda: encode(
            people(2000, sex=different_views(2000, 7500))
        ),
        "within the limit: 65,536 rows": densest,
    }
    with bench.server() as server:
        bench.measure("idle", server, lambda: time.sleep(1) or "")
        for name, make in cases.items():
            bench.measure(name, server, partial(both_ways, server, make()))


def streams(bench: Bench) -> None:
    _, usual = next(encode_chunks(people(65_536)))
    for name, count, message, options in (
        ("32 stalled tables", 32, usual, {}),
        ("32 stalled tables of 65,536 rows a message", 32, densest(), {}),
        ("64 stalled tables with pmfs", 64, usual, {"pmf": True}),
        ("64 with pmfs, of 65,536 rows a message", 64, densest(), {"pmf": True}),
        ("64 with pmfs and effects", 64, usual, {"pmf": True, "effects": True}),
    ):
        request = pb.PredictTableRequest(arrow_ipc=message, options=pb.Options(**options))
        with bench.server() as server:
            bench.measure(name, server, partial(stalled, server, count, request))
    with bench.server() as server:
        bench.measure(
            "the same from four callers", server, partial(stalled, server, 64, request, 4)
        )


def at_once(server: Poissa, calls: int, request: pb.PredictRequest) -> str:
    with connection(server) as stub:
        sent = [stub.Predict.future(request, metadata=HEAVY) for _ in range(calls)]
        codes = Counter(call.code().name for call in sent)
    return ", ".join(f"{n} {code}" for code, n in codes.items())


def records(bench: Bench) -> None:
    many = [make_record(row) for row in ANSWERS[:500].to_dict("records")]
    rich = pb.PredictStreamRequest(records=many, options=pb.Options(pmf=True, effects=True))
    long_id = [pb.Record(id="x" * 4_000_000)]
    empty = pb.PredictTableRequest(arrow_ipc=encode(people(10)))
    empty.MergeFromString(pb.PredictTableRequest(histories=[{}]).SerializeToString() * 2_000_000)
    for name, load, count, request in (
        ("64 stalled streams of 500 records a message", stalled, 64, rich),
        ("64 stalled streams of 4 MB ids", stalled, 64, pb.PredictStreamRequest(records=long_id)),
        ("200 calls at once with 4 MB ids", at_once, 200, pb.PredictRequest(records=long_id)),
        ("8 tables of 2,000,000 empty histories", stalled, 8, empty),
    ):
        with bench.server() as server:
            bench.measure(name, server, partial(load, server, count, request))


def groups(bench: Bench) -> None:
    with bench.server() as server:
        small = partial(group, server, encode_whole(people(12)), 20)
        bench.measure("20 teams of 12 at once", server, small)
    with bench.server() as server:
        blank = {name: pa.nulls(20_000) for name in ANSWERS.columns[1:]}
        crowds = partial(group, server, encode(people(20_000, **blank)), 30)
        bench.measure("30 small messages of 20,000 members at once", server, crowds)
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(2000, 500)) + rng.normal(size=(2000, 1))).add_prefix("q")
    days = rng.poisson(np.exp(1 + wide["q0"] / 3))
    model = fit(wide.assign(days=days), response="days", model="negbin/linear")
    Registry(bench.store).register(model, name="wide")
    members = wide[:900].mask(rng.random((900, 500)) < 0.5)
    with bench.server("wide") as server:
        large = partial(group, server, encode(answers_to_arrow(members)))
        bench.measure("900 members, 500 questions, half unanswered", server, large, wide)


def main() -> None:
    parts = {"messages": messages, "streams": streams, "records": records, "groups": groups}
    if not set(sys.argv[1:]) <= set(parts):
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(Path(name))
        (bench.folder / "callers.toml").write_text(CALLERS)
        model = fit(COHORT[:500], response="absence_days", id="employee_id")
        Registry(bench.store).register(model, name="usual")
        for part in sys.argv[1:] or parts:
            parts[part](bench)
    report(bench.checks)


if __name__ == "__main__":
    main()
