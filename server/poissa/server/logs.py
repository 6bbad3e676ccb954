"""The server's two logs. Neither ever holds an answer, an id or a forecast."""

import json
import logging
import os
import sys
import traceback
from datetime import UTC, datetime
from pathlib import Path

from poissa.errors import InputError

log = logging.getLogger("poissa.server")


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
    """Each entry is one appending write, so that the lines of several workers never mix."""

    def __init__(self, path: Path | None) -> None:
        try:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            self._file = os.open(path, flags, 0o600) if path else os.dup(sys.stderr.fileno())
        except OSError as error:
            raise InputError(f"--audit-log {path}: {error.strerror}") from None

    def write(self, **fields: object) -> None:
        os.write(self._file, f"{_line(**fields)}\n".encode())

    def close(self) -> None:
        os.close(self._file)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _line(level=record.levelname.lower(), message=record.getMessage())


def _line(**fields: object) -> str:
    return json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds"), **fields})
