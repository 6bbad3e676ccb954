"""Writes a simulated survey and its register, as a Finnish survey tool and HR system would."""

import numpy as np
import pandas as pd

from poissa.training.absence_register.simulation import simulate_register, write_examples
from poissa.training.simulate import simulate_cohort

_KEPT = ["employee_id", "age", "sex", "bmi", "musculoskeletal", "pain_impairment", "insomnia"]
_FINNISH_DATE = "%d.%m.%Y"


def simulate_raw_files(people: int = 600, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A survey export with its usual flaws, and the absence register of the same people."""
    rng = np.random.default_rng(seed)
    cohort = simulate_cohort(people, seed, missing=0)
    dates = pd.Timestamp("2024-01-15") + pd.to_timedelta(rng.integers(0, 45, people), unit="D")
    cohort["questionnaire_date"] = dates
    cohort["year_before"] = rng.poisson(rng.exponential(1 + cohort["pain_impairment"]))
    spells = simulate_register(
        cohort, id_column="employee_id", previous_days_column="year_before", seed=seed
    )
    survey = cohort[_KEPT].assign(date=dates.strftime(_FINNISH_DATE))
    survey.loc[rng.random(people) < 0.03, "pain_impairment"] = 99
    # Each point of the depression score goes to one of ten items that hold three points each.
    points = rng.permuted(np.arange(30) < cohort[["deps_score"]].to_numpy(), axis=1)
    survey[[f"deps_{index}" for index in range(1, 11)]] = points.reshape(people, 10, 3).sum(axis=2)
    survey["email"] = survey["employee_id"].str.lower() + "@example.org"
    for edge in ("start", "end"):
        spells[edge] = pd.to_datetime(spells[edge]).dt.strftime(_FINNISH_DATE)
    return survey, spells


def main() -> None:
    write_examples(dict(zip(("survey.csv", "spells.csv"), simulate_raw_files(), strict=True)))


if __name__ == "__main__":
    main()
