"""Which columns to read, and how to count."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import Literal
from zoneinfo import available_timezones

from poissa.errors import InputError
from poissa.model.history.rules import LONG_SPELL_DAYS, RESPONSES, Outcome, diagnosis_key
from poissa.text import words
from poissa.training.data.identifiers import names_person_id

_IDS = ("id", "person_id", "employee_id", "henkilönumero")
_STARTS = ("start", "start_date", "alkupäivä", "alkupvm")
_ENDS = ("end", "end_date", "loppupäivä", "loppupvm")
USUAL_NAMES = {
    "id": _IDS,
    "date": ("questionnaire_date", "date", "vastauspäivä"),
    "register_id": _IDS,
    "start": _STARTS,
    "end": _ENDS,
    "type": ("type", "absence_type", "reason", "poissaololaji", "laji", "syy"),
    "share": ("share", "absence_share"),
    "hours": ("hours", "absence_hours", "tunnit"),
    "days": (),  # registers count days in too many ways for a name to settle it
    "half_day": ("half_day", "is_half_day", "puolipäivä"),
    "employment_start": ("employment_start",),
    "employment_end": ("employment_end",),
    "work_share": ("work_share",),
    "planned_end": ("planned_end",),
    "diagnosis": ("diagnosis", "diagnosis_code", "icd", "icd10", "icd_10", "diagnoosi"),
}


@dataclass(frozen=True)
class Columns:
    """Column names, matched ignoring case. None stands for the usual names."""

    id: str | None = None
    date: str | None = None
    register_id: str | None = None  # in the spells and the employment table; by default `id`
    start: str | None = None
    end: str | None = None  # the last day absent
    type: str | None = None
    share: str | None = None  # of each day
    hours: str | None = None  # in the whole spell
    employment_start: str | None = None
    employment_end: str | None = None
    work_share: str | None = None
    days: str | None = None  # in the whole spell
    half_day: str | None = None  # yes, no, AM or PM
    diagnosis: str | None = None
    planned_end: str | None = None  # of a fixed term, as agreed at its start

    def is_text(self, name: str) -> bool:
        """Whether to read a column as text: ids, dates and codes can look like numbers."""
        return names_person_id(name) or any(
            words(name) in map(words, (given,) if given else USUAL_NAMES[role])
            for role, given in asdict(self).items()
            if role not in ("share", "hours", "days", "work_share")
        )


@dataclass(frozen=True)
class Rules:
    """How to count. Where a rule is None and the data need it, the user is asked."""

    window: Literal["after", "before"] = "after"
    days: Literal["working", "calendar"] = "working"
    rounding: Literal["nearest", "up", "down"] = "nearest"
    hours_per_day: float = 7.5
    sickness_types: tuple[str, ...] = ()
    all_sickness: bool = False  # the register holds nothing else
    unlisted: Literal["zero", "exclude"] | None = None
    open_spells: Literal["ongoing", "one-day"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    questionnaire_date: date | None = None  # one date for everyone
    register_start: date | None = None
    register_end: date | None = None
    loose_ids: bool = False  # ignore letter case and leading zeros
    leave_types: tuple[str, ...] = ()  # needed only for those that resemble a sickness type
    keep: tuple[tuple[str, str], ...] = ()  # (column, value): only such spells happened
    ignored_columns: tuple[str, ...] = ()  # of the spells and contracts
    same_day: Literal["add", "largest"] | None = None  # part days of one date, without times
    end_time: Literal["inclusive", "exclusive"] | None = None  # an end at the start's time of day
    timezone: str | None = None  # for times written in another zone
    country: str | None = None  # whose public holidays are no working days
    every_year: bool = False  # a row for each employed person and calendar year
    as_of: date | None = None  # the table to forecast from: everyone employed on that day
    outcome: Outcome = "days"
    long_spell_days: int = LONG_SPELL_DAYS
    diagnoses: tuple[str, ...] = ()  # prefixes: only such spells count towards the outcome

    @property
    def of_workforce(self) -> bool:
        """Whether the rows are of everyone employed, and not of the questionnaires."""
        return self.every_year or self.as_of is not None

    def __post_init__(self) -> None:
        if self.outcome not in RESPONSES:
            raise InputError(f"--outcome must be one of {', '.join(RESPONSES)}")
        if self.window == "before" and self.of_workforce:
            raise InputError("--window before is for questionnaires, not --every-year or --as-of")
        if not 2 <= self.long_spell_days <= 366:
            raise InputError("--long-spell-days must be from 2 to 366")
        if self.long_spell_days != LONG_SPELL_DAYS and self.outcome != "long-spell":
            raise InputError("--long-spell-days needs --outcome long-spell")
        if not all(map(diagnosis_key, self.diagnoses)):
            raise InputError("--diagnosis needs the start of a code, such as F or M54")
        if not 0 < self.hours_per_day <= 24:
            raise InputError("--hours-per-day must be above 0 and at most 24")
        if self.timezone and self.timezone not in available_timezones():
            raise InputError("--timezone must name a zone, such as Europe/Helsinki or UTC")
        if self.all_sickness and self.sickness_types:
            raise InputError("give --all-sickness or --sickness-type, not both")
        if self.register_start and self.register_end and self.register_start > self.register_end:
            raise InputError("--register-start is after --register-end")
