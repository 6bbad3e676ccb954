"""Tables out: whole or not at all, private, and safe to open in a spreadsheet."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import IO, Self

import pandas as pd
import pyarrow as pa

from poissa.errors import InputError, require_frame
from poissa.tables.sinks import DelimitedSink, ExcelSink, JsonLinesSink, ParquetSink, Sink

_SINKS: dict[str, Callable[[IO[bytes]], Sink]] = {
    ".csv": lambda file: DelimitedSink(file, ","),
    ".tsv": lambda file: DelimitedSink(file, "\t"),
    ".parquet": ParquetSink,
    ".xlsx": ExcelSink,
    ".jsonl": JsonLinesSink,
    ".ndjson": JsonLinesSink,
}


class TableWriter:
    """Writes frames with the same columns to one file, which appears when the block ends."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._columns: list[str] | None = None
        if self.path.suffix.lower() not in _SINKS:
            raise InputError(f"{path}: cannot write this extension; use {', '.join(_SINKS)}")

    def __enter__(self) -> Self:
        with self._plain_errors(), ExitStack() as cleanup:
            if self.path.is_dir():
                raise InputError("is a folder")
            if not self.path.parent.is_dir():
                raise InputError("the folder does not exist")
            # mkstemp makes the file readable by its owner alone.
            handle, name = tempfile.mkstemp(".part", ".poissa-", self.path.parent)
            self._draft = Path(name)
            cleanup.callback(self._draft.unlink, missing_ok=True)
            self._file = cleanup.enter_context(os.fdopen(handle, "wb"))
            self._sink = _SINKS[self.path.suffix.lower()](self._file)
            cleanup.callback(self._sink.close)
            self._cleanup = cleanup.pop_all()
        return self

    def write(self, frame: pd.DataFrame) -> None:
        """Append the frame's rows, without its index."""
        require_frame(frame)
        names = [str(name) for name in frame.columns]
        if self._columns not in (None, names):
            raise ValueError("every frame must have the same columns, in the same order")
        self._columns = names
        with self._plain_errors():
            self._sink.write(pa.table([_to_arrow(column) for _, column in frame.items()], names))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._plain_errors(), self._cleanup:
            if kind is None:
                self._sink.finish()
                self._file.flush()
                os.fsync(self._file.fileno())
                self._file.close()
                self._draft.replace(self.path)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot write: {error.strerror}") from None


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
