"""Who may call, and the server's certificate. Both follow their files while the server runs."""

import hashlib
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import grpc

from poissa.client.connection import is_token, read_file
from poissa.errors import InputError
from poissa.registry.names import DEFAULT_NAME
from poissa.reprs import brief_repr
from poissa.server.certificate import Certificate
from poissa.server.logs import log
from poissa.server.refusal import Refusal
from poissa.server.settings import Settings

Scope = Literal["individual", "group"]

MIN_TOKEN_LENGTH = 16
_ALL_MODELS = "*"


@dataclass(frozen=True)
class Caller:
    name: str
    scope: Scope  # `individual` includes `group`
    models: tuple[str, ...]  # those of the served models that it may use

    def choose_model(self, asked: str) -> str:
        """The model for a request. No refusal tells whether another caller's model exists."""
        if asked in self.models:
            return asked
        if asked or not self.models:
            message = "no such model is served to this caller"
            raise Refusal(grpc.StatusCode.NOT_FOUND, "UNKNOWN_MODEL", message)
        if len(self.models) > 1:
            message = f"name the model in the request: {', '.join(self.models)}"
            raise Refusal(grpc.StatusCode.INVALID_ARGUMENT, "MODEL_REQUIRED", message)
        return self.models[0]


@brief_repr
@dataclass(frozen=True)
class Callers:
    by_token: dict[bytes, Caller]  # keyed by digest: a look-up's timing then reveals no token
    by_certificate: dict[bytes, Caller]


class Security:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._callers, self.certificate = self._read_callers(), Certificate(settings)
        self._anonymous = Caller("anonymous", "individual", settings.names)
        self._problems: list[str] = []

    @property
    def files_are_good(self) -> bool:
        return not self._problems

    def refresh(self) -> None:
        """Read the files again. If one is now broken, its last good contents stay in force."""
        problems = []
        try:
            self._callers = self._read_callers()
        except InputError as error:
            problems.append(str(error))
        try:
            self.certificate.refresh()
        except InputError as error:
            problems.append(str(error))
        if problems and problems != self._problems:
            log.error("%s; the last good contents stay in force", "; ".join(problems))
        self._problems = problems

    def credentials(self) -> grpc.ServerCredentials | None:
        return self.certificate.credentials()

    def identify(
        self, context: grpc.aio.ServicerContext[Any, Any], metadata: Mapping[str, Any]
    ) -> Caller:
        """The caller, known by its token or, if it sent none, by a name in its certificate."""
        if self._callers is None:
            return self._anonymous
        header = metadata.get("authorization")
        found: Iterable[Caller | None]
        if header is None:
            found = map(self._callers.by_certificate.get, context.peer_identities() or ())
        else:
            scheme, _, token = str(header).partition(" ")
            known = self._callers.by_token.get(_digest(token))
            found = [known] if scheme.lower() == "bearer" else []
        if not (callers := list(filter(None, found))):
            message = "a known bearer token or client certificate is needed"
            raise Refusal(grpc.StatusCode.UNAUTHENTICATED, "UNKNOWN_CALLER", message)
        return callers[0] if len(callers) == 1 else _narrowest(callers)

    def _read_callers(self) -> Callers | None:
        settings = self._settings
        if not settings.callers:
            return None
        return read_callers(settings.callers, bool(settings.client_ca), settings.names)


def _narrowest(callers: Sequence[Caller]) -> Caller:
    """A certificate with several listed names gets only the rights that they all have."""
    first = min(callers, key=lambda caller: caller.scope != "group")
    shared = (name for name in first.models if all(name in each.models for each in callers))
    return replace(first, models=tuple(shared))


def read_callers(path: Path, mutual_tls: bool, served: Sequence[str] = (DEFAULT_NAME,)) -> Callers:
    """Parse the file of callers. No error quotes it, since any line may be a token."""
    try:
        document = tomllib.loads((read_file(path) or b"").decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError):
        raise InputError(f"{path}: not valid TOML") from None
    entries = document.pop("caller", [])
    if document or not isinstance(entries, list):
        raise InputError(f"{path}: expected only [[caller]] tables")
    callers = Callers({}, {})
    for number, entry in enumerate(entries, 1):
        if cause := _fault(entry, mutual_tls) or _binding_fault(entry, len(served)):
            raise InputError(f"{path}, caller {number}: {cause}")
        if "token" in entry:
            known, key = callers.by_token, _digest(entry["token"])
        else:
            known, key = callers.by_certificate, entry["certificate"].encode()
        if key in known:
            raise InputError(f"{path}, caller {number}: its token or certificate is listed twice")
        bound = entry.get("models", [_ALL_MODELS])
        models = tuple(name for name in served if name in bound or _ALL_MODELS in bound)
        known[key] = Caller(entry["name"], entry["scope"], models)
    return callers


def _fault(entry: object, mutual_tls: bool) -> str | None:
    shapes = ({"name", "scope", "token"}, {"name", "scope", "certificate"})
    if not isinstance(entry, dict) or set(entry) - {"models"} not in shapes:
        return "expected name, scope, and either token or certificate; and perhaps models"
    if not all(isinstance(value, str) and value for key, value in entry.items() if key != "models"):
        return "every value must be text, and not empty"
    if entry["scope"] not in ("individual", "group"):
        return 'scope must be "individual" or "group"'
    if "certificate" in entry:
        return None if mutual_tls else "a certificate needs --client-ca"
    if len(entry["token"]) < MIN_TOKEN_LENGTH or not is_token(entry["token"]):
        return f"a token needs {MIN_TOKEN_LENGTH} or more ASCII characters, and no spaces"
    return None


def _binding_fault(entry: dict[str, object], served: int) -> str | None:
    example = f'as in models = ["NAME"], or ["{_ALL_MODELS}"] for all'
    if "models" not in entry:
        return f"several models are served, so list its own, {example}" if served > 1 else None
    names = entry["models"]
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return f"models must be a list of names, {example}"
    return None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
