"""A simulated cohort with the items of Kahilakoski (2011), Table 2, and known effects."""

import numpy as np
import pandas as pd

from poissa.model.arrays import Array
from poissa.model.families.jet import logistic

GROUPS = {
    "individual": ("age", "sex"),
    "health": ("activity_hours", "smoking", "drinks_week", "diabetes_score", "bmi", "intoxicants"),
    "symptoms": (
        "cardiovascular",
        "musculoskeletal",
        "pain_impairment",
        "deps_score",
        "epworth_score",
        "insomnia",
        "sleep_deprivation",
    ),
    "work": (
        "work_status",
        "future_disability",
        "work_stress",
        "work_control",
        "time_for_family",
        "work_community",
        "bullying",
        "contentment",
    ),
}
DISPERSION = 1.2


def true_latents(answers: pd.DataFrame) -> tuple[Array, Array]:
    """The logit of any absence, and the log mean of the days that follow the first."""
    disorder = (answers["musculoskeletal"] == "yes").to_numpy()
    depression = 1 - np.exp(-answers["deps_score"].to_numpy(dtype=float) / 4)
    logit = -1.3 + 2.6 * depression + 0.6 * disorder + 0.5 * (answers["sex"] == "female").to_numpy()
    return logit, 1.0 + 0.25 * answers["pain_impairment"].to_numpy(dtype=float) + 0.4 * disorder


def simulate_cohort(rows: int = 541, seed: int = 0, missing: float = 0.011) -> pd.DataFrame:
    """A table of answers, with `employee_id` and `absence_days`, for trying poissa out.

    Args:
        rows: The number of people.
        seed: The same seed gives the same table.
        missing: The share of answers left empty.

    Example:
        >>> simulate_cohort(100).shape
        (100, 25)
    """
    rng = np.random.default_rng(seed)
    mind, body = rng.standard_normal((2, rows))

    def trait(common: Array, share: float = 0.5) -> Array:
        return np.asarray(share * common + np.sqrt(1 - share**2) * rng.standard_normal(rows))

    def score(values: Array, highest: int, lowest: int = 0) -> Array:
        return np.asarray(np.clip(np.rint(values), lowest, highest))

    def levels(values: Array, cuts: list[float], names: str = "no yes") -> Array:
        return np.asarray(np.array(names.split(), dtype=object)[np.searchsorted(cuts, values)])

    three = "never sometimes often"
    answers = pd.DataFrame(
        {
            "age": score(43 + 10 * trait(body, 0.3), 64, 19),
            "sex": levels(trait(mind, 0), [0.4], "female male"),
            "activity_hours": np.round(np.exp(0.9 + 0.6 * trait(-body, 0.3)), 1),
            "smoking": levels(trait(body, 0.2), [1.0]),
            "drinks_week": score(np.exp(1.2 + 0.9 * trait(mind, 0.2)) - 1, 60),
            "diabetes_score": score(7 + 4 * trait(body), 26),
            "bmi": np.round(np.exp(3.22 + 0.15 * trait(body)), 1),
            "intoxicants": levels(trait(mind, 0.2), [1.0, 1.7], three),
            "cardiovascular": levels(trait(body), [1.2]),
            "musculoskeletal": levels(trait(body), [0.6]),
            "pain_impairment": score(1.5 + 2.5 * trait(body), 10),
            "deps_score": score(np.exp(1.3 + 0.8 * trait(mind, 0.6)) - 1.5, 30),
            "epworth_score": score(6 + 3.5 * trait(mind), 24),
            "insomnia": levels(trait(mind), [0.2, 1.2], three),
            "sleep_deprivation": levels(trait(mind), [0.0, 1.1], three),
            "work_status": levels(trait(body, 0), [0.3, 1.1], "clerical specialist manager"),
            "future_disability": levels(trait(body), [1.3]),
            "work_stress": score(3 + trait(mind), 5, 1),
            "work_control": score(3.4 + trait(-mind), 5, 1),
            "time_for_family": score(3.3 + trait(-mind, 0.3), 5, 1),
            "work_community": score(3.7 + trait(-mind, 0.3), 5, 1),
            "bullying": levels(trait(mind, 0.3), [1.4]),
            "contentment": score(3.8 + trait(-mind), 5, 1),
        }
    )
    logit, log_mean = true_latents(answers)
    further = rng.negative_binomial(DISPERSION, logistic(np.log(DISPERSION) - log_mean))
    days = (rng.random(rows) < logistic(logit)) * np.minimum(1 + further, 220)
    cohort = answers.mask(rng.random(answers.shape) < missing)
    cohort.insert(0, "absence_days", days)
    cohort.insert(0, "employee_id", [f"S{number:06d}" for number in range(1, rows + 1)])
    return cohort
