"""An attempt's own certificates. Its authority signs these three and is then forgotten, so they open nothing else."""

import base64
import ipaddress
import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hanse.model.record import Record

_PEM = serialization.Encoding.PEM
_LOOPBACK = (x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Credentials(Record, frozen=True):
    files: dict[str, str]  # the app's, by the variable that names each
    mesh: str  # DataMesh's own key and certificate
    token: str
    domain_key: str = ""  # stands for the domain's

    def __repr__(self) -> str:
        return "Credentials(…)"


def issue(domain: str, attempt: str, with_domain_key: bool) -> Credentials:
    """With a domain key, which is RSA as in Kuscia, it is slow enough for a thread."""
    signer, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    authority = _name(attempt[:64], domain)

    def certify(name: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> str:
        valid = now - timedelta(days=1), now + timedelta(days=3650)  # a service's attempt may last for years
        builder = x509.CertificateBuilder(authority, name, key.public_key(), x509.random_serial_number(), *valid)
        for extension in (
            x509.BasicConstraints(ca=key is signer, path_length=None),
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
        return builder.sign(signer, hashes.SHA256()).public_bytes(_PEM).decode()

    def leaf(name: str, *hosts: str) -> tuple[str, str]:
        key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH])
        names = [x509.SubjectAlternativeName([*map(x509.DNSName, hosts), *_LOOPBACK])] if hosts else []
        return _private(key), certify(_name(name, domain), key, usage, *names)

    files = {"TRUSTED_CA_FILE": certify(authority, signer, _SIGNS_CERTIFICATES)}
    files["CLIENT_PRIVATE_KEY_FILE"], files["CLIENT_CERT_FILE"] = leaf("client")
    files["SERVER_PRIVATE_KEY_FILE"], files["SERVER_CERT_FILE"] = leaf("server", f"*.{domain}.svc")
    key = base64.b64encode(_private(rsa.generate_private_key(65537, 2048)).encode()) if with_domain_key else b""
    return Credentials(
        files, "".join(leaf("datamesh", "datamesh", "kusciaapi")), f"task-{secrets.token_hex(24)}", key.decode()
    )


def _name(name: str, domain: str) -> x509.Name:
    parts = ((NameOID.ORGANIZATION_NAME, domain), (NameOID.COMMON_NAME, name))
    return x509.Name([x509.NameAttribute(*part) for part in parts])


def _private(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> str:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
