"""KusciaAPI's messages for data sources."""

from hanse.dialects.kuscia.messages.base import Message, Request


class LocalInfo(Message, frozen=True):
    path: str = ""


class OssInfo(Message, frozen=True):
    endpoint: str = ""
    bucket: str = ""
    prefix: str = ""
    access_key_id: str = ""
    access_key_secret: str = ""
    virtualhost: bool = False
    version: str = ""
    storage_type: str = ""


class DatabaseInfo(Message, frozen=True):
    endpoint: str = ""
    user: str = ""
    password: str = ""
    database: str = ""


class OdpsInfo(Message, frozen=True):
    endpoint: str = ""
    project: str = ""
    access_key_id: str = ""
    access_key_secret: str = ""


class DataSourceInfo(Message, frozen=True):
    localfs: LocalInfo | None = None
    oss: OssInfo | None = None
    database: DatabaseInfo | None = None
    odps: OdpsInfo | None = None


class ListSourcesRequest(Request, frozen=True):
    domain_id: str = ""


class SourceRequest(ListSourcesRequest, frozen=True):
    datasource_id: str = ""


class PutSourceRequest(SourceRequest, frozen=True):
    type: str = ""
    name: str | None = None
    info: DataSourceInfo | None = None
    info_key: str | None = None
    access_directly: bool | None = None


class SourceKey(Message, frozen=True):
    domain_id: str = ""
    datasource_id: str = ""


class BatchQuerySourceRequest(Request, frozen=True):
    data: tuple[SourceKey, ...] = ()


class SourceId(Message, frozen=True):
    datasource_id: str = ""


class DomainDataSource(SourceKey, frozen=True):
    name: str = ""
    type: str = ""
    status: str = ""
    info: DataSourceInfo | None = None
    info_key: str = ""
    access_directly: bool = False


class SourceList(Message, frozen=True):
    datasource_list: tuple[DomainDataSource, ...] = ()
