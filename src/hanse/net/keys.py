"""A domain's root key, the identities that it certifies, and bearer tokens."""

import contextlib
import hashlib
import hmac
import secrets
import ssl
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hanse.model.errors import invalid
from hanse.model.settings import CERTIFICATE_SECONDS
from hanse.net.files import write_atomically

HUB = "@hub"  # the owner of the hub's root; no domain can have this name

_ROOT_SECONDS = 20 * 365 * 86_400
_CLOCK_SKEW = timedelta(days=1)
_BOTH_ENDS = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH])
_PUBLIC = serialization.PublicFormat.SubjectPublicKeyInfo


class Identity:
    """One process's key and certificate. Links that are open outlast a renewal."""

    def __init__(self, domain: str, name: str, pem: bytes, renewal: Callable[[], bytes] | None = None) -> None:
        """`renewal` gives a new key and certificate, and is called once a third of the present one's time is up."""
        self.domain = domain
        self.name = name
        self._renewal = renewal
        self.replace(pem)

    def replace(self, pem: bytes) -> None:
        certificate = x509.load_pem_x509_certificate(pem)
        issued_at = (certificate.not_valid_before_utc + _CLOCK_SKEW).timestamp()
        self.expires_at = certificate.not_valid_after_utc.timestamp()
        self.renew_at = issued_at + (self.expires_at - issued_at) / 3
        self._pem = pem
        self._contexts: dict[tuple[bool, str | None], ssl.SSLContext] = {}

    def context(self, *, server: bool, root: str | None) -> ssl.SSLContext:
        """Trusts `root` alone. A server without one asks for no certificate."""
        if self._renewal and time.time() >= self.renew_at:
            self.replace(self._renewal())
        if (server, root) not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
            context.minimum_version = ssl.TLSVersion.TLSv1_3
            context.check_hostname = False  # identity is the key, never the address
            if server:
                context.num_tickets = 0
            if root is not None:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(cadata=root)
            load_chain(context, self._pem)
            self._contexts[server, root] = context
        return self._contexts[server, root]


def load_chain(context: ssl.SSLContext, pem: bytes) -> None:
    # `ssl` reads keys only from paths. One in memory also works when the disk is full.
    folder = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name, password="")


class Root:
    def __init__(self, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate, lifetime: float) -> None:
        self._key = key
        self._lifetime = lifetime
        self._certificate = certificate
        self.certificate = certificate.public_bytes(serialization.Encoding.PEM).decode()
        self.domain = owner_of(self.certificate)

    @classmethod
    def open(cls, folder: Path, domain: str, lifetime: float = CERTIFICATE_SECONDS) -> "Root":
        """Reads `root.pem`, making it first if there is none. `lifetime` is that of the certificates it issues."""
        path = folder / "root.pem"
        if not path.exists():
            key = new_key()
            subject = _subject(domain)
            usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # certificates, CRLs
            certificate = (
                _builder(subject, subject, key.public_key(), _ROOT_SECONDS)
                .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
                .add_extension(usage, critical=True)
                .sign(key, hashes.SHA256())
            )
            write_atomically(path, private_pem(key) + certificate.public_bytes(serialization.Encoding.PEM))
        pem = path.read_bytes()
        try:
            loaded = serialization.load_pem_private_key(pem, None)
            if not isinstance(loaded, ec.EllipticCurvePrivateKey):
                raise ValueError("not an elliptic-curve key")
            return cls(loaded, x509.load_pem_x509_certificate(pem), lifetime)
        except ValueError as error:
            raise invalid(f"{path} is not a root key with its certificate; restore it from a backup") from error

    def sign(self, statement: bytes) -> str:
        """In hexadecimal. A statement begins with a line that names its purpose."""
        return self._key.sign(statement, ec.ECDSA(hashes.SHA256())).hex()

    def issue(self, name: str) -> Identity:
        """Its key lives in memory, and renews itself."""

        def fresh() -> bytes:
            key = new_key()
            return private_pem(key) + self.certify(name, key.public_key())

        return Identity(self.domain, name, fresh(), fresh)

    def certify(
        self,
        name: str,
        key: ec.EllipticCurvePublicKey,
        *,
        membership: str = "",
        lifetime: float | None = None,
        extensions: Sequence[x509.ExtensionType] = (_BOTH_ENDS,),
    ) -> bytes:
        """`membership` is the same in all the certificates that come of one joining, so they are revoked as one."""
        subject = _subject(self.domain, name, membership)
        builder = (
            _builder(subject, self._certificate.subject, key, lifetime or self._lifetime)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def has_signed(self, certificate: x509.Certificate) -> bool:
        try:
            certificate.verify_directly_issued_by(self._certificate)
        except (ValueError, TypeError, InvalidSignature):
            return False
        return True


def fingerprint(root: str) -> str:
    """The SHA-256 of a root certificate's public key, for people to compare."""
    try:
        key = x509.load_pem_x509_certificate(root.encode()).public_key()
    except ValueError as error:
        raise invalid("that is not a root certificate of a domain") from error
    return hashlib.sha256(key.public_bytes(serialization.Encoding.DER, _PUBLIC)).hexdigest()


def has_signed(root: str, statement: bytes, signature: str) -> bool:
    try:
        key = x509.load_pem_x509_certificate(root.encode()).public_key()
        if not isinstance(key, ec.EllipticCurvePublicKey):
            return False
        key.verify(bytes.fromhex(signature), statement, ec.ECDSA(hashes.SHA256()))
    except (ValueError, InvalidSignature):
        return False
    return True


def owner_of(root: str) -> str:
    """The domain that a root certificate names."""
    try:
        return _attribute(x509.load_pem_x509_certificate(root.encode()), NameOID.ORGANIZATION_NAME)
    except ValueError as error:
        raise invalid("that is not a root certificate of a domain") from error


def holder_of(der: bytes) -> str:
    """The name that a root gave to an identity."""
    return _attribute(x509.load_der_x509_certificate(der), NameOID.COMMON_NAME)


def membership_of(der: bytes) -> str:
    """Empty unless the identity is that of an agent which joined its site."""
    return _attribute(x509.load_der_x509_certificate(der), NameOID.SERIAL_NUMBER)


def _attribute(certificate: x509.Certificate, oid: x509.ObjectIdentifier) -> str:
    return "".join(str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(oid))


def _subject(domain: str, name: str = "", membership: str = "") -> x509.Name:
    parts = [(NameOID.ORGANIZATION_NAME, domain), (NameOID.COMMON_NAME, name), (NameOID.SERIAL_NUMBER, membership)]
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts if value])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, lifetime: float
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer, subject, key, x509.random_serial_number(), now - _CLOCK_SKEW, now + timedelta(seconds=lifetime)
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def read_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    with contextlib.suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_private_key(path.read_bytes(), None), ec.EllipticCurvePrivateKey):
            return key
    raise invalid(f"{path} is damaged; remove it")


def public_der(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.public_key().public_bytes(serialization.Encoding.DER, _PUBLIC)


def read_public_key(der: bytes) -> ec.EllipticCurvePublicKey:
    with contextlib.suppress(ValueError, UnsupportedAlgorithm):
        key = serialization.load_der_public_key(der)
        if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
            return key
    raise invalid("that is not a P-256 public key")


def new_token() -> str:
    return secrets.token_hex(24)


def hash_token(token: str) -> str:
    """Servers keep only this. Tokens are random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def token_matches(token: str, hashed: str) -> bool:
    return hmac.compare_digest(hash_token(token), hashed)
