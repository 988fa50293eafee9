"""What an agent needs from its site, which has the last word on what runs and which tables open."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from hanse.model.briefings import Briefing
from hanse.model.confinement import Confinement
from hanse.model.jobs import Output
from hanse.model.orders import Work
from hanse.model.reasons import Reason
from hanse.model.routes import DomainRoute
from hanse.model.tables import Layout, Table


class Authority(Protocol):
    """Every refusal is a HanseError."""

    @property
    def shares_app_text(self) -> bool:
        """Whether words from an app's output or termination message may leave the site."""

    @property
    def confinement(self) -> Confinement: ...

    async def admit(self, work: Work) -> None:
        """Refuses an attempt whose app or run this domain has not allowed."""

    def audit_refusal(self, node: str, job: str, detail: str) -> None:
        """Of an order that `admit` let through, and that the node then found not to be allowed."""

    def check_root(self, domain: str, root: str) -> None:
        """Refuses a root certificate other than the one that the site has pinned for that partner."""

    def host_of(self, node: str, told: str) -> str:
        """Where replicas reach those on a node of this domain. `told` is the hub's word. Refuses a made-up node."""

    async def passage(self, source: str, destination: str) -> DomainRoute:
        """How streams pass between this domain and another. Refuses a closed route or a removed partner."""

    def environment(self, image: str) -> Path | None:
        """The folder that stands for an image; its `bin` goes first on PATH."""

    def withhold(self, key: str, reason: Reason, public: str) -> None:
        """Keeps the full reason for this domain's own people. `public` is the message that others get instead."""

    async def stage(self, table: str, folder: Path) -> tuple[Path, Layout]:
        """A local file with the table's rows. It is fetched into `folder` unless it is local already."""

    async def brief(self, work: Work) -> Briefing:
        """For work that it has admitted. Refuses an app whose templates name a config that it may not read."""

    async def describe(self, attempt: str, domain: str, table: str) -> Table:
        """An input of the attempt that lies at that partner."""

    async def publish(self, work: Work, outputs: Sequence[tuple[Output, Path]]) -> None:
        """Turns files into tables, each atomically. Safe to repeat after a crash."""
