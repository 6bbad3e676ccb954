"""MLflow's answers about a local store, reused for as long as the database has the same content.

Importing MLflow and opening its database take longer than all the rest of a forecast.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from poissa.registry.local import LocalStore
from poissa.registry.records import VersionFile

_FILE = ".answers.json"
_MAX_DATABASE_BYTES = 50_000_000  # the digest is taken of a copy in memory


def recall(store: LocalStore, uri: str, ask: Callable[[], VersionFile]) -> VersionFile:
    """The answer to `ask` about `uri`. The memo may be absent, damaged or read-only."""
    file, state = store.artifacts / _FILE, _state(store)
    if state is None:
        return ask()
    answers: dict[str, object] = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        answers = dict(json.loads(file.read_bytes())[state])
        return VersionFile(*answers[uri])  # type: ignore[misc]
    answer = ask()
    if _state(store) == state:
        with suppress(OSError), TemporaryDirectory(prefix=".poissa-", dir=file.parent) as scratch:
            (draft := Path(scratch, _FILE)).touch(mode=0o600)
            draft.write_text(json.dumps({state: answers | {uri: answer}}), encoding="utf-8")
            draft.replace(file)
    return answer


def _state(store: LocalStore) -> str | None:
    """A digest of the database. Its size and time could miss a change, as on a network drive."""
    with suppress(OSError, sqlite3.Error):
        if store.exists and store.database.stat().st_size <= _MAX_DATABASE_BYTES:
            with closing(sqlite3.connect(store.database)) as database:
                return hashlib.sha256(database.serialize()).hexdigest()
    return None
