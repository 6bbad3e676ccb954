"""What an operator chooses, and the combinations that are refused."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from poissa.errors import InputError


class Settings(BaseModel):
    """Each field is the `poissa serve` flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str | None = None  # None: the registry's default URI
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

    def check(self, loopback: bool) -> None:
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
