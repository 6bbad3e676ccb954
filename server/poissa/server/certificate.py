"""The server's TLS certificate, which follows its files while the server runs."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import grpc
from cryptography import x509

from poissa.client.connection import read_tls_files
from poissa.errors import InputError
from poissa.server.settings import Settings

_HANDSHAKE_SECONDS = 5.0
_VERDICT_SECONDS = 60  # a failed handshake is tried again so often, in case it was the machine's


class Certificate:
    """Raises InputError if the files cannot be served."""

    # When connections will start to fail, in Unix seconds: the first expiry in the chain being
    # served, or the last among the clients' authorities. None without TLS.
    expiry: float | None = None
    _files: tuple[bytes | None, bytes | None, bytes | None] = (None, None, None)

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.refresh()
        self._offered = self._files

    def refresh(self) -> None:
        """Read the files again. After an InputError, their last good contents stay in force.

        Files that have not changed raise one too, once they have expired.
        """
        settings = self._settings
        files = ca, key, chain = read_tls_files(
            settings.client_ca, settings.tls_cert, settings.tls_key
        )
        if not settings.tls_cert:
            return
        served = _parse(chain, settings.tls_cert)
        expiry = min(_valid_until(each, settings.tls_cert) for each in served)
        if settings.client_ca:
            # A bundle may keep authorities that have expired, or hold the next one early.
            now = datetime.now(UTC)
            latest = max(
                _parse(ca, settings.client_ca),
                key=lambda each: (each.not_valid_before_utc <= now, each.not_valid_after_utc),
            )
            expiry = min(expiry, _valid_until(latest, settings.client_ca))
        period = time.monotonic() // _VERDICT_SECONDS
        if files != self._files and not _shakes_hands(ca, key, chain, period):
            raise InputError(
                f"{settings.tls_cert}: gRPC cannot make a TLS connection with it. It needs an RSA "
                "key, or an ECDSA key on a named curve such as P-256, and must name a server's host"
            )
        self._files, self.expiry = files, expiry

    def credentials(self) -> grpc.ServerCredentials | None:
        if not self._settings.tls_cert:
            return None

        def configuration() -> grpc.ServerCertificateConfiguration:
            ca, key, cert = self._offered = self._files
            assert key and cert
            return grpc.ssl_server_certificate_configuration([(key, cert)], ca)

        return grpc.dynamic_ssl_server_credentials(
            configuration(),
            lambda: None if self._files == self._offered else configuration(),  # type: ignore[arg-type,return-value]
            require_client_authentication=bool(self._settings.client_ca),
        )


def _parse(pem: bytes | None, path: object) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem or b"")
    except (ValueError, x509.InvalidVersion):
        raise InputError(f"{path}: not a PEM certificate") from None


def _valid_until(certificate: x509.Certificate, path: object) -> float:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if (now := datetime.now(UTC)) < start:
        raise InputError(f"{path}: holds a certificate not valid until {start:%Y-%m-%d %H:%M} UTC")
    if now > end:
        raise InputError(f"{path}: holds a certificate that expired on {end:%Y-%m-%d %H:%M} UTC")
    return end.timestamp()


@lru_cache(maxsize=1)
def _shakes_hands(ca: bytes | None, key: bytes, chain: bytes, _period: float) -> bool:
    """Whether a gRPC client that trusts the chain can connect to a gRPC server that serves it.

    Python's ssl module is OpenSSL, and takes files that gRPC's BoringSSL cannot use.
    """
    server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.so_reuseport", 0)])
    try:
        options = [("grpc.ssl_target_name_override", _host(chain)), ("grpc.enable_http_proxy", 0)]
        port = server.add_secure_port(
            "127.0.0.1:0", grpc.ssl_server_credentials([(key, chain)], ca)
        )
    except (RuntimeError, ValueError, x509.DuplicateExtension):
        return False
    server.start()
    try:
        trust = grpc.ssl_channel_credentials(chain)
        with grpc.secure_channel(f"127.0.0.1:{port}", trust, options) as channel:
            call: Any = channel.unary_unary("/poissa/Handshake")
            call(b"", timeout=_HANDSHAKE_SECONDS)
    except grpc.RpcError as error:
        # The server has no calls, and can say so only over a connection.
        return bool(error.code() == grpc.StatusCode.UNIMPLEMENTED)
    finally:
        server.stop(None)
    return True


def _host(chain: bytes) -> str:
    """A name that the first certificate is good for. ValueError if it has none."""
    leaf = x509.load_pem_x509_certificate(chain)
    names = [
        name.value
        for extension in leaf.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ]
    common = (name.value for name in leaf.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME))
    first, *_ = map(str, [*names, *common])
    return first.replace("*", "any")
