"""The tables of the matrix: three sizes, and other kinds of table at one middle size."""

import numpy as np
import pandas as pd

from benchmarks.common import nhis, resampled
from poissa.tables import write_table
from poissa.training.absence_register import simulate_register, simulate_workforce

MIDDLE_ROWS, TEAM_MEMBERS = 3000, 100
AS_OF, _STAFF_YEARS = "2024-01-01", 4
SIZES = ("541", "13k", "100k")
KINDS = ("nhis", "nhanes", "5-predictors", "100-predictors", "categories", "missing")


def make_table(name, data):
    """Every table starts with person_id and absence_days; the rest are predictors."""
    small, full, _ = nhis(data)
    middle, rng = full[:MIDDLE_ROWS], np.random.default_rng(0)
    makers = {
        "541": lambda: small,
        "13k": lambda: full,
        "100k": lambda: resampled(full, 100_000),
        "nhis": lambda: middle,
        "nhanes": lambda: _nhanes(data),
        "5-predictors": lambda: middle.iloc[:, :7],
        "100-predictors": lambda: _widened(middle, 100, rng),
        "categories": lambda: _with_categories(middle, data, rng),
        "missing": lambda: middle.iloc[:, :2].join(with_holes(middle.iloc[:, 2:])),
    }
    return makers[name]()


def with_holes(frame):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)


def _nhanes(data):
    frame = pd.read_csv(data / "nhanes_bad_health_days.csv").sample(MIDDLE_ROWS, random_state=0)
    frame = frame.drop(columns=["survey_years", "days_mental_health_bad"])
    return frame.rename(columns={"days_physical_health_bad": "absence_days"})


def _widened(frame, predictors, rng):
    """The added columns are the answers again, in blocks whose rows are shuffled."""
    answers = frame.iloc[:, 2:]
    blocks = [
        answers.sample(frac=1, random_state=rng, ignore_index=True).add_suffix(f"_{copy}")
        for copy in range(predictors // answers.shape[1])
    ]
    return pd.concat([frame, *blocks], axis=1).iloc[:, : 2 + predictors]


def _with_categories(frame, data, rng):
    """Adds 23 occupations, 21 industries, 4 regions and 50 simulated sites."""
    jobs = pd.read_csv(data / "nhis2017_workloss.csv", usecols=["occupation", "industry", "region"])
    return frame.join(jobs).assign(site=[f"site {n}" for n in rng.integers(50, size=len(frame))])


def write_tables(table, folder):
    """The table, its first row, and as many people drawn from it anew, in teams.

    The last team takes the remainder, so that none is too small to forecast.
    """
    people = np.arange(len(table))
    last = len(table) // TEAM_MEMBERS - 1
    team = [f"team {number}" for number in np.minimum(people // TEAM_MEMBERS, last)]
    new = table.sample(frac=1, replace=True, random_state=0).assign(person_id=people, team=team)
    for name, frame in {"table": table, "one": table[:1], "new": new}.items():
        write_table(frame, folder / f"{name}.csv")


def write_staff(people, folder):
    """The register of a simulated workforce, for the years up to AS_OF."""
    staff = simulate_workforce(people, first_year=int(AS_OF[:4]) - _STAFF_YEARS, years=_STAFF_YEARS)
    write_table(staff.spells, folder / "staff-spells.csv")
    write_table(staff.employment, folder / "staff.csv")
    write_table(staff.questionnaire, folder / "survey.csv")


def write_register(table, folder):
    """A questionnaire, and simulated spells that add up to the table's days."""
    offsets = np.random.default_rng(0).integers(365, size=len(table))
    dates = (np.datetime64("2023-01-01") + offsets).astype(str)
    people = table.rename(columns={"person_id": "id"}).assign(questionnaire_date=dates)
    write_table(simulate_register(people), folder / "spells.csv")
    write_table(people.drop(columns="absence_days"), folder / "answers.csv")
