"""The versions that one worker has loaded: each model's current one, and those pinned lately."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias
from weakref import WeakValueDictionary

from grpc import StatusCode

from poissa.model import Model
from poissa.server.control import Failure
from poissa.server.metrics import Tally
from poissa.server.monitor import Monitor
from poissa.server.refusal import Refusal, over_limit, shutting_down
from poissa.server.served import Served
from poissa.server.shadow import Shadow

Key: TypeAlias = tuple[str, int]  # a model's name and a version

MAX_PINNED = 16
MAX_PINNED_BYTES = 64 * 2**20  # of model files; the latest is kept whatever its size
MAX_WAITING_BYTES = 16 * 2**20  # of one caller's requests, while their versions load
_BYTES_A_CALL = 16_384  # what a waiting call costs beside its request
_LOAD_SECONDS = 30.0
_LAST_VERSION = 10**9 - 1  # that a model URI can name


class Catalogue:
    """Belongs to the event loop. `ask_for` is answered by `add_pinned` or `refuse_pinned`."""

    def __init__(
        self, names: Sequence[str], tally: Tally, ask_for: Callable[[str, int], None]
    ) -> None:
        self._tally, self._ask_for = tally, ask_for
        self._shadows = {name: Shadow(name, tally) for name in names}
        self._awaited = set(names)
        self._current: dict[str, Served] = {}
        self._pinned: OrderedDict[Key, tuple[Served, int]] = OrderedDict()  # with its file's size
        # Those, and any that a call still uses: none is loaded twice, or escapes its deletion.
        self._loaded: WeakValueDictionary[Key, Served] = WeakValueDictionary()
        self._loading: dict[Key, asyncio.Future[Served | Refusal]] = {}
        self._begun_by: dict[str, asyncio.Future[Served | Refusal]] = {}  # each caller's latest
        self._waiting_bytes: Counter[str] = Counter()
        self._closed = False

    @property
    def is_ready(self) -> bool:
        """Whether each model has had its chance to load, and some have loaded."""
        return bool(self._current) and not self._awaited

    def current_versions(self) -> dict[str, int]:
        return {name: served.version for name, served in self._current.items()}

    def other_versions(self) -> list[Key]:
        return [key for key, each in self._loaded.items() if each is not self._current.get(key[0])]

    def find(self, name: str, version: int) -> Served | None:
        """Version 0 is the current one. None means that the version must be loaded first."""
        if (current := self._current.get(name)) is None:
            raise Refusal(StatusCode.UNAVAILABLE, "NO_MODEL", "no model; see the server's log")
        if not version:
            return current
        if version > _LAST_VERSION:
            raise _refusal("not registered")
        if (name, version) in self._pinned:
            self._pinned.move_to_end((name, version))
        return self._loaded.get((name, version))

    async def load(self, name: str, version: int, caller: str, request_bytes: int) -> Served:
        """A caller loads one version at a time, so its flood of pins delays only itself."""
        size = request_bytes + _BYTES_A_CALL
        if self._waiting_bytes[caller] + size > MAX_WAITING_BYTES:
            message = "too many of this caller's requests await their versions; try again shortly"
            raise over_limit("QUEUE_FULL", message)
        self._waiting_bytes[caller] += size
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOAD_SECONDS):
                    return await self._load_in_turn((name, version), caller)
            raise _refusal("unavailable")
        finally:
            self._waiting_bytes[caller] -= size

    def set_current(self, name: str, version: int, model: Model) -> None:
        self._pinned.pop((name, version), None)
        self._current[name] = self._loaded[name, version] = self._served(name, version, model)

    def withdraw(self, name: str) -> None:
        self._current.pop(name, None)
        for key in [key for key in self._loaded if key[0] == name]:
            self._forget(key)

    def stop_waiting_for(self, name: str) -> None:
        self._awaited.discard(name)

    def set_challenger(self, name: str, version: int, load: Callable[[], Model] | None) -> None:
        self._shadows[name].set_challenger(version, load)

    def add_pinned(self, name: str, version: int, model: Model, file_bytes: int) -> None:
        if name not in self._current:  # withdrawn meanwhile
            self.refuse_pinned(name, version, "unavailable")
            return
        served = self._loaded.setdefault((name, version), self._served(name, version, model))
        self._pinned[name, version] = served, file_bytes
        while len(self._pinned) > MAX_PINNED or (
            len(self._pinned) > 1
            and sum(size for _, size in self._pinned.values()) > MAX_PINNED_BYTES
        ):
            self._pinned.popitem(last=False)
        self._settle((name, version), served)

    def refuse_pinned(self, name: str, version: int, failure: Failure) -> None:
        if failure == "not registered" and self.current_versions().get(name) != version:
            self._forget((name, version))
        self._settle((name, version), _refusal(failure))

    def close(self) -> None:
        """No more versions will come."""
        self._closed = True
        for key in list(self._loading):
            self._settle(key, shutting_down())

    async def _load_in_turn(self, key: Key, caller: str) -> Served:
        # The turn belongs to the load and not to the call, which its caller could cancel.
        while key not in self._loading and (earlier := self._begun_by.get(caller)):
            await asyncio.wait([earlier])
            if served := self.find(*key):
                return served
        if self._closed:
            raise shutting_down()
        loading = self._loading.get(key) or self._begin(key, caller)
        if isinstance(found := await asyncio.shield(loading), Refusal):
            raise found
        return found

    def _begin(self, key: Key, caller: str) -> asyncio.Future[Served | Refusal]:
        loop = asyncio.get_running_loop()
        loading = self._loading[key] = self._begun_by[caller] = loop.create_future()
        give_up = loop.call_later(_LOAD_SECONDS, self.refuse_pinned, *key, "unavailable")

        def end(_: object) -> None:
            give_up.cancel()
            del self._begun_by[caller]

        loading.add_done_callback(end)
        self._ask_for(*key)
        return loading

    def _settle(self, key: Key, found: Served | Refusal) -> None:
        if loading := self._loading.pop(key, None):
            loading.set_result(found)

    def _forget(self, key: Key) -> None:
        self._pinned.pop(key, None)
        self._loaded.pop(key, None)

    def _served(self, name: str, version: int, model: Model) -> Served:
        monitor = Monitor(model, name, version, self._tally)
        return Served(name, version, model, monitor, self._shadows[name])


def _refusal(failure: Failure) -> Refusal:
    if failure == "not registered":
        return Refusal(StatusCode.NOT_FOUND, "UNKNOWN_VERSION", "that version is not registered")
    message = "that version cannot be loaded just now; see the server's log"
    return Refusal(StatusCode.UNAVAILABLE, "VERSION_UNAVAILABLE", message)
