"""Which columns to read, and how to count."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import Literal

from poissa.errors import InputError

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
    "employment_start": ("employment_start",),
    "employment_end": ("employment_end",),
    "work_share": ("work_share",),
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

    def text_names(self) -> list[str]:
        """The names to read as text: ids, dates and codes can look like numbers."""
        return [
            name
            for role, given in asdict(self).items()
            if role not in ("share", "hours", "work_share")
            for name in ((given,) if given else USUAL_NAMES[role])
        ]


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

    def __post_init__(self) -> None:
        if not 0 < self.hours_per_day <= 24:
            raise InputError("--hours-per-day must be above 0 and at most 24")
        if self.all_sickness and self.sickness_types:
            raise InputError("give --all-sickness or --sickness-type, not both")
        if self.register_start and self.register_end and self.register_start > self.register_end:
            raise InputError("--register-start is after --register-end")
