"""The core's entry point: `apply` each event of a batch, then `settle`, then commit, then act."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from hanse.core import attempts, clock, commands, jobs, reports, rollout, seating, setbacks
from hanse.core.events import (
    Abandoned,
    Commanded,
    Copied,
    Drained,
    Effects,
    Event,
    Expelled,
    Expired,
    Heard,
    Linked,
    Listed,
    PeerChanged,
    Redefined,
    Reported,
    Retired,
    Reviewed,
    Submitted,
    Unlinked,
)
from hanse.core.peering import allotting, following, spanning
from hanse.core.scheduling.claims import Admit, Evict
from hanse.core.state import Ended, Job, NodeState, Placed, Waiting
from hanse.core.world import TaskOf, World, tasks_of
from hanse.model.errors import HanseError, Problem
from hanse.model.orders import Release, job_of
from hanse.model.views import Phase

LOST_AFTER = 30.0
DEFAULT_TTL = 30 * 86_400.0
# After a restart nodes come back one by one. Scheduling on the first few would evict and refuse for nothing.
_ROLL_CALL = 3.0
_MOST_ROUNDS = 100  # of decisions in one batch: whatever the scheduler does, the hub must go on answering


class Machine:
    def __init__(
        self,
        lost_after: float = LOST_AFTER,
        default_ttl: float = DEFAULT_TTL,
        on_step: Callable[[Job], None] = lambda job: None,
    ) -> None:
        """`on_step` sees each job after each step, also where a batch takes several."""
        self.world = World(default_ttl, lease=lost_after)
        self._lost_after = lost_after
        self._on_step = on_step
        self.busy_with: str | None = None  # after an exception: the job that the core was working on, if any
        self._placed: dict[str, Job] = {}
        self._restless = False  # the scheduler had more to decide when its turn was up
        self._awaited: set[str] = set()  # nodes that the roll call after a restart is waiting for
        self._wakes: dict[str, float] = {}
        self._alarms: list[tuple[float, str]] = []  # a heap; an entry counts only if `_wakes` agrees

    def restore(
        self,
        nodes: Iterable[NodeState],
        unfinished: Iterable[Job],
        now: float,
        peers: Iterable[str] = (),
        set_back: float = 0,
    ) -> None:
        """After a restart, or after the clock was set back by so many seconds (or forward, if they are negative).

        Every node and peer has its whole time-out, from now, to come back.
        """
        world = self.world
        world.now, world.roll_call_ends = now, now + _ROLL_CALL
        world.peers = dict.fromkeys(peers, now)
        for node in nodes:
            world.nodes[node.node.id], world.silent[node.node.id] = node, now
            self._awaited.update(() if node.lost else (node.node.id,))
            self._offer(node.node.id)
        for job in unfinished:
            world.jobs[job.id] = job
            if clock.follow(job, now, set_back):
                world.effects.jobs[job.id] = job
            for task in tasks_of(job):
                self._restore_claim(task)
            self._index(job, since=0)

    def _restore_claim(self, task: TaskOf) -> None:
        scheduler, status = self.world.scheduler, task.state.status
        if spanning.restore_claim(self.world, task):
            return
        if isinstance(status, Waiting):
            scheduler.submit(task.claim(status.since))
        elif isinstance(status, Placed):
            attempt = task.attempt
            seated = [replica for replica in attempt.replicas.values() if replica.seated]
            scheduler.restore(task.claim(attempt.admitted_at), task.seats_here(), attempt.admitted_at)
            if attempt.lingers_until is not None:
                scheduler.resize(task.claim_id, (0,) * len(task.spec.parties))
            elif not attempts.is_open(task):
                scheduler.leaving(task.claim_id)
            elif recalled := tuple(replica.seat.number for replica in seated if replica.recalled == "unseat"):
                scheduler.leaving(task.claim_id, recalled)

    def apply(self, event: Event, now: float) -> None:
        """A HanseError leaves everything as it was."""
        world = self.world
        world.now, self.busy_with = max(world.now, now), None
        match event:
            case Submitted():
                self._step(commands.submit(world, event))
            case Copied():
                self._step(following.begin(world, event.spec, event.span, event.number, event.news))
            case Heard():
                self.busy_with = event.job.id
                spanning.hear(world, event.job, event.hub, event.letter)
                self._step(event.job)
            case PeerChanged():
                self._change_peer(event)
            case Commanded():
                (following if event.job.is_copy else commands).obey(world, event)
                self._step(event.job)
            case Expired():
                commands.collect(world, event.job)
                self._step(event.job)
            case Abandoned():
                if job := world.jobs.get(event.job_id):
                    (following if job.is_copy else jobs).abandon(world, job)
                    self._step(job)
            case Reviewed():
                if job := world.jobs.get(event.job_id):
                    if event.verdict.highest_priority or event.domain in job.ceilings:
                        job.ceilings[event.domain] = event.verdict.highest_priority
                    (following if job.is_copy else commands).review(world, job, event)
                    self._step(job)
            case Reported():
                if task := self._live_attempt(event.node, event.report.attempt):
                    self.busy_with = task.job.id
                    (allotting if task.job.is_copy else reports).take(world, task, event.node, event.report)
                    self._step(task.job)
            case Listed():
                for attempt in event.attempts:
                    self._live_attempt(event.node, attempt)
                for task in self._tasks_on(event.node):
                    if task.attempt_id not in event.attempts:
                        reports.forgotten(world, task, event.node)
                        self._step(task.job)
                for task in spanning.allotted_on(world, event.node):
                    if task.attempt_id not in event.attempts:
                        allotting.forgotten(world, task, event.node)
                        self._step(task.job)
            case Linked():
                self._link(event)
            case Unlinked():
                if event.node in world.nodes:
                    world.silent.setdefault(event.node, world.now)
                    self._offer(event.node)
            case Drained():
                self._set_node(replace(world.nodes[event.node], drained=event.drained))
                for task in self._tasks_on(event.node) if event.drained and event.evict else ():
                    setbacks.drain(world, task, event.node)
                    self._step(task.job)
                for task in spanning.allotted_on(world, event.node) if event.drained else ():
                    allotting.drain(world, task, event.node, event.evict)
                    self._step(task.job)
            case Retired():
                self._retire(event.node)
            case Expelled():
                self._expel(event)
            case Redefined():
                (world.scheduler.undefine if event.removed else world.scheduler.define)(event.definition)

    def settle(self, now: float) -> Effects:
        """Lets time pass and the scheduler decide. Returns all that has changed since the last call."""
        world = self.world
        world.now, self.busy_with = max(world.now, now), None
        for node, since in list(world.silent.items()):
            if not world.nodes[node].lost and since + self._lost_after <= world.now:
                self._lose(node)
        if self._awaited and (world.roll_call_ends <= world.now or self._awaited.isdisjoint(world.silent)):
            self._awaited.clear()
            for node in world.nodes:
                self._offer(node)
        woken = list(self._due())
        for job in woken:
            self._step(job)
        self._schedule()
        while overdue := [*woken, *self._due()]:
            woken = []
            for job in overdue:
                if not job.finished and not job.is_copy:
                    self.busy_with = job.id
                    jobs.time_out(world, job)
                if not job.finished:
                    self._step(job)
            self._schedule()
        effects, world.effects = world.effects, Effects()
        return effects

    def next_wake(self) -> float | None:
        """When `settle` must be called even if nothing happens."""
        world = self.world
        while self._alarms and self._wakes.get(self._alarms[0][1]) != self._alarms[0][0]:
            heapq.heappop(self._alarms)
        times = [since + self._lost_after for node, since in world.silent.items() if not world.nodes[node].lost]
        times += [self._alarms[0][0]] if self._alarms else []
        times += [world.now + 0.1] if self._restless else []
        times += [world.roll_call_ends] if self._awaited else []
        if (scheduler := world.scheduler.next_wake()) is not None:
            times.append(scheduler)
        return min(times, default=None)

    def _schedule(self) -> None:
        world = self.world
        self._restless = True
        for _ in range(_MOST_ROUNDS):
            while world.unbalanced:
                for job in rollout.balance(world):
                    self._step(job)
            if not (decisions := world.scheduler.decide(world.now)):
                if changed := spanning.note_waits(world):
                    for job in changed:
                        self._step(job)
                    continue
                self._restless = False
                return
            # All are taken in before any job moves on, since the scheduler has applied them all.
            touched = {}
            for decision in decisions:
                task = self._task(decision.claim)
                touched[task.job.id], self.busy_with = task.job, task.job.id
                if task.job.state.span and spanning.takes(world, task, decision):
                    continue
                match decision:
                    case Admit():
                        attempts.admit(world, task, decision.seats)
                    case Evict():
                        preemptor = self._task(decision.by) if decision.by else None
                        if preemptor and not preemptor.job.is_copy and attempts.is_open(task):
                            setbacks.note_victim(world, preemptor, task, decision)
                            touched[preemptor.job.id] = preemptor.job
                        setbacks.evict(world, task, decision.reason, decision.seats)
            for job in touched.values():
                self._step(job)

    def _task(self, claim_id: str) -> TaskOf:
        job_id, _, index = claim_id.partition("-")
        return TaskOf(self.world.jobs[job_id], int(index))

    def _step(self, job: Job) -> None:
        world, self.busy_with = self.world, job.id
        (spanning if job.state.span else jobs).advance(world, job)
        world.effects.jobs[job.id] = job
        if job.finished:
            world.jobs.pop(job.id, None)
        else:
            world.jobs[job.id] = job
        self._index(job, since=world.now)
        self._on_step(job)
        self.busy_with = None

    def _index(self, job: Job, since: float) -> None:
        rollout.note(self.world, job)
        if job.state.span and not job.finished:
            self.world.spanning[job.id] = job
        else:
            self.world.spanning.pop(job.id, None)
        if any(task.placed for task in job.state.tasks) and not job.is_copy:
            self._placed[job.id] = job
        else:
            self._placed.pop(job.id, None)
        wake = None if job.finished else (spanning if job.state.span else jobs).next_wake(self.world, job, since)
        if wake is None:
            self._wakes.pop(job.id, None)
        elif self._wakes.get(job.id) != wake:
            self._wakes[job.id] = wake
            heapq.heappush(self._alarms, (wake, job.id))
            if len(self._alarms) > 2 * len(self._wakes) + 64:
                self._alarms = sorted((time, job_id) for job_id, time in self._wakes.items())

    def _due(self) -> Iterator[Job]:
        while self._alarms and self._alarms[0][0] <= self.world.now:
            time, job_id = heapq.heappop(self._alarms)
            if self._wakes.get(job_id) == time:
                del self._wakes[job_id]
                yield self.world.jobs[job_id]

    def _live_attempt(self, node: str, attempt_id: str) -> TaskOf | None:
        """The task that has this attempt live on this node. Otherwise the node is told to let go of it."""
        job = self._placed.get(job_of(attempt_id))
        for task in tasks_of(job) if job else ():
            if task.state.placed and task.attempt_id == attempt_id and node in task.attempt.nodes:
                return task
        if allotted := spanning.attempt_on(self.world, node, attempt_id):
            return allotted
        self.world.order(node, Release(attempt_id))
        return None

    def _tasks_on(self, node: str) -> Iterator[TaskOf]:
        for job in [job for job in self._placed.values() if node in job.state.nodes]:
            for task in tasks_of(job):
                if task.state.placed and node in task.attempt.nodes:
                    self.busy_with = job.id
                    yield task
        self.busy_with = None

    def _link(self, event: Linked) -> None:
        world, node = self.world, event.node.id
        known = world.nodes.get(node)
        world.silent.pop(node, None)
        since = known.since if known and not known.lost else world.now
        self._set_node(NodeState(event.node, event.root, since, drained=bool(known and known.drained)))
        for task in self._tasks_on(node):
            for order in seating.outstanding(world, task, node):
                world.order(node, order)
        for task in spanning.allotted_on(world, node):
            allotting.say_again(task, node)
            self._step(task.job)

    def _change_peer(self, event: PeerChanged) -> None:
        world, hub = self.world, event.hub
        if event.to == "removed":
            world.peers.pop(hub, None)
        else:
            world.peers[hub] = None if event.to == "linked" else world.peers.get(hub) or world.now
        for job in list(world.spanning.values()):
            if hub in job.span.homes.values():
                self._step(job)

    def _lose(self, node: str) -> None:
        self._set_node(replace(self.world.nodes[node], lost=True, since=self.world.now))
        for task in self._tasks_on(node):
            setbacks.lose_node(self.world, task, node)
            self._step(task.job)
        for task in spanning.allotted_on(self.world, node):
            self._step(task.job)

    def _expel(self, event: Expelled) -> None:
        world, reason = self.world, event.reason
        for job in list(world.jobs.values()):
            if reason and reason.party in job.spec.domains:
                if job.is_copy:
                    following.refuse(job, reason)
                elif not job.state.run.halt:
                    job.state.run.halt = Ended(world.now, Phase.FAILED, reason)
                self._step(job)
        for node in event.nodes:
            if node in world.nodes and not world.nodes[node].lost:
                world.silent.setdefault(node, world.now)
                self._lose(node)

    def _retire(self, node: str) -> None:
        world = self.world
        if node not in world.silent:
            raise HanseError(Problem.CONFLICT, f"node {node} is online; stop its agent first")
        if any(self._tasks_on(node)) or any(spanning.allotted_on(world, node)):
            raise HanseError(Problem.CONFLICT, f"node {node} is still part of a running task")
        del world.nodes[node], world.silent[node]
        world.effects.nodes[node] = None
        world.scheduler.remove_node(node)

    def _set_node(self, state: NodeState) -> None:
        node = state.node.id
        if self.world.nodes.get(node) != state:
            self.world.nodes[node] = self.world.effects.nodes[node] = state
        self._offer(node)

    def _offer(self, node: str) -> None:
        state = self.world.nodes[node]
        offline = node in self.world.silent or self._awaited
        why_not = "lost" if state.lost else "offline" if offline else "drained" * state.drained
        self.world.scheduler.set_node(state.node, not why_not, why_not)

    def check(self) -> None:
        """Usage is exactly the seats of live attempts."""
        assert not self._restless, "the scheduler does not settle"
        self.world.scheduler.check()
        held = {
            task.claim_id: sorted(spanning.seat_numbers(task))
            for job in self.world.jobs.values()
            for task in tasks_of(job)
        }
        counted = {
            claim: sorted(seat.number for seat in seats) for claim, seats in self.world.scheduler.seats().items()
        }
        assert {c: s for c, s in held.items() if s} == {c: s for c, s in counted.items() if s}, (
            "usage differs from the seats"
        )
