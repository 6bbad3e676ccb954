import shutil
from pathlib import Path

import pytest

from poissa.registry import Registry
from poissa.registry.local import LocalStore


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory) -> Path:
    store = LocalStore(tmp_path_factory.mktemp("empty") / "mlflow.db")
    store.create()
    return store.database


@pytest.fixture
def folder(tmp_path, monkeypatch) -> Path:
    """An empty working folder, with no store named in the environment."""
    work = tmp_path / "työ 100%25?"
    work.mkdir()
    monkeypatch.chdir(work)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return work


@pytest.fixture
def registry(folder, empty_database) -> Registry:
    shutil.copy(empty_database, folder)
    return Registry()
