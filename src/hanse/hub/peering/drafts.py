"""A job that spans hubs is completed at each: a hub's apps and queues are its own business."""

import asyncio
from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from hanse.apps.builtin import BUILT_IN
from hanse.hub import intake
from hanse.hub.peering.links import PeerLinks
from hanse.hub.registry import Registry
from hanse.model import limits
from hanse.model.checks import check_job
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.peers import CompleteParties

_SECONDS = 10


async def foreign_parties(draft: JobSpec, links: PeerLinks) -> intake.Completed:
    """The draft's parties at other hubs, as those complete them."""
    if links.directory.span_of(draft) is None:
        return {}
    check_job(draft)
    asked: dict[str, list[tuple[Task, Party]]] = defaultdict(list)
    for task in draft.tasks:
        for party in task.parties:
            if peer := links.directory.home_of(party.domain):
                _require_whole(task)
                asked[peer.name].append((task, party))
    completed: intake.Completed = {}
    for hub, places in asked.items():
        parties = await _ask(links, hub, CompleteParties(draft.initiator, draft.namespace, tuple(p for _, p in places)))
        if [(p.domain, p.role) for p in parties] != [(p.domain, p.role) for _, p in places]:
            raise HanseError(Problem.UNAVAILABLE, f"the hub of {hub} answered for other parties than the job's")
        completed |= {(task.name, p.domain, p.role): p for (task, _), p in zip(places, parties, strict=True)}
    return completed


async def _ask(links: PeerLinks, hub: str, call: CompleteParties) -> tuple[Party, ...]:
    try:
        async with asyncio.timeout(_SECONDS):
            return await links.call(hub, call)
    except TimeoutError:
        fault = f"the hub of {hub} does not answer"
    except HanseError as error:
        if error.problem is not Problem.UNAVAILABLE:
            raise
        fault = error.message
    # Every hub has the built-in apps, so such a job can wait to be delivered.
    for party in call.parties:
        if party.app and party.app.name not in BUILT_IN:
            message = f'{fault}, and only it knows what app "{party.app.name}" is at {party.domain}'
            raise HanseError(Problem.UNAVAILABLE, f"{message}; nothing was submitted")
    return tuple(intake.programmed(_frame(call), party, Registry(())) for party in call.parties)


def _frame(call: CompleteParties) -> JobSpec:
    return JobSpec("", call.initiator, (), call.namespace)


def _require_whole(task: Task) -> None:
    for party in task.parties:
        if party.least < party.replicas:
            raise invalid(f'task "{task.name}" spans hubs, so all of its replicas start together: it takes no minimum')


def complete(call: CompleteParties, registry: Registry, own: Collection[str]) -> tuple[Party, ...]:
    if len(call.parties) > limits.TASKS * limits.PARTIES:
        raise HanseError(Problem.TOO_LARGE, "no job has so many parties")
    frame = _frame(call)
    return tuple(intake.queued(frame, _programmed(frame, party, registry, own), registry) for party in call.parties)


def _programmed(spec: JobSpec, party: Party, registry: Registry, own: Collection[str]) -> Party:
    if party.domain not in own:
        raise invalid(f"there is no domain {party.domain[:63]!r}")
    if party.app and not intake.find_app(party.app.name, party.domain, registry):
        # The usual refusal lists this hub's other apps.
        message = f"{party.domain} has no app {party.app.name[:253]!r}; it must be applied at each hub of the job"
        raise HanseError(Problem.FORBIDDEN, message)
    return intake.programmed(spec, party, registry)


def vet(spec: JobSpec, registry: Registry, own: Collection[str]) -> None:
    """Refuses a peer's job unless what it would run here is what this hub itself would have put there."""
    for task in spec.tasks:
        for party in (party for party in task.parties if party.domain in own):
            _require_whole(task)
            ours = intake.queued(spec, _programmed(spec, party, registry, own), registry)
            if replace(ours, resources=party.resources, rules=party.rules) != party:
                raise invalid(f"its part at {party.domain} is not what the app and queue of that name are there")
