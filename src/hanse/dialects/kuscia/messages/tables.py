"""KusciaAPI's messages for tables."""

from enum import IntEnum

from hanse.dialects.kuscia.messages.base import Message, Request


class FileFormat(IntEnum):
    UNKNOWN = 0
    CSV = 1
    BINARY = 2


class DataColumn(Message, frozen=True):
    name: str = ""
    type: str = ""
    comment: str = ""
    not_nullable: bool = False


class Partition(Message, frozen=True):
    type: str = ""
    fields: tuple[DataColumn, ...] = ()


class PutDomainDataRequest(Request, frozen=True):
    domaindata_id: str = ""
    name: str = ""
    type: str = ""
    relative_uri: str = ""
    domain_id: str = ""
    datasource_id: str = ""
    attributes: dict[str, str] = {}
    partition: Partition | None = None
    columns: tuple[DataColumn, ...] = ()
    vendor: str = ""
    file_format: FileFormat = FileFormat.UNKNOWN


class DomainData(Message, frozen=True):
    domaindata_id: str = ""
    name: str = ""
    type: str = ""
    relative_uri: str = ""
    domain_id: str = ""
    datasource_id: str = ""
    attributes: dict[str, str] = {}
    partition: Partition | None = None
    columns: tuple[DataColumn, ...] = ()
    vendor: str = ""
    status: str = ""
    author: str = ""
    file_format: FileFormat = FileFormat.UNKNOWN


class DeleteDomainDataRequest(Request, frozen=True):
    domain_id: str = ""
    domaindata_id: str = ""


class DomainDataId(Message, frozen=True):
    domaindata_id: str = ""


class DomainDataKey(Message, frozen=True):
    domain_id: str = ""
    domaindata_id: str = ""


class QueryDomainDataRequest(Request, frozen=True):
    data: DomainDataKey | None = None


class BatchQueryDomainDataRequest(Request, frozen=True):
    data: tuple[DomainDataKey, ...] = ()


class DomainDataFilter(Message, frozen=True):
    domain_id: str = ""
    domaindata_type: str = ""
    domaindata_vendor: str = ""


class ListDomainDataRequest(Request, frozen=True):
    data: DomainDataFilter | None = None


class DomainDataList(Message, frozen=True):
    domaindata_list: tuple[DomainData, ...] = ()
