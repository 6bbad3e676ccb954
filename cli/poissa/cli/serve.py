"""`poissa serve`: the gRPC service, until SIGTERM or Ctrl-C drains it."""

import signal
import time
from pathlib import Path
from typing import Annotated, Any

import typer


def _port(description: str) -> Any:
    return typer.Option(help=description, min=0, max=65535, metavar="PORT")


def _running(description: str, least: float | None = None) -> Any:
    return typer.Option(help=description, min=least, rich_help_panel="Staying up")


def _security(description: str, *flags: str) -> Any:
    return typer.Option(*flags, help=description, rich_help_panel="Security")


def serve(
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URI", help="A model to follow; repeat for more. Default: the champion."
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="The address for gRPC.")] = "127.0.0.1",
    port: Annotated[int, _port("The port for gRPC; 0 takes a free one.")] = 50051,
    metrics_host: Annotated[str, typer.Option(help="The address for metrics.")] = "127.0.0.1",
    metrics_port: Annotated[int, _port("The HTTP port for metrics and probes.")] = 9464,
    workers: Annotated[
        int, typer.Option(min=1, max=256, help="Processes; one a core (Linux).")
    ] = 1,
    poll_seconds: Annotated[float, _running("How often to look for a new version.", 0.1)] = 5.0,
    cache_dir: Annotated[Path, _running("Keeps the last good models.")] = Path(".poissa-cache"),
    drain_seconds: Annotated[float, _running("Time for calls to finish at exit.", 0)] = 20.0,
    max_streams: Annotated[int, _running("Open streams, per caller and worker.", 1)] = 64,
    max_queued_records: Annotated[
        int, _running("Waiting records, per caller and worker.", 1)
    ] = 1024,
    tls_cert: Annotated[Path | None, _security("The server's certificate chain (PEM).")] = None,
    tls_key: Annotated[Path | None, _security("Its private key (PEM).")] = None,
    client_ca: Annotated[
        Path | None, _security("Require client certificates signed by this authority.")
    ] = None,
    callers: Annotated[
        Path | None,
        _security("The tokens and certificates that may call, with scopes and models (TOML)."),
    ] = None,
    behind_mesh: Annotated[
        bool, _security("A service mesh encrypts and authenticates.", "--behind-mesh")
    ] = False,
    audit_log: Annotated[
        Path | None, _security("Append the audit log here. Default: standard error.")
    ] = None,
) -> None:
    """Serve forecasts over gRPC, following the registry's champion."""
    flags = dict(locals())
    stop: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: stop.append(received))

    from poissa.server import Server, Settings
    from poissa.server.logs import log_to_stderr

    log_to_stderr()
    with Server(Settings(**flags)):
        while not stop:
            time.sleep(0.05)
