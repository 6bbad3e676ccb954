"""Dates as people write them. The order of day and month is proved or asked, never guessed."""

import re
from datetime import date

import numpy as np

from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.timeline import DAY_ZERO, NEVER, Ints

BLANK = -1
_INVALID = -2
_ZERO = date.fromisoformat(str(DAY_ZERO)).toordinal()
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = r"(?:[t ]+(?:klo )?\d{1,2}[:.]\d\d.*)?"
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


def day_number(day: date) -> int:
    return min(max(day.toordinal() - _ZERO, 0), NEVER - 1)


def read_dates(table: Fields, columns: list[str | None], order: str | None) -> list[Ints]:
    """Day numbers for each column: BLANK where empty, NEVER for 9999-12-31 and the like.

    One order must fit all of a table's date columns, so a date in one can settle another.
    """
    readings = []
    for column in columns:
        text, positions = table.distinct(column)
        both = np.array([_read_both_ways(cell, order is not None) for cell in text])
        table.refuse(
            (both == _INVALID).all(axis=1)[positions],
            column,
            "expected a date such as 2024-01-31 or 31.1.2024; format spreadsheet day numbers as "
            "dates, and give --date-order for two-digit years",
        )
        readings.append((column, both, positions))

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
    return [both[:, way][positions] for _, both, positions in readings]


def _read_both_ways(text: str, order_is_known: bool) -> tuple[int, int]:
    """The day number if the day comes first, and if the month does."""
    if not text:
        return BLANK, BLANK
    match = next(filter(None, (form.fullmatch(text.lower()) for form in _FORMS)), None)
    if match is None:
        return _INVALID, _INVALID
    parts = match.groupdict()
    year = parts["year"]
    if "first" not in parts:
        day = _day(year, parts["month"], parts["day"])
        return day, day
    if len(year) == 2 and not order_is_known:  # 24-01-31 could even be year-first
        return _INVALID, _INVALID
    return _day(year, parts["second"], parts["first"]), _day(year, parts["first"], parts["second"])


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
