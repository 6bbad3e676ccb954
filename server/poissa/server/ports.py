"""Resolving the host, and holding the port that the workers share."""

import ipaddress
import socket
from dataclasses import dataclass

from poissa.errors import InputError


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


def reserve(host: Host, port: int) -> socket.socket:
    """A bound socket that never listens, and makes a second server's start fail.

    Workers share the port by SO_REUSEPORT, which would let another server join them unnoticed.
    So each server first binds without that option, which fails beside any earlier holder.
    """
    holder = socket.socket(host.family)
    try:
        with socket.socket(host.family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host.ip, port))
            probe.listen()
            port = probe.getsockname()[1]
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind((host.ip, port))
    except OSError as error:
        holder.close()
        raise cannot_listen(host, port, "--port", error) from None
    return holder


def cannot_listen(host: Host, port: int, flag: str, error: OSError) -> InputError:
    return InputError(f"cannot listen on {host.address(port)}: {error.strerror}; see {flag}")
