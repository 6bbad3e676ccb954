"""How well a register's history forecasts the next year.

Run `python -m benchmarks.register_year DATA german|simulated|columns`.
"""

import logging
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from poissa.model.history.features import HISTORY_COLUMNS, PREVIOUS
from poissa.model.history.rules import CHAPTERS
from poissa.training import fit, train
from poissa.training.absence_register import Columns, Rules, prepare_table, simulate_workforce
from poissa.training.selection.candidates import DEFAULT_CANDIDATES

MODEL = DEFAULT_CANDIDATES[-1]
REGISTERS, STAFF, TOP = 20, 2000, 0.08


def log_scores(model, rows: pd.DataFrame) -> np.ndarray:
    return model.log_scores(model.reader.read_table(rows), rows["absence_days"].to_numpy())[0]


def german(data: Path) -> None:
    """Default `train` in five folds of people. Each person is observed from their first spell."""
    spells = pd.read_csv(data / "german_firm_spells.csv").drop(columns="censored")
    span = spells.groupby("person_id")["start_date"].agg(start="min").reset_index()
    rules = Rules(every_year=True, days="calendar", same_day="largest")
    columns = Columns(days="days_recorded")
    table = prepare_table(None, spells, employment=span, columns=columns, rules=rules).table
    # The rows and the response are the yearly file's.
    rows = pd.read_csv(data / "german_firm_years.csv")[["person_id", "year", "absence_days"]]
    years = len(rows)
    rows = rows.merge(table.drop(columns="absence_days"), on=["person_id", "year"])
    assert len(rows) == years
    for name, predictors in (("history", None), ("last year's days", (PREVIOUS,))):
        scores = []
        for fold in range(5):
            held = rows["person_id"] % 5 == fold
            model = train(rows[~held], predictors=predictors, workers=1).model
            scores.append(log_scores(model, rows[held]))
        print(f"{name}: MLPD {np.concatenate(scores).mean():.4f} on {years:,} rows")


def simulated(_: Path) -> None:
    """Train on the files as they stood on 1 January 2024, and forecast that year."""
    inside, parts = 0, []
    for seed in range(100, 100 + REGISTERS):
        staff = simulate_workforce(STAFF, seed=seed)
        known = staff.known_on("2024-01-01")
        years, ahead, truth = (
            prepare_table(s.questionnaire, s.spells, employment=s.employment, rules=rules).table
            for s, rules in (
                (known, Rules(every_year=True)),
                (known, Rules(as_of=date(2024, 1, 1))),
                (staff, Rules(every_year=True)),
            )
        )
        model = train(years, workers=1).model
        days = truth[truth["year"] == 2024].set_index("employee_id")["absence_days"]
        rows = model.predict(ahead).assign(share=ahead["work_share"])
        rows["days"] = rows["employee_id"].map(days).fillna(0)
        rows["top"] = rows["mean_days"].rank(pct=True) > 1 - TOP
        low, _, high = model.predict_team(ahead).quantiles.values()
        inside += low <= rows["days"].sum() <= high
        print(f"{rows['days'].sum():,.0f} days; 90% interval {low:,.0f} to {high:,.0f}", flush=True)
        parts.append(rows.assign(any=rows["days"] > 0))
    print(f"inside in {inside} of {REGISTERS}")
    print(pd.concat(parts).groupby("share")[["p_any", "any", "mean_days", "days", "top"]].mean())


def columns(_: Path) -> None:
    """What the latest year's log score gains from each set of history columns."""
    everything = list(HISTORY_COLUMNS)
    sets = {"all": everything, "last year's days alone": [PREVIOUS]}
    for part in ("previous", "_1y", "_3y", "spell_rate", "longest", "since", "open", "history_y"):
        sets[f"without {part}"] = [name for name in everything if part not in name]
    sets["without chapters"] = everything[: -len(CHAPTERS)]
    scores = {name: [] for name in sets}
    for seed in range(3):
        staff = simulate_workforce(STAFF, seed=seed)
        rules = Rules(every_year=True)
        table = prepare_table(None, staff.spells, employment=staff.employment, rules=rules).table
        earlier, latest = table[table["year"] < 2024], table[table["year"] == 2024]
        for name, names in sets.items():
            scores[name] += list(log_scores(fit(earlier, model=MODEL, predictors=names), latest))
    for name, each in scores.items():
        change = np.array(each) - scores["all"]
        print(f"{name}: {change.mean():+.4f} ± {change.std() / np.sqrt(len(change)):.4f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    {"german": german, "simulated": simulated, "columns": columns}[sys.argv[2]](Path(sys.argv[1]))
