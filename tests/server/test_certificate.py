import time

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from poissa.client import Client
from poissa.client.connection import read_tls_files
from poissa.errors import InputError
from poissa.server import Server, Settings
from poissa.server.certificate import Certificate
from tests.server.certificates import Authority
from tests.server.harness import eventually

DAY = 86_400
UNUSABLE = {
    "expired": ({"days": (-2, -1)}, "expired on"),
    "not yet valid": ({"days": (1, 2)}, "not valid until"),
    "Ed25519": ({"key": ed25519.Ed25519PrivateKey.generate()}, "cannot make a TLS connection"),
    "explicit curve": ({"explicit_curve": True}, "cannot make a TLS connection"),
}


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path, "ours", days=(-9, 9))


@pytest.mark.parametrize("name", UNUSABLE)
def test_unusable_files_stop_the_start_and_are_not_taken_up_later(start, authority, name):
    cert, key = authority.issue("server")
    server, (how, words) = start(tls_cert=cert, tls_key=key), UNUSABLE[name]
    expiry = server.worker.security.certificate.expiry
    authority.issue("server", **how)
    read_tls_files(None, cert, key)  # OpenSSL finds no fault
    with pytest.raises(InputError, match=words), Server(Settings(tls_cert=cert, tls_key=key)):
        pass
    server.worker.security.refresh()
    assert server.gauge("security_file_errors") == 1
    assert server.worker.security.certificate.expiry == expiry
    with Client(server.address, ca=authority.path) as client:
        assert client.get_model().model_version == 1


def test_a_wildcard_and_an_rsa_key_are_served_until_the_chains_first_expiry(authority):
    private = rsa.generate_private_key(65537, 2048)
    cert, key = authority.issue("*.clinic.test", "server", key=private, days=(-1, 30))
    cert.write_bytes(cert.read_bytes() + authority.path.read_bytes())
    certificate = Certificate(Settings(tls_cert=cert, tls_key=key))
    assert certificate.expiry == pytest.approx(time.time() + 9 * DAY, abs=60)
    assert isinstance(certificate.credentials(), grpc.ServerCredentials)
    assert Certificate(Settings()).expiry is None


def test_a_certificate_that_expires_while_served_raises_the_gauge(start, authority):
    cert, key = authority.issue("server")
    server = start(tls_cert=cert, tls_key=key)
    authority.issue("server", days=(-1, 2 / DAY))

    def errors():
        server.worker.security.refresh()
        return server.gauge("security_file_errors")

    assert not errors()
    eventually(errors, 5)
    assert time.time() - 60 < server.worker.security.certificate.expiry < time.time()


def test_one_of_the_clients_authorities_must_be_valid(authority, tmp_path):
    cert, key = authority.issue("server", days=(-1, 30))
    bundle = Authority(tmp_path, "old", days=(-2, -1)).path
    settings = Settings(tls_cert=cert, tls_key=key, client_ca=bundle)
    with pytest.raises(InputError, match=r"old\.pem: holds a certificate that expired"):
        Certificate(settings)
    bundle.write_bytes(bundle.read_bytes() + authority.path.read_bytes())
    assert Certificate(settings).expiry == pytest.approx(time.time() + 9 * DAY, abs=60)
