"""Dates as people write them. The order of day and month is proved or asked, never guessed."""

import re
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np

from poissa.model.history.timeline import NEVER, ORDINAL_ZERO, Ints, day_number
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Rules

BLANK = -1
MINUTES_A_DAY = 24 * 60
_INVALID = -2
_NO_ZONE = 10_000
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = (
    r"(?:[t, ]+(?:klo )?(?P<hour>\d\d?)[:.](?P<minute>\d\d)[\d:.,]* ?(?P<half>[ap]\.?m\.?)? ?"
    r"(?P<zone>(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?|z|utc|gmt)?.*)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(form + _TIME)
    for form in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?" + _YEAR,
        r"(?P<day>\d\d?)[-. ]*(?P<month>[a-z]{3})[a-z]*[-., ]*" + _YEAR,
        r"(?P<month>[a-z]{3})[a-z]*\.? (?P<day>\d\d?),? " + _YEAR,
    )
]


def is_date(text: str) -> bool:
    return any(form.fullmatch(text.strip().lower()) for form in _FORMS)


def read_dates(table: Fields, columns: list[str | None], rules: Rules) -> Ints:
    """Day numbers for each column: BLANK where empty, NEVER for 9999-12-31 and the like."""
    return read_moments(table, columns, rules)[0]


def read_moments(table: Fields, columns: list[str | None], rules: Rules) -> tuple[Ints, Ints]:
    """(columns, rows) local day numbers, and minutes from midnight: BLANK where none is written.

    One order must fit all of a table's date columns, so a date in one can settle another.
    """
    order, zone = rules.date_order, ZoneInfo(rules.timezone) if rules.timezone else None
    readings, clocks = [], []
    for column in columns:
        text, positions = table.distinct(column)
        read = np.array([_read_both_ways(cell, order is not None) for cell in text])
        both = read[:, :2]
        table.refuse(
            (both == _INVALID).all(axis=1)[positions],
            column,
            "expected a date such as 2024-01-31 or 31.1.2024; format spreadsheet day numbers as "
            "dates, and give --date-order for two-digit years",
        )
        readings.append((column, both, positions))
        clocks.append(read[:, 2:].T)

    misfits = sum((both == _INVALID).sum(axis=0) for _, both, _ in readings)
    way = int(order == "month-first" if order else np.argmin(misfits))
    for column, both, positions in readings:
        table.refuse(
            (both[:, way] == _INVALID)[positions],
            column,
            f"the date is not {('day-first', 'month-first')[way]}, unlike "
            + ("--date-order" if order else "others in the file"),
        )
        if order is None and not np.any(misfits):
            table.refuse(
                (both[:, 0] != both[:, 1])[positions],
                column,
                "the dates fit both day-first and month-first; "
                "give --date-order day-first or --date-order month-first",
            )

    # Where every time is midnight, these are plain dates, whatever zone is written after them.
    has_times = any((minutes > 0).any() for minutes, _ in clocks)
    moments = []
    for (column, both, positions), (minutes, offsets) in zip(readings, clocks, strict=True):
        days = both[:, way]
        zoned = has_times & (offsets != _NO_ZONE) & (days != NEVER)
        if zone is None:
            table.refuse(
                (zoned & (offsets == 0))[positions],
                column,
                "the time is in UTC, so the local date may differ; give --timezone, such as "
                "Europe/Helsinki",
            )
        else:
            for index in np.flatnonzero(zoned):
                days[index], minutes[index] = _local(
                    days[index], minutes[index], offsets[index], zone
                )
        moments.append((days[positions], minutes[positions]))
    days, minutes = np.array(moments).transpose(1, 0, 2)
    return days, minutes


def _local(day: int, minute: int, offset: int, zone: ZoneInfo) -> tuple[int, int]:
    written = datetime.fromordinal(ORDINAL_ZERO + day) + timedelta(minutes=int(minute))
    local = written.replace(tzinfo=timezone(timedelta(minutes=int(offset)))).astimezone(zone)
    return day_number(local.date()), 60 * local.hour + local.minute


def _read_both_ways(text: str, order_is_known: bool) -> tuple[int, int, int, int]:
    """The day number if the day comes first, and if the month does; then `_clock`."""
    match = next(filter(None, (form.fullmatch(text.lower()) for form in _FORMS)), None)
    if match is None:
        day = _INVALID if text else BLANK
        return day, day, BLANK, _NO_ZONE
    parts = match.groupdict()
    year = parts["year"]
    if "first" not in parts:
        days = (_day(year, parts["month"], parts["day"]),) * 2
    elif len(year) == 2 and not order_is_known:  # 24-01-31 could even be year-first
        days = _INVALID, _INVALID
    else:
        first, second = parts["first"], parts["second"]
        days = _day(year, second, first), _day(year, first, second)
    return *days, *_clock(parts)


def _clock(parts: dict[str, str]) -> tuple[int, int]:
    """Minutes from midnight, and the minutes by which that time is ahead of UTC."""
    if not parts["hour"]:
        return BLANK, _NO_ZONE
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + 12 * parts["half"].startswith("p")
    offset = 0 if parts["zone"] else _NO_ZONE
    if ahead := re.search(r"([-+])([01]?\d):?([0-5]\d)?$", parts["zone"] or ""):
        offset = int(ahead[1] + "1") * (60 * int(ahead[2]) + int(ahead[3] or 0))
    return 60 * hour + int(parts["minute"]), offset


def _day(year: str, month: str, day: str) -> int:
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX strptime
    try:
        month_number = int(month) if month.isdigit() else _MONTHS.index(month) + 1
        parsed = date(century + int(year), month_number, int(day))
    except ValueError:
        return _INVALID
    if parsed.year in (2099, 2999, 4712, 9999):  # how HR systems write "no end"
        return NEVER
    return day_number(parsed) if 1900 <= parsed.year < 2099 else _INVALID
