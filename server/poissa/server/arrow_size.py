"""What an Arrow IPC stream would take in memory, counted before it is decoded.

A small message can describe a huge table, since almost any part of it can be referred to many
times over, and pyarrow copies whatever it is referred to. So each part counts once for each use.
"""

import struct
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.server.refusal import over_limit

MAX_DECODED_BYTES = 64 * 2**20
_OBJECT_BYTES = 1024  # for a field, a batch or an array, however empty; this bounds time as well
_CELL_BYTES = 8
_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3  # MessageHeader, in Arrow's Message.fbs


class DecodedSize:
    """A running count for one stream, which refuses it as soon as it passes the limit.

    A stream that is not valid raises ValueError or struct.error.
    """

    def __init__(self) -> None:
        self.bytes = 0
        self._dictionary_uses: Counter[int] = Counter()
        self._dictionary_bytes: Counter[int] = Counter()

    def add(self, size: int) -> None:
        if size < 0:
            raise ValueError("a negative size")
        self.bytes += size
        if self.bytes > MAX_DECODED_BYTES:
            raise over_limit(
                "TOO_MANY_RECORDS",
                f"a message holds at most {MAX_DECODED_BYTES >> 20} MiB once decoded; "
                "send fewer rows, in a few large batches, and check for runaway text",
            )

    def add_stream(self, stream: bytes) -> None:
        """Count all that pyarrow makes as it reads. Only headers are looked at, and not by it.

        The field numbers are those of Arrow's Message.fbs and Schema.fbs.
        """
        for message in self._messages(memoryview(stream)):
            self._add_metadata(message, 4)
            kind, header, body = message.number(1, "B"), message.table(2), message.number(3, "q")
            if header and kind == _SCHEMA:
                self._add_metadata(header, 2)
                self._add_fields(header, 1)
            elif header and kind == _DICTIONARY and (values := header.table(1)):
                key, before = header.number(0, "q"), self.bytes
                self._add_batch(values, body)
                earlier = self._dictionary_bytes[key] if header.number(2, "B") else 0  # a delta
                self._dictionary_bytes[key] = earlier + self.bytes - before
            elif header and kind == _BATCH:
                self._add_batch(header, body)
                # Each column of each batch ends up with a copy of its dictionary.
                for key, uses in self._dictionary_uses.items():
                    self.add(uses * max(self._dictionary_bytes[key], _OBJECT_BYTES))
            else:
                raise ValueError("not part of a table")

    def add_shared_text(self, table: pa.Table) -> None:
        """Count the text that cells only point to. The table must be valid and not nested."""
        longest = 0
        for column in table.columns:
            if pa.types.is_dictionary(column.type):
                self.add(sum(_text_bytes(chunk.dictionary) for chunk in column.chunks))
                longest = max(longest, sum(map(_text_bytes, column.chunks)))
            elif column.type not in (pa.float64(), pa.string(), pa.large_string()):
                self.add(sum(map(_text_bytes, column.chunks)))
        # Dictionaries stay encoded, but whatever reads a column may write that one out.
        self.add(longest)

    def _messages(self, stream: memoryview) -> Iterator["_Table"]:
        while len(stream):
            stream = stream[4:] if stream[:4] == b"\xff" * 4 else stream  # absent before Arrow 0.15
            (length,) = struct.unpack_from("<I", stream)
            if not length:
                return
            header = stream[4 : 4 + length]
            message = _Table(header, struct.unpack_from("<I", header)[0], self)
            end = 4 + length + message.number(3, "Q")
            if end > len(stream):
                raise ValueError("cut short")
            yield message
            stream = stream[end:]

    def _add_fields(self, parent: "_Table", field: int) -> None:
        waiting = list(parent.tables(field))
        while waiting:
            column = waiting.pop()
            self.add(len(column.vector(0)))  # its name
            if column.number(2, "B") in (10, 14) and (kind := column.table(3)):
                # A timestamp's zone or a union's type ids: no other type has a part of any length.
                self.add(4 * len(kind.vector(1)))
            if encoding := column.table(4):
                self._dictionary_uses[encoding.number(0, "q")] += 1
            waiting += column.tables(5)
            self._add_metadata(column, 6)

    def _add_metadata(self, parent: "_Table", field: int) -> None:
        for pair in parent.tables(field):
            self.add(len(pair.vector(0)) + len(pair.vector(1)))
            if bytes(pair.vector(0)) == b"ARROW:experimental_compression":  # as before format 5
                raise InputError("arrow_ipc must be uncompressed")

    def _add_batch(self, batch: "_Table", body: int) -> None:
        if batch.table(3):
            raise InputError("arrow_ipc must be uncompressed")
        cells, buffers = batch.integers(1, 2)[::2], batch.integers(2, 2)[1::2]
        if sum(buffers) > body:
            raise ValueError("buffers overlap")
        self.add(body + _OBJECT_BYTES * (len(cells) + sum(batch.integers(4, 1))))
        self.add(_CELL_BYTES * sum(cells))


class _Table:
    """A table of a FlatBuffer, whose fields go by number. To open one is to count it."""

    def __init__(self, data: memoryview, start: int, size: DecodedSize) -> None:
        size.add(_OBJECT_BYTES)
        self._data, self._start, self._size = data, start, size
        self._vtable = start - self._read("i", start)

    def number(self, field: int, code: str) -> int:
        return self._read(code, at) if (at := self._find(field)) else 0

    def table(self, field: int) -> "_Table | None":
        return self._open(at) if (at := self._find(field)) else None

    def tables(self, field: int) -> Iterator["_Table"]:
        first, count = self._items(field)
        return (self._open(first + 4 * item) for item in range(count))

    def vector(self, field: int, item_bytes: int = 1) -> memoryview:
        first, count = self._items(field)
        return self._data[first : first + count * item_bytes]

    def integers(self, field: int, in_each: int) -> list[int]:
        """A vector of 64-bit integers, or of structs of them. Unsigned, so that none cancel out."""
        return [n for (n,) in struct.iter_unpack("<Q", self.vector(field, 8 * in_each))]

    def _items(self, field: int) -> tuple[int, int]:
        if not (at := self._find(field)):
            return 0, 0
        at += self._read("I", at)
        return at + 4, self._read("I", at)

    def _open(self, at: int) -> "_Table":
        return _Table(self._data, at + self._read("I", at), self._size)

    def _find(self, field: int) -> int:
        """Where a field is, or 0 if it is absent."""
        slot = 4 + 2 * field
        if slot >= self._read("H", self._vtable):
            return 0
        offset = self._read("H", self._vtable + slot)
        return offset and self._start + offset

    def _read(self, code: str, at: int) -> int:
        if at < 0:
            raise ValueError("an offset outside the header")
        return int(struct.unpack_from("<" + code, self._data, at)[0])


def _text_bytes(array: pa.Array) -> int:
    """As Python strings, where one emoji makes every character take four bytes."""
    return 4 * int(_text_lengths(array).sum())


def _text_lengths(array: pa.Array) -> Array:
    """The bytes of each cell's text, or of none if the array holds no text."""
    kind = array.type
    if len(array) and isinstance(kind, pa.BaseExtensionType):
        return _text_lengths(array.storage)
    if pa.types.is_dictionary(kind) and len(lengths := _text_lengths(array.dictionary)):
        return np.asarray(lengths[array.indices.drop_null().to_numpy()])
    if len(array) and kind in (pa.string_view(), pa.binary_view()):
        # A view is 16 bytes, and starts with the length of its text.
        return np.frombuffer(array.buffers()[1], "<u4", 4 * len(array))[::4]
    texts = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if kind in texts or pa.types.is_fixed_size_binary(kind):
        return np.asarray(pc.binary_length(array).fill_null(0))
    return np.zeros(0, np.int64)
