"""The main job through the real commands, and the agreement and speed of every interface."""

import json
import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import nhis, parser, run_peer
from benchmarks.matrix_features import FEATURES, forecaster
from benchmarks.matrix_inputs import with_holes
from benchmarks.serving_harness import serving
from benchmarks.usage import POISSA, run_command, store_in, timed


def compare_interfaces(rest, forecasters):
    expected = forecasters["python"](rest, effects=True).select_dtypes(float)
    for name, predict in forecasters.items():
        found = predict(rest, effects=True)[expected.columns]
        assert found.isna().equals(expected.isna())
        rates = []
        for effects in (False, True):
            started = time.perf_counter()
            predict(rest, effects=effects)
            rates.append(len(rest) / (time.perf_counter() - started))
        print(
            f"{name}: differs by {np.nanmax(np.abs(found - expected)):.1e}; "
            f"{rates[0]:,.0f} records/s, and {rates[1]:,.0f} with effects"
        )


def cost_of_missing_answers(complete, predict):
    whole, holed = (timed(partial(predict, frame))[1] for frame in (complete, with_holes(complete)))
    print(f"with 20% of answers missing a forecast costs {holed / whole:.1f}x")


def records_counted(server):
    time.sleep(2)  # workers report their counts about once a second
    return server.metric("records_total")


def through_grpcurl(rest, server):
    if not shutil.which("grpcurl"):
        print("grpcurl: skipped, since it is not on PATH")
        return
    body = json.dumps({"records": [{"answers": json.loads(rest.iloc[0, 2:].to_json())}]})
    request = ["-d", body, server.address, "poissa.v1.AbsenceService/Predict"]
    before = records_counted(server)
    reply = json.loads(subprocess.check_output(["grpcurl", "-plaintext", *request]))
    mean = reply["results"][0]["forecast"]["mean_days"]
    counted = records_counted(server) - before
    print(f"grpcurl: {mean:.3f} days; /metrics counted {counted:.0f} record")


def main():
    options = parser(__doc__).parse_args()
    small, _, rest = nhis(options.data)
    if options.peers:
        seconds = run_peer(options.peers, "gpboost_peer", small, small)["fit"]
        print(f"one GPBoost fit: {seconds:.1f} s")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ.update(MLFLOW_TRACKING_URI=store_in(folder), MLFLOW_DISABLE_TELEMETRY="true")
        small.to_csv(folder / "table.csv", index=False)
        rest.to_csv(folder / "rest.csv", index=False)
        print(f"train: {run_command(FEATURES['train'].command.split(), folder)}")
        evaluate = [*POISSA, "evaluate", folder / "rest.csv", "--json"]
        figures = json.loads(subprocess.check_output(evaluate))
        print(f"evaluate: MLPD {figures['mlpd']:.4f} on {figures['rows']:,} rows")
        with serving(folder, store_in(folder)) as server:
            names = ("python", "grpc", "pyfunc")
            forecasters = {name: forecaster(name, folder, server.address) for name in names}
            compare_interfaces(rest, forecasters)
            cost_of_missing_answers(rest.dropna(), forecasters["python"])
            through_grpcurl(rest, server)


if __name__ == "__main__":
    main()
