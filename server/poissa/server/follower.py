"""Follows a model URI: fetches and checks each new version, and remembers the last good one."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from poissa.errors import PoissaError
from poissa.model import ModelFileError
from poissa.registry import DEFAULT_URI, ModelVersion, NotRegisteredError, Registry, RegistryError
from poissa.registry.names import parse_uri
from poissa.server.logs import log, log_fault
from poissa.server.metrics import Sample, Tally
from poissa.server.monitor import Monitor
from poissa.server.release import Release
from poissa.server.settings import Settings


class Follower:
    def __init__(
        self, settings: Settings, registry: Registry, on_release: Callable[[Release | None], None]
    ) -> None:
        self._uri, self._registry, self._on_release = (
            settings.model or DEFAULT_URI,
            registry,
            on_release,
        )
        parse_uri(self._uri)
        source = hashlib.sha256(f"{registry.location} {self._uri}".encode()).hexdigest()
        self._cache = settings.cache_dir.absolute() / f"{source[:16]}.json"
        self._release: Release | None = None
        self._confirmed: ModelVersion | None = None  # as fetched from the registry, not the cache
        self._model_samples: list[Sample] = []
        self._problem: str | None = None
        self._registry_up = self._cache_failed = self._withdrawn = False
        self._failures = 0

    @property
    def version(self) -> int:
        return self._release.version if self._release else 0

    @property
    def is_stale(self) -> bool:
        return self._problem is not None

    def poll(self) -> None:
        """Ask the registry for the version to serve, and switch to it. Never raises.

        On a failure the last good model keeps serving, unless the registry has dropped it.
        """
        try:
            self._follow()
        except NotRegisteredError as error:
            self._withdraw()
            self._note(str(error), registry_up=True)
        except PoissaError as error:
            self._fail(str(error), registry_up=not isinstance(error, RegistryError))
        except Exception as error:
            log_fault("loading the model failed", error)
            self._fail(f"unexpected {type(error).__name__}", registry_up=True)
        else:
            if self._problem:
                log.info("%s can be loaded again", self._uri)
            self._problem, self._registry_up = None, True

    def samples(self) -> list[Sample]:
        return [
            (("model_version",), self.version),
            (("registry_up",), int(self._registry_up)),
            (("model_load_failures",), self._failures),
            (("model_cache_error",), int(self._cache_failed)),
            *self._model_samples,
        ]

    def _follow(self) -> None:
        wanted = self._registry.resolve(self._uri)
        if wanted == self._confirmed:
            return
        with TemporaryDirectory() as folder:
            try:
                self._registry.download(wanted, path := Path(folder, "model.json"))
            except NotRegisteredError:
                raise ModelFileError(f"{wanted} was deleted while it was fetched") from None
            text = path.read_text(encoding="utf-8", errors="replace")
        release = Release(name=wanted.name, version=wanted.version, model_file=text)
        if release != self._release:
            self._serve(release, "the registry")
        self._confirmed = wanted
        self._remember(release)

    def _serve(self, release: Release, source: str) -> None:
        self._model_samples = Monitor(release.load(), release.version, Tally()).starting_samples()
        self._release = release
        self._on_release(release)
        log.info("serving %s version %d, from %s", release.name, release.version, source)

    def _fail(self, problem: str, registry_up: bool) -> None:
        self._note(problem, registry_up)
        with suppress(OSError, ValueError, PoissaError):  # no cache, or a damaged one
            last = self._release or Release.model_validate_json(self._cache.read_bytes())
            if registry_up and self._was_deleted(last):
                self._withdraw()
            elif not (self._release or self._withdrawn):
                self._serve(last, "the cache")

    def _was_deleted(self, release: Release) -> bool:
        try:
            self._registry.resolve(ModelVersion(release.name, release.version).uri)
        except RegistryError as error:
            return isinstance(error, NotRegisteredError)
        return False

    def _withdraw(self) -> None:
        if self._release:
            log.error("version %d is withdrawn, and no longer served", self.version)
            self._release, self._model_samples = None, []
            self._on_release(None)
        self._withdrawn = True  # in case the cache cannot be emptied
        self._forget()

    def _note(self, problem: str, registry_up: bool) -> None:
        self._failures += 1
        # A store that comes back may have been rebuilt, with another model under the same number.
        self._confirmed = None
        if problem != self._problem:
            log.error("cannot load %s, and will keep trying: %s", self._uri, problem)
        self._problem, self._registry_up = problem, registry_up

    def _forget(self) -> None:
        """Empty the cache, so that a later outage cannot bring its model back."""
        try:
            self._cache.unlink(missing_ok=True)
        except OSError as error:
            if not self._cache_failed:
                log.error("cannot remove %s: %s", self._cache, error.strerror)
            self._cache_failed = True

    def _remember(self, release: Release) -> None:
        try:
            self._cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self._cache.parent) as folder:
                with (draft := Path(folder, "draft")).open("wb") as file:
                    file.write(release.model_dump_json().encode())
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._cache)
            self._cache_failed = False
        except OSError as error:
            self._cache_failed = True
            log.error("cannot cache the model in %s: %s", self._cache.parent, error.strerror)
