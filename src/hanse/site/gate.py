"""The site's last word: which apps and runs it allows, whatever the hub says."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from hanse.apps.builtin import BUILT_IN as BUILT_IN_APPS
from hanse.model.apps import BUILT_IN, OPERATOR, App
from hanse.model.calls import ReviewJob, Verdict
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import Output, Party, Task
from hanse.model.orders import Work
from hanse.model.reasons import Code, Reason
from hanse.model.record import digest
from hanse.model.routes import DomainRoute
from hanse.model.settings import Policy
from hanse.model.tables import Layout
from hanse.site.catalogue import Catalogue
from hanse.site.partners import Partners
from hanse.site.policy import PolicyFile
from hanse.site.withheld import Withheld
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore


class Gate:
    """Also the Authority of the site's agents."""

    def __init__(
        self, domain: str, policy: PolicyFile, store: SiteStore, catalogue: Catalogue, withheld: Withheld
    ) -> None:
        self._domain = domain
        self._file = policy
        self._catalogue = catalogue
        self._apps: Shelf[App] = store.shelf("apps", App)  # by digest: a job keeps the version that it was given
        self._approvals: Shelf[float] = store.shelf("approvals", float)
        self.partners = Partners(domain, store, lambda: self.policy.pins_first_seen)
        self.withhold = withheld.keep

    @property
    def policy(self) -> Policy:
        return self._file.current

    @property
    def shares_app_text(self) -> bool:
        return self.policy.shares_app_text

    def allow(self, app: App) -> str | None:
        """Returns its digest if that was not allowed before."""
        own = replace(app, owner=self._domain, origin=None)
        if self._apps.get(digest(own)):
            return None
        self._apps.put(digest(own), own)
        return digest(own)

    def disallow(self, *, name: str = "", version: str = "") -> None:
        self._apps.update({key: None for key, app in self._apps.items() if app.name == name or key == version})

    def approve(self, job_id: str, run: int) -> None:
        self._approvals.put(f"{job_id}/{run}", time.time())

    async def review(self, call: ReviewJob) -> Verdict:
        spec, tasks = call.spec, [task for task in call.spec.tasks if self._domain in task.domains]
        named = {
            table.name for task in tasks for table in task.inputs if self._domain in (table.domains or task.domains)
        }
        tables = tuple(sorted(name for name in named if self._catalogue.has(name)))
        refusal, code = None, Code.NOT_ALLOWED
        try:
            for task in tasks:
                self._check_programs(task, spec.initiator)
            code = Code.OUTPUT
            for task in tasks:
                inputs = [table.name for table in task.inputs if table.name in tables]
                await self._catalogue.review_outputs(inputs, [o for o in task.outputs if o.domain == self._domain])
        except HanseError as error:
            refusal = Reason(code, error.message, self._domain)
        return Verdict(self.policy.approves or call.opened_by == self._domain, tables, refusal)

    def admit(self, work: Work) -> None:
        self._check_programs(work.task, work.initiator)
        if self.policy.approves or work.opened_by == self._domain:
            return
        if self._approvals.get(f"{work.job_id}/{work.run}") is None:
            raise HanseError(Problem.FORBIDDEN, f"nobody at {self._domain} has approved this run of the job")

    def _check_programs(self, task: Task, initiator: str) -> None:
        for party in task.parties:
            if party.domain != self._domain:
                continue
            if party.app is None and initiator != self._domain:
                raise HanseError(
                    Problem.FORBIDDEN, f"{self._domain} runs no command of {initiator}'s, only allowed apps"
                )
            if party.app is not None and not self._is_allowed(party):
                raise HanseError(Problem.FORBIDDEN, f'{self._domain} has not allowed this app "{party.app.name}"')

    def _is_allowed(self, party: Party) -> bool:
        assert party.app is not None
        if party.app.owner == OPERATOR:
            return True
        app = BUILT_IN_APPS.get(party.app.name) if party.app.owner == BUILT_IN else self._apps.get(party.app.digest)
        return app is not None and app.role(party.role).program == party.program

    def check_root(self, domain: str, root: str) -> None:
        self.partners.check_root(domain, root)

    async def passage(self, source: str, destination: str) -> DomainRoute:
        return self.partners.passage(source, destination)

    def environment(self, image: str) -> Path | None:
        path, slash, last = image.partition("@")[0].rpartition("/")
        folder = self.policy.images.get(image) or self.policy.images.get(path + slash + last.partition(":")[0])
        return Path(folder) if folder else None

    async def stage(self, table: str, folder: Path) -> tuple[Path, Layout]:
        return await self._catalogue.stage(table, folder)

    async def publish(self, work: Work, outputs: Sequence[tuple[Output, Path]]) -> None:
        await self._catalogue.publish(work.job, outputs)
