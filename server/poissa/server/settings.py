"""What an operator chooses, and the combinations that are refused."""

from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ConfigDict, field_validator

from poissa.errors import InputError
from poissa.registry.names import DEFAULT_URI, parse_uri


class Settings(BaseModel):
    """Each field is the `poissa serve` flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: tuple[str, ...] = (DEFAULT_URI,)  # one URI may be given as it is
    host: str = "127.0.0.1"
    port: int = 50051  # 0: any free port
    metrics_host: str = "127.0.0.1"
    metrics_port: int = 9464
    workers: int = 1
    poll_seconds: float = 5.0
    cache_dir: Path = Path(".poissa-cache")
    drain_seconds: float = 20.0
    max_streams: int = 64  # for each caller at each worker
    max_queued_records: int = 1024  # likewise
    tls_cert: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    callers: Path | None = None
    behind_mesh: bool = False
    audit_log: Path | None = None  # None: standard error

    @field_validator("model", mode="before")
    @classmethod
    def _as_several(cls, given: object) -> object:
        return (given,) if given and isinstance(given, str) else given or (DEFAULT_URI,)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the registered models."""
        return tuple(parse_uri(uri)[0] for uri in self.model)

    def check(self, loopback: bool) -> None:
        for name in self.names:
            if self.names.count(name) > 1:
                raise InputError(
                    f"--model names {name} twice. Give it once: "
                    "a request can pin any other version, and the challenger is scored in shadow"
                )
        if self.behind_mesh and len(self.names) > 1 and not self.callers:
            raise InputError(
                "several models need --callers, since a mesh cannot keep a caller to its own"
            )
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("--tls-cert and --tls-key go together; give both")
        if self.client_ca and not self.tls_cert:
            raise InputError("--client-ca needs --tls-cert and --tls-key")
        if self.client_ca and not self.callers:
            raise InputError("--client-ca needs --callers, which gives each certificate its scope")
        if not (loopback or self.behind_mesh or (self.tls_cert and self.callers)):
            raise InputError(
                f"--host {self.host} can be reached from other machines, so health data needs "
                "encryption (--tls-cert, --tls-key) and known clients (--callers). "
                "If a service mesh provides both, pass --behind-mesh"
            )
