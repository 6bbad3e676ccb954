"""Arrow messages of under 4 MiB that describe far larger tables."""

import struct
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from poissa.client.arrow import encode

_ROWS = 2000
_LONG = "x" * 600_000


def compressed(table: pa.Table) -> bytes:
    return _write(table.to_batches(), compression="zstd")


def shared_text(rows: int = _ROWS) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [_LONG])


def dictionary_deltas(batches: int = _ROWS, length: int = len(_LONG), **options: bool) -> bytes:
    """Each batch adds one short text to a dictionary whose first text is long."""
    texts = pa.array(["x" * length, *map(str, range(1, batches))])
    columns = (pa.DictionaryArray.from_arrays([n], texts[: n + 1]) for n in range(batches))
    parts = [pa.record_batch({"unused": column}) for column in columns]
    return _write(parts, emit_dictionary_deltas=True, **options)


def _write(batches: list[pa.RecordBatch], **options: object) -> bytes:
    sink, settings = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(**options)
    with pa.ipc.new_stream(sink, batches[0].schema, options=settings) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def _column(array: pa.Array) -> bytes:
    return encode(pa.table({"sex": array}))


def _views() -> pa.Array:
    _, view, text = pa.array([_LONG], pa.string_view()).buffers()
    buffers = [None, pa.py_buffer(view.to_pybytes()[:16] * _ROWS), text]
    return pa.Array.from_buffers(pa.string_view(), _ROWS, buffers)


def _wrapped(storage: pa.Array) -> pa.Array:
    return pa.ExtensionArray.from_storage(pa.opaque(storage.type, "any", "any"), storage)


def _shared_name() -> bytes:
    """Every entry in the schema's list of fields points to the one with a long name."""
    names = [_LONG, *map(str, range(1, _ROWS))]
    message = bytearray(encode(pa.table({name: pa.nulls(0) for name in names})))
    first = message.index(struct.pack("<I", _ROWS)) + 4
    (offset,) = struct.unpack_from("<I", message, first)
    struct.pack_into(f"<{_ROWS}I", message, first, *(offset - 4 * n for n in range(_ROWS)))
    return bytes(message)


def _shared_buffers() -> bytes:
    """Every column's cells are the first column's bytes."""
    columns = {str(n): ["" if n else _LONG] for n in range(_ROWS)}
    message = bytearray(encode(pa.table(columns)))
    first = message.index(struct.pack("<4q", 0, 8, 8, len(_LONG))) - 16  # from its validity on
    message[first : first + 48 * _ROWS] = message[first : first + 48] * _ROWS
    return bytes(message)


OVERSIZED: dict[str, Callable[[], bytes]] = {
    "rows that share a dictionary text": lambda: _column(shared_text()),
    "dictionary deltas": dictionary_deltas,
    "batches that share a dictionary": lambda: _write(
        [pa.record_batch({"sex": shared_text(1)})] * _ROWS
    ),
    "views of one text": lambda: _column(_views()),
    "a dictionary of views": lambda: _column(pa.DictionaryArray.from_arrays([0], _views())),
    "views in an extension type": lambda: _column(_wrapped(_views())),
    "a dictionary in an extension type": lambda: _column(_wrapped(shared_text())),
    "compressed buffers": lambda: compressed(pa.table({"sex": [_LONG] * 20})),
    "a long run": lambda: _column(pa.RunEndEncodedArray.from_arrays([60_000], [_LONG])),
    "a billion nulls": lambda: _column(pa.Array.from_buffers(pa.null(), 10**9, [None])),
    "a dictionary of a billion nulls": lambda: _column(
        pa.DictionaryArray.from_arrays([0], pa.Array.from_buffers(pa.null(), 10**9, [None]))
    ),
    "a list of a billion nulls": lambda: _column(
        pa.ListArray.from_arrays([0, 10**9], pa.Array.from_buffers(pa.null(), 10**9, [None]))
    ),
    "many batches of many columns": lambda: _write(
        [pa.record_batch({str(n): pa.nulls(1) for n in range(_ROWS)})] * 100
    ),
    "columns that share a name": _shared_name,
    "columns that share their bytes": _shared_buffers,
}
