"""What the core's steps share, and one task as they see it."""

from typing import NamedTuple

from msgspec.structs import replace

from hanse.core.events import Effects
from hanse.core.scheduling.claims import Claim, Need
from hanse.core.scheduling.matching import placement_of
from hanse.core.scheduling.scheduler import Scheduler
from hanse.core.state import Attempt, Entry, Job, NodeState, Replica
from hanse.model import limits
from hanse.model.jobs import JobSpec
from hanse.model.nodes import Seat, domain_of
from hanse.model.orders import Order, Place, Route, Work
from hanse.model.reasons import Reason


class ServiceKey(NamedTuple):
    initiator: str
    namespace: str
    name: str

    @classmethod
    def of(cls, revision: JobSpec) -> "ServiceKey":
        assert revision.service is not None
        return cls(revision.initiator, revision.namespace, revision.service.name)


class World:
    def __init__(self, default_ttl: float, lease: float) -> None:
        self.default_ttl = default_ttl
        self.now = 0.0
        self.scheduler = Scheduler()
        self.jobs: dict[str, Job] = {}  # the unfinished ones
        self.nodes: dict[str, NodeState] = {}
        self.silent: dict[str, float] = {}  # nodes without a link, and since when
        self.roll_call_ends = 0.0  # until then, after a restart, a silent node may just not have dialled yet
        self.lease = lease  # how long one hub keeps room for another that it does not hear
        self.peers: dict[str, float | None] = {}  # other hubs, and since when each has had no link
        self.spanning: dict[str, Job] = {}  # the unfinished jobs that they have a part in
        self.services: dict[ServiceKey, dict[str, Job]] = {}  # the unfinished revisions that this hub leads
        self.unbalanced: dict[ServiceKey, None] = {}  # services with a revision that has changed
        self.effects = Effects()

    def order(self, node: str, order: Order) -> None:
        self.effects.orders.append((node, order))


def record(job: Job, at: float, text: str, reason: Reason | None = None) -> None:
    """Adds to the timeline. A long one keeps its start and its end."""
    timeline = job.state.timeline
    timeline.append(Entry(at, text, reason))
    if len(timeline) > limits.TIMELINE_ENTRIES:
        gap = limits.TIMELINE_ENTRIES // 10
        timeline[gap : gap + 2] = [Entry(timeline[gap].at, "(entries left out)")]


class TaskOf:
    """One task of a job: its spec and its state."""

    __slots__ = ("index", "job", "spec", "state")

    def __init__(self, job: Job, index: int) -> None:
        self.job = job
        self.index = index
        self.spec = job.spec.tasks[index]
        self.state = job.state.tasks[index]

    @property
    def claim_id(self) -> str:
        return f"{self.job.id}-{self.index}"

    @property
    def attempt_id(self) -> str:
        return f"{self.job.id}-{self.index}-{self.state.attempts}"

    @property
    def attempt(self) -> Attempt:
        assert self.state.attempt is not None
        return self.state.attempt

    def record(self, at: float, text: str, reason: Reason | None = None) -> None:
        record(self.job, at, f"task {self.spec.name} {text}" if len(self.job.spec.tasks) > 1 else text, reason)

    def remaining(self, party: int) -> int:
        tally = self.state.tallies[party]
        return self.spec.parties[party].indexes - len(tally.succeeded) - len(tally.given_up)

    def maxima(self) -> tuple[int, ...]:
        """How many seats each party can use."""
        return tuple(min(party.replicas, self.remaining(n)) for n, party in enumerate(self.spec.parties))

    def replicas(self, party: int) -> list[Replica]:
        return [replica for replica in self.attempt.replicas.values() if replica.seat.party == party]

    @property
    def is_off_duty(self) -> bool:
        return self.job.spec.service is not None and not self.state.on_duty

    @property
    def spans(self) -> bool:
        return self.job.state.span is not None and not all(map(self.job.is_here, self.spec.domains))

    def hubs(self) -> list[str]:
        """Those that have work left in it, in the order in which they are asked for room."""
        homes = self.job.span.homes
        return sorted(
            {homes[party.domain] for party, most in zip(self.spec.parties, self.maxima(), strict=True) if most}
        )

    def seats_here(self) -> tuple[Seat, ...]:
        seats = (replica.seat for replica in self.attempt.replicas.values() if replica.seated)
        return tuple(seat for seat in seats if self.job.is_here(self.spec.parties[seat.party].domain))

    def name_of(self, party: int) -> str:
        spec = self.spec.parties[party]
        if len(self.spec.domains) == 1:
            return spec.role or spec.domain
        several = sum(other.domain == spec.domain for other in self.spec.parties) > 1
        return f"{spec.domain} as {spec.role}" if several else spec.domain

    def claim(self, since: float) -> Claim:
        job, task, maxima = self.job.spec, self.spec, self.maxima()
        awaited = {role for party in task.parties for role in party.after_roles}
        minima = [
            min(most, max(party.least, int(party.role in awaited)))
            for party, most in zip(task.parties, maxima, strict=True)
        ]
        if any(maxima) and not any(minima):
            minima[next(n for n, most in enumerate(maxima) if most)] = 1
        needs = tuple(
            Need(party.domain, party.queue, party.resources, least, most, placement_of(party), party.queue_alias)
            for party, least, most in zip(task.parties, minima, maxima, strict=True)
        )
        if self.job.is_copy or self.spans:  # another hub's party keeps its position, and needs nothing here
            own = [replace(need, minimum=need.maximum) if self.job.is_here(need.domain) else None for need in needs]
            nothing = replace(next(filter(None, own)), minimum=0, maximum=0)
            needs = tuple(need or nothing for need in own)
        # A gang has one place in line, so the strictest of its hosts sets it.
        ceilings = [self.job.ceilings.get(d, 0) for d in task.domains if d != job.initiator and self.job.is_here(d)]
        rank = sum((-other.priority, n) < (-task.priority, self.index) for n, other in enumerate(job.tasks))
        return Claim(
            id=self.claim_id,
            job=job.full_name,
            needs=needs,
            order=(self.job.state.number, rank),
            since=since,
            namespace=job.namespace,
            priority=min([job.priority, *ceilings]),
            preempts=job.preempts,
            preemptible=job.preemptible or any(ceiling <= 0 for ceiling in ceilings),
            yields_extras=all(party.completions is None for party in task.parties),  # else they are work, not spares
            shared=self.job.state.span is not None,
            longest=task.deadline if task.expected_seconds is None else task.expected_seconds,
        )

    def work(self, world: World) -> Work:
        job, run, attempt = self.job, self.job.state.run, self.attempt
        # An index that moved to another seat appears twice; the later replica wins.
        places = {
            (r.seat.party, r.index): Place(r.seat.party, r.index, r.seat.node, r.ports)
            for r in attempt.replicas.values()
        }
        routes = {}
        if len(attempt.nodes) > 1:
            known = (world.nodes[node] for node in attempt.nodes if node in world.nodes)
            routes = {n.node.id: Route(n.node.host, n.node.gateway, n.root) for n in known}
            for hold in self.state.gathering.holds.values() if self.state.gathering else ():
                routes |= {node: route for node, route in hold.routes.items() if not job.is_here(domain_of(node))}
        return Work(
            attempt=self.attempt_id,
            job_id=job.id,
            job=job.spec.name,
            namespace=job.spec.namespace,
            initiator=job.spec.initiator,
            run=run.number,
            opened_by=run.opened_by,
            task=self.spec,
            places=tuple(places.values()),
            routes=routes,
        )


def tasks_of(job: Job) -> list[TaskOf]:
    return [TaskOf(job, index) for index in range(len(job.spec.tasks))]
