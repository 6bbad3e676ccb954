"""The main job through the real commands, and the agreement and speed of every interface."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import nhis, parser, run_peer
from scale import measure

from poissa.client import Client
from poissa.registry import DEFAULT_URI, Registry

POISSA = [sys.executable, "-m", "poissa"]


def serve():
    flags = ["--port", "0", "--metrics-port", "0", "--audit-log", "audit.log"]
    server = subprocess.Popen([*POISSA, "serve", *flags], stderr=subprocess.PIPE, text=True)
    addresses = None
    for line in server.stderr:
        addresses = addresses or re.search(r"gRPC on (\S+), metrics on (\S+)/metrics", line)
        if addresses and "serving" in line.lower():
            return server, *addresses.groups()
    sys.exit("the server did not start")


def records_counted(http):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    time.sleep(2)  # workers report their counts about once a second
    lines = direct.open(f"{http}/metrics").read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("poissa_records_total"))


def compare_interfaces(rest, address):
    import mlflow.pyfunc

    model, pyfunc = Registry().load()[0], mlflow.pyfunc.load_model(DEFAULT_URI)
    with Client(address) as client:
        interfaces = {
            "in process": lambda frame, effects: model.predict(frame, effects=effects),
            "gRPC": lambda frame, effects: client.predict(frame, effects=effects),
            "pyfunc": lambda frame, effects: pyfunc.predict(frame, params={"effects": effects}),
        }
        expected = model.predict(rest, effects=True).select_dtypes(float)
        for name, predict in interfaces.items():
            found = predict(rest, True)[expected.columns]
            assert found.isna().equals(expected.isna())
            rates = []
            for effects in (False, True):
                started = time.perf_counter()
                predict(rest, effects)
                rates.append(len(rest) / (time.perf_counter() - started))
            difference = np.nanmax(np.abs(found - expected))
            print(
                f"{name}: differs by {difference:.1e}; {rates[0]:,.0f} and {rates[1]:,.0f} records/s"
            )
    complete = rest.dropna()
    holes = complete.mask(np.random.default_rng(0).random(complete.shape) < 0.2)
    costs = []
    for frame in (complete, holes):
        started = time.process_time()
        model.predict(frame)
        costs.append(time.process_time() - started)
    print(f"with 20% of answers missing a forecast costs {costs[1] / costs[0]:.1f}x")


def through_grpcurl(rest, address, http):
    record = {"answers": json.loads(rest.iloc[0, 2:].to_json())}
    request = ["-d", json.dumps({"records": [record]}), address, "poissa.v1.AbsenceService/Predict"]
    before = records_counted(http)
    reply = json.loads(subprocess.check_output(["grpcurl", "-plaintext", *request]))
    mean = reply["results"][0]["forecast"]["meanDays"]
    print(f"grpcurl: {mean:.3f} days; /metrics counted {records_counted(http) - before:.0f} record")


def main():
    options = parser(__doc__).parse_args()
    data = options.data.resolve() / "nhis2017_workloss_541.csv"
    small, _, rest = nhis(options.data)
    if options.peers:
        print(
            f"one GPBoost fit: {run_peer(options.peers, 'gpboost_peer.py', small, small)['fit']:.1f} s"
        )
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path(folder, 'mlflow.db')}"
        columns = ["--response", "absence_days", "--id", "person_id"]
        print(
            "train: {:.1f} s, {:.1f} CPU s, {:.0f} MB".format(
                *measure(["train", data, *columns], folder)
            )
        )
        rest.to_csv("rest.csv", index=False)
        figures = json.loads(subprocess.check_output([*POISSA, "evaluate", "rest.csv", "--json"]))
        print(f"evaluate: MLPD {figures['mlpd']:.4f} on {figures['rows']:,} rows")
        server, address, http = serve()
        with server:
            try:
                compare_interfaces(rest, address)
                through_grpcurl(rest, address, http)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
