"""Tables as Arrow IPC messages that fit gRPC's default limit. The server uses these too."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from poissa.errors import InputError

MAX_MESSAGE_BYTES = 4 * 2**20
MAX_BATCH_ROWS = 65_536
MAX_BATCH_CELLS = 4_000_000
_CHUNK_BYTES = 3 * 2**20  # leaves room for the message's other fields
_NOTHING = np.zeros(0, np.int64)


def answers_to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Columns of any dtype as numbers or text, which the server reads as it would the original."""
    arrays = [_to_array(str(name), column) for name, column in frame.items()]
    return pa.table(arrays, names=[str(name) for name in frame.columns])


def encode(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


def encode_chunks(
    table: pa.Table, max_rows: int = MAX_BATCH_ROWS, beside: NDArray[np.int64] = _NOTHING
) -> Iterator[tuple[int, bytes]]:
    """The table in order, as (rows, message); a table with no rows still gives one.

    `beside` holds the bytes that each row takes in the request's other fields, if any.
    """
    max_rows = min(max_rows, MAX_BATCH_CELLS // max(table.num_columns, 1))
    size = table.nbytes + int(beside.sum())
    pieces = max(-(-table.num_rows // max_rows), -(-size // _CHUNK_BYTES))
    if pieces > 1 and table.num_rows > 1:
        step = -(-table.num_rows // pieces)
        for start in range(0, table.num_rows, step):
            yield from encode_chunks(table.slice(start, step), max_rows, beside[start:][:step])
    elif pieces > 1:
        raise InputError("one row holds more than 3 MiB; check the table for runaway text")
    else:
        yield table.num_rows, encode(table)


def encode_whole(table: pa.Table) -> bytes:
    """One message, for a group: its text is dictionary-encoded so that more members fit."""
    columns = [c if pa.types.is_floating(c.type) else c.dictionary_encode() for c in table.columns]
    chunks = encode_chunks(pa.table(columns, names=table.column_names).combine_chunks())
    rows, message = next(chunks)
    if rows < table.num_rows:
        raise InputError(f"a group this large does not fit one request; try {rows:,} members")
    return message


def _to_array(name: str, column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pa.array(column.to_numpy(dtype=float, na_value=np.nan))
    try:
        if isinstance(column.dtype, pd.StringDtype):
            return pa.array(column.array)
        positions, distinct = column.factorize()
        texts = pa.array([str(answer) for answer in distinct.tolist()], pa.large_string())
    except (TypeError, NotImplementedError):
        raise InputError(f"column {name}: holds lists or objects, not answers") from None
    except UnicodeError:
        raise InputError(f"column {name}: holds text that is not valid Unicode") from None
    return texts.take(pa.array(positions, mask=positions < 0))
