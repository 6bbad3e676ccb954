"""Who may call, and the server's certificate. Both follow their files while the server runs."""

import hashlib
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import grpc

from poissa.client.connection import is_token, read_file
from poissa.errors import InputError
from poissa.reprs import brief_repr
from poissa.server.certificate import Certificate
from poissa.server.logs import log
from poissa.server.refusal import Refusal
from poissa.server.settings import Settings

Scope = Literal["individual", "group"]

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Caller:
    name: str
    scope: Scope  # `individual` includes `group`


ANONYMOUS = Caller("anonymous", "individual")


@brief_repr
@dataclass(frozen=True)
class Callers:
    by_token: dict[bytes, Caller]  # keyed by digest: a look-up's timing then reveals no token
    by_certificate: dict[bytes, Caller]


class Security:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._callers, self.certificate = self._read_callers(), Certificate(settings)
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

    def identify(self, context: grpc.aio.ServicerContext[Any, Any]) -> Caller:
        """The caller, known by its token or, if it sent none, by a name in its certificate."""
        if self._callers is None:
            return ANONYMOUS
        header = dict(context.invocation_metadata() or ()).get("authorization")
        found: Iterable[Caller | None]
        if header is None:
            found = map(self._callers.by_certificate.get, context.peer_identities() or ())
        else:
            scheme, _, token = str(header).partition(" ")
            known = self._callers.by_token.get(_digest(token))
            found = [known] if scheme.lower() == "bearer" else []
        # A certificate with several listed names gets the narrowest scope.
        caller = min(filter(None, found), key=lambda c: c.scope != "group", default=None)
        if caller is None:
            message = "a known bearer token or client certificate is needed"
            raise Refusal(grpc.StatusCode.UNAUTHENTICATED, "UNKNOWN_CALLER", message)
        return caller

    def _read_callers(self) -> Callers | None:
        path = self._settings.callers
        return read_callers(path, bool(self._settings.client_ca)) if path else None


def read_callers(path: Path, mutual_tls: bool) -> Callers:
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
        if cause := _fault(entry, mutual_tls):
            raise InputError(f"{path}, caller {number}: {cause}")
        if "token" in entry:
            known, key = callers.by_token, _digest(entry["token"])
        else:
            known, key = callers.by_certificate, entry["certificate"].encode()
        if key in known:
            raise InputError(f"{path}, caller {number}: its token or certificate is listed twice")
        known[key] = Caller(entry["name"], entry["scope"])
    return callers


def _fault(entry: object, mutual_tls: bool) -> str | None:
    shapes = ({"name", "scope", "token"}, {"name", "scope", "certificate"})
    if not isinstance(entry, dict) or set(entry) not in shapes:
        return "expected name, scope, and either token or certificate"
    if not all(isinstance(value, str) and value for value in entry.values()):
        return "every value must be text, and not empty"
    if entry["scope"] not in ("individual", "group"):
        return 'scope must be "individual" or "group"'
    if "certificate" in entry:
        return None if mutual_tls else "a certificate needs --client-ca"
    if len(entry["token"]) < MIN_TOKEN_LENGTH or not is_token(entry["token"]):
        return f"a token needs {MIN_TOKEN_LENGTH} or more ASCII characters, and no spaces"
    return None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
