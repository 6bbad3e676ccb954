"""The shipped alert rules, in a real Prometheus that scrapes a real `poissa serve`.

    python -m benchmarks.drift_alert [--prometheus PROGRAM] [--models 20] [--data FILE]

A simulated cohort like the training one must raise no alert, and a shifted one must fire the drift
alert for just its shifted questions. Only the rules' durations are shortened. The script then
counts false alarms for models trained on 541 rows, with the rules' formulas in NumPy and their
thresholds read from the files. It exits with 1 if a check fails.
"""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import yaml

from benchmarks.serving_harness import fetch, free_port, report, running, serving, wait_for
from poissa.client import Client
from poissa.model import Model
from poissa.model.arrays import Array
from poissa.model.drift import Bins
from poissa.model.questionnaire import Flag
from poissa.registry import Registry
from poissa.training import Study, train
from poissa.training.simulate import simulate_cohort

DEPLOY = Path(__file__).parents[1] / "deploy"
TRAINING_ROWS, RECORDS_A_SECOND, PHASE_SECONDS, WINDOWS = 541, 50, 45, 500
SHORTER = {"7d": "30s", "1d": "10s", "1h": "3s", "30m": "3s", "1m": "1s", "15s": "500ms"}
SHIFTS = {"age": 8, "deps_score": 3}

Query = Callable[[str], list[dict[str, str]]]


def rules() -> list[dict[str, Any]]:
    return [
        rule
        for file in sorted(DEPLOY.glob("prometheus/*.rules.yml"))
        for group in yaml.safe_load(file.read_text())["groups"]
        for rule in group["rules"]
    ]


def dashboard_queries() -> list[tuple[str, str]]:
    """Each query, with its legend."""
    panels = json.loads((DEPLOY / "grafana/dashboards/poissa.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel.get("targets", ())]
    return [(t["expr"].replace("$model", ".*"), t["legendFormat"]) for t in targets]


def trained(cohort: pd.DataFrame, id_column: str = "employee_id") -> Model:
    study = Study(response="absence_days", id=id_column, models=("hurdle-negbin/matern52",))
    return train(cohort, study, workers=1).model


def shortened(text: str) -> str:
    return re.sub(rf"\b({'|'.join(SHORTER)})\b", lambda found: SHORTER[found[0]], text)


@contextmanager
def prometheus(program: str, folder: Path, target: str) -> Iterator[Query]:
    """Gives a function from a query to the labels and value of each series."""
    for file in (DEPLOY / "prometheus").iterdir():
        (folder / file.name).write_text(shortened(file.read_text()).replace("server:9464", target))
    address = f"127.0.0.1:{free_port()}"
    command = [program, "--config.file=prometheus.yml", "--storage.tsdb.path=series"]

    def query(expression: str) -> list[dict[str, str]]:
        reply = json.loads(
            fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
        )
        return [row["metric"] | {"value": row["value"][1]} for row in reply["data"]["result"]]

    with running([*command, f"--web.listen-address={address}"], folder):
        wait_for("the first scrape", lambda: query("poissa_model_version > 0"))
        yield query


def send(client: Client, cohort: pd.DataFrame, query: Query) -> set[tuple[str, str, str]]:
    """Sends the cohort at a steady rate; gives the state, name and question of each alert seen."""
    for start in range(0, len(cohort), RECORDS_A_SECOND):
        due, part = time.monotonic() + 1, cohort[start : start + RECORDS_A_SECOND]
        client.predict(part)
        client.predict(part, observed_days=part["absence_days"])
        time.sleep(max(due - time.monotonic(), 0))
    for name in ("answers", "forecasts"):
        peaks = query(f"topk(3, max_over_time(poissa:{name}:psi[{PHASE_SECONDS}s]))")
        print(f"  top PSI of {name}:", [(p.get("question"), p["value"][:5]) for p in peaks])
    alerts = query(f"count_over_time(ALERTS[{PHASE_SECONDS}s])")
    seen = {
        (alert["alertstate"], alert["alertname"], alert.get("question", "")) for alert in alerts
    }
    print("  alerts:", sorted(seen))
    return seen


def live_checks(program: str) -> dict[str, bool]:
    model = trained(simulate_cohort(TRAINING_ROWS, seed=0))
    usual, shifted = (simulate_cohort(RECORDS_A_SECOND * PHASE_SECONDS, seed) for seed in (1, 2))
    shifted[list(SHIFTS)] += list(SHIFTS.values())
    with TemporaryDirectory() as scratch:
        folder, store = Path(scratch), f"sqlite:///{scratch}/mlflow.db"
        for _ in ("champion", "challenger"):
            Registry(store).register(model)
        with (
            serving(folder, store) as server,
            prometheus(program, folder, server.metrics_address) as query,
            Client(server.address) as client,
        ):
            print("unshifted")
            quiet = send(client, usual, query)
            judged = {row["question"] for row in query("poissa:answers:psi")}
            asked = (text.replace("$__rate_interval", "10s") for text, _ in dashboard_queries())
            empty = [text for text in asked if not query(shortened(text))]
            print(f"shifted by {SHIFTS}")
            loud = send(client, shifted, query)
    drifted = {question for *kind, question in loud if kind == ["firing", "PoissaAnswerDrift"]}
    counted = alarms(model, shifted, np.random.default_rng(0))["PoissaAnswerDrift"]
    return {
        "every question was judged": judged == set(model.questionnaire.names),
        "the unshifted cohort raised no alert, even a pending one": not quiet,
        "the shifted cohort fired the drift alert for its shifted questions": drifted == {*SHIFTS},
        "the count of alarms, made without Prometheus, sees that shift too": bool(counted.all()),
        f"each dashboard query had data; without: {empty}": not empty,
    }


def limit(rule_name: str, sign: str) -> float:
    """The number after a comparison in a shipped rule."""
    (rule,) = (rule for rule in rules() if rule_name in (rule.get("alert"), rule.get("record")))
    return float(re.findall(rf"{sign} ([\d.]+)", rule["expr"])[0])


def psi(bins: Bins, values: Array) -> Array:
    """For each row of `values`, as the recording rules compute it, but with no least count."""
    counts = np.array([bins.count(window)[:-1] for window in values]) + 0.5
    shares = counts / counts.sum(axis=1, keepdims=True)
    return np.asarray(((shares - bins.shares) * np.log(shares / bins.shares)).sum(axis=1))


def alarms(model: Model, fresh: pd.DataFrame, rng: np.random.Generator) -> dict[str, Array]:
    """For each alert, whether each of many windows, of the fewest records judged, meets it."""
    assert model.drift and model.validation
    day = rng.integers(len(fresh), size=(WINDOWS, int(limit("poissa:answers:share", ">="))))
    answers, table = model.reader.read_table(fresh), model.predict(fresh)
    unusable = (answers.flags >= Flag.CLAMPED)[day].mean(axis=1).max(axis=1)
    accepted = np.flatnonzero(answers.accepted)
    day = rng.choice(accepted, day.shape)
    week = rng.choice(accepted, (WINDOWS, int(limit("poissa:observed_records:count", ">="))))
    days, loss = fresh["absence_days"].to_numpy(), np.zeros(len(fresh))
    loss[accepted] = -model.log_scores(answers.take(accepted), days[accepted])[0]
    columns = list(zip(model.drift.questions, answers.codes.T, strict=True))
    ratio = (days > 0)[week].sum(axis=1) / table["p_any"].to_numpy()[week].sum(axis=1)
    figures = {
        "PoissaAnswerDrift": np.max([psi(bins, codes[day]) for bins, codes in columns], axis=0),
        "PoissaForecastDrift": psi(model.drift.forecast, table["mean_days"].to_numpy()[day]),
        "PoissaAnswersMissing": np.max(
            [np.isnan(codes[day]).mean(axis=1) - bins.missing_share for bins, codes in columns], 0
        ),
        "PoissaAnswersOutOfRange": unusable,
        "PoissaLogLossHigh": loss[week].mean(axis=1) + model.validation.cv_mlpd,
        "PoissaMiscalibrated": ratio,
    }
    met = {name: values > limit(name, ">") for name, values in figures.items()}
    met["PoissaMiscalibrated"] |= ratio < limit("PoissaMiscalibrated", "<")
    return met


def false_alarms(population: pd.DataFrame, id_column: str, models: int) -> None:
    rng, windows, affected = np.random.default_rng(0), Counter[str](), Counter[str]()
    for _ in range(models):
        shuffled = population.sample(frac=1, random_state=rng)
        model = trained(shuffled[:TRAINING_ROWS], id_column)
        for name, met in alarms(model, shuffled[TRAINING_ROWS:], rng).items():
            windows[name] += int(met.sum())
            affected[name] += int(met.any())
    print(f"unshifted windows that meet each alert, for {models} models of {TRAINING_ROWS} rows")
    for name, count in windows.items():
        print(f"  {name}: {count} of {models * WINDOWS}, in {affected[name]} models")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prometheus", default="prometheus", help="the program")
    parser.add_argument("--models", type=int, default=20, help="how many, for false alarms")
    parser.add_argument(
        "--data", help="count false alarms on this CSV, with person_id and absence_days"
    )
    arguments = parser.parse_args()
    checks = live_checks(arguments.prometheus)
    if arguments.data:
        false_alarms(pd.read_csv(arguments.data), "person_id", arguments.models)
    else:
        false_alarms(simulate_cohort(20_000, seed=3), "employee_id", arguments.models)
    report(checks)


if __name__ == "__main__":
    main()
