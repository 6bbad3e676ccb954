"""How often the 90% interval of a team's total days holds, on real and on simulated teams."""

from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import COLUMNS, nhis, parser
from poissa.model.team_sharing import Sharing
from poissa.training import fit

FEWEST = 40


def places(model, groups):
    """For each group: -1 if its days fell below the interval, 1 if above, and otherwise 0."""
    found = []
    for members in groups:
        low, high = model.predict_team(members, quantiles=(0.05, 0.95)).quantiles.values()
        days = members.absence_days.sum()
        found.append(int(days > high) - int(days < low))
    return found


def show(results):
    for label, found in results.items():
        below, held, above = np.bincount(np.add(found, 1), minlength=3)
        share = held / len(found)
        print(f"{label}: {held} of {len(found)}, {share:.1%} ({below} below, {above} above)")


def split(frame, column):
    return [members for _, members in frame.groupby(column) if len(members) >= FEWEST]


def occupations_and_industries(folder, name):
    """Neither column is a predictor. Halves give large groups, and fifths give many."""
    frame = pd.read_csv(folder / "nhis2017_workloss.csv")
    asked, results = nhis(folder)[0].columns, {}
    for folds in (2, 5):
        fold = np.random.default_rng(0).permutation(len(frame)) % folds
        for index in range(folds):
            model = fit(frame.loc[fold != index, asked], model=name, **COLUMNS)
            for column in ("occupation", "industry"):
                groups, label = (
                    split(frame[fold == index], column),
                    f"NHIS, {folds} folds, {column}",
                )
                results.setdefault(label, []).extend(places(model, groups))
                alone = replace(model, sharing=Sharing(0, 0))
                results.setdefault(f"{label}, nothing shared", []).extend(places(alone, groups))
    show(results)


def years_of_a_firm(folder, name):
    """Each year's total is forecast from the other years."""
    frame, results = pd.read_csv(folder / "german_firm_years.csv"), {}
    for members in split(frame, "year"):
        model = fit(frame.drop(members.index), model=name, exclude=["year"], **COLUMNS)
        for label, sharing in {"learned": model.sharing, "nothing shared": Sharing(0, 0)}.items():
            found = places(replace(model, sharing=sharing), [members])
            results.setdefault(f"German firm's years, {label}", []).extend(found)
    show(results)


def workforce(effects, size, rng, prefix="unit"):
    """Simulated people, whose unit multiplies their expected days by exp(effect)."""
    unit = np.arange(len(effects)).repeat(size)
    strain, age = rng.normal(size=len(unit)), rng.integers(20, 65, len(unit))
    mean = np.exp(1.3 + 0.4 * strain + 0.01 * (age - 40) + effects[unit])
    days = np.minimum(rng.negative_binomial(0.5, 0.5 / (0.5 + mean)), 366)
    table = {"unit": [f"{prefix} {number}" for number in unit], "strain": strain, "age": age}
    return pd.DataFrame(table).assign(absence_days=days, person_id=np.arange(len(unit)))


def simulated_units(name, runs, sd=0.4):
    """Training has 40 units of 50. A new client has 20 units that the model has not seen."""
    results = {}
    ways = {"random effect": {"random": {"unit": {}}}, "not a predictor": {"exclude": ["unit"]}}
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        effects = rng.normal(0, sd, 40)
        training = workforce(effects, 50, rng)
        teams = {
            "seen units": split(workforce(effects, 50, rng), "unit"),
            "unseen units": split(workforce(rng.normal(0, sd, 40), 50, rng, "new"), "unit"),
            "new clients": [workforce(rng.normal(0, sd, 20), 50, rng, "new") for _ in range(10)],
        }
        for way, settings in ways.items():
            model = fit(training, model=name, **COLUMNS, **settings)
            for kind, groups in teams.items():
                results.setdefault(f"Simulated, {way}, {kind}", []).extend(places(model, groups))
    show(results)


if __name__ == "__main__":
    arguments = parser(__doc__, peers=False)
    arguments.add_argument("--model", default="hazard/ranks+interactions")
    arguments.add_argument("--runs", type=int, default=10)
    options = arguments.parse_args()
    with threadpool_limits(1):
        occupations_and_industries(options.data, options.model)
        years_of_a_firm(options.data, options.model)
        simulated_units(options.model, options.runs)
