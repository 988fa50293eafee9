"""What a site answers its agents, whatever the hub says: whether an attempt may start, and its tables."""

from collections.abc import Callable, Sequence
from pathlib import Path

from hanse.agent.images import untagged
from hanse.model.briefings import Briefing
from hanse.model.confinement import Confinement
from hanse.model.errors import forbidden
from hanse.model.jobs import Output
from hanse.model.nodes import Node
from hanse.model.orders import Work
from hanse.model.routes import DomainRoute
from hanse.model.settings import Policy
from hanse.model.tables import Layout, Table
from hanse.site.agents.briefings import Briefings
from hanse.site.agents.withheld import Withheld
from hanse.site.approval.approvals import Approvals
from hanse.site.audit.log import Audit
from hanse.site.partners.pins import Partners
from hanse.site.policy.file import PolicyFile
from hanse.site.tables.catalogue import Catalogue


class SiteAuthority:
    """The Authority of the site's agents."""

    def __init__(
        self,
        policy: PolicyFile,
        audit: Audit,
        approvals: Approvals,
        partners: Partners,
        catalogue: Catalogue,
        withheld: Withheld,
        briefings: Briefings,
        nodes: Sequence[Node],
        is_member: Callable[[str], bool],
    ) -> None:
        """`nodes` are those of the site's own process. `is_member` says whether an agent of that name has joined."""
        self._hosts = {node.id: node.host for node in nodes}
        self._is_member = is_member
        self._file = policy
        self._audit = audit
        self._approvals = approvals
        self._catalogue = catalogue
        self._briefings = briefings
        self.partners = partners
        self.withhold = withheld.keep

    @property
    def policy(self) -> Policy:
        return self._file.current

    @property
    def shares_app_text(self) -> bool:
        return self.policy.shares_app_text

    @property
    def confinement(self) -> Confinement:
        return self.policy.sandbox

    async def admit(self, work: Work) -> None:
        await self._approvals.admit(work)

    def audit_refusal(self, node: str, job: str, detail: str) -> None:
        self._audit.record(f"node {node}", "run.start", job, detail, refused=True)

    def check_root(self, domain: str, root: str) -> None:
        self.partners.check_root(domain, root)

    def host_of(self, node: str, told: str) -> str:
        """A domain's replicas talk to each other in the clear, so the hub must not name a machine of its own."""
        if node in self._hosts:
            return self._hosts[node]
        if not (self.policy.trusts_hub or self._is_member(node.partition("/")[2])):
            raise forbidden(f"the hub placed a replica on {node[:130]}, which has not joined this site")
        return told

    async def passage(self, source: str, destination: str) -> DomainRoute:
        return self.partners.passage(source, destination)

    def environment(self, image: str) -> Path | None:
        folder = self.policy.images.get(image) or self.policy.images.get(untagged(image))
        return Path(folder) if folder else None

    async def stage(self, table: str, folder: Path) -> tuple[Path, Layout]:
        return await self._catalogue.stage(table, folder)

    async def brief(self, work: Work) -> Briefing:
        return self._briefings.brief(work)

    async def describe(self, attempt: str, domain: str, table: str) -> Table:
        return await self._briefings.describe(attempt, domain, table)

    async def publish(self, work: Work, outputs: Sequence[tuple[Output, Path]]) -> None:
        await self._catalogue.publish(work.job, outputs, work.job_id)
        self._approvals.runs.succeeded(work)
