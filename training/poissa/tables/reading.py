"""A file of any supported format, as a clean table."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from poissa.errors import InputError
from poissa.tables.cells import clean_column, distinct_text
from poissa.tables.delimited import WRONG_ENCODING, open_delimited
from poissa.tables.header import check_distinct
from poissa.tables.numbers import choose_notation, decimal_marks
from poissa.tables.options import ReadOptions, setting
from poissa.tables.records import open_json_lines, open_parquet
from poissa.tables.source import MAX_CELLS, MAX_FILE_BYTES, Source, check_width
from poissa.text import fold, tidy

_NO_OPTIONS = ReadOptions()
_NO_ROWS = "the file has no rows of data"
_TOTALS = {"total", "totals", "grand total", "sum", "yhteensä", "summa"}


def read_table(
    path: str | os.PathLike[str],
    *,
    text_columns: Iterable[str] = (),
    options: ReadOptions = _NO_OPTIONS,
) -> pd.DataFrame:
    """Read a whole file. Columns are numeric or text; `text_columns` are always text.

    The index, named "row", holds the row numbers that the user sees in the file.
    """
    (frame,) = _read(Path(path), None, text_columns, options)
    pa.default_memory_pool().release_unused()
    return frame


def read_chunks(
    path: str | os.PathLike[str],
    *,
    rows: int = 20_000,
    text_columns: Iterable[str] = (),
    options: ReadOptions = _NO_OPTIONS,
) -> Iterator[pd.DataFrame]:
    """As `read_table`, at most `rows` at a time, with no limit on the number of rows.

    A column that mixes numbers and text is numeric in a chunk that holds only its numbers.
    """
    if rows < 1:
        raise InputError("a chunk needs at least one row")
    return _read(Path(path), rows, text_columns, options)


def _read(
    path: Path, rows: int | None, text_columns: Iterable[str], options: ReadOptions
) -> Iterator[pd.DataFrame]:
    with _plain_errors(path):
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("not a regular file")
        if not size:
            raise InputError("the file is empty")
        if rows is None and size > MAX_FILE_BYTES:
            raise InputError(f"the file has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
        source = _open(path, options)
        with closing(source.blocks):
            first = next((block for block in source.blocks if len(block)), None)
            if first is None:
                raise InputError(_NO_ROWS)
            cleaner = _Cleaner(source, first, text_columns, options)
            last = None
            for table in _regroup(chain([first], source.blocks), rows):
                if len(frame := cleaner.clean(table)):
                    # Held back one turn, so that the file's last row is checked before use.
                    if last is not None:
                        yield last
                    last = frame
        if last is None:
            raise InputError(_NO_ROWS)
        label = last.iloc[-1].dropna().iloc[0]
        if str(label).casefold().rstrip(":") in _TOTALS:
            raise InputError(f"row {last.index[-1]} is a totals row, not a record; delete it")
        yield last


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


@contextmanager
def _plain_errors(path: Path) -> Iterator[None]:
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


def _regroup(blocks: Iterable[pa.Table], rows: int | None) -> Generator[pa.Table, None, None]:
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
        self, source: Source, first: pa.Table, text_columns: Iterable[str], options: ReadOptions
    ) -> None:
        check_width(len(source.names))
        self.names = [tidy(name) for name in source.names]
        check_distinct(self.names)
        self.from_csv = source.separator is not None
        as_text = {fold(name) for name in text_columns}
        samples = {
            name: distinct_text(column, self.from_csv)[0]
            for name, column in zip(self.names, first.columns[1:], strict=True)
            if name and fold(name) not in as_text
        }
        marks = set().union(*map(decimal_marks, samples.values()))
        self.notations = {
            name: choose_notation(text, marks, source.separator, options.decimal)
            for name, text in samples.items()
        }
        self.orders = {
            tidy(name): distinct_text(pa.chunked_array([levels]), False)[0].drop_null().unique()
            for name, levels in source.orders.items()
            if fold(name) not in as_text
        }
        self.skips_first = not self.names[0] and _holds_row_numbers(first[1])

    def clean(self, table: pa.Table) -> pd.DataFrame:
        rows = table[0]
        columns = {}
        filled = pa.repeat(False, len(table))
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
        cleaned = pa.table(columns)
        if not pc.all(filled).as_py():
            cleaned, rows = cleaned.filter(filled), rows.filter(filled)
        frame: pd.DataFrame = cleaned.to_pandas()
        for name, levels in self.orders.items():
            if set(frame[name].dropna().unique()) <= set(order := levels.to_pylist()):
                frame[name] = pd.Categorical(frame[name], order, ordered=True)
        frame.index = pd.Index(rows.to_numpy(), name="row")
        return frame


def _holds_row_numbers(column: pa.ChunkedArray) -> bool:
    cells = [cell for cell in column.cast(pa.string()).to_pylist() if cell]
    return len(set(cells)) == len(cells) > 0 and all(map(str.isdigit, cells))
