"""What every file format hands to the shared cleaning rules, and the limits on it."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest

import pyarrow as pa

from poissa.errors import InputError

MAX_COLUMNS = 2_000
MAX_FILE_BYTES = 1_000_000_000
MAX_CELLS = 100_000_000
MAX_SHEET_CELLS = 30_000_000
BLOCK_ROWS = 10_000


@dataclass(frozen=True)
class Source:
    """A file's cells as they were saved.

    A block's first column holds the row numbers, and one column follows for each name. Block
    sizes depend on the file alone, so whatever is learned from the first one is always the same.
    """

    names: list[str]
    blocks: Generator[pa.Table, None, None]
    separator: str | None = None  # None in formats that store numbers as numbers
    orders: dict[str, list[str]] = field(default_factory=dict)  # the levels of ordinal columns


def make_block(rows: Iterable[int], columns: Iterable[pa.Array]) -> pa.Table:
    arrays = [pa.array(rows, pa.int64()), *columns]
    return pa.table(arrays, names=[str(position) for position in range(len(arrays))])


def text_blocks(rows: Iterable[tuple[int, Sequence[str]]]) -> Generator[pa.Table, None, None]:
    """Blocks from (row number, cells) pairs."""
    remaining = iter(rows)
    while batch := list(islice(remaining, BLOCK_ROWS)):
        columns = zip_longest(*(cells for _, cells in batch))
        yield make_block([row for row, _ in batch], (pa.array(c, pa.string()) for c in columns))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{columns:,} columns; the limit is {MAX_COLUMNS:,}")
