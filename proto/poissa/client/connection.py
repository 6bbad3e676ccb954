"""Opening a channel safely, and putting its failures into plain words."""

import ipaddress
import ssl
from contextlib import suppress
from pathlib import Path

import grpc
from google.rpc import error_details_pb2  # type: ignore[import-untyped]
from grpc_status import rpc_status  # type: ignore[import-untyped]

from poissa.errors import InputError, PoissaError


class ServerError(PoissaError):
    """A call that failed for a cause other than its input. `code` is the gRPC status name."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class SmallGroupError(InputError):
    """A group with fewer than ten usable members."""


def open_channel(
    address: str,
    ca: Path | str | None,
    cert: Path | str | None,
    key: Path | str | None,
    plaintext: bool,
) -> grpc.Channel:
    """Encrypted, unless the server is on this machine or `plaintext` says otherwise."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise InputError("give the server as HOST:PORT, such as 127.0.0.1:50051")
    if (cert is None) != (key is None):
        raise InputError("a client certificate and its key go together; give both")
    if plaintext and (ca or cert):
        raise InputError("a plaintext connection takes no certificates")
    local = _is_loopback(host)
    options = [
        # Each client gets its own connection, so that a server's workers share the load.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", int(not local)),
        ("grpc.keepalive_time_ms", 30_000),
        ("grpc.max_reconnect_backoff_ms", 5_000),
    ]
    if plaintext or (local and not (ca or cert)):
        return grpc.insecure_channel(address, options)
    credentials = grpc.ssl_channel_credentials(*read_tls_files(ca, cert, key))
    return grpc.secure_channel(address, credentials, options)


def read_tls_files(
    ca: Path | str | None, cert: Path | str | None, key: Path | str | None
) -> tuple[bytes | None, bytes | None, bytes | None]:
    """The PEM of (ca, key, cert), checked here because gRPC would only fail each handshake."""
    contents = read_file(ca), read_file(key), read_file(cert)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            context.load_verify_locations(ca)
    except OSError:
        raise InputError(f"{ca}: not a PEM certificate") from None
    try:
        if cert:
            context.load_cert_chain(cert, key, password="")
    except OSError:
        raise InputError(f"{cert} and {key}: not a PEM certificate and its unlocked key") from None
    return contents


def read_file(path: Path | str | None) -> bytes | None:
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def is_token(text: str) -> bool:
    """Whether the text can travel in an authorization header."""
    return bool(text) and all("!" <= character <= "~" for character in text)


def explain(error: grpc.RpcError, address: str) -> PoissaError:
    code, details = error.code(), error.details() or ""
    reason = _reason(error)
    if reason and code == grpc.StatusCode.INVALID_ARGUMENT:
        return SmallGroupError(details) if reason == "GROUP_TOO_SMALL" else InputError(details)
    if reason:
        message = f"the server at {address} refused the call: {details}"
    elif code == grpc.StatusCode.UNAVAILABLE:
        message = (
            f"cannot reach a server at {address}; check that it is running and that both ends "
            f"agree on TLS and certificates ({details.rpartition('last error: ')[2]})"
        )
    elif code == grpc.StatusCode.DEADLINE_EXCEEDED:
        message = f"the server at {address} did not answer in time"
    elif code == grpc.StatusCode.CANCELLED:
        message = f"the call to {address} was dropped; the server may be overloaded or stopping"
    elif code == grpc.StatusCode.UNIMPLEMENTED:
        message = f"the server at {address} does not offer this call; is it a poissa server?"
    else:
        message = f"the call to {address} failed: {details}"
    return ServerError(message, code.name)


def _reason(error: grpc.RpcError) -> str:
    """Empty when the failure comes from the network or gRPC itself, not from the service."""
    info = error_details_pb2.ErrorInfo()
    with suppress(ValueError):  # a proxy has rewritten the status
        if (status := rpc_status.from_call(error)) and status.details:
            status.details[0].Unpack(info)
    return str(info.reason)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
