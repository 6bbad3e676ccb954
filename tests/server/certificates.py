"""Throw-away authorities and certificates."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# openssl ecparam -name prime256v1 -param_enc explicit -no_seed -outform DER
_P256_SPELLED_OUT = bytes.fromhex(
    "3081e0020101302c06072a8648ce3d0101022100ffffffff00000001000000000000000000000000ffffffffffff"
    "ffffffffffff30440420ffffffff00000001000000000000000000000000fffffffffffffffffffffffc04205ac6"
    "35d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b0441046b17d1f2e12c4247f8bce6e563"
    "a440f277037d812deb33a0f4a13945d898c2964fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb640"
    "6837bf51f5022100ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551020101"
)


class Authority:
    def __init__(self, folder, name, days=(-1, 1)):
        self._folder, self._name, self._key = folder, name, ec.generate_private_key(ec.SECP256R1())
        self.path = folder / f"{name}.pem"
        self.path.write_bytes(self._sign(name, self._key, x509.BasicConstraints(True, None), days))

    def issue(self, name, file=None, key=None, days=(-1, 1), explicit_curve=False):
        """The paths of a certificate and key, good for `name` and for 127.0.0.1.

        `days` from now are the ends of its validity.
        """
        key, pem = key or ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
        names = [x509.DNSName(name), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        paths = [self._folder / f"{file or name}.{suffix}" for suffix in ("crt", "key")]
        certificate = self._sign(name, key, x509.SubjectAlternativeName(names), days)
        paths[0].write_bytes(self._spell_out_curve(certificate) if explicit_curve else certificate)
        paths[1].write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return paths

    def _sign(self, name, key, extension, days):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={self._name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now + timedelta(days=days[0]),
            not_valid_after=now + timedelta(days=days[1]),
        )
        certificate = builder.add_extension(extension, False).sign(self._key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    def _spell_out_curve(self, pem):
        """The same with its curve's parameters in place of the name, as old tools write it."""
        certificate = x509.load_pem_x509_certificate(pem)
        named = certificate.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        explicit = _sequence(_sequence(named[4:13] + _P256_SPELLED_OUT) + named[23:])
        body = certificate.tbs_certificate_bytes
        body = _sequence(body[2 + (body[1] & 0x7F) :].replace(named, explicit))
        signature = self._key.sign(body, ec.ECDSA(hashes.SHA256()))
        ecdsa_with_sha256 = bytes.fromhex("300a06082a8648ce3d040302")
        bits = bytes([3, len(signature) + 1, 0]) + signature
        return ssl.DER_cert_to_PEM_cert(_sequence(body + ecdsa_with_sha256 + bits)).encode()


def _sequence(contents):
    """In DER, for contents of 128 bytes or more."""
    length = len(contents).to_bytes(2).lstrip(b"\0")
    return bytes([0x30, 0x80 + len(length)]) + length + contents
