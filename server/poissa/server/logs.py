"""The server's two logs. Neither ever holds an answer, an id or a forecast."""

import json
import logging
import os
import sys
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path

from poissa.errors import InputError

log = logging.getLogger("poissa.server")

_WRITE_SECONDS = 0.002  # in which another worker ends a line that it is still writing


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def log_fault(what: str, error: BaseException) -> None:
    """Log where an exception arose, without its text, which could quote an answer."""
    frames = traceback.extract_tb(error.__traceback__)
    path = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    log.error("%s: %s at %s", what, type(error).__name__, path)


class AuditLog:
    """Each entry is one appending write, so that the lines of several workers never mix.

    A full disk or a crash can leave part of a line. The next entry then starts a line of its own.
    """

    def __init__(self, path: Path | None) -> None:
        try:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            self._file = os.open(path, flags, 0o600) if path else os.dup(sys.stderr.fileno())
        except OSError as error:
            raise InputError(f"--audit-log {path}: {error.strerror}") from None
        readable = path and path.is_file() and os.access(path, os.R_OK)
        self._reader = os.open(path, os.O_RDONLY) if path and readable else None
        self._cut_short = False

    def write(self, **fields: object) -> None:
        """Raises OSError unless the whole entry was written."""
        line = b"\n" * self._ends_in_part_of_a_line() + f"{_line(**fields)}\n".encode()
        written = line[: os.write(self._file, line)]
        self._cut_short = not written.endswith(b"\n")
        if written != line:
            raise OSError("an audit entry was cut short")

    def close(self) -> None:
        os.close(self._file)
        if self._reader is not None:
            os.close(self._reader)

    def _ends_in_part_of_a_line(self) -> bool:
        """The file itself is asked where it can be, since the part may be another worker's."""
        if self._reader is None:
            return self._cut_short
        if not (size := os.fstat(self._reader).st_size):
            return False
        os.lseek(self._reader, size - 1, os.SEEK_SET)
        if os.read(self._reader, 1) in (b"\n", b""):
            return False
        time.sleep(_WRITE_SECONDS)
        return os.fstat(self._reader).st_size == size


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _line(level=record.levelname.lower(), message=record.getMessage())


def _line(**fields: object) -> str:
    return json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds"), **fields})
