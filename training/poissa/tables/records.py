"""Parquet and JSON Lines: formats whose cells carry their column's name."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from poissa.errors import InputError
from poissa.tables.cells import cell_text
from poissa.tables.options import ReadOptions
from poissa.tables.source import BLOCK_ROWS, Source, as_utf8, check_width, make_block, text_blocks

_NESTED = "holds a list or record, not a single value"


def open_parquet(path: Path, options: ReadOptions) -> Source:
    schema = pq.read_schema(path)
    for field in schema:
        if pa.types.is_nested(field.type):
            raise InputError(f"column {field.name}: {_NESTED}")
    # pandas saves an unnamed index under this name: numbers are rows, and text is ids.
    names = {
        position: re.sub(r"^__index_level_\d+__$", "index", field.name)
        for position, field in enumerate(schema)
        if not (field.name.startswith("__index_level_") and pa.types.is_integer(field.type))
    }
    # A named index of evenly spaced numbers is only described, not stored.
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    runs = [index for index in indexes if isinstance(index, dict) and index["name"]]
    ordered = [field.name for field in schema if getattr(field.type, "ordered", False)]
    levels = pq.read_table(path, columns=ordered).unify_dictionaries()
    orders = {n: levels[n].combine_chunks().dictionary.to_pylist() for n in ordered}

    def blocks() -> Iterator[pa.Table]:
        rows = np.zeros(1, int)
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            for batch in file.iter_batches(BLOCK_ROWS):
                rows = rows[-1] + 1 + np.arange(len(batch))
                ids = [pa.array(run["start"] + (rows - 1) * run["step"]) for run in runs]
                yield make_block(rows, [*ids, *batch.select(list(names)).columns])

    return Source([*(str(run["name"]) for run in runs), *names.values()], blocks(), orders=orders)


def open_json_lines(path: Path, options: ReadOptions) -> Source:
    data, notes = as_utf8(path.read_bytes(), options)
    # A first pass finds every key, since a record may leave out its missing answers.
    names: dict[str, object] = {}
    for _, record in _records(data):
        names.update(record)
        check_width(len(names))
    rows = ((row, [cell_text(cells.get(name)) for name in names]) for row, cells in _records(data))
    return Source(list(names), text_blocks(rows), notes=notes)


def _records(data: bytes) -> Iterator[tuple[int, dict[str, object]]]:
    # Numbers stay as written: a long id would not survive as a float.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple
    )
    for row, line in enumerate(data.splitlines(), 1):
        if not (text := line.decode().strip("\ufeff \t\n")):
            continue
        try:
            pairs = decoder.decode(text)
        except (ValueError, RecursionError):
            pairs = None
        if not isinstance(pairs, tuple):
            raise InputError(f"row {row}: not a JSON object; write one object on each line")
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"row {row}: a key appears twice")
        if nested := [key for key, value in pairs if isinstance(value, list | tuple)]:
            raise InputError(f"row {row}, column {nested[0]}: {_NESTED}")
        yield row, record
