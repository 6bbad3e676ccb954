"""How a register's spells were counted: what a prepared table and its model must agree on."""

import re
from dataclasses import dataclass
from datetime import date
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from poissa.errors import InputError
from poissa.model.history.timeline import STRIDE, Floats, Ints, day_number, days_before, years_later
from poissa.model.stored import stored
from poissa.text import fold

Outcome: TypeAlias = Literal["days", "long-spell", "frequent"]

RESPONSES: dict[Outcome, str] = {
    "days": "absence_days",
    "long-spell": "long_spell",
    "frequent": "frequent_absence",
}
PLANNED, POTENTIAL, YEAR, WORK_SHARE = "planned_days", "potential_days", "year", "work_share"
LONG_SPELL_DAYS, FREQUENT_SPELLS = 30, 3
# The chapters of ICD-10 behind most recurring absence, by their codes' first letter.
CHAPTERS = {"mental": "F", "musculoskeletal": "M"}
_CHAPTER_OF = {letter: n for n, letter in enumerate(CHAPTERS.values(), 1)}
_ICD_CODE = re.compile(r"[A-Z](\d|$)")
_HOLIDAY_YEARS = range(1970, 2100)


@stored("register")
@dataclass(frozen=True)
class RegisterRules:
    """Dates are ISO text."""

    start: str  # the first day that the register covers
    outcome: Outcome = "days"
    window: Literal["after", "before"] = "after"  # the year of the outcome, from the baseline
    long_spell_days: int = LONG_SPELL_DAYS
    diagnoses: tuple[str, ...] = ()  # prefixes: only such spells count towards the outcome
    days: Literal["working", "calendar"] = "working"
    rounding: Literal["nearest", "up", "down"] = "nearest"
    country: str = ""
    holidays: tuple[str, ...] = ()  # beside the country's
    sickness_types: tuple[str, ...] = ()  # as type keys; with none, every spell is sickness
    leave_types: tuple[str, ...] = ()  # those that resemble a sickness type
    chapters: bool = False  # whether the history has diagnosis chapters
    years: tuple[int, ...] = ()  # the first and last in which a training row's baseline lies

    @property
    def counted(self) -> Ints:
        """For every day, how many counted days precede it."""
        return _days_before(self.days, self.country, self.holidays)

    @property
    def full_year(self) -> int:
        """The counted days in the register's first year."""
        first = day_number(date.fromisoformat(self.start))
        return int(self.counted[years_later(1)[first]] - self.counted[first])

    def round(self, days: Floats) -> Floats:
        if self.rounding == "up":
            return np.ceil(days)
        return np.floor(days + 0.5 * (self.rounding == "nearest"))

    @property
    def cause(self) -> str:
        """The words that follow "absence" where only some diagnoses count."""
        return f" with diagnosis {' or '.join(self.diagnoses)}" if self.diagnoses else ""

    @property
    def definition(self) -> str:
        """The outcome in words."""
        if self.outcome == "days":
            return f"{self.days} days of sickness absence{self.cause}"
        if self.outcome == "frequent":
            return f"{FREQUENT_SPELLS} or more new spells of sickness{self.cause}"
        return (
            f"a new spell of sickness{self.cause} that lasts {self.long_spell_days} or more "
            "calendar days, among people not already off sick"
        )

    @property
    def horizon(self) -> str:
        return f"the year {'from' if self.window == 'after' else 'before'} the baseline"

    @property
    def period(self) -> str:
        """The training data's, in words."""
        years = " to ".join(map(str, dict.fromkeys(self.years)))
        return f"baselines in {years}, " * bool(years) + f"with spells from {self.start}"

    def __str__(self) -> str:
        return f"{self.definition}, in {self.horizon}; learned from {self.period}"


def working_days_before(country: str, holidays: tuple[str, ...]) -> Ints:
    """For every day, how many working days precede it: Monday to Friday, less the holidays."""
    return _days_before("working", country, holidays)


@lru_cache(maxsize=16)
def _days_before(days: str, country: str, holidays: tuple[str, ...]) -> Ints:
    if days == "calendar":
        return np.arange(STRIDE)
    dates = [*map(date.fromisoformat, holidays), *(_of_country(country) if country else ())]
    return days_before("1111100", np.array(list(map(day_number, dates)), np.int64))


def _of_country(code: str) -> list[date]:
    from holidays import country_holidays

    country, _, region = code.upper().partition("-")
    try:
        return list(country_holidays(country, region or None, years=_HOLIDAY_YEARS))
    except NotImplementedError:
        raise InputError(
            f"--country {code}: not known; give an ISO 3166 code, such as FI or DE-BY"
        ) from None


def type_key(name: str) -> str:
    """The form in which types of absence are compared."""
    return fold(name.replace("_", " ")).strip(" .,;:")


def resembles(name: str, sickness: str) -> bool:
    """Whether one could be a misspelling, a short form or a variant of the other. Codes cannot."""
    if min(sum(map(str.isalpha, text)) for text in (name, sickness)) < 4:
        return False
    # In "sick leave" and "study leave", the shared last word says nothing.
    if " " in name and " " in sickness and name.split()[-1] == sickness.split()[-1]:
        name, sickness = name.rsplit(" ", 1)[0], sickness.rsplit(" ", 1)[0]
    return sickness[:4] in name or SequenceMatcher(None, name, sickness).ratio() >= 0.75


def diagnosis_key(code: str) -> str:
    """The form in which diagnoses are compared: f32.1 and F321 are one."""
    return "".join(code.replace(".", "").upper().split())


def is_icd_code(code: str) -> bool:
    return _ICD_CODE.match(diagnosis_key(code)) is not None


def chapter_of(code: str) -> int:
    """1, 2, ... as in CHAPTERS; 0 for another chapter, or for text such as "Flu"."""
    return _CHAPTER_OF.get(diagnosis_key(code)[0], 0) if is_icd_code(code) else 0
