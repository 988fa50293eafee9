"""KusciaAPI's messages for grants."""

from hanse.dialects.fields import closest
from hanse.dialects.kuscia.messages.base import Message, Request
from hanse.net.protobuf import Int32, Int64


class GrantLimit(Message, frozen=True):
    expiration_time: Int64 = 0
    use_count: Int32 = 0
    flow_id: str = ""
    components: tuple[str, ...] = ()
    initiator: str = ""
    input_config: str = ""

    @classmethod
    def may_restrict(cls, unknown: str) -> bool:
        return True


class PutGrantRequest(Request, frozen=True):
    domaindatagrant_id: str = ""
    domaindata_id: str = ""
    grant_domain: str = ""
    limit: GrantLimit | None = None
    description: dict[str, str] = {}
    signature: str = ""
    domain_id: str = ""

    @classmethod
    def may_restrict(cls, unknown: str) -> bool:
        """A limit that is misspelt or out of place. Kuscia's own tutorials send other unknown fields."""
        return closest(unknown, ("limit", *GrantLimit.__struct_fields__), 0.8) is not None


class GrantRequest(Request, frozen=True):
    domain_id: str = ""
    domaindatagrant_id: str = ""


class GrantKey(Message, frozen=True):
    domain_id: str = ""
    domaindatagrant_id: str = ""


class BatchQueryGrantRequest(Request, frozen=True):
    data: tuple[GrantKey, ...] = ()


class GrantFilter(Message, frozen=True):
    domain_id: str = ""
    grant_domain: str = ""
    domaindata_vendor: str = ""


class ListGrantsRequest(Request, frozen=True):
    data: GrantFilter | None = None


class GrantId(Message, frozen=True):
    domaindatagrant_id: str = ""


class GrantData(GrantId, frozen=True):
    author: str = ""
    domaindata_id: str = ""
    grant_domain: str = ""
    limit: GrantLimit | None = None
    description: dict[str, str] = {}
    signature: str = ""
    domain_id: str = ""


class UseRecord(Message, frozen=True):
    use_time: Int64 = 0
    grant_domain: str = ""
    component: str = ""
    output: str = ""


class GrantStatus(Message, frozen=True):
    phase: str = ""
    message: str = ""
    records: tuple[UseRecord, ...] = ()


class DomainDataGrant(Message, frozen=True):
    data: GrantData | None = None
    status: GrantStatus | None = None


class GrantList(Message, frozen=True):
    domaindatagrant_list: tuple[DomainDataGrant, ...] = ()
