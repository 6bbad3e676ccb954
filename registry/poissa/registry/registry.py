"""Versions of models: register, list, promote, roll back, resolve and load."""

import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from poissa.errors import PoissaError
from poissa.registry.aliases import Aliases
from poissa.registry.local import local_path
from poissa.registry.lookup import ForeignReplyError, all_versions, find_model, find_version
from poissa.registry.memo import recall
from poissa.registry.names import (
    CHALLENGER,
    CHAMPION,
    DEFAULT_NAME,
    DEFAULT_URI,
    ModelVersion,
    NotRegisteredError,
    RegistryError,
    check_name,
    parse_uri,
)
from poissa.registry.records import Promotion, Registration, RunRecord, VersionFile, VersionInfo
from poissa.registry.store import Store, check_tag, ignoring

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion as StoredVersion

    from poissa.model import Model

MODEL_FOLDER = "model"
MODEL_FILE = "model.json"
_FIRST_CHAMPION_SECONDS = 3.0
# On the experiment, which outlives a registered model that is withdrawn by deleting it.
_HAD_VERSIONS = "had_versions"


class Registry:
    """The store at `uri`, else at MLFLOW_TRACKING_URI, else in the working folder.

    Without `uri`, MLFLOW_REGISTRY_URI may name another store for versions and aliases. If it is
    set alone, it holds the runs too. Only `prepare` and `register` create a store.
    """

    def __init__(self, uri: str | None = None) -> None:
        runs = uri or os.environ.get("MLFLOW_TRACKING_URI")
        versions = uri or os.environ.get("MLFLOW_REGISTRY_URI") or runs
        self._store = Store(versions)
        self._runs = Store(runs) if runs and runs != versions else self._store

    @property
    def location(self) -> str:
        """The store's path or address, without credentials."""
        return str(self._store)

    def prepare(self, name: str = DEFAULT_NAME) -> None:
        """Fail now if `register` would: for want of a store, a driver or the right to write."""
        check_name(name)
        experiment = self._runs.experiment(name)
        self._runs.check_writable(experiment)
        if self._runs is not self._store:
            self._store.check_accepts(experiment)
        with self._store.open(create=True) as client:
            _add_model(client, name)
            client.set_registered_model_tag(name, *check_tag())

    def register(
        self,
        model: "Model",
        record: RunRecord | None = None,
        *,
        name: str = DEFAULT_NAME,
        promote: bool = False,
        force: bool = False,
    ) -> Registration:
        """Log a run and add its model as a version. An alias moves only once all is stored.

        Args:
            model: The model to store.
            record: Parameters, metrics and a report to log with it.
            name: The registered model that gains the version.
            promote: Make it the champion, unless there is a reason to hold it back; the result's
                `not_promoted` lists those. A name's first version is always the champion.
            force: With `promote`, disregard such reasons.

        Example:
            >>> registry = Registry("sqlite:///mlflow.db")
            >>> registry.register(model).alias
            'champion'
            >>> registry.load("models:/sickness-absence@champion")[0].name
            'hurdle-negbin/matern52'
        """
        from poissa.model import load_model, save_model
        from poissa.model.model import require_model
        from poissa.registry.artifact import describe_pyfunc
        from poissa.registry.runs import REPORT_FOLDER, logged_run

        require_model(model)
        check_name(name)
        if not model.kind.served:
            raise RegistryError(f"{model.name} has no distribution of days; not registered")
        record = record or RunRecord()
        with TemporaryDirectory() as scratch:
            file = Path(scratch, MODEL_FOLDER, MODEL_FILE)
            file.parent.mkdir()
            try:
                save_model(model, file)
                load_model(file)
            except (ValueError, PoissaError):
                raise RegistryError(f"{model.name} cannot forecast; not registered") from None
            experiment = self._runs.experiment(name)
            with (
                self._runs.open() as runs,
                logged_run(runs, experiment.experiment_id, model.name, record) as run,
            ):
                describe_pyfunc(model, file, run.run_id)
                runs.log_artifacts(run.run_id, str(file.parent), MODEL_FOLDER)
                if self._runs.local:
                    self._runs.local.make_files_private(run.artifact_uri)
                source, tags = f"{run.artifact_uri}/{MODEL_FOLDER}", _tags(model, record, file)
                with self._store.open(create=True) as client:
                    _add_model(client, name)
                    stored = client.create_model_version(name, source, run.run_id, tags)
                    new = ModelVersion(name, int(stored.version))
        first = _HAD_VERSIONS not in experiment.tags
        alias, reasons = self._place(new, model, record, first, promote, force)
        if first:
            with self._runs.open() as runs:
                runs.set_experiment_tag(experiment.experiment_id, _HAD_VERSIONS, "true")
        if self._store.local:  # leaves a memo, so that the first forecast is as quick as the next
            with suppress(RegistryError):
                self._find_file(f"models:/{name}@{CHAMPION}")
        # Files that the tracking server keeps get an address that a browser can open.
        served = f"{str(self._runs).rstrip('/')}/api/2.0/mlflow-artifacts/artifacts/"
        files = re.sub(
            "^mlflow-artifacts:/(?!/)", lambda _: served, f"{run.artifact_uri}/{REPORT_FOLDER}"
        )
        return Registration(
            name, new.version, alias, run.run_id, str(local_path(files) or files), reasons
        )

    def versions(self, name: str = DEFAULT_NAME) -> list[VersionInfo]:
        """The versions of the model `name`, oldest first; none if it or the store is absent."""
        check_name(name)
        if not self._store.exists:
            return []
        with self._store.open() as client:
            try:
                aliases = self._aliases(client, name).versions
            except NotRegisteredError:
                return []
            return [_describe(stored, aliases) for stored in all_versions(client, name)]

    def promote(self, version: int, *, name: str = DEFAULT_NAME, force: bool = False) -> Promotion:
        """Make a version the champion, unless that would break the present champion's callers.

        Args:
            version: Its number.
            name: The registered model that has it.
            force: Promote it even if callers may break.

        Example:
            >>> registry = Registry("sqlite:///mlflow.db")
            >>> first, second = registry.register(model), registry.register(model)
            >>> registry.promote(second.version).previous == first.version
            True
        """
        check_name(name)
        model, new = self.load(ModelVersion(name, version).uri)
        with self._store.open() as client:
            aliases = self._aliases(client, name)
            if aliases.champion == version:
                return Promotion(name, version, version)
            changes = self._objections(name, aliases.champion, model)
            if changes and not force:
                raise RegistryError(
                    f"{new} would break callers of version {aliases.champion} "
                    f"({'; '.join(changes)}). Use --force to promote it all the same"
                )
            aliases.promote(version)
        return Promotion(name, version, aliases.champion, changes)

    def rollback(self, *, name: str = DEFAULT_NAME) -> Promotion:
        """Go back to the champion before this one. Each call goes one step further."""
        check_name(name)
        with self._store.open() as client:
            aliases = self._aliases(client, name)
            if not (earlier := aliases.earlier_champions(_numbers(client, name))):
                raise RegistryError(f"{name} has no earlier champion to go back to")
            model = self._read(ModelVersion(name, earlier[-1]))
            changes = self._objections(name, aliases.champion, model)
            aliases.go_back(earlier)
        return Promotion(name, earlier[-1], aliases.champion, changes)

    def resolve(self, uri: str = DEFAULT_URI) -> ModelVersion:
        """The version that `models:/NAME@alias` or `models:/NAME/3` names just now."""
        name, wanted = parse_uri(uri)
        with self._store.open() as client:
            stored = find_version(client, name, wanted, self.location)
            return ModelVersion(name, int(stored.version), stored.run_id or "")

    def download(self, version: ModelVersion, path: Path | str) -> None:
        """Copy a version's model file to `path`, which is replaced whole or left alone.

        ModelFileError means that the store answered, but the file is gone or has changed.
        """
        self._copy(version, self._find_file(version.uri), Path(path))

    def load(self, uri: str = DEFAULT_URI) -> tuple["Model", ModelVersion]:
        """The model that `uri` names, and its version. No code in its artifacts is run."""
        from poissa.model import load_model

        found = self._find_file(uri)
        version = ModelVersion(parse_uri(uri)[0], found.version, found.run_id)
        with TemporaryDirectory() as scratch:
            self._copy(version, found, Path(scratch, MODEL_FILE))
            model = load_model(Path(scratch, MODEL_FILE))
        if not model.fingerprint:  # release 0.1.0 kept its table's digest only in the registry
            model = replace(model, fingerprint=found.fingerprint)
        return model, version

    def _find_file(self, uri: str) -> VersionFile:
        name, wanted = parse_uri(uri)

        def ask() -> VersionFile:
            with self._store.open() as client:
                stored = find_version(client, name, wanted, self.location)
                number, tags = int(stored.version), stored.tags
                if not (folder := client.get_model_version_download_uri(name, str(number))):
                    raise ForeignReplyError
            file, fingerprint = f"{folder}/{MODEL_FILE}", tags.get("data_fingerprint", "")
            return VersionFile(number, stored.run_id or "", file, tags.get("sha256"), fingerprint)

        return recall(self._store.local, uri, ask) if self._store.local else ask()

    def _copy(self, version: ModelVersion, found: VersionFile, path: Path) -> None:
        from poissa.model import ModelFileError

        with TemporaryDirectory(dir=path.parent, prefix=".poissa-") as scratch:
            with self._runs.reporting():
                fetched = self._runs.fetch(found.artifact_uri, Path(scratch))
            if fetched is None:
                raise ModelFileError(f"{version} has no model file from poissa")
            (draft := Path(scratch, "draft")).touch(mode=0o600)
            with fetched.open("rb") as source, draft.open("wb") as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                os.fsync(copy.fileno())
            if found.sha256 not in (None, _digest(draft)):
                raise ModelFileError(f"{version}: the model file is damaged")
            draft.replace(path)

    def _read(self, version: ModelVersion) -> "Model":
        from poissa.model import load_model

        with TemporaryDirectory() as scratch:
            self.download(version, Path(scratch, MODEL_FILE))
            return load_model(Path(scratch, MODEL_FILE))

    def _place(
        self,
        new: ModelVersion,
        model: "Model",
        record: RunRecord,
        first: bool,
        promote: bool,
        force: bool,
    ) -> tuple[str, tuple[str, ...]]:
        """Give a new version its alias. Returns the alias, and any reasons not to promote.

        `first` says that no run had registered under the name when this one began.
        """
        # Aliases have no compare-and-swap, so a run that got version 1 is given time to claim it.
        deadline = time.monotonic() + (_FIRST_CHAMPION_SECONDS if new.version > 1 else 0)
        with self._store.open() as client:
            while first and time.monotonic() < deadline:
                first = not self._aliases(client, new.name).had_champion
                time.sleep(0.1 * first)
            aliases = self._aliases(client, new.name)
            reasons: tuple[str, ...] = ()
            if first and not aliases.had_champion:
                promote = True
            elif promote and not force:
                # After a withdrawal, callers still speak the last champion's questionnaire.
                earlier = aliases.earlier_champions(_numbers(client, new.name))
                standard = aliases.champion or next(reversed(earlier), None)
                reasons = self._objections(new.name, standard, model, record)
            elif not promote and aliases.champion is None:
                reasons = ("the champion was withdrawn, and only a promotion replaces it",)
            if promote and not reasons:
                aliases.promote(new.version)
                return CHAMPION, ()
            aliases.challenge(new.version)
            return CHALLENGER, reasons

    def _objections(
        self, name: str, champion: int | None, new: "Model", record: RunRecord | None = None
    ) -> tuple[str, ...]:
        """Why `new` should not replace the champion.

        A run that has just ended has a `record`, and meets the whole promotion rule. A version
        that someone has picked by hand need only keep the champion's callers working.
        """
        from poissa.model import ModelFileError
        from poissa.model.compatibility import breaking_changes
        from poissa.registry.promotion import reasons_to_hold_back

        if champion is None:
            return reasons_to_hold_back(new, None, same_table=False) if record else ()
        try:
            old = self._read(ModelVersion(name, champion))
        except ModelFileError:
            return (f"version {champion} cannot be read, so its questions are unknown",)
        if record:
            table = self._find_file(ModelVersion(name, champion).uri).fingerprint
            same_table = bool(table) and table == record.fingerprint
            return reasons_to_hold_back(new, old, same_table=same_table)
        return tuple(breaking_changes(old.questionnaire, new.questionnaire))

    def _aliases(self, client: "MlflowClient", name: str) -> Aliases:
        return Aliases(client, find_model(client, name, self.location))


def _add_model(client: "MlflowClient", name: str) -> None:
    with ignoring("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(name)


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _tags(model: "Model", record: RunRecord, file: Path) -> dict[str, str]:
    tags = {"model": model.name, "sha256": _digest(file), "data_fingerprint": record.fingerprint}
    if model.validation:
        tags |= {"cv_mlpd": str(model.validation.cv_mlpd), "rows": str(model.validation.rows)}
    if model.parent:
        tags["parent"] = model.parent.uri
    return {key: value for key, value in tags.items() if value}


def _numbers(client: "MlflowClient", name: str) -> set[int]:
    return {int(stored.version) for stored in all_versions(client, name)}


def _describe(stored: "StoredVersion", aliases: dict[str, int]) -> VersionInfo:
    number, tags = int(stored.version), stored.tags
    return VersionInfo(
        version=number,
        aliases=tuple(sorted(alias for alias, holder in aliases.items() if holder == number)),
        created=datetime.fromtimestamp(stored.creation_timestamp // 1000, UTC),
        model=tags.get("model", ""),
        cv_mlpd=float(tags["cv_mlpd"]) if "cv_mlpd" in tags else None,
        rows=int(tags["rows"]) if "rows" in tags else None,
        fingerprint=tags.get("data_fingerprint", ""),
        run_id=stored.run_id or "",
        parent=tags.get("parent", ""),
    )
