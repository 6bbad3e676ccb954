"""Follows one model URI: fetches and checks its versions, and tells the workers of them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from poissa.errors import PoissaError
from poissa.model import ModelFileError
from poissa.registry import (
    CHALLENGER,
    CHAMPION,
    ModelVersion,
    NotRegisteredError,
    Registry,
    RegistryError,
)
from poissa.registry.names import parse_uri
from poissa.server.cache import Cache
from poissa.server.control import Assign, Failure, Pinned
from poissa.server.fetched_version import FetchedVersion
from poissa.server.logs import log, log_fault
from poissa.server.metrics import Sample, Tally
from poissa.server.monitor import Monitor

_PIN_TURN_SECONDS = 10.0
# Loading takes many times a file's size, which the allocator would keep for each thread.
_LOADER = ThreadPoolExecutor(1, "loader")


class Workers(Protocol):
    def assign(self, assign: Assign) -> None: ...

    def other_versions(self, name: str) -> set[int]: ...

    def forget(self, name: str, version: int) -> None: ...


class Follower:
    """`poll` belongs to one thread. Others may call the rest while it hangs on the registry."""

    def __init__(self, uri: str, registry: Registry, cache_dir: Path, workers: Workers) -> None:
        self.name, self._alias = parse_uri(uri)
        self._uri, self._registry, self._workers = uri, registry, workers
        self._cache = Cache(cache_dir, registry.location, uri)
        self._changing, self._pinning = threading.RLock(), threading.Lock()
        self._file: FetchedVersion | None = None
        self._challenger: FetchedVersion | None = None
        # What the registry called those two, if they came from it and not from the cache.
        self._confirmed: ModelVersion | None = None
        self._confirmed_challenger: ModelVersion | None = None
        self._fetched: dict[int, ModelVersion] = {}  # likewise, of every download
        self._model_samples: list[Sample] = []
        self._validation_loss: dict[int, float] = {}
        self._problem: str | None = None
        self._challenger_problem: str | None = None
        self._registry_up = self._withdrawn = self._announced = False
        self._failures = 0
        self.polled = threading.Event()

    @property
    def version(self) -> int:
        return file.version if (file := self._file) else 0

    @property
    def is_stale(self) -> bool:
        return self._problem is not None or not self._registry_up

    def poll(self) -> None:
        """Ask the registry what to serve, and switch to it. Never raises.

        On a failure the last good model keeps serving, unless the registry has dropped it.
        """
        self._poll_current()
        self.announce()
        if self._file and self._registry_up:
            self._poll_challenger()
            for version in self._workers.other_versions(self.name):
                if self._was_deleted(version):
                    self._workers.forget(self.name, version)
        self.polled.set()

    def start_from_cache(self) -> None:
        """Serve the cached version, unless the registry has already given or dropped one."""
        with self._changing, suppress(OSError, PoissaError):
            if not (self._file or self._withdrawn) and (cached := self._cache.read()):
                self._serve(cached, "the cache")

    def announce(self) -> None:
        """Tell the workers to wait no longer for this model before they count as ready."""
        with self._changing:
            if not self._announced:
                self._assign(None)

    def fetch_pinned(self, version: int) -> Pinned:
        """A version that a request asks for by number. Never raises."""
        found: FetchedVersion | Failure = "unavailable"
        if self._pinning.acquire(timeout=_PIN_TURN_SECONDS):
            try:
                wanted = self._registry.resolve(ModelVersion(self.name, version).uri)
                is_new = wanted != self._fetched.get(version)
                file = self._download(wanted)
                if is_new:  # for its validation loss; the worker checks it every time
                    self._check(file)
                found = file
            except NotRegisteredError:
                found = "not registered"
            except Exception as error:
                log.error("cannot load %s version %d: %s", self.name, version, _cause(error))
            finally:
                self._pinning.release()
        return Pinned(name=self.name, version=version, found=found)

    def samples(self, with_outcomes: set[int]) -> list[Sample]:
        """`with_outcomes` are the versions whose outcomes have been scored."""
        name, challenger = self.name, self._challenger
        return [
            (("model_version", name), self.version),
            (("challenger_version", name), challenger.version if challenger else 0),
            (("registry_up", name), int(self._registry_up)),
            (("model_load_failures", name), self._failures),
            (("model_cache_error", name), int(self._cache.failed)),
            *self._model_samples,
            *(
                (("validation_log_loss", name, str(version)), self._validation_loss[version])
                for version in with_outcomes | {self.version}
                if version in self._validation_loss
            ),
        ]

    def _poll_current(self) -> None:
        try:
            self._follow()
        except NotRegisteredError as error:
            self._withdraw()
            self._note(str(error), registry_up=True)
        except Exception as error:
            self._note(_cause(error), registry_up=not isinstance(error, RegistryError))
            last = self._file or self._cache.read()
            if last and self._registry_up and self._was_deleted(last.version):
                self._withdraw()
            self.start_from_cache()
        else:
            if self._problem:
                log.info("%s can be loaded again", self._uri)
            self._problem, self._registry_up = None, True

    def _follow(self) -> None:
        try:
            wanted = self._registry.resolve(self._uri)
        except NotRegisteredError:
            if self._alias != CHALLENGER:
                raise
            # Promotion takes the alias from the challenger, which is then the champion.
            wanted = self._resolve(CHAMPION)
        if wanted == self._confirmed:
            return
        file = self._download(wanted)
        with self._changing:
            if file != self._file:
                self._serve(file, "the registry")
        self._confirmed = wanted
        self._cache.write(file)

    def _poll_challenger(self) -> None:
        """A challenger only ever runs in shadow, so its failures leave the model healthy."""
        try:
            wanted = self._resolve(CHALLENGER)
            if wanted.version == self.version:
                self._set_challenger(None)
            elif not self._challenger or wanted != self._confirmed_challenger:
                self._check(file := self._download(wanted))
                self._set_challenger(file)
                self._confirmed_challenger = wanted
            self._challenger_problem = None
        except NotRegisteredError:
            self._set_challenger(None)
        except Exception as error:
            if not isinstance(error, RegistryError):
                self._set_challenger(None)
            if (problem := _cause(error)) != self._challenger_problem:
                log.error("cannot load the challenger of %s: %s", self.name, problem)
            self._challenger_problem = problem

    def _set_challenger(self, file: FetchedVersion | None) -> None:
        if file != self._challenger:
            self._challenger = file
            self._workers.assign(Assign(name=self.name, role="challenger", file=file))

    def _resolve(self, alias: str) -> ModelVersion:
        return self._registry.resolve(f"models:/{self.name}@{alias}")

    def _was_deleted(self, version: int) -> bool:
        """Also if a restored store has given its number to another."""
        try:
            found = self._registry.resolve(ModelVersion(self.name, version).uri)
        except RegistryError as error:
            return isinstance(error, NotRegisteredError)
        return found != self._fetched.get(version, found)

    def _download(self, wanted: ModelVersion) -> FetchedVersion:
        with TemporaryDirectory() as folder:
            try:
                self._registry.download(wanted, path := Path(folder, "model.json"))
            except NotRegisteredError:
                raise ModelFileError(f"{wanted} was deleted while it was fetched") from None
            text = path.read_text(encoding="utf-8", errors="replace")
        self._fetched[wanted.version] = wanted
        return FetchedVersion(name=self.name, version=wanted.version, model_file=text)

    def _check(self, file: FetchedVersion) -> list[Sample]:
        """Load a version, and give its starting samples; ModelFileError if it cannot forecast."""
        return _LOADER.submit(self._samples_of, file).result()

    def _samples_of(self, file: FetchedVersion) -> list[Sample]:
        model = file.load()
        if model.validation:
            self._validation_loss[file.version] = -model.validation.cv_mlpd
        return Monitor(model, self.name, file.version, Tally()).starting_samples()

    def _serve(self, file: FetchedVersion, source: str) -> None:
        self._model_samples = self._check(file)
        self._assign(file)
        log.info("serving %s version %d, from %s", self.name, file.version, source)

    def _assign(self, file: FetchedVersion | None) -> None:
        self._file, self._announced = file, True
        self._workers.assign(Assign(name=self.name, role="current", file=file))

    def _withdraw(self) -> None:
        with self._changing:
            if self._file:
                log.error("%s version %d is withdrawn, and not served", self.name, self.version)
                self._model_samples = []
                self._assign(None)
                self._set_challenger(None)
            self._withdrawn = True  # in case the cache cannot be emptied
        self._cache.empty()  # or a later outage would bring the model back

    def _note(self, problem: str, registry_up: bool) -> None:
        self._failures += 1
        # A store that comes back may have been rebuilt, with other models under these numbers.
        self._confirmed = None
        if problem != self._problem:
            log.error("cannot load %s, and will keep trying: %s", self._uri, problem)
        self._problem, self._registry_up = problem, registry_up


def _cause(error: Exception) -> str:
    if isinstance(error, PoissaError):
        return str(error)
    log_fault("loading a model failed", error)
    return f"unexpected {type(error).__name__}"
