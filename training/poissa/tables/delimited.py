"""CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from poissa.errors import InputError
from poissa.tables import formulas
from poissa.tables.header import SEARCHED_ROWS, find_header
from poissa.tables.options import ReadOptions, setting
from poissa.tables.source import Source, check_width, make_block, text_blocks

_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_SEPARATORS = "\t;,|"
_BLOCK_CHARACTERS = 1 << 20
_ROW_CHARACTERS = 1 << 17
WRONG_ENCODING = (
    f"the text is not in the expected encoding; save it as UTF-8, or give {setting('encoding')}"
)


def encoding_of(path: Path, options: ReadOptions) -> str:
    if options.encoding:
        return options.encoding
    with path.open("rb") as file:
        # Plain ASCII says nothing, and the first ä may come a million rows down.
        while (sample := file.read(1 << 16)) and sample.isascii():
            pass
        while not sample[-1:].isascii() and (rest_of_letter := file.read(4)):
            sample += rest_of_letter
    # No threshold: tables of codes and numbers never look like prose.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=np.inf, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(WRONG_ENCODING)
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def open_delimited(path: Path, options: ReadOptions) -> Source:
    encoding = encoding_of(path, options)
    with path.open(encoding=encoding) as file:
        head = file.read(_BLOCK_CHARACTERS).removeprefix("\ufeff")
    if "\0" in head[:4]:
        raise InputError(WRONG_ENCODING)
    above = (options.header_row or 1) - 1
    separator = options.separator or _sniff_separator(head.split("\n")[above:])
    rows = _split(head, separator, above + SEARCHED_ROWS)
    header_row = find_header(rows, options.header_row)
    names = rows[header_row - 1]
    check_width(len(names))
    while not names[-1].strip():
        names.pop()
    widths = Counter(len(row) for row in rows[header_row:] if len(row) >= len(names))
    width = widths.most_common(1)[0][0] if widths else len(names)
    check_width(width)
    blocks = _blocks(path, encoding, separator, header_row, len(names), width)
    names = formulas.unescape(pa.array(names)).to_pylist() + [""] * (width - len(names))
    return Source(names, blocks, separator)


def _sniff_separator(lines: list[str]) -> str:
    # Quoted text misleads the sniffer, and so does a title: it sees neither.
    unquoted = re.sub(r""""[^"]*"|["']""", "x", "\n".join(lines[:SEARCHED_ROWS]))
    lines = [line for line in unquoted.split("\n") if re.search(f"[{_SEPARATORS}]", line)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    for top in range(len(lines)):
        try:
            return sniffer.sniff("\n".join(lines[top : top + 10]), _SEPARATORS).delimiter
        except csv.Error:
            continue
    return ","


def _split(text: str, separator: str, limit: int) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return list(islice(reader, limit))
    except csv.Error:
        raise InputError(
            f"line {reader.line_num}: a cell is too long; look for an unclosed quote above it"
        ) from None


def _blocks(
    path: Path, encoding: str, separator: str, header_row: int, named: int, width: int
) -> Generator[pa.Table, None, None]:
    uneven: list[tuple[int, str]] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append((row.number, row.text))
        return "skip"

    def mended(rows: list[tuple[int, str]]) -> Generator[tuple[int, list[str]], None, None]:
        for row, text in rows:
            if row <= header_row or not text.strip(separator + " \t\x1a"):
                continue
            cells = _split(text, separator, 1)[0]
            if len(cells) < named or any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"row {row} has {len(cells)} cells under {named} column names; look for a "
                    f"stray separator, quote or note, or give {setting('separator')} "
                    f"or {setting('header_row')}"
                )
            yield row, (cells + [""] * width)[:width]

    keys = [str(position) for position in range(width)]
    first = 1
    for text, is_whole in _whole_rows(path, encoding, separator):
        uneven.clear()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            # Without threads, Arrow knows the number of each row that it sets aside.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=text.size + 1, column_names=keys),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
        span = np.arange(first, first + len(table) + len(uneven))
        if not is_whole:
            raise InputError(f"row {span[-1]}: a quote is not closed, or the row is too long")
        rows = np.delete(span, [number - 1 for number, _ in uneven])
        block = make_block(rows, table.columns).slice(int((rows <= header_row).sum()))
        _check_quotes(block, separator, width)
        if extra := list(text_blocks(mended([(first + n - 1, line) for n, line in uneven]))):
            block = pa.concat_tables([block, *extra]).sort_by("0")
        first += len(span)
        yield block


def _whole_rows(path: Path, encoding: str, separator: str) -> Iterator[tuple[pa.Buffer, bool]]:
    """UTF-8 blocks that end where a row ends, and whether such an end was found.

    Arrow's own streaming reader calls Python's codecs from a background thread, which can
    deadlock an interpreter that exits before the end of the file.
    """
    ends = rf"\n\x{ord(separator):02x}"
    unquoted = rf'([^"{ends}][^{ends}]*)?'
    closed = rf'^(("([^"]|"")*")?{unquoted}[{ends}])*$'

    def is_closed(text: str) -> bool:
        return '"' not in text or bool(
            pc.match_substring_regex(text.removeprefix("\ufeff") + "\n", closed).as_py()
        )

    with path.open(encoding=encoding) as file:
        while text := file.read(_BLOCK_CHARACTERS):
            parts, spare, is_whole = [text], _ROW_CHARACTERS, False
            while not is_whole and spare:
                parts.append(line := file.readline(spare))
                spare -= len(line)
                # Only a line with a quote can close a cell that was open.
                if len(parts) == 2 or '"' in line:
                    is_whole = spare > 0 and is_closed("".join(parts))
                if not line:
                    break
            yield pa.scalar("".join(parts)).as_buffer(), is_whole


def _check_quotes(block: pa.Table, separator: str, width: int) -> None:
    """A stray quote in the last column swallows rows up to the next, with no cell miscounted."""
    cell = rf"[^\n\r\x{ord(separator):02x}]*\x{ord(separator):02x}"
    whole_row = rf"[\n\r]({cell}){{{min(max(width - 1, 2), 100)}}}"
    at = pc.index(pc.match_substring_regex(block.columns[-1], whole_row), True).as_py()
    if at >= 0:
        raise InputError(f"row {block[0][at]}, column {width}: a quote is not closed")
