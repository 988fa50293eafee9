"""TLS on a server's port: certificates of its own or the operator's, taken up again whenever they change.

Its own come from an authority that certifies nothing else, so none of them can stand for a site or an agent.
"""

import asyncio
import ipaddress
import logging
import ssl
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from hanse.model.errors import HanseError, invalid
from hanse.model.settings import Tls
from hanse.net.files import write_atomically
from hanse.net.keys import Root, new_key, private_pem

log = logging.getLogger(__name__)

AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY = "ca.crt", "client.crt", "client.key"
_CLIENT_SECONDS = 366 * 86_400  # people copy it to other machines
_LOOK_SECONDS = 5
_preparing = threading.Lock()  # two listeners share the files


def prepare(tls: Tls) -> None:
    """Makes or renews the files that are this server's own."""
    folder = Path(tls.folder)
    own_clients = tls.mutual and not tls.client_ca
    if tls.certificate and not own_clients:
        return
    root = Root.open(folder, "@https")
    write_atomically(folder / AUTHORITY, root.certificate.encode())
    names = x509.SubjectAlternativeName(map(_general_name, dict.fromkeys((*tls.hosts, "localhost", "127.0.0.1"))))
    if not tls.certificate and _is_due(folder / "server.pem", root, tls.lifetime, names):
        key, usage = new_key(), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        certificate = root.certify("server", key.public_key(), lifetime=tls.lifetime, extensions=(usage, names))
        write_atomically(folder / "server.pem", private_pem(key) + certificate)
    if own_clients and _is_due(folder / CLIENT_CERTIFICATE, root, _CLIENT_SECONDS, None):
        key, usage = new_key(), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        certificate = root.certify("client", key.public_key(), lifetime=_CLIENT_SECONDS, extensions=(usage,))
        write_atomically(folder / CLIENT_KEY, private_pem(key))
        write_atomically(folder / CLIENT_CERTIFICATE, certificate)


def files(tls: Tls) -> tuple[Path, Path, Path | None]:
    """The certificate, its key (perhaps the same file), and the authority of callers if they need a certificate."""
    certificate = Path(tls.certificate) if tls.certificate else Path(tls.folder, "server.pem")
    callers = Path(tls.client_ca) if tls.client_ca else Path(tls.folder, AUTHORITY)
    return certificate, Path(tls.key) if tls.key else certificate, callers if tls.mutual else None


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _is_due(path: Path, root: Root, lifetime: float, names: x509.SubjectAlternativeName | None) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
        named = names is None or certificate.extensions.get_extension_for_class(type(names)).value == names
    except (OSError, ValueError, x509.ExtensionNotFound):
        return True
    left = certificate.not_valid_after_utc - datetime.now(UTC)
    return not (named and root.has_signed(certificate) and 2 / 3 < left / timedelta(seconds=lifetime) <= 1)


class Https:
    def __init__(self, tls: Tls) -> None:
        """Raises HanseError."""
        self.mutual = tls.mutual
        self._tls = tls
        self._content: list[bytes] = []
        self._refresh()
        # A listener's context cannot be exchanged, but each handshake's can.
        self.context = self._current
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self._current)

    async def keep_fresh(self) -> NoReturn:
        complaint = ""
        while True:
            await asyncio.sleep(min(_LOOK_SECONDS, self._tls.lifetime / 10))
            try:
                await asyncio.to_thread(self._refresh)
                complaint = ""
            except (HanseError, OSError) as error:
                if str(error) != complaint:
                    log.warning("the port keeps its present certificate: %s", error)
                complaint = str(error)

    def _refresh(self) -> None:
        with _preparing:
            prepare(self._tls)
        certificate, key, callers = files(self._tls)
        try:
            content = [path.read_bytes() for path in (certificate, key, callers) if path]
        except OSError as error:
            raise invalid(f"cannot read {error.filename}: {error.strerror}") from None
        if content == self._content:
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.set_alpn_protocols(["http/1.1", "h2"])  # in this order, only gRPC's clients get HTTP/2
        try:
            context.load_cert_chain(certificate, key, password="")  # else OpenSSL would ask on the terminal
        except ssl.SSLError as error:
            if "MISMATCH" in (error.reason or ""):
                raise invalid(f"{key} is not the key of {certificate}") from None
            raise invalid(f"{certificate} and {key} must be a certificate and its key, in PEM, unencrypted") from None
        if callers:
            # Links and tunnels share the port, and prove who they are inside. The API refuses those without one.
            context.verify_mode = ssl.CERT_OPTIONAL
            try:
                context.load_verify_locations(callers)
            except ssl.SSLError:
                raise invalid(f"{callers} holds no certificate in PEM") from None
        self._current: ssl.SSLContext = context
        self._content = content
