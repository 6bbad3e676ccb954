"""Parquet and JSON Lines: formats whose cells carry their column's name."""

import json
from collections.abc import Generator, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from poissa.errors import InputError
from poissa.tables.delimited import encoding_of
from poissa.tables.options import ReadOptions
from poissa.tables.source import BLOCK_ROWS, Source, check_width, make_block, text_blocks


def open_parquet(path: Path, options: ReadOptions) -> Source:
    schema = pq.read_schema(path)
    for field in schema:
        if pa.types.is_nested(field.type):
            raise InputError(f"column {field.name}: holds lists or records, not single values")
    # pandas saves a filtered table's row numbers under this name.
    kept = [i for i, name in enumerate(schema.names) if not name.startswith("__index_level_")]

    def blocks() -> Generator[pa.Table, None, None]:
        first = 1
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            for batch in file.iter_batches(BLOCK_ROWS):
                yield make_block(range(first, first + len(batch)), batch.select(kept).columns)
                first += len(batch)

    return Source([schema.names[i] for i in kept], blocks())


def open_json_lines(path: Path, options: ReadOptions) -> Source:
    encoding = encoding_of(path, options)
    # A first pass finds every key, since a record may leave out its missing answers.
    names: dict[str, object] = {}
    for _, record in _records(path, encoding):
        names.update(record)
        check_width(len(names))
    rows = (
        (row, [_as_text(record.get(name, ""), row, name) for name in names])
        for row, record in _records(path, encoding)
    )
    return Source(list(names), text_blocks(rows))


def _records(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, object]]]:
    # Numbers stay as written: a long id would not survive as a float.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple
    )
    with path.open(encoding=encoding) as file:
        for row, line in enumerate(file, 1):
            if not (text := line.strip("\ufeff \t\n")):
                continue
            try:
                pairs = decoder.decode(text)
            except (ValueError, RecursionError):
                pairs = None
            if not isinstance(pairs, tuple):
                raise InputError(f"row {row}: not a JSON object; write one object on each line")
            if len(record := dict(pairs)) < len(pairs):
                raise InputError(f"row {row}: a key appears twice")
            yield row, record


def _as_text(value: object, row: int, name: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        raise InputError(f"row {row}, column {name}: holds a list or record, not a single value")
    return "" if value is None else str(value).lower()
