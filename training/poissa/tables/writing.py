"""Tables out: whole or not at all, private, and safe to open in a spreadsheet."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from poissa.errors import InputError, require_frame
from poissa.tables.cells import escape
from poissa.tables.source import BLOCK_ROWS, plain_errors

# A format yields a function that takes tables, and then completes its file.
Sink: TypeAlias = Iterator[Callable[[pa.Table], None]]
_EXCEL_ROWS = 1_048_575


def _delimited(file: IO[bytes], separator: str = ",") -> Sink:
    def write(table: pa.Table) -> None:
        names = escape(pa.array(table.column_names, pa.string())).to_pylist()
        columns = [escape(c) if pa.types.is_string(c.type) else c for c in table.columns]
        options = pyarrow.csv.WriteOptions(include_header=file.tell() == 0, delimiter=separator)
        pyarrow.csv.write_csv(pa.table(columns, names), file, options)

    yield write


def _json_lines(file: IO[bytes]) -> Sink:
    def write(table: pa.Table) -> None:
        for batch in filter(len, table.to_batches(BLOCK_ROWS)):
            frame = batch.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
            style: dict[str, Any] = {"lines": True, "double_precision": 15, "date_format": "iso"}
            file.write(frame.to_json(orient="records", **style).encode())

    yield write


def _parquet(file: IO[bytes]) -> Sink:
    """A column's type is known only after the last table, so the tables wait on disk."""
    schemas: dict[int, pa.Schema] = {}  # by their place in the spool

    def write(table: pa.Table) -> None:
        schemas[spool.tell()] = table.schema
        with pa.ipc.new_stream(spool, table.schema) as stream:
            stream.write_table(table)

    with tempfile.TemporaryFile() as spool:
        yield write
        schema = pa.schema(map(_common_field, zip(*schemas.values(), strict=True)))
        with pq.ParquetWriter(file, schema) as writer:
            for start in schemas:
                spool.seek(start)
                writer.write_table(pa.ipc.open_stream(spool).read_all().cast(schema))


def _common_field(fields: tuple[pa.Field, ...]) -> pa.Field:
    try:
        return pa.unify_schemas([pa.schema([f]) for f in fields], promote_options="permissive")[0]
    except pa.ArrowException:
        return fields[0].with_type(pa.string())


def _excel(file: IO[bytes]) -> Sink:
    """Holds the rows until the end: a table too long for a sheet fails before the slow part."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    tables: list[pa.Table] = []

    def write(table: pa.Table) -> None:
        tables.append(table)
        if sum(map(len, tables)) > _EXCEL_ROWS:
            raise InputError(f"an Excel sheet holds {_EXCEL_ROWS:,} rows; write CSV or Parquet")

    def as_cell(value: object) -> object:
        if not (isinstance(value, str) or value in (math.inf, -math.inf)):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        cell.data_type = "s"  # or openpyxl would store "=..." as a formula
        return cell

    yield write
    book = Workbook(write_only=True)
    sheet = book.create_sheet("poissa")
    sheet.append([as_cell(name) for table in tables[:1] for name in table.column_names])
    for batch in (batch for table in tables for batch in table.to_batches(BLOCK_ROWS)):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            sheet.append([as_cell(value) for value in row])
    book.save(file)


_SINKS: dict[str, Callable[[IO[bytes]], Sink]] = {
    ".csv": _delimited,
    ".tsv": lambda file: _delimited(file, "\t"),
    ".parquet": _parquet,
    ".xlsx": _excel,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}


class TableWriter:
    """Writes frames with the same columns to one file, which appears when the block ends."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._columns: list[str] | None = None
        if self.path.suffix.lower() not in _SINKS:
            raise InputError(f"{path}: cannot write this extension; use {', '.join(_SINKS)}")

    def __enter__(self) -> Self:
        self._draft = _drafted(self.path)
        with plain_errors(self.path):
            self._write = self._draft.__enter__()
        return self

    def __exit__(self, *failure: Any) -> None:
        with plain_errors(self.path):
            self._draft.__exit__(*failure)

    def write(self, frame: pd.DataFrame) -> None:
        """Append the frame's rows, without its index."""
        require_frame(frame)
        names = [str(name) for name in frame.columns]
        if self._columns not in (None, names):
            raise ValueError("every frame must have the same columns, in the same order")
        self._columns = names
        with plain_errors(self.path):
            self._write(pa.table([_to_arrow(column) for _, column in frame.items()], names))


@contextmanager
def _drafted(path: Path) -> Sink:
    with private_file(path) as file:
        yield from _SINKS[path.suffix.lower()](file)


@contextmanager
def private_file(path: Path) -> Iterator[IO[bytes]]:
    """A file for its owner alone, which appears at `path` when the block ends without error."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError("is a folder" if path.is_dir() else "the folder does not exist")
    # mkstemp makes the file readable by its owner alone.
    handle, name = tempfile.mkstemp(".part", ".poissa-", path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write one frame, in the format that the extension names.

    Args:
        frame: The table. Its index is not written.
        path: The file, which is replaced if it exists.

    Example:
        >>> write_table(frame.head(), "table.parquet")
        >>> len(read_table("table.parquet"))
        5
    """
    with TableWriter(path) as writer:
        writer.write(frame)


def _to_arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and text in one column
        cells = pa.array(column.astype("string"), from_pandas=True)
    return cells.cast(pa.string()) if pa.types.is_large_string(cells.type) else cells
