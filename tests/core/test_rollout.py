"""Rolling updates in the pure core, against model agents."""

import itertools
import random

import pytest

from hanse.core import rollout, service_views
from hanse.core.events import Commanded, Linked, Redefined, Reported, Submitted
from hanse.core.machine import Machine
from hanse.core.world import tasks_of
from hanse.model import orders
from hanse.model.apps import Port, Program, Scope
from hanse.model.calls import Verb
from hanse.model.checks import check_job
from hanse.model.jobs import Action, JobSpec, Party, Rollout, Rule, Task, Trigger
from hanse.model.nodes import Node
from hanse.model.queues import Queue
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval
from hanse.store.hub import decode_state, encode

DOMAINS = ("alice", "bob")


class Bench:
    """Each order is carried out after a random delay, and the hub restarts at times. `broken` never get ready."""

    def __init__(self, seed=0, cpu=100):
        self.machine, self.now, self.rng = Machine(), 1000.0, random.Random(seed)
        self.jobs, self.pending, self.broken = [], [], set()
        self.link([Node(domain, "n", {"cpu": cpu * 1000}) for domain in DOMAINS])

    def apply(self, event):
        self.machine.apply(event, self.now)

    def deploy(self, groups, *terms, approved=True, name="s", **named):
        program, rules = Program(ports=(Port("api", Scope.CLUSTER),)), (Rule(Trigger.FAILED, Action.RESTART_REPLICA),)
        parties = tuple(Party(d, program=program, resources={"cpu": 1000}, serves_as="s") for d in DOMAINS)
        tasks = tuple(Task(f"group-{n}", parties, rules=rules, retries=10**6) for n in range(groups))
        spec = JobSpec(f"s-{len(self.jobs)}", "alice", tasks, service=Rollout(name, groups, *terms, **named))
        check_job(spec)
        approvals = {"alice": Approval.APPROVED, "bob": Approval.APPROVED if approved else Approval.PENDING}
        self.apply(Submitted(id := f"a{len(self.jobs)}", len(self.jobs) + 1, spec, approvals))
        self.jobs.append(self.machine.world.jobs[id])
        return self.jobs[-1]

    def run(self, check=lambda: None):
        while True:
            for node, order in self.machine.settle(self.now).orders:
                self.pending.append((node, order))
            self.machine.check()
            check()
            if self.pending and self.rng.random() < 0.1:
                self.restart()
            elif self.pending:
                self.now += 0.1
                self.obey(*self.pending.pop(self.rng.randrange(len(self.pending))))
            elif wake := self.machine.next_wake():
                self.now = wake
            else:
                return

    def restart(self):
        nodes, self.machine = list(self.machine.world.nodes.values()), Machine()
        for job in self.jobs:
            job.state = decode_state(encode(job.state))
        self.machine.restore(nodes, [job for job in self.jobs if not job.finished], self.now)
        self.link([state.node for state in nodes])

    def link(self, nodes):
        for node in nodes:
            self.apply(Redefined(Queue(node.domain, "default")))
            self.apply(Linked(node))

    def obey(self, node, order):
        match order:
            case orders.Prepare():
                self.apply(Reported(node, orders.Prepared(order.work.attempt, ())))
            case orders.Launch():
                for start in order.replicas:
                    attempt = order.work.attempt
                    self.apply(Reported(node, orders.Started(attempt, start.serial, self.now, ready=False)))
                    if order.work.job not in self.broken:
                        self.pending.append((node, orders.Probed(attempt, start.serial, self.now, True)))
            case orders.Probed():
                self.apply(Reported(node, order))
            case orders.Stop():
                for serial in order.serials:
                    self.apply(Reported(node, orders.Exited(order.attempt, serial, self.now, None, 143, stopped=True)))

    def groups(self, test):
        return [task for job in self.jobs for task in tasks_of(job) if test(task)]

    @property
    def served(self):
        """The job of each group that the ingress leads to."""
        frontends = service_views.frontends([job for job in self.jobs if not job.finished], "bob")
        return sorted(backend.attempt.split("-")[0] for backend in frontends["s-api"].backends)

    @property
    def view(self):
        return service_views.detail(self.machine.world, self.jobs, "alice").view


@pytest.mark.parametrize(("groups", "surge", "unavailable"), [(1, 1, 0), (4, 1, 0), (4, 0, 1), (5, 2, 2), (3, 3, 0)])
def test_an_update_keeps_within_its_surge_and_its_unavailable(groups, surge, unavailable):
    def check():
        assert len(bench.groups(lambda task: task.state.on_duty)) <= groups + surge
        assert len(bench.groups(lambda task: task.state.on_duty and rollout.is_ready(task))) >= groups - unavailable

    for seed in range(3):
        bench = Bench(seed)
        old = bench.deploy(groups)
        bench.run()
        new = bench.deploy(groups, surge, unavailable)
        bench.run(check)
        assert bench.served == [new.id] * groups
        assert old.state.run.outcome.reason.code is Code.REPLACED
        assert (bench.view.state, bench.view.reason, bench.view.revision) == ("Available", None, "s-1")


def test_recreating_never_runs_two_revisions_and_needs_no_spare_room():
    def check():
        assert len({task.job.id for task in bench.groups(lambda task: task.state.placed)}) <= 1

    bench = Bench(cpu=2)
    bench.deploy(2)
    bench.run()
    bench.deploy(2)
    bench.run()
    assert (bench.served, bench.view.reason.code) == (["a0"] * 2, Code.INSUFFICIENT_RESOURCES)
    bench.deploy(2, recreate=True)
    bench.run(check)
    assert bench.served == ["a2"] * 2


def test_a_revision_that_is_not_approved_or_never_ready_is_given_up_for_the_old_one():
    bench = Bench()
    bench.deploy(4)
    bench.run()
    unapproved = bench.deploy(4, 0, 2, approved=False)
    bench.run()
    assert (bench.served, bench.view.reason.code) == (["a0"] * 4, Code.NOT_APPROVED)
    bench.broken.add("s-2")
    broken = bench.deploy(4, 0, 2)
    bench.run()
    assert unapproved.finished
    assert (bench.served, bench.view.state, bench.view.reason.code) == (["a0"] * 2, "PartialAvailable", Code.NOT_READY)
    bench.apply(Commanded(broken, Verb.CANCEL, "alice"))
    bench.run()
    assert bench.served == ["a0"] * 4
    assert bench.view.reason.message.startswith("s-0 goes on serving, as s-2 has ended")


def test_the_back_off_doubles_and_starts_afresh_after_a_steady_run():
    bench, pauses = Bench(), []
    job = bench.deploy(1)
    bench.run()
    for lifetime, status in zip((1, 1, 1, 700), itertools.cycle((1, 0))):
        bench.now += lifetime
        task = tasks_of(job)[0]
        exit = orders.Exited(
            task.attempt_id, task.replicas(0)[0].serial, bench.now, None, status, Reason(Code.SIGNAL, "x")
        )
        bench.apply(Reported("alice/n", exit))
        pauses.append(round(task.replicas(0)[0].not_before - bench.now))
        assert bench.view.reason.code is Code.BACK_OFF
        bench.run()
    assert pauses == [1, 2, 4, 1]
    assert bench.view.parties[0].restarts == 4


def test_a_service_that_is_not_approved_takes_no_host_name_away():
    bench = Bench()
    bench.deploy(1)
    bench.deploy(1, approved=False, name="rival")
    bench.run()
    new = bench.deploy(1, 1, 0)
    bench.run()
    assert bench.served == [new.id]
