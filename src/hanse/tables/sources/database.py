"""What PostgreSQL and MySQL sources share: their address, and how their tables are named."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Credentials, Source
from hanse.tables.sources.storage import is_loopback

NAME_BYTES = 63  # PostgreSQL would cut a longer name short in silence; MySQL allows one more

_URL = re.compile(r"(\w+)://(?:\[([0-9A-Fa-f:.]+)\]|([-\w.]+))(?::(\d{1,5}))?/([^/?#@\s]+)(?:/([^/?#@\s]+))?/?")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    database: str
    schema: str  # empty for MySQL
    tls: Literal["verify", "require", "off"]


def address_of(source: Source, credentials: Credentials) -> Address:
    postgresql = source.kind == "postgresql"
    match = _URL.fullmatch(source.url)
    if (
        not match
        or match[1] != source.kind
        or (match[6] and not postgresql)
        or int(match[4] or 1) not in range(1, 2**16)
    ):
        form = f"{source.kind}://HOST[:PORT]/DATABASE{'[/SCHEMA]' * postgresql}"
        raise invalid(f"a {source.kind} source is written {form}, without credentials or options")
    if source.endpoint or source.region:
        raise invalid("--endpoint and --region are for S3 sources")
    if not credentials.user:
        raise invalid(f"a {source.kind} source needs --user")
    host, database = (match[2] or match[3]).lower(), unquote(match[5])
    schema = unquote(match[6] or "public") if postgresql else ""
    if "\0" in database + schema + credentials.user + credentials.password:
        raise invalid("a name or password cannot hold a zero byte")
    tls = source.tls or ("off" if is_loopback(host) and not source.ca_file else "verify")
    if source.ca_file and tls != "verify":
        raise invalid(f"--ca-file would not be used with --tls {tls}")
    return Address(host, int(match[4] or (5432 if postgresql else 3306)), database, schema, tls)


def table_name(uri: str, source: str) -> str:
    """It is always quoted as one name, so a dot in it reaches no other schema."""
    if not uri or not uri.isprintable() or "/" in uri or uri != uri.strip() or len(uri.encode()) > NAME_BYTES:
        raise invalid(f'{uri[:80]!r} cannot name a table in source {source}: up to {NAME_BYTES} bytes, without "/"')
    return uri


def untrusted(source: str) -> HanseError:
    return HanseError(
        Problem.UNAVAILABLE,
        f"source {source} offers no TLS, or its certificate is not trusted; pass --ca-file, or --tls require or off",
    )


def unreachable(source: str) -> HanseError:
    return HanseError(Problem.UNAVAILABLE, f"source {source} cannot be reached, or the connection broke")
