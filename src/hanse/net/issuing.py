"""An authority for certificates that people ask for. It is not a domain's root, so none of them opens a link."""

import threading
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hanse.model.errors import invalid
from hanse.model.site_calls import IssueCertificate
from hanse.net.keys import Root

_LONGEST_SECONDS = 3650 * 86_400
_CLOCK_SKEW = timedelta(minutes=5)
_ATTRIBUTES = {
    "C": NameOID.COUNTRY_NAME,
    "ST": NameOID.STATE_OR_PROVINCE_NAME,
    "L": NameOID.LOCALITY_NAME,
    "STREET": NameOID.STREET_ADDRESS,
    "O": NameOID.ORGANIZATION_NAME,
    "OU": NameOID.ORGANIZATIONAL_UNIT_NAME,
    "CN": NameOID.COMMON_NAME,
}
_opening = threading.Lock()


class Issuer:
    def __init__(self, folder: Path, name: str) -> None:
        """Makes its key in `folder`, if there is none."""
        folder.mkdir(exist_ok=True, mode=0o700)
        self.certificate = Root.open(folder, name).certificate
        self._pem = (folder / "root.pem").read_bytes()

    def issue(
        self, subject: Mapping[str, str], seconds: int, pkcs8: bool, *extensions: x509.ExtensionType
    ) -> tuple[str, str]:
        """A new RSA key and its certificate, for a client or a server, in PEM. Slow enough for a thread."""
        if not 0 < seconds <= _LONGEST_SECONDS:
            raise invalid(f"a certificate lasts from 1 to {_LONGEST_SECONDS} seconds")
        name = x509.Name([_attribute(*each) for each in subject.items()])
        own, signer = x509.load_pem_x509_certificate(self._pem), serialization.load_pem_private_key(self._pem, None)
        assert isinstance(signer, ec.EllipticCurvePrivateKey)
        key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
        valid = now - _CLOCK_SKEW, now + timedelta(seconds=seconds)
        builder = x509.CertificateBuilder(own.subject, name, key.public_key(), x509.random_serial_number(), *valid)
        builder = builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        for extension in (
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=False)
        form = serialization.PrivateFormat.PKCS8 if pkcs8 else serialization.PrivateFormat.TraditionalOpenSSL
        private = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
        return private.decode(), builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def issue(folder: Path, owner: str, call: IssueCertificate) -> tuple[str, str, str]:
    """By the authority in a hub's or a site's folder."""
    with _opening:
        issuer = Issuer(folder / "issuer", f"@{owner}"[:64])
    return *issuer.issue(call.subject, call.seconds, call.pkcs8), issuer.certificate


def _attribute(short_name: str, value: str) -> "x509.NameAttribute[str]":
    if short_name == "C" and not (len(value) == 2 and value.isascii() and value.isalpha()):
        raise invalid("a certificate's country has two letters, such as CN or DE")
    if len(value.encode()) > 64 or not value.isprintable():
        raise invalid(f"a certificate's {short_name} is printable text of at most 64 bytes")
    return x509.NameAttribute(_ATTRIBUTES[short_name], value)
