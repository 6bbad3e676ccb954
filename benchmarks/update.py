"""A model updated with 150 people, beside its parent and a model trained on those people alone.

Each draw's figures are on rows that no model has seen. The doubled days are simulated, and stop at
366. In a real split the parent is trained without the group.
"""

import time

import numpy as np
import pandas as pd
from scipy.stats import sem

from benchmarks.common import parser
from benchmarks.suite import TABLES
from poissa.training import train, update

PEOPLE = 150
# The parent's rows, and real splits as a column and the groups of it that are held out.
CASES = {
    "nhis": (7000, [("industry", ["manufacturing"]), ("industry", ["health_social"])]),
    "illinois": (2000, [("age_group", ["under_37"])]),
}


def trained(frame, predictors):
    return train(frame, response="y", id="person_id", predictors=predictors, workers=1).model


def scores(model, frame):
    """The MLPD and the mean forecast days."""
    return model.log_scores(model.reader.read_table(frame), frame.y.to_numpy())[:2].mean(axis=1)


def long_absences(model, frame):
    """Forecast and observed counts of 30 or more days, among the younger and the older."""
    chances = model.predict(frame, quantiles=(), thresholds=[30]).p_ge_30
    young = frame.age < 45 if "age" in frame else frame.age_group == "under_37"
    return [(chances[rows].sum(), (frame.y[rows] >= 30).sum()) for rows in (young, ~young)]


def compare(label, parent, rows, options, rival=True):
    found, tails, seconds = [], [], 0.0
    for seed in range(options.draws):
        shuffled = rows.sample(frac=1, random_state=seed)
        few, fresh = shuffled[:PEOPLE], shuffled[PEOPLE:]
        started = time.process_time()
        updated = update(parent, few).model
        seconds += time.process_time() - started
        new = trained(few, parent.questionnaire.names) if rival else updated
        (mlpd, days), (old, old_days) = scores(updated, fresh), scores(parent, fresh)
        gains = mlpd - old, mlpd - scores(new, fresh)[0], updated.validation.cv_mlpd - mlpd
        found.append([*gains, days / fresh.y.mean(), old_days / fresh.y.mean()])
        tails.append(long_absences(updated, fresh))
    *gains, ratio, old_ratio = np.transpose(found)
    over_parent, over_new, optimism = (f"{gain.mean():+.4f} ± {sem(gain):.4f}" for gain in gains)
    younger, older = np.divide(*np.sum(tails, axis=0).T)
    wins = [f"in {np.sum(gain > 0)} of {options.draws}" for gain in gains]
    print(
        f"{label}: over the parent {over_parent}, {wins[0]}; "
        + f"over a new model {over_new}, {wins[1]}; " * rival
        + f"forecast over observed days {ratio.mean():.2f} (the parent's {old_ratio.mean():.2f}), "
        f"mean absolute error {np.abs(ratio - 1).mean():.0%}; quoted less fresh MLPD {optimism}; "
        f"forecast over observed long absences {younger:.2f} (younger), {older:.2f} (older); "
        f"{seconds / options.draws:.1f} CPU s",
        flush=True,
    )


def main():
    arguments = parser(__doc__, peers=False)
    arguments.add_argument("--table", choices=CASES, default="nhis")
    arguments.add_argument("--draws", type=int, default=20)
    arguments.add_argument("--cases", nargs="+", default=["simulated", "real"])
    options = arguments.parse_args()
    table, (size, splits) = TABLES[options.table], CASES[options.table]
    frame = pd.read_csv(options.data / table["source"]).dropna(subset=table["response"])
    frame = frame.assign(y=np.floor(frame[table["response"]] + 0.5).astype(int))
    frame, predictors = frame.sample(frac=1, random_state=0), tuple(table["predictors"].split())
    if "simulated" in options.cases:
        parent, rest = trained(frame[:size], predictors), frame[size:]
        compare("days doubled", parent, rest.assign(y=np.minimum(2 * rest.y, 366)), options)
        compare("no shift", parent, rest, options, rival=False)
    for column, groups in splits if "real" in options.cases else ():
        inside = frame[column].isin(groups)
        parent = trained(frame[~inside][:size], tuple(p for p in predictors if p != column))
        compare(f"{', '.join(groups)} ({inside.sum()} people)", parent, frame[inside], options)


if __name__ == "__main__":
    main()
