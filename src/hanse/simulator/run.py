"""Drives the core through a scenario, standing in for the clock and for every agent."""

import heapq
from dataclasses import dataclass, field
from itertools import count
from math import ceil

from msgspec.structs import replace

from hanse.core.events import Effects, Linked, Redefined, Reported, Submitted
from hanse.core.machine import Machine
from hanse.core.waits import wait_of
from hanse.model.jobs import Party
from hanse.model.orders import Exited, Launch, Order, Prepare, Prepared, Started, Stop, job_of
from hanse.model.reasons import Reason
from hanse.model.views import Approval
from hanse.simulator.scenario import Scenario, Stream

_TICKS = 1_000_000  # in a second. Whole numbers keep simultaneous events simultaneous
_EPOCH = 1024.0  # the core is never given a time of zero, which no real clock shows


@dataclass(slots=True)
class Stint:
    """One replica's time in its seat."""

    party: Party
    start: float
    end: float = 0
    cut_short: bool = False


@dataclass(slots=True)
class Story:
    """What happened to one job."""

    stream: Stream
    submitted: float
    stints: list[Stint] = field(default_factory=list)
    preempted: list[float] = field(default_factory=list)
    finished: float | None = None
    stuck: Reason | None = None  # why it still waited when nothing was left to happen


@dataclass(slots=True)
class _Replica:
    node: str
    attempt: str
    serial: int
    stint: Stint
    starts: int
    ends: int


def simulate(scenario: Scenario) -> list[Story]:
    """Runs until nothing more can happen."""
    return _Simulation(scenario).run()


class _Simulation:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._machine = Machine()
        self._tick = 0
        # What is due: a stream's next job, a report that needs no thought, or the end of a replica.
        self._agenda: list[tuple[int, int, tuple[Stream, int] | Reported | _Replica]] = []
        self._sequence = count()
        self._stories: dict[str, Story] = {}
        self._replicas: dict[tuple[str, int], _Replica] = {}

    def run(self) -> list[Story]:
        scenario, machine, agenda = self._scenario, self._machine, self._agenda
        for flavor in scenario.flavors.values():
            machine.apply(Redefined(flavor), _EPOCH)
        for queue in scenario.queues.values():
            machine.world.scheduler.check_definition(queue)
            machine.apply(Redefined(queue), _EPOCH)
        for alias in scenario.aliases.values():
            machine.apply(Redefined(alias), _EPOCH)
        for node in scenario.nodes:
            machine.apply(Linked(node), _EPOCH)
        for stream in scenario.streams:
            self._expect(stream, 0)
        while (tick := self._next_tick()) is not None:
            self._tick = tick
            while agenda and agenda[0][0] == tick:
                match due := heapq.heappop(agenda)[2]:
                    case Reported():
                        machine.apply(due, _time(tick))
                    case _Replica():
                        self._end(due)
                    case (stream, number):
                        self._submit(stream, number)
            self._follow(machine.settle(_time(tick)))
        for job in machine.world.jobs.values():
            self._stories[job.id].stuck = wait_of(machine.world, job)
        return list(self._stories.values())

    def _next_tick(self) -> int | None:
        ticks = [self._agenda[0][0]] if self._agenda else []
        if (wake := self._machine.next_wake()) is not None:
            ticks.append(max(self._tick + 1, ceil((wake - _EPOCH) * _TICKS)))
        return min(ticks, default=None)

    def _plan(self, tick: int, what: tuple[Stream, int] | Reported | _Replica) -> None:
        heapq.heappush(self._agenda, (tick, next(self._sequence), what))

    def _expect(self, stream: Stream, number: int) -> None:
        if number < stream.count:
            self._plan(_ticks(stream.start + number * stream.every), (stream, number))

    def _submit(self, stream: Stream, number: int) -> None:
        serial = len(self._stories) + 1
        spec = replace(stream.spec, name=f"{stream.spec.name}-{serial}")
        self._stories[str(serial)] = Story(stream, self._tick / _TICKS)
        approvals = dict.fromkeys(spec.domains, Approval.APPROVED)
        self._machine.apply(Submitted(str(serial), serial, spec, approvals), _time(self._tick))
        self._expect(stream, number + 1)

    def _follow(self, effects: Effects) -> None:
        now = self._tick / _TICKS
        for job in effects.jobs.values():
            story = self._stories[job.id]
            story.preempted += [now] * (job.state.run.preemptions - len(story.preempted))
            if job.finished:
                story.finished = now
        for node, order in effects.orders:
            self._obey(node, order)

    def _obey(self, node: str, order: Order) -> None:
        if isinstance(order, Prepare):
            self._plan(self._tick, Reported(node, Prepared(order.work.attempt, ())))
        elif isinstance(order, Launch):
            work, story = order.work, self._stories[job_of(order.work.attempt)]
            starts = self._tick + _ticks(self._scenario.start_time)
            ends = starts + _ticks(story.stream.duration)
            for start in order.replicas:
                story.stints.append(stint := Stint(work.task.parties[start.party], self._tick / _TICKS))
                replica = _Replica(node, work.attempt, start.serial, stint, starts, ends)
                self._replicas[work.attempt, start.serial] = replica
                self._plan(starts, Reported(node, Started(work.attempt, start.serial, _time(starts))))
                self._plan(ends, replica)
        elif isinstance(order, Stop):
            gone = self._tick + _ticks(self._scenario.stop_time)
            for serial in order.serials:
                if (running := self._replicas.get((order.attempt, serial))) and not running.stint.cut_short:
                    running.ends, running.stint.cut_short = min(gone, running.ends), True
                    self._plan(running.ends, running)

    def _end(self, replica: _Replica) -> None:
        if self._replicas.pop((replica.attempt, replica.serial), None) is None:
            return  # it was stopped earlier
        now, stopped = _time(self._tick), replica.stint.cut_short
        replica.stint.end = self._tick / _TICKS
        started = _time(replica.starts) if replica.starts <= self._tick else None
        report = Exited(replica.attempt, replica.serial, now, started, None if stopped else 0, stopped=stopped)
        self._machine.apply(Reported(replica.node, report), now)


def _ticks(seconds: float) -> int:
    return round(seconds * _TICKS)


def _time(tick: int) -> float:
    return _EPOCH + tick / _TICKS
