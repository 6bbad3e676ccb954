"""The embedded store: a SQLite file with its artifacts beside it, for its owner's eyes only."""

import logging
import re
import sqlite3
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"


def local_path(uri: str) -> Path | None:
    """The path that an artifact URI names, if it is on this machine."""
    if uri.startswith("file:"):
        _, host, path, *_ = urlsplit(uri)
        # A host is the first part of a Windows network path.
        return Path(url2pathname(path if host in ("", "localhost") else f"//{host}{path}"))
    return Path(uri) if Path(uri).is_absolute() else None


@dataclass(frozen=True)
class LocalStore:
    database: Path

    @classmethod
    def at(cls, uri: str) -> "LocalStore | None":
        if not uri.startswith("sqlite:///"):
            return None
        from sqlalchemy import make_url

        return cls(Path(make_url(uri).database or DATABASE).absolute())

    @property
    def uri(self) -> str:
        from sqlalchemy import URL

        return URL.create("sqlite", database=str(self.database)).render_as_string()

    @property
    def artifacts(self) -> Path:
        return self.database.with_name(ARTIFACTS)

    @property
    def exists(self) -> bool:
        return self.database.is_file() and self.database.stat().st_size > 0

    def artifact_location(self, name: str) -> str:
        # MLflow refuses file://server/share, but takes a network path as file:////server/share.
        return re.sub("^file://(?!/)", "file:////", (self.artifacts / name).as_uri())

    def was_moved(self, location: str, name: str) -> bool:
        """Whether `location` is where the model's artifacts lay before the store was moved."""
        path = local_path(location)
        if path is None or path.parts[-2:] != (ARTIFACTS, name):
            return False
        return path.resolve() != (self.artifacts / name).resolve()

    def locate(self, path: Path) -> Path:
        """MLflow stores absolute paths; a store that was moved has the file beside it instead."""
        for parent in path.parents:
            if parent.name == ARTIFACTS:
                beside = self.artifacts / path.relative_to(parent)
                return beside if beside.exists() else path
        return path

    def create(self) -> None:
        """Make the store unless it is there. The database appears whole or not at all."""
        self.artifacts.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.exists:
            return
        lock_file, draft = self.artifacts / ".lock", self.artifacts / ".new.db"
        lock_file.touch(mode=0o600)
        # SQLite's lock works on every platform, and ends with the process that holds it.
        with closing(sqlite3.connect(lock_file, timeout=120)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            if not self.exists:
                draft.unlink(missing_ok=True)
                draft.touch(mode=0o600)
                _write_empty_database(draft)
                draft.replace(self.database)

    def disconnect(self) -> None:
        """Close the idle connections that MLflow keeps for as long as the process lives.

        They would go on reading a file that has been replaced from a backup, and on Windows
        they keep it from being replaced or removed.
        """
        for kind in ("tracking", "model_registry"):
            module = sys.modules.get(f"mlflow.store.{kind}.sqlalchemy_store")
            store = getattr(module, "SqlAlchemyStore", None)
            if store and (engine := store._engine_map.get(self.uri)):
                engine.dispose()

    def make_private(self) -> None:
        with suppress(PermissionError):  # someone else's, and theirs to decide on
            self.database.chmod(0o600)

    def make_files_private(self, artifact_uri: str) -> None:
        """A run's files and the folders down to them."""
        run = local_path(artifact_uri)
        if run and self.artifacts in run.parents:
            for path in (*run.rglob("*"), run, *run.parents):
                if self.artifacts in path.parents:
                    path.chmod(0o700 if path.is_dir() else 0o600)


def _write_empty_database(path: Path) -> None:
    """Run MLflow's migrations in memory, where their many commits cost no disk writes.

    Only this private function takes an engine. Letting `MlflowClient` create the file takes
    0.9 s against 0.5 s, in a user's first run.
    """
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import StaticPool, create_engine

    logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
    with closing(sqlite3.connect(":memory:")) as memory, closing(sqlite3.connect(path)) as file:
        engine = create_engine("sqlite://", creator=lambda: memory, poolclass=StaticPool)
        _initialize_tables(engine)  # type: ignore[no-untyped-call]
        memory.backup(file)
