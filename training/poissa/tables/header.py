"""Which rows hold the column names, and what the names are."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from poissa.errors import InputError
from poissa.tables.options import ReadOptions, setting
from poissa.text import BLANKS, fold, words

Rows = Sequence[Sequence[str]]
SEARCHED_ROWS = 50
_is_number_or_date = re.compile(r"\s*[-+]?\d[\d\s.,:/-]*").fullmatch
# What Qualtrics and SurveyMonkey write in the rows below the names.
_SUBHEADING = re.compile(r'\{"ImportId":|Open-Ended Response|(^|\|)Response\|(.*\|)?Response\b')


def find_header(rows: Rows, options: ReadOptions) -> tuple[list[str], int, list[str]]:
    """The names, the number of the header's last row, and notes, from a file's first rows."""
    if options.header_row in (0, "0"):
        return [f"column {index + 1}" for index in range(max(map(len, rows), default=1))], 0, []
    first = options.header_rows.start or _row_of_names(rows)
    last = max(first, options.header_rows.stop - 1)
    if last > len(rows) or not "".join(rows[first - 1]).strip():
        raise InputError(f"row {first} is empty; check {setting('header_row')}")
    for row in (last + 1, last + 2):
        if row < len(rows) and _is_subheading(rows[first - 1], rows[row - 1], rows[row:]):
            last = row
    if last > first:
        return _joined(rows[first - 1], rows[first]), last, [f"the header is rows {first}-{last}"]
    if options.header_row is None and _is_text_over_numbers(rows[last:]):
        raise InputError(
            f"row {last + 1} has text over columns of numbers; give --header-row "
            f"{first}-{last + 1} if it belongs to the header, or --header-row {first} if it is data"
        )
    return list(rows[first - 1]), last, []


def _row_of_names(rows: Rows) -> int:
    """The first row with a name over every column in use, or the row above a survey's subheadings.

    The leftmost column may lack a name, as when R or pandas saved its row numbers there.
    """
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    if not (in_use := set().union(*filled)):
        raise InputError("the file is empty")
    needed = in_use - {min(in_use)} or in_use
    top = next(i for i, cells in enumerate(filled) if cells)
    found = next((i for i, cells in enumerate(filled) if needed <= cells), len(rows))
    for i in range(top + 1, min(found + 1, len(rows))):
        if _SUBHEADING.search("|".join(rows[i])):
            return i
    found = top if found == len(rows) else found
    numbers = sum(map(bool, map(_is_number_or_date, rows[found])))
    rival = any(len(cells) > max(2, len(in_use) / 2) for cells in filled[:found])
    if rival or numbers > (len(filled[found]) / 2 if found == top else 0):
        raise InputError(
            "cannot tell which row holds the column names; name every column that has values, "
            f"or give {setting('header_row')}, as 1-2 if the header has two rows"
        )
    return found + 1


def _is_subheading(names: Sequence[str], row: Sequence[str], body: Rows) -> bool:
    """Whether a row has a survey tool's marks, or restates a name, as Start Date does StartDate."""
    restates = any(
        words(name) == words(cell) != "" and not any(cell in below for below in body)
        for name, cell in zip(names, row, strict=False)
    )
    return bool(_SUBHEADING.search("|".join(row))) or (restates and not re.search(r"\d", row[0]))


def _is_text_over_numbers(rows: Rows) -> bool:
    """Whether the first row holds no number, and text in two columns that are otherwise numbers."""
    columns = [(top, list(filter(None, rest))) for top, *rest in zip_longest(*rows, fillvalue="")]
    over = [top for top, rest in columns if len(rest) > 2 and all(map(_is_number_or_date, rest))]
    return not any(map(_is_number_or_date, over)) and sum(fold(t) not in BLANKS for t in over) > 1


def _joined(top: Sequence[str], below: Sequence[str]) -> list[str]:
    """A heading that spans several columns, as a matrix question does, gains their subheadings."""
    pairs = [(a.strip(), b.strip()) for a, b in zip_longest([*top, ""], [*below, ""], fillvalue="")]
    names, heading = [], ""
    for (name, own), (next_name, next_own) in pairwise(pairs):
        heading = name or heading
        spans = own and (not name or (next_own and not next_name))
        names.append(f"{heading}: {own}".removeprefix(": ") if spans else name)
    return names
