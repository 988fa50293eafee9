"""Answering calls about services. They are created, updated and deleted by calls about their jobs."""

import asyncio
import contextlib

from msgspec.structs import replace

from hanse.core import service_views
from hanse.core.state import Ended, Job
from hanse.core.world import ServiceKey
from hanse.hub.ledger import Ledger
from hanse.model.calls import Caller
from hanse.model.errors import HanseError, Problem
from hanse.model.names import qualified, split
from hanse.model.reasons import Code, one_line
from hanse.model.record import digest
from hanse.model.services import Frontends, ListServices, ServiceDetail, WatchFrontends

CALLS = (ListServices, WatchFrontends)
_LONGEST_POLL = 60


class ServiceCalls:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._changed = asyncio.Event()
        ledger.revisions.on_change = self._wake

    async def answer(self, caller: Caller, call: ListServices | WatchFrontends) -> object:
        if isinstance(call, ListServices):
            return self._list(caller.domain, call.name and qualified(*split(call.name)))
        if caller.operator or caller.domain is None:
            raise HanseError(Problem.FORBIDDEN, "only a site has an ingress")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(call.timeout, _LONGEST_POLL)):
                while self._frontends(caller.domain).version == call.version:
                    await self._changed.wait()
        return self._frontends(caller.domain)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _list(self, domain: str | None, name: str) -> tuple[ServiceDetail, ...]:
        services: dict[ServiceKey, list[Job]] = {}
        for job in self._ledger.revisions_of(name, domain):
            services.setdefault(ServiceKey.of(job.spec), []).append(job)
        # Revisions that were replaced are no service, once the job that replaced them has been deleted.
        services = {key: jobs for key, jobs in services.items() if not all(map(_was_replaced, jobs))}
        if name and not services:
            raise HanseError(Problem.NOT_FOUND, f'there is no service "{one_line(name)}"')
        order = sorted(services, key=lambda key: (key.namespace, key.name, key.initiator != domain))
        return tuple(service_views.detail(self._ledger.world, services[key], domain) for key in order)

    def _frontends(self, domain: str) -> Frontends:
        jobs = filter(None, map(self._ledger.world.jobs.get, self._ledger.revisions.ids()))
        frontends = Frontends(by_label=service_views.frontends(jobs, domain))
        return replace(frontends, version=digest(frontends))


def _was_replaced(job: Job) -> bool:
    ending = job.state.run.outcome or job.state.run.halt
    return isinstance(ending, Ended) and ending.reason.code is Code.REPLACED
