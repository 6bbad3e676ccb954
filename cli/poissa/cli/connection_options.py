"""The flags of `poissa.client.Client`, for every command that calls a server.

Name each parameter as the client's keyword: `ca: Ca = None`, `plaintext: Plaintext = False`.
"""

from pathlib import Path
from typing import Annotated

import typer
from typer.models import OptionInfo


def _option(flag: str, description: str) -> OptionInfo:
    option: OptionInfo = typer.Option(flag, help=description, rich_help_panel="Reaching a server")
    return option


Ca = Annotated[
    Path | None, _option("--tls-ca", "The authority that signed the server's certificate (PEM).")
]
Cert = Annotated[Path | None, _option("--tls-cert", "Your certificate, for mutual TLS (PEM).")]
Key = Annotated[Path | None, _option("--tls-key", "That certificate's private key (PEM).")]
TokenFile = Annotated[Path | None, _option("--token-file", "A file that holds your bearer token.")]
Plaintext = Annotated[
    bool, _option("--plaintext", "Use no TLS to another machine, because a service mesh adds it.")
]
