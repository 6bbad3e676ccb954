"""Opening a channel safely, and putting its failures into plain words."""

import ipaddress
import json
import random
import re
import ssl
import time
from contextlib import suppress
from pathlib import Path

import grpc
from google.rpc import error_details_pb2  # type: ignore[import-untyped]
from grpc_status import rpc_status  # type: ignore[import-untyped]

from poissa.client.arrow import MAX_MESSAGE_BYTES
from poissa.errors import InputError, PoissaError

ATTEMPTS = 5  # the most that gRPC allows
# Each further wait is twice the last. Together they outlast the two seconds for which a server
# that is stopping may keep its connections.
FIRST_WAIT_SECONDS = 0.2
_PASSING_CODES = ("UNAVAILABLE", "CANCELLED")
_PASSING_REASONS = ("QUEUE_FULL", "TOO_MANY_STREAMS")
# Only these calls are left to gRPC: the client sends no outcomes in them, so twice does no harm.
_RETRIED = ("GetModel", "MatchColumns", "ForecastGroup")
_ENDPOINT = re.compile(r"([\w.-]+|\[[\w:.%]+\]):([0-9]{1,5})")


class ServerError(PoissaError):
    """A call that failed for a cause other than its input.

    `code` is the gRPC status name. `reason` is the service's own, such as QUEUE_FULL, and is empty
    if the failure came from the network or from gRPC.
    """

    def __init__(self, message: str, code: str, reason: str = "", may_pass: bool = False) -> None:
        super().__init__(message)
        self.code, self.reason = code, reason
        self.may_pass = may_pass  # whether to send the same again a little later


class RequestError(InputError):
    """Input that the server refused. `reason` is the service's own, such as BAD_REQUEST."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class SmallGroupError(RequestError):
    """A group with fewer than ten usable members."""


def open_channel(
    address: str,
    ca: Path | str | None,
    cert: Path | str | None,
    key: Path | str | None,
    plaintext: bool,
) -> grpc.Channel:
    """Encrypted, unless the server is on this machine or `plaintext` says otherwise."""
    local, balanced = _read_target(address)
    if (cert is None) != (key is None):
        raise InputError("a client certificate and its key go together; give both")
    if plaintext and (ca or cert):
        raise InputError("a plaintext connection takes no certificates")
    options = [
        # Each client gets its own connection, so that a server's workers share the load.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", int(not local)),
        ("grpc.keepalive_time_ms", 30_000),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 5_000),
        ("grpc.service_config", _service_config(balanced)),
        ("grpc.service_config_disable_resolution", 1),  # or DNS could replace it
        ("grpc.per_rpc_retry_buffer_size", 2 * MAX_MESSAGE_BYTES),
    ]
    if plaintext or (local and not (ca or cert)):
        return grpc.insecure_channel(address, options)
    credentials = grpc.ssl_channel_credentials(*read_tls_files(ca, cert, key))
    return grpc.secure_channel(address, credentials, options)


def _service_config(balanced: bool) -> str:
    policy = {
        "maxAttempts": ATTEMPTS,
        "initialBackoff": f"{FIRST_WAIT_SECONDS}s",
        "maxBackoff": "5s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": _PASSING_CODES,
    }
    names = [{"service": "poissa.v1.AbsenceService", "method": method} for method in _RETRIED]
    return json.dumps(
        {
            "methodConfig": [{"name": names, "retryPolicy": policy}],
            # Retries stop while most calls fail, or they would add to an overload.
            "retryThrottling": {"maxTokens": 200, "tokenRatio": 1},
            "loadBalancingConfig": [{"round_robin" if balanced else "pick_first": {}}],
        }
    )


def wait_to_retry(failures: int) -> None:
    """As long as gRPC would."""
    time.sleep(FIRST_WAIT_SECONDS * 2 ** (failures - 1) * random.uniform(0.8, 1.2))


def _read_target(address: str) -> tuple[bool, bool]:
    """Whether all of a gRPC target is on this machine, and whether it may name several servers.

    The forms are those of gRPC's doc/naming.md.
    """
    scheme, _, rest = address.partition(":")
    if scheme in ("unix", "unix-abstract") and rest and not rest.isdecimal():
        return True, False
    name_server = ""
    if scheme == "dns":
        if rest.startswith("//"):
            name_server, _, rest = rest[2:].partition("/")
        endpoints = [rest]
    else:
        endpoints = rest.split(",") if scheme in ("ipv4", "ipv6") else [address]
    hosts = []
    for match in map(_ENDPOINT.fullmatch, endpoints):
        if not match or not 0 < int(match[2]) < 2**16 or match[1] in ("unix", "unix-abstract"):
            raise InputError(
                "give the server as HOST:PORT, such as 127.0.0.1:50051, or as a gRPC target "
                "with its port, such as dns:///HOST:PORT"
            )
        hosts.append(match[1])
    # Another name server could give any address for localhost.
    return not name_server and all(map(_is_loopback, hosts)), endpoints != [address]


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
        return (SmallGroupError if reason == "GROUP_TOO_SMALL" else RequestError)(details, reason)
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
    may_pass = code.name in _PASSING_CODES or reason in _PASSING_REASONS
    return ServerError(message, code.name, reason, may_pass)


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
