"""Resolving the host, and holding the port that the workers share."""

import ipaddress
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from poissa.errors import InputError

# Elsewhere SO_REUSEADDR lets a second program take over a port that is in use.
REUSE_ADDRESS = os.name == "posix"


@dataclass(frozen=True)
class Host:
    """A resolved address, so that the one that was checked is the one that is bound."""

    family: socket.AddressFamily
    ip: str

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.ip).is_loopback

    def address(self, port: int) -> str:
        return f"[{self.ip}]:{port}" if self.family == socket.AF_INET6 else f"{self.ip}:{port}"


def resolve(name: str) -> Host:
    try:
        found = socket.getaddrinfo(name.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"{name}: not an address or a known host name") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return Host(family, str(address[0]))


def can_share_port() -> bool:
    """Only Linux deals a port's connections out among the processes that listen on it."""
    return sys.platform == "linux" and hasattr(socket, "SO_REUSEPORT")


@contextmanager
def reserved(host: Host, port: int, workers: int) -> Iterator[int]:
    """A port that was free. Where workers can share it, it is held against a second server.

    SO_REUSEPORT would let another server join the workers unnoticed. So each server first binds
    without that option, which fails beside any earlier holder.
    """
    if workers > 1 and not can_share_port():
        raise InputError("--workers above 1 needs Linux, where processes can share a port")
    with ExitStack() as held:
        try:
            with socket.socket(host.family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, REUSE_ADDRESS)
                probe.bind((host.ip, port))
                probe.listen()
                port = probe.getsockname()[1]
            if can_share_port():
                holder = held.enter_context(socket.socket(host.family))  # it never listens
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                holder.bind((host.ip, port))
        except OSError as error:
            raise cannot_listen(host, port, "--port", error) from None
        yield port


def cannot_listen(host: Host, port: int, flag: str, error: OSError) -> InputError:
    return InputError(f"cannot listen on {host.address(port)}: {error.strerror}; see {flag}")
