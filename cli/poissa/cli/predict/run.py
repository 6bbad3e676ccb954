"""What every kind of `predict` run shares: reading the file, and keeping count."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from poissa.cli.console import say, say_how_read
from poissa.cli.forecaster import ForecastSource
from poissa.errors import InputError
from poissa.text import fold

if TYPE_CHECKING:
    import pandas as pd

Chunks: TypeAlias = Callable[[], Iterator["pd.DataFrame"]]

_MOST_OF_A_YEAR = 0.9
_PREPARED = {"poissa_rules", "as_of", "employment_start", "employment_end", "potential_days"}


@dataclass
class Outcome:
    rows: int = 0  # of the output
    refused: int = 0
    refused_members: int = 0
    ignored_columns: list[str] = field(default_factory=list)
    first_refusal: str = ""
    part_year_rows: int = 0
    invited: int | None = None
    page: Path | None = None


def counted(number: int, one: str, many: str = "") -> str:
    return f"1 {one}" if number == 1 else f"{number:,} {many or one + 's'}"


def column_of(frame: "pd.DataFrame", name: str | None) -> "pd.Series | None":
    return next((frame[found] for found in frame if fold(str(found)) == fold(name or "")), None)


def requiring(
    names: list[str], person: str | None, chunks: Chunks, seen: Iterator[int]
) -> Iterator["pd.DataFrame"]:
    for chunk in chunks():
        if not next(seen):
            say_how_read(chunk)
            say(f"Person: {'each row' if column_of(chunk, person) is None else person}.")
        for name in names:
            if column_of(chunk, name) is None:
                raise InputError(f"the table has no column named {name}")
        yield chunk


def unused_columns(
    forecaster: ForecastSource, frame: "pd.DataFrame", *others: str | None
) -> list[str]:
    used = {fold(name) for name in (*forecaster.inputs, forecaster.id_column, *others) if name}
    used |= _PREPARED if forecaster.subject else set()
    return [name for name in frame.columns if fold(name) not in used]


def part_years(forecaster: ForecastSource, frame: "pd.DataFrame") -> int:
    """How many rows have an exposure well short of a year."""
    import pandas as pd

    if not forecaster.full_year or (days := column_of(frame, forecaster.exposure)) is None:
        return 0
    return int(
        (pd.to_numeric(days, errors="coerce") < _MOST_OF_A_YEAR * forecaster.full_year).sum()
    )
