"""The output formats. Each yields a function that takes tables, and then completes its file."""

import math
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from poissa.errors import InputError
from poissa.tables import formulas
from poissa.tables.source import BLOCK_ROWS

Sink: TypeAlias = Iterator[Callable[[pa.Table], None]]
_EXCEL_ROWS = 1_048_575


def delimited(file: IO[bytes], separator: str = ",") -> Sink:
    def write(table: pa.Table) -> None:
        names = formulas.escape(pa.array(table.column_names, pa.string())).to_pylist()
        columns = [formulas.escape(c) if pa.types.is_string(c.type) else c for c in table.columns]
        options = pyarrow.csv.WriteOptions(include_header=file.tell() == 0, delimiter=separator)
        pyarrow.csv.write_csv(pa.table(columns, names), file, options)

    yield write


def json_lines(file: IO[bytes]) -> Sink:
    def write(table: pa.Table) -> None:
        for batch in filter(len, table.to_batches(BLOCK_ROWS)):
            frame = batch.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
            text = frame.to_json(
                orient="records", lines=True, double_precision=15, date_format="iso"
            )
            file.write(text.encode())

    yield write


def parquet(file: IO[bytes]) -> Sink:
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


def excel(file: IO[bytes]) -> Sink:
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
