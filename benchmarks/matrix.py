"""CPU time, wall time and peak memory of each feature through each interface, as Markdown.

    python -m benchmarks.matrix DATA [--inputs 541 nhanes] [--features predict] [--interfaces cli]

A cli cell is the whole process, CSV to CSV. Any other is one call on a table in memory, in a
process of its own; grpc adds the server's CPU time and memory to the client's. Memory is resident
size, sampled and summed over processes. BLAS gets one thread. `fit` is hurdle-negbin/matern52.
`train` is the default: in Python on one worker, and as a command on all cores, with report and
registration. Forecasts come from the model that it chose, and teams have 100 members, or
10,000 at 100,000 rows, where a thousand small teams would take minutes.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import ONE_THREAD, parser
from benchmarks.matrix_features import COMMANDS, FEATURES, INTERFACES, NEED_MODEL, time_call
from benchmarks.matrix_inputs import (
    KINDS,
    MIDDLE_ROWS,
    SIZES,
    make_table,
    write_register,
    write_teams,
)
from benchmarks.serving_harness import serving
from benchmarks.usage import Usage, run_command, sampling_memory, store_in
from poissa.registry import Registry
from poissa.tables import write_table


def run_call(feature, interface, folder, server=None):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as child:
        pids = [child.submit(os.getpid).result()]
        pids += [server.program.process.pid] if server else []
        server_cpu = server.program.cpu_seconds if server else lambda: 0
        before, address = server_cpu(), server and server.address
        with sampling_memory(*pids) as samples:
            cpu, wall = child.submit(time_call, feature, interface, folder, address).result()
        return Usage(cpu + server_cpu() - before, wall, max(samples))


def measure_input(cells, table, folder):
    """Each cell with its usage, or with the error that stopped it."""
    features = {feature for feature, _ in cells}
    write_table(table, folder / "table.csv")
    write_teams(table, folder)
    if "prepare" in features:
        write_register(table, folder)
    if features & NEED_MODEL and ("train", "cli") not in cells and not is_trained(folder):
        run_command(COMMANDS["train"].split(), folder)
    with ExitStack() as stack:
        server = None
        for feature, interface in cells:
            try:
                if interface == "cli":
                    usage = run_command(COMMANDS[feature].split(), folder)
                elif interface == "grpc":
                    server = server or stack.enter_context(serving(folder, store_in(folder)))
                    usage = run_call(feature, interface, folder, server)
                else:
                    usage = run_call(feature, interface, folder)
            except Exception as error:
                usage = error
            yield (feature, interface), usage


def is_trained(folder):
    return (folder / "mlflow.db").exists()


def print_table(title, inputs, cells, found):
    def text(usage):
        if isinstance(usage, Exception):
            return "failed"
        return f"{usage.cpu:.2f} / {usage.wall:.2f} / {usage.megabytes:.0f}"

    rows = [["feature", "interface", *inputs], ["---"] * 2 + ["--:"] * len(inputs)]
    rows += [[*cell, *(text(found[name][cell]) for name in inputs)] for cell in cells]
    print(f"{title}: CPU seconds / wall seconds / peak MB.\n")
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n", end="\n\n")


def main():
    arguments = parser(__doc__, peers=False)
    choices = {"inputs": SIZES + KINDS, "features": tuple(FEATURES), "interfaces": INTERFACES}
    for flag, names in choices.items():
        arguments.add_argument(f"--{flag}", nargs="+", choices=names, default=names)
    arguments.add_argument("--keep", type=Path, help="a folder to keep and reuse the models in")
    options = arguments.parse_args()
    cells = [
        (feature, interface)
        for feature, offered in FEATURES.items()
        for interface in offered
        if feature in options.features and interface in options.interfaces
    ]
    os.environ.update(ONE_THREAD, MLFLOW_DISABLE_TELEMETRY="true")
    multiprocessing.set_forkserver_preload(["benchmarks.matrix_features"])
    found, chosen, load = {}, [], os.getloadavg()[0]
    with TemporaryDirectory() as scratch:
        for name in options.inputs:
            folder, found[name] = Path(options.keep or scratch, name).resolve(), {}
            folder.mkdir(parents=True, exist_ok=True)
            for cell, usage in measure_input(cells, make_table(name, options.data), folder):
                found[name][cell] = usage
                print(name, *cell, usage, sep=", ", file=sys.stderr)
            if is_trained(folder):
                chosen.append(f"- {name}: {Registry(store_in(folder)).load()[0].name}")
    print(f"{os.cpu_count()} cores; load average {load:.1f} at the start.\n")
    for title, group in {"By rows": SIZES, f"At {MIDDLE_ROWS:,} rows": KINDS}.items():
        if inputs := [name for name in group if name in found]:
            print_table(title, inputs, cells, found)
    if chosen:
        print("The models that `train` chose:\n", *chosen, sep="\n")
    return any(isinstance(usage, Exception) for row in found.values() for usage in row.values())


if __name__ == "__main__":
    sys.exit(main())
