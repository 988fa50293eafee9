"""Answering calls about definitions and nodes."""

from msgspec.structs import replace

from hanse.apps.builtin import BUILT_IN as BUILT_IN_APPS
from hanse.core.events import Drained, Retired
from hanse.core.state import NodeState, Placed, Waiting
from hanse.core.views import node_view, when
from hanse.hub import timetable
from hanse.hub.domains import Domains
from hanse.hub.loop import Loop
from hanse.hub.registry import Kept, key, key_of, namespace_of, owner_of
from hanse.model import calls
from hanse.model.apps import OPERATOR, App
from hanse.model.calls import Applied, Caller, Defined
from hanse.model.checks import check_definition
from hanse.model.definitions import KINDS, Definition, Schedule, Template
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import DEFAULT, qualified, split
from hanse.model.queues import Queue, QueueAlias
from hanse.model.views import NodeView


class DefinitionCalls:
    def __init__(self, loop: Loop, domains: Domains) -> None:
        self._loop = loop
        self._ledger = loop.ledger
        self._domains = domains

    def _owned(self, caller: Caller, definition: Definition) -> Definition:
        if isinstance(definition, App):
            return replace(definition, owner=OPERATOR if caller.operator else caller.domain or "")
        if definition.domain not in self._domains.names:
            raise invalid(f"there is no domain {definition.domain[:63]!r}")
        if not caller.operator and definition.domain != caller.domain:
            raise HanseError(Problem.FORBIDDEN, f"this token acts for {caller.domain} only")
        if isinstance(definition, Schedule | Template) and definition.job.domains != (definition.domain,):
            kind = KINDS[type(definition)]
            raise HanseError(Problem.FORBIDDEN, f"the job of a {kind} of {definition.domain} can name no other domain")
        return definition

    async def define(self, caller: Caller, call: calls.Define) -> Applied:
        definition, ledger = self._owned(caller, call.definition), self._ledger
        check_definition(definition)
        kind, name = KINDS[type(definition)], qualified(namespace_of(definition), definition.name)

        def change(now: float) -> Applied:
            kept = ledger.registry.get(key_of(definition))
            if kept and not call.replace:
                raise HanseError(Problem.EXISTS, f'{kind} "{name}" already exists')
            if kept and kept.definition == definition:
                return Applied(kind, name, "unchanged")
            ledger.store.require_room()
            ledger.registry.require_room(definition)
            ledger.define(definition, now)
            self._loop.review_timetable()
            return Applied(kind, name, "configured" if kept else "created")

        return await self._loop.change(change)

    async def undefine(self, caller: Caller, call: calls.Undefine) -> None:
        ledger, (namespace, name) = self._ledger, split(call.name)
        owners = [OPERATOR] * (caller.operator and call.kind == "app") + [caller.domain] * bool(caller.domain)
        if not owners:
            raise invalid(f"name the domain whose {call.kind} is to be deleted")

        def change(now: float) -> None:
            found = (ledger.registry.get(key(call.kind, owner or "", name, namespace)) for owner in owners)
            kept = next(filter(None, found), None)
            if kept is None:
                if call.kind == "app" and (name in BUILT_IN_APPS or ledger.registry.find("app", OPERATOR, name)):
                    raise HanseError(Problem.FORBIDDEN, f'app "{name}" is built in, or the operator\'s')
                raise HanseError(Problem.NOT_FOUND, f"there is no {call.kind} {call.name[:300]!r}")
            if isinstance(kept.definition, Queue):
                self._require_unused(kept.definition)
            ledger.undefine(kept.definition, now)

        await self._loop.change(change)

    def _require_unused(self, queue: Queue) -> None:
        if queue.name == DEFAULT:
            raise HanseError(Problem.CONFLICT, f'every domain keeps its queue "{DEFAULT}"')
        for job in self._ledger.world.jobs.values():
            if any((p.domain, p.queue) == (queue.domain, queue.name) for task in job.spec.tasks for p in task.parties):
                raise HanseError(
                    Problem.CONFLICT, f'queue "{queue.name}" has unfinished jobs, such as {job.spec.full_name}'
                )
        for kept in self._ledger.registry.all("queue", queue.domain):
            if isinstance(kept.definition, Queue) and kept.definition.parent == queue.name and not queue.cohort:
                raise HanseError(Problem.CONFLICT, f'queue "{queue.name}" is the parent of "{kept.definition.name}"')

    def list(self, caller: Caller, call: calls.ListDefinitions) -> tuple[Defined, ...]:
        visible = [
            kept
            for kept in self._ledger.registry.all(call.kind)
            if caller.domain is None or owner_of(kept.definition) in (caller.domain, OPERATOR)
        ]
        # Of several apps with one name, the one that a job would get comes first.
        visible.sort(key=lambda kept: (kept.definition.name, owner_of(kept.definition) == OPERATOR))
        if call.kind == "app":
            since = min((kept.created_at for kept in self._ledger.registry.all("queue")), default=0)
            visible += [Kept(app, since) for app in BUILT_IN_APPS.values()]
        return tuple(map(self._defined, visible))

    def _defined(self, kept: Kept) -> Defined:
        active = tuple(job.spec.name for job in timetable.jobs_of(self._ledger, kept) if not job.finished)
        last_run_at = None if kept.last_run_at is None else when(kept.last_run_at)
        usage = self._usage(kept.definition) if isinstance(kept.definition, QueueAlias) else (0, 0)
        return Defined(kept.definition, when(kept.created_at), last_run_at, active, kept.problem, usage)

    def _usage(self, alias: QueueAlias) -> tuple[int, int]:
        holding = waiting = 0
        for job in self._ledger.world.jobs.values():
            if job.spec.namespace == alias.namespace:
                statuses = {
                    type(state.status)
                    for task, state in zip(job.spec.tasks, job.state.tasks, strict=True)
                    if any((party.domain, party.queue_alias) == (alias.domain, alias.name) for party in task.parties)
                }
                holding += Placed in statuses
                waiting += Waiting in statuses and Placed not in statuses
        return holding, waiting

    def nodes(self, domain: str | None) -> tuple[NodeView, ...]:
        world = self._ledger.world
        return tuple(node_view(world, n) for _, n in sorted(world.nodes.items()) if domain in (None, n.node.domain))

    def _node_id(self, caller: Caller, name: str) -> str:
        nodes = (state.node for state in self._ledger.world.nodes.values())
        found = [node.id for node in nodes if name in (node.id, node.name) and caller.domain in (None, node.domain)]
        if len(found) > 1:
            raise invalid(f"several domains have a node {name!r}; say {' or '.join(found[:3])}")
        if not found:
            raise HanseError(Problem.NOT_FOUND, f"there is no node {name[:130]!r}")
        return found[0]

    async def drain(self, caller: Caller, call: calls.DrainNode) -> NodeView:
        def change(now: float) -> NodeState:
            node = self._node_id(caller, call.name)
            self._ledger.apply(Drained(node, call.drained, call.evict), now)
            return self._ledger.world.nodes[node]  # it may be retired before this is answered

        state = await self._loop.change(change)
        return node_view(self._ledger.world, state)

    async def retire(self, caller: Caller, call: calls.RetireNode) -> None:
        await self._loop.change(lambda now: self._ledger.apply(Retired(self._node_id(caller, call.name)), now))
