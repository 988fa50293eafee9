"""A domain's root key, the identities that it certifies, and bearer tokens."""

import hashlib
import hmac
import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hanse.model.errors import invalid
from hanse.net.files import write_atomically

HUB = "@hub"  # the owner of the hub's root; no domain can have this name

_LIFETIME = timedelta(days=20 * 365)
_CLOCK_SKEW = timedelta(days=1)


class Identity:
    """One process's key and certificate. The key lives in memory and is new at every start."""

    def __init__(self, domain: str, name: str, pem: bytes) -> None:
        self.domain = domain
        self.name = name
        self._pem = pem
        self._contexts: dict[tuple[bool, str | None], ssl.SSLContext] = {}

    def context(self, *, server: bool, root: str | None) -> ssl.SSLContext:
        """Trusts `root` alone. A server without one asks for no certificate."""
        if (server, root) not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
            context.minimum_version = ssl.TLSVersion.TLSv1_3
            context.check_hostname = False  # identity is the key, never the address
            if server:
                context.num_tickets = 0
            if root is not None:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(cadata=root)
            _load_chain(context, self._pem)
            self._contexts[server, root] = context
        return self._contexts[server, root]


def _load_chain(context: ssl.SSLContext, pem: bytes) -> None:
    # `ssl` reads keys only from paths. One in memory also works when the disk is full.
    folder = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name)


class Root:
    def __init__(self, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> None:
        self._key = key
        self._certificate = certificate
        self.certificate = certificate.public_bytes(serialization.Encoding.PEM).decode()
        self.domain = owner_of(self.certificate)

    @classmethod
    def open(cls, folder: Path, domain: str) -> "Root":
        """Reads `root.pem`, making it first if there is none."""
        path = folder / "root.pem"
        if not path.exists():
            key = ec.generate_private_key(ec.SECP256R1())
            subject = _subject(domain)
            usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # certificates, CRLs
            certificate = (
                _builder(subject, subject, key)
                .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
                .add_extension(usage, critical=True)
                .sign(key, hashes.SHA256())
            )
            write_atomically(path, _pem(key, certificate))
        pem = path.read_bytes()
        try:
            loaded = serialization.load_pem_private_key(pem, None)
            if not isinstance(loaded, ec.EllipticCurvePrivateKey):
                raise ValueError("not an elliptic-curve key")
            return cls(loaded, x509.load_pem_x509_certificate(pem))
        except ValueError as error:
            raise invalid(f"{path} is not a root key with its certificate; restore it from a backup") from error

    def issue(self, name: str) -> Identity:
        key = ec.generate_private_key(ec.SECP256R1())
        purposes = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH])
        certificate = (
            _builder(_subject(self.domain, name), self._certificate.subject, key)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(purposes, critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        return Identity(self.domain, name, _pem(key, certificate))


def owner_of(root: str) -> str:
    """The domain that a root certificate names."""
    try:
        return _attribute(x509.load_pem_x509_certificate(root.encode()), NameOID.ORGANIZATION_NAME)
    except ValueError as error:
        raise invalid("that is not a root certificate of a domain") from error


def holder_of(der: bytes) -> str:
    """The name that a root gave to an identity."""
    return _attribute(x509.load_der_x509_certificate(der), NameOID.COMMON_NAME)


def _attribute(certificate: x509.Certificate, oid: x509.ObjectIdentifier) -> str:
    return "".join(str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(oid))


def _subject(domain: str, name: str = "") -> x509.Name:
    parts = [(NameOID.ORGANIZATION_NAME, domain), (NameOID.COMMON_NAME, name)]
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts if value])


def _builder(subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + _LIFETIME
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private + certificate.public_bytes(serialization.Encoding.PEM)


def new_token() -> str:
    return secrets.token_hex(24)


def hash_token(token: str) -> str:
    """Servers keep only this. Tokens are random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def token_matches(token: str, hashed: str) -> bool:
    return hmac.compare_digest(hash_token(token), hashed)
