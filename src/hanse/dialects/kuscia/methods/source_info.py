"""Kuscia's description of where a data source is, to and from hanse's."""

import json
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import parse_qsl, quote, unquote

from msgspec.structs import replace

from hanse.dialects.kuscia import protojson
from hanse.dialects.kuscia.messages.sources import DatabaseInfo, DataSourceInfo, LocalInfo, OssInfo
from hanse.dialects.kuscia.methods.method import require
from hanse.model.errors import HanseError, invalid
from hanse.model.site_calls import NotedSource
from hanse.model.tables import Credentials, Source

KUSCIAS_DATA_FOLDER = PurePosixPath("/home/kuscia/var/storage/data")

_SECTIONS = {"localfs": "localfs", "oss": "oss", "mysql": "database", "postgresql": "database"}
_TLS: dict[tuple[str, str], Literal["verify", "require", "off"]] = {
    ("sslmode", "disable"): "off",
    ("sslmode", "require"): "require",
    ("sslmode", "verify-ca"): "verify",
    ("sslmode", "verify-full"): "verify",
    ("tls", "false"): "off",
    ("tls", "skip-verify"): "require",
    ("tls", "true"): "verify",
}


def type_of(source: Source) -> str:
    return {"folder": "localfs", "s3": "oss"}.get(source.kind, source.kind)


def section_of(kind: str) -> str:
    if kind not in _SECTIONS:
        raise invalid(f'type: "{kind[:40]}" is not supported; hanse takes {", ".join(_SECTIONS)}')
    return _SECTIONS[kind]


def from_config(kind: str, key: str, text: str, warnings: list[str]) -> DataSourceInfo:
    """A config holds the one section that the type needs, as JSON."""
    section = section_of(kind)
    try:
        return protojson.read({section: protojson.parse(text.encode())}, DataSourceInfo, warnings)
    except HanseError:  # its message may quote a secret
        raise invalid(f'info_key: config "{key}" does not hold the JSON of info.{section}') from None


def read(
    name: str, kind: str, info: DataSourceInfo, data_folder: str, warnings: list[str]
) -> tuple[Source, Credentials | None]:
    """The credentials are None if the info has none."""
    section = section_of(kind)
    for other in info.__struct_fields__:
        if other != section and (given := getattr(info, other)) and protojson.write_populated(given):
            warnings.append(f"info.{other}: ignored: the type {kind} is described by info.{section}")
    match getattr(info, section):
        case LocalInfo(path=path):
            require("info.localfs.path", path)
            if PurePosixPath(path).is_relative_to(KUSCIAS_DATA_FOLDER):
                path = str(data_folder / PurePosixPath(path).relative_to(KUSCIAS_DATA_FOLDER))
                warnings.append(f"info.localfs.path: Kuscia's data folder stands for the domain's, so this is {path}")
            return Source(name, "folder", path), Credentials()
        case OssInfo() as oss:
            require("info.oss.endpoint", oss.endpoint)
            require("info.oss.bucket", oss.bucket)
            if oss.virtualhost and not oss.endpoint.rstrip("/").endswith((".aliyuncs.com", ".myqcloud.com")):
                warnings.append("info.oss.virtualhost: ignored: the bucket is named in the path")
            endpoint = oss.endpoint if "://" in oss.endpoint else f"https://{oss.endpoint}"
            url = f"s3://{oss.bucket}/{oss.prefix.strip('/')}".removesuffix("/")
            return Source(name, "s3", url, endpoint.rstrip("/")), _credentials(oss.access_key_id, oss.access_key_secret)
        case DatabaseInfo() as database:
            return _database(name, kind, database), _credentials(database.user, database.password)
        case _:
            raise invalid(f"info.{section}: is required for the type {kind}")


def _credentials(user: str, password: str) -> Credentials | None:
    return Credentials(user, password) if user or password else None


def _database(name: str, kind: str, info: DatabaseInfo) -> Source:
    require("info.database.endpoint", info.endpoint)
    require("info.database.database", info.database)
    address, _, options = info.endpoint.partition("?")
    path, tls = [info.database], None
    for option in parse_qsl(options, keep_blank_values=True):
        if option in _TLS:
            tls = _TLS[option]
        elif option[0] == "search_path" and kind == "postgresql":
            path[1:] = [option[1]]
        else:
            known = ", ".join(map("=".join, _TLS))
            raise invalid(f"info.database.endpoint: its option {option[0][:40]!r} is not one of {known}, search_path")
    url = f"{kind}://{address}/{'/'.join(quote(part, safe='') for part in path)}"
    return Source(name, "mysql" if kind == "mysql" else "postgresql", url, tls=tls)


def without_credentials(kind: str, info: DataSourceInfo) -> str:
    """As JSON, to be shown again as it was written."""
    section = getattr(info, section_of(kind))
    if isinstance(section, OssInfo):
        section = replace(section, access_key_id="", access_key_secret="")
    if isinstance(section, DatabaseInfo):
        section = replace(section, user="", password="")
    return json.dumps({section_of(kind): protojson.write_populated(section)})


def show(noted: NotedSource) -> DataSourceInfo:
    source = noted.source
    if noted.notes.written:
        return protojson.read(json.loads(noted.notes.written), DataSourceInfo, [])
    head, _, rest = source.url.partition("://")[2].partition("/")
    match source.kind:
        case "folder":
            return DataSourceInfo(localfs=LocalInfo(source.url))
        case "s3":
            return DataSourceInfo(
                oss=OssInfo(source.endpoint or f"https://s3.{source.region}.amazonaws.com", head, rest)
            )
        case "mysql" | "postgresql":
            database, _, schema = rest.rstrip("/").partition("/")
            endpoint = f"{head}?search_path={schema}" if schema else head
            return DataSourceInfo(database=DatabaseInfo(endpoint, database=unquote(database)))
