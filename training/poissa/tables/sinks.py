"""The output formats."""

import math
import tempfile
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from poissa.errors import InputError
from poissa.tables import formulas
from poissa.tables.source import BLOCK_ROWS

_EXCEL_ROWS = 1_048_575


class Sink:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def write(self, table: pa.Table) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Complete the file. Called only when every write succeeded."""

    def close(self) -> None:
        """Release scratch space. Always called."""


class DelimitedSink(Sink):
    def __init__(self, file: IO[bytes], separator: str) -> None:
        super().__init__(file)
        self.separator = separator

    def write(self, table: pa.Table) -> None:
        names = formulas.escape(pa.array(table.column_names, pa.string())).to_pylist()
        columns = [formulas.escape(c) if pa.types.is_string(c.type) else c for c in table.columns]
        options = pyarrow.csv.WriteOptions(
            include_header=self.file.tell() == 0, delimiter=self.separator
        )
        pyarrow.csv.write_csv(pa.table(columns, names), self.file, options)


class JsonLinesSink(Sink):
    def write(self, table: pa.Table) -> None:
        for batch in table.to_batches(BLOCK_ROWS):
            if len(batch):
                frame = batch.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
                lines = frame.to_json(
                    orient="records", lines=True, double_precision=15, date_format="iso"
                )
                self.file.write(lines.encode())


class ParquetSink(Sink):
    """A column's type is known only after the last frame, so the frames wait on disk."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.spool = tempfile.TemporaryFile()  # noqa: SIM115
        self.starts: list[int] = []
        self.types: dict[str, list[pa.DataType]] = {}

    def write(self, table: pa.Table) -> None:
        self.starts.append(self.spool.tell())
        with pa.ipc.new_stream(self.spool, table.schema) as stream:
            stream.write_table(table)
        for field in table.schema:
            self.types.setdefault(field.name, []).append(field.type)

    def finish(self) -> None:
        schema = pa.schema({name: _common_type(types) for name, types in self.types.items()})
        with pq.ParquetWriter(self.file, schema) as writer:
            for start in self.starts:
                self.spool.seek(start)
                writer.write_table(pa.ipc.open_stream(self.spool).read_all().cast(schema))

    def close(self) -> None:
        self.spool.close()


def _common_type(types: list[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema({"column": kind}) for kind in types]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


class ExcelSink(Sink):
    """Holds the rows until the end: a table too long for a sheet fails before the slow part."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.tables: list[pa.Table] = []

    def write(self, table: pa.Table) -> None:
        self.tables.append(table)
        if sum(map(len, self.tables)) > _EXCEL_ROWS:
            raise InputError(f"an Excel sheet holds {_EXCEL_ROWS:,} rows; write CSV or Parquet")

    def finish(self) -> None:
        from openpyxl import Workbook
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

        book = Workbook(write_only=True)
        sheet = book.create_sheet("poissa")

        def as_cell(value: object) -> object:
            if isinstance(value, float) and math.isinf(value):
                value = str(value)
            if not isinstance(value, str):
                return value
            cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
            cell.data_type = "s"  # or openpyxl would store "=..." as a formula
            return cell

        if self.tables:
            sheet.append([as_cell(name) for name in self.tables[0].column_names])
        for table in self.tables:
            for batch in table.to_batches(BLOCK_ROWS):
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    sheet.append([as_cell(value) for value in row])
        book.save(self.file)
