"""Which row holds the column names, and what the names are."""

import re
from collections.abc import Sequence

from poissa.errors import InputError
from poissa.tables.options import setting
from poissa.text import fold

SEARCHED_ROWS = 50
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d\s.,:/-]*")


def check_distinct(names: Sequence[str]) -> None:
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        first = seen.setdefault(fold(name), position)
        if name and first != position:
            # The name is not shown: in a file without a header it is someone's answer.
            raise InputError(
                f"columns {first} and {position} have the same name, ignoring case; rename one, "
                f"or if the names are on another row give {setting('header_row')}"
            )


def find_header(rows: Sequence[Sequence[str]], header_row: int | None) -> int:
    """The number, from 1, of the header among a file's first rows.

    It is the first row with a name over every column in use. The leftmost column may lack
    one, as when R or pandas saved its row numbers there.
    """
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    if header_row is not None:
        if header_row > len(rows) or not filled[header_row - 1]:
            raise InputError(f"row {header_row} is empty; check {setting('header_row')}")
        return header_row
    in_use = set().union(*filled)
    if not in_use:
        raise InputError("the file is empty")
    needed = in_use - {min(in_use)} or in_use
    top = next(i for i, cells in enumerate(filled) if cells)
    found = next((i for i, cells in enumerate(filled) if needed <= cells), top)

    numbers = sum(bool(_NUMBER_OR_DATE.fullmatch(cell.strip())) for cell in rows[found])
    rival = any(len(cells) > max(2, len(in_use) / 2) for cells in filled[:found])
    if rival or numbers > (len(filled[found]) / 2 if found == top else 0):
        raise InputError(
            "cannot tell which row holds the column names; name every column that has values, "
            f"or give {setting('header_row')}"
        )
    return found + 1
