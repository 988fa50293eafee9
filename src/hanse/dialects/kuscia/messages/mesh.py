"""DataMesh's messages."""

from enum import IntEnum

from hanse.dialects.kuscia.messages.base import Message, Request, Status
from hanse.dialects.kuscia.messages.sources import DataSourceInfo
from hanse.dialects.kuscia.messages.tables import DataColumn, FileFormat, Partition

PACKAGE = "kuscia.proto.api.v1alpha1.datamesh"


class ById(Request, frozen=True):
    """Names a table, a source or a grant."""

    id: str = ""


class PutDomainDataRequest(ById, frozen=True):
    name: str = ""
    type: str = ""
    relative_uri: str = ""
    datasource_id: str = ""
    attributes: dict[str, str] = {}
    partition: Partition | None = None
    columns: tuple[DataColumn, ...] = ()
    vendor: str = ""
    file_format: FileFormat = FileFormat.UNKNOWN


class Id(Message, frozen=True):
    id: str = ""


class DomainData(Id, frozen=True):
    name: str = ""
    type: str = ""
    relative_uri: str = ""
    datasource_id: str = ""
    attributes: dict[str, str] = {}
    partition: Partition | None = None
    columns: tuple[DataColumn, ...] = ()
    vendor: str = ""
    file_format: FileFormat = FileFormat.UNKNOWN
    author: str = ""


class DomainDataSource(Id, frozen=True):
    name: str = ""
    type: str = ""
    status: str = ""
    info: DataSourceInfo | None = None
    info_key: str = ""
    access_directly: bool = False


class Response(Message, frozen=True):
    status: Status | None = None


class IdResponse(Response, frozen=True):
    data: Id | None = None


class DomainDataResponse(Response, frozen=True):
    data: DomainData | None = None


class SourceResponse(Response, frozen=True):
    data: DomainDataSource | None = None


# Flight's commands


class ContentType(IntEnum):
    Table = 0
    RAW = 1
    CSV = 2


class WriteOptions(Message, frozen=True):
    """Only a separator, which is the stored file's own affair."""


class QueryCommand(Id, frozen=True):
    columns: tuple[str, ...] = ()
    content_type: ContentType = ContentType.Table
    file_write_options: WriteOptions | None = None
    partition_spec: str = ""


class UpdateCommand(Id, frozen=True):
    domaindata_request: PutDomainDataRequest | None = None
    content_type: ContentType = ContentType.Table
    file_write_options: WriteOptions | None = None
    extra_options: dict[str, str] = {}
    partition_spec: str = ""
