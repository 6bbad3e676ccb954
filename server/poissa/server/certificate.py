"""The server's TLS certificate, which follows its files while the server runs."""

import grpc
from cryptography import x509

from poissa.client.connection import read_tls_files
from poissa.server.settings import Settings


class Certificate:
    """Raises InputError if the files cannot be served."""

    expiry: float | None = None  # of the chain being served, in Unix seconds; None without TLS

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.refresh()
        self._offered = self._files

    def refresh(self) -> None:
        """Read the files again. After an InputError, their last good contents stay in force."""
        settings = self._settings
        self._files = read_tls_files(settings.client_ca, settings.tls_cert, settings.tls_key)
        if chain := self._files[2]:
            certificates = x509.load_pem_x509_certificates(chain)
            self.expiry = min(c.not_valid_after_utc for c in certificates).timestamp()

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
