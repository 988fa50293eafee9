"""An agent as model/orders.py describes it, with a disk that survives every crash. It knows what really ran."""

from dataclasses import dataclass, field

from hanse.model import orders
from hanse.model.reasons import Code, Reason


@dataclass
class Process:
    work: orders.Work
    start: orders.Start
    node: str
    started_at: float
    ends_at: float
    status: int
    stopped: bool = False

    @property
    def place(self):
        return (self.work.job_id, self.work.task.name, self.start.party, self.start.index)

    @property
    def words(self):
        return f"status {self.status} of {self.work.attempt}.{self.start.serial}"

    def started(self):
        return orders.Started(self.work.attempt, self.start.serial, self.started_at)

    def exited(self):
        failed = self.status and not self.stopped
        reason = Reason(Code.EXIT_STATUS, self.words, self.node.split("/")[0]) if failed else None
        serial = self.start.serial
        return orders.Exited(
            self.work.attempt, serial, self.ends_at, self.started_at, self.status, reason, self.stopped
        )


@dataclass
class Held:
    processes: dict = field(default_factory=dict)
    said: list = field(default_factory=list)
    barred: set = field(default_factory=set)
    refused: bool = False


class Agent:
    STATUSES = (0,) * 6 + (1, 137)

    def __init__(self, node, rng, witness):
        self.node = node
        self.linked = False
        self.inbox, self.outbox = [], []
        self.held = {}
        self.running = []
        self.flaky = True
        self._released = set()
        self._rng = rng
        self._witness = witness

    def unlink(self):
        self.linked, self.inbox, self.outbox = False, [], []

    def link(self):
        self.linked = True
        self.outbox = [report for held in self.held.values() for report in held.said]

    def lose_its_disk(self, now):
        self.unlink()
        self._witness.given_up(self.node.id, self.held)
        for process in self.running:
            process.ends_at, process.stopped = now, True
        self.held, self.running = {}, []

    def _say(self, attempt, report):
        if held := self.held.get(attempt):
            held.said.append(report)
            if self.linked:
                self.outbox.append(report)

    def pass_time(self, now):
        for process in [process for process in self.running if process.ends_at <= now]:
            self.running.remove(process)
            self._say(process.work.attempt, process.exited())

    def break_tunnel(self, now):
        if joint := [process for process in self.running if len(process.work.task.domains) > 1]:
            attempt = self._rng.choice(joint).work.attempt
            self._say(attempt, orders.LinkBroken(attempt, now, Reason(Code.LINK_BROKEN, "cut", self.node.domain)))
        return bool(joint)

    def obey(self, order, now):
        if isinstance(order, orders.Forget):
            return
        attempt = order.work.attempt if isinstance(order, orders.Prepare | orders.Launch) else order.attempt
        if attempt in self._released:
            return
        held = self.held.setdefault(attempt, Held())
        match order:
            case orders.Prepare() | orders.Launch() | orders.Publish() if held.refused:
                pass
            case orders.Prepare() | orders.Publish() if self.flaky and not held.said and self._rng.random() < 0.03:
                held.refused = True
                self._say(attempt, orders.Refused(attempt, Reason(Code.START_FAILED, "refused", self.node.domain)))
            case orders.Prepare():
                self._witness.prepared.add((attempt, self.node.id))
                self._say(attempt, orders.Prepared(attempt, ()))
            case orders.Publish():
                self._witness.published(attempt)
                self._say(attempt, orders.Published(attempt))
            case orders.Launch():
                for start in order.replicas:
                    self._launch(held, order.work, start, now)
            case orders.Stop():
                for serial in order.serials:
                    self._stop(held, attempt, serial, now + self._rng.choice((0, 0.1, order.grace)))
            case orders.Release():
                for serial in held.processes:
                    self._stop(held, attempt, serial, now)
                del self.held[attempt]
                self._released.add(attempt)
        self.pass_time(now)

    def _launch(self, held, work, start, now):
        self._witness.ordered(work, start, self.node.id)
        if start.serial in held.processes or start.serial in held.barred:
            return
        status = self._rng.choice(self.STATUSES) if self.flaky else 0
        process = Process(work, start, self.node.id, now, now + self._rng.choice((0.01, 1, 4, 12)), status)
        self._witness.started(process, now)
        held.processes[start.serial] = process
        self.running.append(process)
        self._say(work.attempt, process.started())

    def _stop(self, held, attempt, serial, at):
        if (process := held.processes.get(serial)) is None:
            if serial not in held.barred:
                held.barred.add(serial)
                self._say(attempt, orders.Exited(attempt, serial, at, None, None, stopped=True))
        elif process in self.running and at < process.ends_at:
            # Some programs exit with 0 on SIGTERM, which must not pass for success.
            process.ends_at, process.stopped, process.status = at, True, self._rng.choice((0, 143))
