"""One request to the broker: who makes it, and what its status will say."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hanse.dialects.scql.codes import Code
from hanse.model.calls import Caller
from hanse.site.sql.records import Project

if TYPE_CHECKING:
    from hanse.site.sql.broker import Broker

Json = dict[str, Any]


@dataclass
class Visit:
    broker: "Broker"
    caller: Caller
    notes: list[str] = field(default_factory=list)  # for the status's message
    code: Code = Code.OK

    async def project(self, id: str) -> Project:
        self.notes += await self.broker.projects.refresh(id)
        return self.broker.projects.get(id)

    def record(self, action: str, subject: str, detail: str = "") -> None:
        self.broker.site.audit.record(self.caller.person, f"sql.{action}", subject, detail)
