"""The connection to MLflow: a private SQLite store, or whatever the environment names."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import TYPE_CHECKING, Any

from poissa.errors import PoissaError
from poissa.registry.local import DATABASE, LocalStore, local_path
from poissa.registry.lookup import ForeignReplyError
from poissa.registry.names import RegistryError, UnavailableError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

_NOT_MLFLOW = "this is not an MLflow server's address, or a gateway answers in its place"
_EXTRAS = {"boto3": "s3", "botocore": "s3", "psycopg": "postgresql"}

# The first phrase found in an error names its cause. The error's own text can hold credentials.
_CAUSES = {
    r"SSLError|CERTIFICATE_VERIFY": "its certificate was not accepted; "
    "see MLFLOW_TRACKING_SERVER_CERT_PATH",
    r"Unable to locate credentials|InvalidAccessKeyId|SignatureDoesNotMatch|AccessDenied": "the "
    "artifact store refused access; see AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    r"NoSuchBucket": "the artifact store has no such bucket",
    r"Could not connect to the endpoint": "the artifact store does not answer",
    r"password authentication failed|no password supplied": "the database refused the password",
    r"InsufficientPrivilege|ReadOnlySqlTransaction": "the database user lacks permission",
    r"too many 5\d\d|error code 5\d\d|5\d\d Server Error": "the server reported an error",
    r"Max retries|[Tt]imeout|timed out|Connection(Error| refused)": "the server does not answer",
    r"error code 401|UNAUTHENTICATED": "the server wants credentials; set MLFLOW_TRACKING_TOKEN, "
    "or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD",
    r"error code 403|403 Client Error|PERMISSION_DENIED": "the server refused access; check the "
    "credentials and their permissions, and that its --allowed-hosts has this host name",
    r"error code 404|not in a valid JSON": _NOT_MLFLOW,
    r"out-of-date database|locate revision": "another release of MLflow made it; "
    "back it up, then see `mlflow db upgrade`",
    r"not a database|malformed": "the database file is damaged",
    r"database is locked": "another program has locked the database",
    r"readonly database|unable to open database": "no permission to use the database",
    r"disk is full": "the disk is full",
    r"[Uu]nsupported URI|[Ff]ilesystem|[Ff]ile ?[Ss]tore": "MLFLOW_TRACKING_URI must name "
    "a server (http://...) or a database (sqlite:///...)",
}


class Store:
    def __init__(self, uri: str | None) -> None:
        self.local = LocalStore.at(uri) if uri else LocalStore(Path.cwd() / DATABASE)
        self._uri = uri or ""
        self._client: MlflowClient | None = None
        self._opening = RLock()

    def __str__(self) -> str:
        if self.local:
            return str(self.local.database)
        return re.sub(r"(?<=//).*@|\?.*", "", self._uri)

    @property
    def uri(self) -> str:
        return self.local.uri if self.local else self._uri

    @property
    def exists(self) -> bool:
        return self.local is None or self.local.exists

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator["MlflowClient"]:
        """A client, whose failures inside the block become one plain sentence."""
        with self.reporting():
            yield self._connect(create)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turns any failure inside the block into an UnavailableError."""
        try:
            yield
        except PoissaError:
            raise
        except Exception as error:
            raise UnavailableError(f"cannot use the registry at {self}: {_cause(error)}") from None
        finally:
            if self.local:
                self.local.disconnect()

    def experiment(self, name: str) -> "Experiment":
        """The experiment that holds a model's runs; makes it if need be."""
        with self._opening, self.open(create=True) as client:
            location = self.local.artifact_location(name) if self.local else None
            found = client.get_experiment_by_name(name)
            if found and found.name != name:
                raise ForeignReplyError
            if found and found.lifecycle_stage != "active":
                client.restore_experiment(found.experiment_id)
            if found and self.local and self.local.was_moved(found.artifact_location, name):
                # An experiment's artifact location is absolute and cannot be changed.
                client.rename_experiment(found.experiment_id, f"{name} ({found.experiment_id})")
                found = None
            if found is None:
                if self.local and len(client.search_experiments(max_results=2)) < 2:
                    self.local.make_private()  # `mlflow run` may just have made the database
                with ignoring("RESOURCE_ALREADY_EXISTS"):
                    client.create_experiment(name, location)
                found = client.get_experiment_by_name(name)
            assert found is not None
            return found

    def check_writable(self, experiment: "Experiment") -> None:
        """Write a tag and a file, as a run would. Nothing short of that shows that they can be."""
        with self.open() as client, TemporaryDirectory() as scratch:
            from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

            client.set_experiment_tag(experiment.experiment_id, *check_tag())
            if self.local and (folder := local_path(experiment.artifact_location)):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            files: Any = get_artifact_repository(experiment.artifact_location, self.uri)
            (probe := Path(scratch, f".{Path(scratch).name}")).touch(mode=0o600)
            files.log_artifact(str(probe))
            with suppress(Exception):  # a run needs no right to delete
                files.delete_artifacts(probe.name)

    def check_accepts(self, experiment: "Experiment") -> None:
        """A server registers local or proxied files only for runs that it holds itself."""
        location = experiment.artifact_location
        if self.uri.startswith("http") and (local_path(location) or "mlflow-artifacts" in location):
            with self.open() as client:
                own = client.get_experiment_by_name(experiment.name)
            if own is None or own.creation_time != experiment.creation_time:
                raise RegistryError(
                    f"the registry at {self} takes another store's runs only if their files are "
                    "in shared storage such as S3; otherwise give it as MLFLOW_TRACKING_URI too"
                )

    def fetch(self, artifact_uri: str, scratch: Path) -> Path | None:
        """An artifact as a file on this machine, downloaded if need be; None if it is gone."""
        if path := local_path(artifact_uri):
            path = self.local.locate(path) if self.local else path
            return path if path.is_file() else None
        from mlflow.artifacts import download_artifacts, list_artifacts

        # A failed download does not tell a missing file from a failing server.
        folder, _, name = artifact_uri.rpartition("/")
        listed = list_artifacts(folder, tracking_uri=self.uri)
        if not any(Path(file.path).name == name for file in listed):
            return None
        return Path(download_artifacts(artifact_uri, dst_path=str(scratch), tracking_uri=self.uri))

    def _connect(self, create: bool) -> "MlflowClient":
        with self._opening:
            if create and self.local:
                self.local.create()
            if not self.exists:
                raise UnavailableError(
                    f"there is no registry at {self}; run `poissa train` first, "
                    "or set MLFLOW_TRACKING_URI"
                )
            if self._client is None:
                from mlflow import MlflowClient

                if not self.local and re.match("postgresql|mysql|mssql", self.uri):
                    _try_database(self.uri)
                self._client = MlflowClient(self.uri, self.uri)
            return self._client


def check_tag() -> tuple[str, str]:
    """A tag to try writing. Its value is new, since a database is not sent an unchanged one."""
    return "write_checked", datetime.now(UTC).isoformat()


def _try_database(uri: str) -> None:
    """MLflow itself would retry for 100 seconds, even after a wrong password."""
    from mlflow.store.db.utils import create_sqlalchemy_engine

    engine = create_sqlalchemy_engine(uri)  # type: ignore[no-untyped-call]
    engine.connect().close()
    engine.dispose()


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """Leaves the block quietly on an MLflow error with one of these codes."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


def _cause(error: Exception) -> str:
    if isinstance(error, ForeignReplyError):
        return _NOT_MLFLOW
    if isinstance(error, ModuleNotFoundError):
        if extra := _EXTRAS.get(error.name or ""):
            return f"its driver is missing; install poissa with the extra [{extra}]"
        return f"its driver is missing; install the Python module {error.name}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    for phrase, cause in _CAUSES.items():
        if re.search(phrase, str(error)):
            return cause
    return f"MLflow failed with {getattr(error, 'error_code', type(error).__name__)}"
