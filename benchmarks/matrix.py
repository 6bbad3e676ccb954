"""The wall time of each feature through each interface, as Markdown.

    python -m benchmarks.matrix DATA [--inputs 541 nhanes] [--features predict] [--interfaces cli]

A cli cell is the whole process, file to file, pages included. Any other is a call on a table in
memory, in a process of its own. Memory is resident size, sampled and summed over processes, the
server's included. BLAS gets one thread. Standard error gets each cell's CPU time and memory too.

`fit` is hurdle-negbin/matern52, which `AbsenceRegressor` also calls. `train` is the default: in
Python on one worker, and as a command on all cores. Forecasts come from the model that it chose,
and teams have 100 members. gRPC goes through `Client`, with tables. `every-year`, `as-of` and
`spells` have four years' register of a simulated workforce with as many people as the table has
rows.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import ONE_THREAD, parser
from benchmarks.matrix_features import FEATURES, INTERFACES, REGISTER_MODEL, calls_of, time_calls
from benchmarks.matrix_inputs import (
    KINDS,
    MIDDLE_ROWS,
    SIZES,
    make_table,
    write_register,
    write_staff,
    write_tables,
)
from benchmarks.serving_harness import serving
from benchmarks.usage import Usage, run_command, sampling_memory, store_in
from poissa.registry import DEFAULT_NAME, DEFAULT_URI, Registry

# The kind of table changes the computing, which is the same through every interface.
BY_KIND = (
    ("check", "python"),
    ("glm", "python"),
    ("fit", "python"),
    ("train", "cli"),
    *((feature, "python") for feature in ("update", "evaluate", "predict", "effects", "team")),
)


def cells_of(name):
    if name in KINDS:
        return list(BY_KIND)
    return [(feature, way) for feature, each in FEATURES.items() for way in each.interfaces]


def run_call(feature, interface, folder, server=None):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as child:
        pids = [child.submit(os.getpid).result()]
        pids += [server.program.process.pid] if server else []
        server_cpu = server.program.cpu_seconds if server else lambda: 0
        before, address = server_cpu(), server and server.address
        with sampling_memory(*pids) as samples:
            cpu, wall = child.submit(time_calls, feature, interface, folder, address).result()
        calls = calls_of(feature)
        return Usage((cpu + server_cpu() - before) / calls, wall / calls, max(samples))


def run_feature(feature, folder):
    return run_command(FEATURES[feature].command.split(), folder)


def make_ready(cells, table, folder):
    """Write the files and train the models that the cells need, and return those models' URIs."""
    needs, uris = {FEATURES[feature].needs for feature, _ in cells}, []
    write_tables(table, folder)
    if "spells" in needs:
        write_register(table, folder)
    if "model" in needs:
        uris.append(DEFAULT_URI)
        if ("train", "cli") not in cells and not is_trained(folder, DEFAULT_NAME):
            run_feature("train", folder)
    if "register model" in needs:
        uris.append(f"models:/{REGISTER_MODEL}@champion")
        if not is_trained(folder, REGISTER_MODEL):
            write_staff(500, folder)
            run_feature("every-year", folder)
            run_command(["train", "years.csv", "--name", REGISTER_MODEL], folder)
    if needs & {"staff", "register model"}:
        write_staff(len(table), folder)
        if ("as-of", "cli") not in cells:
            run_feature("as-of", folder)
    return uris


def measure_input(cells, table, folder):
    """Each cell with its usage, or with the error that stopped it. Only gRPC's have a server."""
    flags = [f"--model={uri}" for uri in make_ready(cells, table, folder)]
    with ExitStack() as stack:
        server = None
        for feature, interface in sorted(cells, key=lambda cell: cell[1] == "grpc"):
            try:
                if interface == "grpc" and not server:
                    server = stack.enter_context(serving(folder, store_in(folder), *flags))
                if interface == "cli":
                    usage = run_feature(feature, folder)
                else:
                    usage = run_call(feature, interface, folder, server)
            except Exception as error:
                usage = error
            yield (feature, interface), usage


def is_trained(folder, name):
    return (folder / "mlflow.db").exists() and bool(Registry(store_in(folder)).versions(name))


def seconds(usage):
    if not isinstance(usage, Usage):
        return "failed" if usage else "–"
    return f"{usage.wall:.2g}" if usage.wall < 10 else f"{usage.wall:.0f}"


def print_table(title, headings, rows):
    rows = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    print(f"{title}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", end="\n\n")


def print_sizes(found):
    """A row for each feature and a column for each interface, whose cells hold the sizes."""
    sizes, rows = [name for name in SIZES if name in found], []
    for feature in FEATURES:
        usages = [[found[size].get((feature, way)) for size in sizes] for way in INTERFACES]
        cells = [" / ".join(map(seconds, each)) if any(each) else "" for each in usages]
        largest = found[sizes[-1]].get((feature, "cli"))
        memory = f"{largest.megabytes:.0f}" if isinstance(largest, Usage) else ""
        rows += [[feature, *cells, memory]] if any(cells) else []
    headings = ["feature", *INTERFACES, f"cli's MB at {sizes[-1]}"]
    print_table(f"Seconds at {' / '.join(sizes)} rows:", headings, rows)


def print_kinds(found):
    kinds = [name for name in KINDS if name in found]
    cells = [cell for cell in BY_KIND if cell in found[kinds[0]]]
    rows = [[", ".join(cell), *(seconds(found[kind][cell]) for kind in kinds)] for cell in cells]
    print_table(f"Seconds at {MIDDLE_ROWS:,} rows:", ["feature", *kinds], rows)


def main():
    arguments = parser(__doc__, peers=False)
    choices = {"inputs": SIZES + KINDS, "features": tuple(FEATURES), "interfaces": INTERFACES}
    for flag, names in choices.items():
        arguments.add_argument(f"--{flag}", nargs="+", choices=names, default=names)
    arguments.add_argument("--keep", type=Path, help="a folder to keep and reuse the models in")
    options = arguments.parse_args()
    os.environ.update(ONE_THREAD, MLFLOW_DISABLE_TELEMETRY="true")
    multiprocessing.set_forkserver_preload(["benchmarks.matrix_features"])
    found, chosen, load, started = {}, [], os.getloadavg()[0], time.perf_counter()
    with TemporaryDirectory() as scratch:
        for name in options.inputs:
            folder = Path(options.keep or scratch, name).resolve()
            folder.mkdir(parents=True, exist_ok=True)
            cells = [
                (feature, interface)
                for feature, interface in cells_of(name)
                if feature in options.features and interface in options.interfaces
            ]
            for cell, usage in measure_input(cells, make_table(name, options.data), folder):
                found.setdefault(name, {})[cell] = usage
                print(name, *cell, usage, sep=", ", file=sys.stderr)
            if is_trained(folder, DEFAULT_NAME):
                chosen.append(f"- {name}: {Registry(store_in(folder)).load()[0].name}")
    minutes = (time.perf_counter() - started) / 60
    print(f"{minutes:.1f} minutes on {os.cpu_count()} cores; load {load:.1f} at the start.\n")
    if found.keys() & SIZES:
        print_sizes(found)
    if found.keys() & KINDS:
        print_kinds(found)
    usages = {(*cell, name): usage for name in found for cell, usage in found[name].items()}
    timed = {cell: usage for cell, usage in usages.items() if isinstance(usage, Usage)}
    print("The slowest cells:\n")
    for cell in sorted(timed, key=lambda cell: -timed[cell].wall)[:3]:
        print(f"- {', '.join(cell)}: {timed[cell]}")
    if chosen:
        print("\nThe models that `train` chose:\n", *chosen, sep="\n")
    return len(timed) < len(usages)


if __name__ == "__main__":
    sys.exit(main())
