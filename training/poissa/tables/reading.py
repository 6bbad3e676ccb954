"""A file of any supported format, as a clean table."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from poissa.errors import InputError
from poissa.tables.cells import as_text, clean_column, distinct_text
from poissa.tables.delimited import open_delimited
from poissa.tables.numbers import choose_notation, decimal_marks
from poissa.tables.options import ReadOptions, setting
from poissa.tables.records import open_json_lines, open_parquet
from poissa.tables.source import MAX_CELLS, MAX_FILE_BYTES, Source, check_width, plain_errors
from poissa.text import distinct_names, fold

Names: TypeAlias = Iterable[str] | Callable[[str], bool]  # a list, or a test of each name
_NO_OPTIONS = ReadOptions()
_NO_ROWS = "the file has no rows of data"
_TOTALS = {"total", "totals", "grand total", "sum", "yhteensä", "summa"}


def read_table(
    path: str | os.PathLike[str], *, text_columns: Names = (), options: ReadOptions = _NO_OPTIONS
) -> pd.DataFrame:
    """Read a whole file. Columns are numeric or text; `text_columns` are always text.

    The index, named "row", holds the row numbers that the user sees in the file.
    `attrs["notes"]` says what was taken for granted, such as an encoding other than UTF-8.
    `attrs["labels"]` holds any variable labels of an SPSS or Stata file.

    Args:
        path: The file; its extension names the format.
        text_columns: Columns such as ids, whose leading zeros matter.
        options: The encoding, separator, decimal mark, header row or sheet, if they must be stated.

    Example:
        >>> _ = Path("table.csv").write_text("id;bmi\\n007;24,5\\n008;31,25")
        >>> read_table("table.csv", text_columns=["id"]).loc[2, "id"]
        '007'
    """
    (frame,) = _read(Path(path), None, text_columns, options)
    pa.default_memory_pool().release_unused()
    return frame


def read_chunks(
    path: str | os.PathLike[str],
    *,
    rows: int = 20_000,
    text_columns: Names = (),
    options: ReadOptions = _NO_OPTIONS,
) -> Iterator[pd.DataFrame]:
    """As `read_table`, at most `rows` at a time, with no limit on the number of rows.

    A column that mixes numbers and text is numeric in a chunk that holds only its numbers.

    `path`, `text_columns` and `options` are those of `read_table`.

    Example:
        >>> write_table(frame.head(250), "table.csv")
        >>> [len(chunk) for chunk in read_chunks("table.csv", rows=100)]
        [100, 100, 50]
    """
    if rows < 1:
        raise InputError("a chunk needs at least one row")
    return _read(Path(path), rows, text_columns, options)


def _read(
    path: Path, rows: int | None, text_columns: Names, options: ReadOptions
) -> Iterator[pd.DataFrame]:
    with plain_errors(path):
        size = path.stat().st_size
        if not (size and path.is_file()):
            raise InputError("the file is empty" if path.is_file() else "not a regular file")
        if rows is None and size > MAX_FILE_BYTES:
            raise InputError(f"the file has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
        source = _open(path, options)
        if (first := next(filter(len, source.blocks), None)) is None:
            raise InputError(_NO_ROWS)
        cleaner = _Cleaner(source, first, text_columns, options)
        last, sums = None, pd.Series(dtype=float)
        for table in _regroup(chain([first], source.blocks), rows):
            if len(frame := cleaner.clean(table)):
                frame.attrs["notes"] = tuple(f"{path}: {note}." for note in source.notes)
                if source.labels:
                    frame.attrs["labels"] = source.labels
                # Held back one turn, so that the file's last row is checked before use.
                if last is not None:
                    sums = sums.add(last.sum(numeric_only=True), fill_value=0)
                    yield last
                last = frame
        if last is None:
            raise InputError(_NO_ROWS)
        _refuse_totals(last, sums)
        yield last


def _refuse_totals(frame: pd.DataFrame, earlier_sums: pd.Series) -> None:
    """The word can be an answer too; a totals row has it alone, beside a sum or a gap."""
    row = frame.iloc[-1].dropna()
    column = frame[row.index[0]]
    if fold(row.iloc[0]).rstrip(":") in _TOTALS and (column == row.iloc[0]).sum() == 1:
        sums = frame.iloc[:-1].sum(numeric_only=True).add(earlier_sums, fill_value=0)
        summed = any(abs(row.get(name, 0) - total) < 0.01 < total for name, total in sums.items())
        if summed or len(row) < frame.shape[1] or column.nunique() > 20:
            raise InputError(f"row {frame.index[-1]} is a totals row, not a record; delete it")


def _open(path: Path, options: ReadOptions) -> Source:
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt" | ".tab":
            return open_delimited(path, options)
        case ".parquet" | ".pq":
            return open_parquet(path, options)
        case ".jsonl" | ".ndjson":
            return open_json_lines(path, options)
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            from poissa.tables.workbook import open_workbook

            return open_workbook(path, options)
        case ".sav" | ".zsav" | ".dta":
            from poissa.tables.labelled import open_labelled

            return open_labelled(path, options)
    raise InputError("unknown extension; use .csv, .tsv, .xlsx, .parquet, .jsonl, .sav or .dta")


def _regroup(blocks: Iterable[pa.Table], rows: int | None) -> Iterator[pa.Table]:
    """Tables of `rows` rows each, or one table of them all."""
    held, count = [], 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if rows is None and count * (block.num_columns - 1) > MAX_CELLS:
            raise InputError(f"the table has more cells than the limit of {MAX_CELLS:,}")
        while rows is not None and count >= rows:
            table = pa.concat_tables(held, promote_options="permissive")
            yield table.slice(0, rows)
            held, count = [table.slice(rows)], count - rows
    if count:
        yield pa.concat_tables(held, promote_options="permissive")


class _Cleaner:
    """Settles names and number notation on the first block, then applies them to any rows."""

    def __init__(
        self, source: Source, first: pa.Table, text_columns: Names, options: ReadOptions
    ) -> None:
        check_width(len(source.names))
        self.names = distinct_names(source.names)
        self.from_csv = source.separator is not None
        named = filter(text_columns, self.names) if callable(text_columns) else text_columns
        texts = set(map(fold, named))
        samples = {
            name: distinct_text(column, self.from_csv)[0]
            for name, column in zip(self.names, first.columns[1:], strict=True)
            if name and fold(name) not in texts
        }
        marks = set().union(*map(decimal_marks, samples.values()))
        self.notations = {
            name: choose_notation(text, marks, source.separator, options.decimal)
            for name, text in samples.items()
        }
        self.orders = {
            name: distinct_text(pa.chunked_array([source.orders[saved]], pa.string()), False)[0]
            for saved, name in zip(source.names, self.names, strict=True)
            if saved in source.orders and name in samples
        }
        # R and pandas save their row numbers in a first column that has no name.
        left = [] if self.names[0] else list(filter(None, as_text(first[1]).to_pylist()))
        self.skips_first = len(set(left)) == len(left) > 0 and all(map(str.isdigit, left))

    def clean(self, table: pa.Table) -> pd.DataFrame:
        rows, columns, filled = table[0], {}, pa.repeat(False, len(table))
        for position, name in enumerate(self.names, 1):
            if position == 1 and self.skips_first:
                continue
            notation = self.notations.get(name)
            column = clean_column(table[position], notation, self.from_csv, name, rows)
            if name:
                columns[name] = column
                filled = pc.or_(filled, column.is_valid())
            elif column.null_count < len(column):
                raise InputError(
                    f"row {rows.filter(column.is_valid())[0]}, column {position}: a value in a "
                    f"column that has no name; name the column, or give {setting('header_row')}"
                )
        cleaned, rows = pa.table(columns), rows.filter(filled)
        # Empty rows are mostly at the end, where a slice saves copying the table.
        at_end = pc.all(filled[: len(rows)], min_count=0).as_py()
        cleaned = cleaned[: len(rows)] if at_end else cleaned.filter(filled)
        frame: pd.DataFrame = cleaned.to_pandas()
        for name, levels in self.orders.items():
            order = levels.drop_null().unique().to_pylist()
            if set(frame[name].dropna().unique()) <= set(order):
                frame[name] = pd.Categorical(frame[name], order, ordered=True)
        frame.index = pd.Index(rows.to_numpy(), name="row")
        return frame
