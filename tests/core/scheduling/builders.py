"""Builders that make a scheduling scenario read like its description."""

from dataclasses import dataclass, field, replace

from hanse.core.scheduling.claims import Admit, Claim, Decision, Evict, Need
from hanse.core.scheduling.scheduler import Scheduler
from hanse.model.nodes import Node, Placement, Requirement, Toleration
from hanse.model.queues import Flavor, Queue, QueueAlias, Quota
from hanse.model.reasons import Reason
from hanse.model.resources import Resources, parse_quantity


def amounts(**quantities) -> Resources:
    return {name: parse_quantity(name, quantity) for name, quantity in quantities.items()}


def node(name="n", domain="alice", labels=None, taints=(), devices=None, **capacity) -> Node:
    return Node(domain, name, amounts(**capacity), labels or {}, taints, devices or {})


def quota(flavor="", limit=None, lendable=None, **guaranteed) -> Quota:
    return Quota(flavor, amounts(**guaranteed), amounts(**limit or {}), amounts(**lendable or {}))


def queue(name, *quotas, domain="alice", **settings) -> Queue:
    return Queue(domain, name, quotas=quotas, **settings)


def member(name, *quotas, parent="cohort", **settings) -> Queue:
    """A queue that shares its cohort's quota."""
    return queue(name, *quotas, parent=parent, pooled=True, **settings)


@dataclass(frozen=True)
class Job:
    name: str
    parties: tuple[Need, ...] = ()
    settings: dict = field(default_factory=dict)

    def needs(self, replicas=1, minimum=None, at="alice", **resources):
        need = Need(at, "default", amounts(**resources), replicas if minimum is None else minimum, replicas)
        return replace(self, parties=(*self.parties, need))

    def _last(self, **changes):
        last = self.parties[-1]
        need = Need(**{name: getattr(last, name) for name in last.__struct_fields__} | changes)
        return replace(self, parties=(*self.parties[:-1], need))

    def in_queue(self, name, alias=""):
        return self._last(queue=name, alias=alias)

    def on(self, **labels):
        selector = (tuple(Requirement(key, "In", (value,)) for key, value in labels.items()),)
        return self._last(placement=Placement(selector))

    def tolerating(self, key):
        return self._last(placement=Placement(tolerations=(Toleration(key),)))

    def spread(self):
        return self._last(placement=Placement(spread=True))

    def having(self, **settings):
        return replace(self, settings=self.settings | settings)

    def priority(self, value):
        return self.having(priority=value)


def job(name) -> Job:
    return Job(name)


class Bench:
    """Stands in for the lifecycle: victims keep their seats until `victims_leave`."""

    def __init__(self, *things: Node | Queue | QueueAlias | Flavor) -> None:
        self.scheduler = Scheduler()
        self.now = 0.0
        self.claims: dict[str, Claim] = {}
        self.started: dict[str, float] = {}
        self.evictions: list[Evict] = []
        self.leaving: list[Evict] = []
        self._things: list = []
        self._numbers = 0
        self.apply(*(Queue(domain, "default") for domain in ("alice", "bob")), *things)

    def apply(self, *things) -> list[Decision]:
        self._things += things
        for thing in things:
            self._load(thing)
        return self.decide()

    def _load(self, thing) -> None:
        if isinstance(thing, Node):
            self.scheduler.set_node(thing, True)
        else:
            self.scheduler.define(thing)

    def submit(self, *jobs: Job) -> list[Decision]:
        for one in jobs:
            self._numbers += 1
            claim = Claim(one.name, one.name, one.parties, (self._numbers, 0), self.now, **one.settings)
            self.claims[one.name] = claim
            self.scheduler.submit(claim)
        return self.decide()

    def decide(self) -> list[Decision]:
        decisions = self.scheduler.decide(self.now)
        self.scheduler.check()
        for decision in decisions:
            if isinstance(decision, Admit):
                self.started.setdefault(decision.claim, self.now)
            else:
                self.evictions.append(decision)
                self.leaving.append(decision)
        return decisions

    def finish(self, *names: str) -> list[Decision]:
        for name in names:
            self.scheduler.withdraw(name)
            del self.claims[name]
        return self.decide()

    def victims_leave(self, *names: str) -> list[Decision]:
        for evict in [evict for evict in self.leaving if not names or evict.claim in names]:
            self.leaving.remove(evict)
            if evict.seats is not None:
                self.scheduler.release(evict.claim, evict.seats)
            elif evict.claim in self.claims:
                self.started.pop(evict.claim)
                self.scheduler.withdraw(evict.claim)
                self.scheduler.submit(self.claims[evict.claim])
        return self.decide()

    def settle(self) -> None:
        for _ in range(50):
            if not self.leaving:
                return
            self.victims_leave()
        raise AssertionError(f"still evicting: {self.evicted[-6:]}")

    def wait(self, seconds: float) -> None:
        until = self.now + seconds
        while (wake := self.scheduler.next_wake()) is not None and wake <= until:
            self.now = wake
            self.decide()
        self.now = until

    def restart(self) -> list[Decision]:
        seats, self.scheduler = self.scheduler.seats(), Scheduler()
        for thing in self._things:
            self._load(thing)
        for name, claim in self.claims.items():
            if name in seats:
                self.scheduler.restore(claim, seats[name], self.started[name])
            else:
                self.scheduler.submit(claim)
        for evict in self.leaving:
            self.scheduler.leaving(evict.claim, evict.seats)
        return self.decide()

    @property
    def running(self) -> set[str]:
        return set(self.scheduler.seats())

    @property
    def evicted(self) -> list[str]:
        return [evict.claim for evict in self.evictions]

    def nodes_of(self, name: str) -> list[str]:
        return [seat.node.partition("/")[2] for seat in self.scheduler.seats()[name]]

    def size_of(self, name: str) -> int:
        return len(self.scheduler.seats()[name])

    def why(self, name: str) -> Reason:
        return self.scheduler.standing(name).reason

    def view(self, name: str, domain: str = "alice"):
        return next(view for view in self.scheduler.queue_views(domain) if view.name == name)
