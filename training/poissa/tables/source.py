"""What the formats share: the cells that they hand on, text decoding, limits and errors."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

import chardet
import pyarrow as pa

from poissa.errors import InputError
from poissa.tables.options import ReadOptions, setting

MAX_COLUMNS = 2_000
MAX_FILE_BYTES = 1_000_000_000
MAX_CELLS = 100_000_000
MAX_SHEET_CELLS = 30_000_000
BLOCK_ROWS = 10_000
WRONG_ENCODING = f"the text cannot be decoded; save it as UTF-8, or give {setting('encoding')}"
# With rare encodings among the candidates, a quarter of short Windows files came out garbled.
_IN_USE = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC
_RARE = ["mac-iceland", "mac-latin2", "mac-turkish"]
_detect = partial(chardet.detect, encoding_era=_IN_USE, exclude_encodings=_RARE)


@dataclass(frozen=True)
class Source:
    """A file's cells as they were saved.

    A block's first column holds the row numbers, and one column follows for each name. Block
    sizes depend on the file alone, so whatever is learned from the first one is always the same.
    """

    names: list[str]
    blocks: Iterator[pa.Table]
    separator: str | None = None  # None in formats that store numbers as numbers
    orders: dict[str, list[str]] = field(default_factory=dict)  # the levels of ordinal columns
    notes: list[str] = field(default_factory=list)  # what was taken for granted, for the user
    labels: dict[str, str] = field(default_factory=dict)  # the wording of questions, by name


def make_block(rows: Iterable[int], columns: Iterable[pa.Array]) -> pa.Table:
    return pa.table(
        {str(index): c for index, c in enumerate([pa.array(rows, pa.int64()), *columns])}
    )


def text_blocks(rows: Iterator[tuple[int, Sequence[str]]]) -> Iterator[pa.Table]:
    """Blocks from (row number, cells) pairs."""
    while batch := list(islice(rows, BLOCK_ROWS)):
        columns = zip_longest(*(cells for _, cells in batch))
        yield make_block([row for row, _ in batch], (pa.array(c, pa.string()) for c in columns))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{columns:,} columns; the limit is {MAX_COLUMNS:,}")


def as_utf8(data: bytes, options: ReadOptions) -> tuple[bytes, list[str]]:
    """The text in UTF-8, and a note that names any other encoding which it was taken to have."""
    # The whole file is examined: its first ä may come a million rows down.
    name = options.encoding or _detect(data, max_bytes=len(data))["encoding"]
    if name is None:
        raise InputError(WRONG_ENCODING)
    if codecs.lookup(name).name in ("ascii", "utf-8", "utf-8-sig"):
        return data.removeprefix(codecs.BOM_UTF8), []
    single_bytes = not options.encoding and "utf" not in name.lower()
    if single_bytes and (letter := re.search(rb"\xc3[\x80-\xbf]", data)):  # ä, é, ... in UTF-8
        line = data.count(b"\n", 0, letter.start()) + 1
        raise InputError(f"line {line} is UTF-8, but others are not; {WRONG_ENCODING}")
    note = f"read as {name}; if letters look wrong, give --encoding"
    return data.decode(name).removeprefix("\ufeff").encode(), [] if options.encoding else [note]


@contextmanager
def plain_errors(path: Path) -> Iterator[None]:
    """Name the file, and drop the libraries' own messages, which quote cells."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (UnicodeError, pa.ArrowException, OSError) as error:
        cause = "the file is damaged or has the wrong extension"
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            cause = WRONG_ENCODING
        elif isinstance(error, OSError) and error.errno:
            cause = os.strerror(error.errno)
        raise InputError(f"{path}: {cause}") from None
