"""The server's CPU time for a record with 20 spells, and for one with its history as answers.

Run `python -m benchmarks.serving_spells`. It fails if the spells cost over 1.5 times as much.
"""

import tempfile
from datetime import date, timedelta
from pathlib import Path

import grpc
import numpy as np

from benchmarks.serving_harness import METHODS, report, request_bytes, serving
from poissa.cli.training_run import train_and_register
from poissa.client import make_record
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.registry import DEFAULT_NAME, Registry
from poissa.training import Study
from poissa.training.absence_register import Rules, prepare_table, simulate_workforce

SPELLS, RECORDS, REPEATS, LARGEST_RATIO = 20, 500, 5, 1.5


def records(table):
    """The same people's records, without spells and with them."""
    rng, plain, with_spells = np.random.default_rng(0), [], []
    for row in table.dropna().head(RECORDS).to_dict("records"):
        answers = {name: row[name] for name in ("unit", "sex", "pain", "sleep_hours")}
        plain.append(make_record(answers | {n: row[n] for n in (*HISTORY_COLUMNS, "planned_days")}))
        starts = [date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 1400, SPELLS)]
        spells = [
            {"start": day, "end": day + timedelta(3), "type": "sickness", "diagnosis": "M54.5"}
            for day in starts
        ]
        history = {"as_of": "2024-01-01", "employment_start": "2015-01-01", "spells": spells}
        with_spells.append(make_record(answers | history))
    return plain, with_spells


def main() -> None:
    staff, rules = simulate_workforce(1000, years=4), Rules(every_year=True)
    years = prepare_table(
        staff.questionnaire, staff.spells, employment=staff.employment, rules=rules
    )
    with tempfile.TemporaryDirectory() as name:
        store = f"sqlite:///{name}/mlflow.db"
        train_and_register(years.table, Study(), Registry(store), DEFAULT_NAME, workers=1)
        with (
            serving(Path(name), store, "--workers", 1) as server,
            grpc.insecure_channel(server.address) as channel,
        ):
            call = channel.unary_unary(METHODS + "Predict")
            stream = channel.stream_stream(METHODS + "PredictStream")
            ways = {
                "a call each": lambda one, _: list(map(call, one)),
                "a stream": lambda one, _: list(stream(iter(one * 3))),
                "500 in a call": lambda _, every: [call(every) for _ in range(6)],
            }
            requests = [
                ([request_bytes([record], False) for record in kind], request_bytes(kind, False))
                for kind in records(years.table)
            ]
            checks = {}
            for way, send in ways.items():
                seconds = np.zeros((REPEATS, 2))
                for repeat, kind in np.ndindex(seconds.shape):
                    before = server.program.cpu_seconds()
                    send(*requests[kind])
                    seconds[repeat, kind] = server.program.cpu_seconds() - before
                without, with_spells = np.median(seconds, axis=0)
                print(
                    f"{way}: {without:.2f} and {with_spells:.2f} CPU s, {with_spells / without:.2f}"
                )
                checks[way] = with_spells <= LARGEST_RATIO * without
    report(checks)


if __name__ == "__main__":
    main()
