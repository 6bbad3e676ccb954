"""A simulated workforce over several years: its contracts, its spells and a questionnaire."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from poissa.model.history.timeline import STRIDE, Ints
from poissa.reprs import brief_repr

_SHORT_CODES, _LONG_CODES = ("J06.9", "A09", "R51", "M54.5"), ("F32.1", "M51.1", "S82.6", "I21")
_TURNOVER = 0.12  # a year


@brief_repr
@dataclass(frozen=True)
class Workforce:
    spells: pd.DataFrame  # employee_id, start, end, type, diagnosis
    employment: pd.DataFrame  # employee_id, start, end, work_share, unit, sex
    questionnaire: pd.DataFrame  # employee_id, date, pain, sleep_hours

    def known_on(self, day: str) -> "Workforce":
        """The files as they stood that morning, with no later spell, answer, hire or end."""

        def known(table: pd.DataFrame) -> pd.DataFrame:
            begun = table[table["start"] < day]
            return begun.assign(end=begun["end"].where(begun["end"] < day))

        answers = self.questionnaire[self.questionnaire["date"] < day]
        return Workforce(known(self.spells), known(self.employment), answers)


def simulate_workforce(
    people: int = 1000, *, first_year: int = 2020, years: int = 5, seed: int = 0
) -> Workforce:
    """Staff who join and leave, in units that differ; a fifth work half time, to no effect.

    Each person has a proneness to short spells and one to long spells, which drift from year to
    year, and a long mental or musculoskeletal illness raises both in the next year.
    Two in three answer a questionnaire in the first autumn that they are employed.

    Args:
        people: The staff at the start. About as many join as leave.
        first_year: The register starts on its 1 January.
        years: How many calendar years it covers.
        seed: Seeds everything.

    Example:
        >>> list(simulate_workforce(100).spells.columns)
        ['employee_id', 'start', 'end', 'type', 'diagnosis']
    """
    rng = np.random.default_rng(seed)
    origin = np.datetime64(f"{first_year}-01-01")
    januaries = (np.datetime64(str(first_year)) + np.arange(years + 1)).astype("M8[D]")
    edges = (januaries - origin).astype(np.int64)
    joiners = round(people * _TURNOVER * years)
    count = people + joiners
    hired = np.append(-rng.integers(1, 5000, people), rng.integers(0, edges[-1], joiners))
    left = np.maximum(hired, 0) + 30 + rng.exponential(365 / _TURNOVER, count).astype(np.int64)
    unit = rng.integers(0, min(max(people // 100, 2), 20), count)
    unit_effect = rng.normal(0, 0.25, unit.max() + 1)[unit]
    female, lasting = rng.random(count) < 0.6, rng.standard_normal((2, count))
    lasting[1] = 0.4 * lasting[0] + 0.9 * lasting[1]

    parts, passing, relapse = [], rng.standard_normal((2, count)), np.zeros(count)
    for first, stop in pairwise(edges):
        passing = 0.6 * passing + 0.8 * rng.standard_normal((2, count))
        proneness = np.exp(lasting * [[0.6], [0.8]] + passing * [[0.35], [0.6]] + unit_effect)
        proneness *= 1 + relapse * [[0.5], [3]]
        for kind, rate in enumerate((1.1 + 0.2 * female, 0.05)):
            person = np.repeat(np.arange(count), rng.poisson(rate * proneness[kind]))
            size = len(person)
            days = rng.lognormal(3.4, 0.7, size) if kind else rng.geometric(0.35, size)
            code = kind * len(_SHORT_CODES) + (person + (rng.random(size) < 0.3)) % 4
            parts.append([person, rng.integers(first, stop, size), np.ceil(days), code])
        relapse = np.minimum(np.bincount(person, code - len(_SHORT_CODES) < 2, count), 1)
    drawn = np.hstack(parts).astype(np.int64)
    person, start, days, code = drawn[:, np.argsort(drawn[0] * STRIDE + drawn[1])]
    back = np.append(0, np.maximum.accumulate(person * STRIDE + start + days)[:-1])
    at_work = (start >= hired[person]) & (start < left[person]) & (person * STRIDE + start >= back)
    person, start, days, code = (values[at_work] for values in (person, start, days, code))

    def dates(offsets: Ints) -> pd.Series:
        distinct, positions = np.unique(offsets, return_inverse=True)
        return pd.Series(pd.array((origin + distinct).astype(str), "str").take(positions))

    ids = pd.array([f"E{number:05}" for number in range(1, count + 1)], "str")
    spells = {
        "employee_id": ids.take(person),
        "start": dates(start),
        "end": dates(np.minimum(start + days, left[person]) - 1),
        "type": "sickness",
        "diagnosis": pd.array([*_SHORT_CODES, *_LONG_CODES], "str").take(code),
    }
    employment = {
        "employee_id": ids,
        "start": dates(hired),
        "end": dates(left - 1).where(left <= edges[-1]),
        "work_share": np.where(rng.random(count) < 0.2, 0.5, 1.0),
        "unit": pd.array([f"unit {letter}" for letter in "ABCDEFGHIJKLMNOPQRST"], "str").take(unit),
        "sex": pd.array(["male", "female"], "str").take(female.astype(np.intp)),
    }
    autumns = np.append(edges[1:] - 60, left.max())
    answered = autumns[autumns.searchsorted(hired)]
    answers = {
        "employee_id": ids,
        "date": dates(answered),
        "pain": np.rint(3 + 1.5 * lasting[1] + rng.normal(0, 1.5, count)).clip(0, 10).astype(int),
        "sleep_hours": np.round(7 - 0.3 * lasting[0] + rng.normal(0, 0.8, count), 1),
    }
    responded = (answered < np.minimum(left, edges[-1])) & (rng.random(count) < 2 / 3)
    questionnaire = pd.DataFrame(answers)[responded].reset_index(drop=True)
    return Workforce(pd.DataFrame(spells), pd.DataFrame(employment), questionnaire)
