"""CSV and TSV, parsed by Arrow."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, open_csv, read_csv
from pyarrow.csv import ReadOptions as CsvOptions

from poissa.errors import InputError
from poissa.tables.cells import unescape
from poissa.tables.header import SEARCHED_ROWS, find_header
from poissa.tables.options import ReadOptions, setting
from poissa.tables.source import Source, as_utf8, check_width, make_block, text_blocks

_SEPARATORS = "\t;,|"
_HEAD_BYTES = _BLOCK_BYTES = 1 << 20


def open_delimited(path: Path, options: ReadOptions) -> Source:
    data, notes = as_utf8(path.read_bytes(), options)
    above = max(options.header_rows.start - 1, 0)
    lines = re.split("\r\n?|\n", data[:_HEAD_BYTES].decode(errors="ignore"))[: above + 1000]
    separator = options.separator or _sniff_separator(lines[above:])
    rows = _split(lines, separator)[: above + SEARCHED_ROWS]
    names, header_end, header_notes = find_header(rows, options)
    while not names[-1].strip():
        names.pop()
    widths = Counter(len(row) for row in rows[header_end:] if len(row) >= len(names))
    width = widths.most_common(1)[0][0] if widths else len(names)
    # Arrow's threads can deadlock an exiting interpreter if they hold a Python object's bytes.
    text = pa.BufferOutputStream()
    text.writelines([data, b"\n\n"])  # an empty last row, which only an unclosed quote can swallow
    blocks = _blocks(text.getvalue(), separator, header_end, len(names) if header_end else 0, width)
    names = unescape(pa.array(names)).to_pylist() + [""] * (width - len(names))
    return Source(names, blocks, separator, notes=notes + header_notes)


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


def _options(separator: str, width: int, size: int, uneven: list[InvalidRow]) -> tuple[Any, ...]:
    """Arrow's options to read rows of `width` cells as text, and put the others in `uneven`."""

    def set_aside(row: InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    check_width(width)
    keys = [str(position) for position in range(width)]
    layout = {"newlines_in_values": True, "ignore_empty_lines": False}
    return (
        # Without threads, Arrow knows the number of each row that it sets aside.
        CsvOptions(use_threads=False, block_size=size, column_names=keys),
        ParseOptions(delimiter=separator, invalid_row_handler=set_aside, **layout),
        ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )


def _split(lines: list[str], separator: str, width: int = 1) -> list[list[str]]:
    """The cells of rows of any widths. Arrow reads one width at a time."""
    text = re.sub(f'(?<={re.escape(separator)}) +"', '"', "\n".join(lines) + "\n").encode()
    uneven: list[InvalidRow] = []
    table = read_csv(pa.BufferReader(text), *_options(separator, width, len(text) + 1, uneven))
    rows = [list(row) for row in zip(*table.to_pydict().values(), strict=True)]
    if uneven:
        others = _split([row.text for row in uneven], separator, uneven[0].actual_columns)
        for row, cells in zip(uneven, others, strict=False):
            rows.insert(row.number - 1, cells)
    return rows


def _blocks(
    text: pa.Buffer, separator: str, header_end: int, named: int, width: int
) -> Iterator[pa.Table]:
    def mended(rows: list[InvalidRow]) -> Iterator[tuple[int, list[str]]]:
        rows = [r for r in rows if r.number > header_end and r.text.strip(separator + " \t\x1a\0")]
        for row, cells in zip(rows, _split([r.text for r in rows], separator), strict=False):
            if len(cells) < named or any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"row {row.number} has {len(cells)} cells under {named} column names; look "
                    f"for a stray separator, quote or note, or give {setting('separator')} "
                    f"or {setting('header_row')}"
                )
            yield row.number, (cells + [""] * width)[:width]

    uneven: list[InvalidRow] = []
    last, done, closed = 0, 0, False
    try:
        for batch in filter(len, open_csv(text, *_options(separator, width, _BLOCK_BYTES, uneven))):
            aside = uneven[done:]  # some may lie beyond the batch, since Arrow reads ahead
            span = np.arange(last + 1, last + 1 + len(batch) + len(aside))
            rows = np.setdiff1d(span, [row.number for row in aside], True)[: len(batch)]
            due, last = aside[: rows[-1] - last - len(batch)], int(rows[-1])
            block = make_block(rows, batch.columns).slice(int((rows <= header_end).sum()))
            _check_quotes(block, separator, width)
            if due and (extra := list(text_blocks(mended(due)))):
                block = pa.concat_tables([block, *extra]).sort_by("0")
            done, closed = done + len(due), not batch.columns[-1][-1].as_py()
            yield block
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):  # Arrow's word for a row that is longer than a block
            raise
        last, closed = last + 1, False
    if uneven[done:] or not closed:
        row = last + len(uneven) - done
        raise InputError(f"row {row}: a quote is not closed, or the row is too long")


def _check_quotes(block: pa.Table, separator: str, width: int) -> None:
    """A stray quote in the last column swallows rows up to the next, with no cell miscounted."""
    cell = rf"[^\n\r\x{ord(separator):02x}]*\x{ord(separator):02x}"
    whole_row = rf"[\n\r]({cell}){{{min(max(width - 1, 2), 100)}}}"
    index = pc.index(pc.match_substring_regex(block.columns[-1], whole_row), True).as_py()
    if index >= 0:
        raise InputError(f"row {block[0][index]}, column {width}: a quote is not closed")
