"""Tables out: whole or not at all, private, and safe to open in a spreadsheet."""

import os
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

import pandas as pd
import pyarrow as pa

from poissa.errors import InputError, require_frame
from poissa.tables import sinks
from poissa.tables.source import plain_errors

_SINKS: dict[str, Callable[[IO[bytes]], sinks.Sink]] = {
    ".csv": sinks.delimited,
    ".tsv": lambda file: sinks.delimited(file, "\t"),
    ".parquet": sinks.parquet,
    ".xlsx": sinks.excel,
    ".jsonl": sinks.json_lines,
    ".ndjson": sinks.json_lines,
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
def _drafted(path: Path) -> sinks.Sink:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError("is a folder" if path.is_dir() else "the folder does not exist")
    # mkstemp makes the file readable by its owner alone.
    handle, name = tempfile.mkstemp(".part", ".poissa-", path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            yield from _SINKS[path.suffix.lower()](file)
            file.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write one frame, in the format that the extension names."""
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
