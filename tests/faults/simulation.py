"""The real core and store under seeded random jobs, commands, crashes, and lost, late and repeated messages."""

import argparse
import contextlib
import random
from collections import Counter

from hanse.core import events
from hanse.core.world import tasks_of
from hanse.hub.ledger import Ledger, Timing
from hanse.model.calls import Verb, Verdict
from hanse.model.errors import HanseError
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval
from hanse.store import schema
from hanse.store.hub import HubStore
from tests.faults import workload
from tests.faults.agents import Agent
from tests.faults.witness import Witness

TIMING = Timing(lost_after=10, keep_finished=200, keep_deleted=50)


class Simulation:
    def __init__(self, seed, store):
        with store.transaction() as connection:
            for table in schema.hub.sorted_tables:
                connection.execute(table.delete())
        self.rng = random.Random(seed)
        self.now = 1000.0
        self.store = store
        self.ledger = Ledger(store, TIMING, self.now)
        self.witness = Witness()
        self.agents = {node.id: Agent(node, self.rng, self.witness) for node in workload.nodes()}
        self.names = []
        self.old_orders, self.old_reports = [], []
        self.watched = seed % 10 == 0  # it doubles the time of a step
        self.pooled = self.rng.random() < 0.5
        self.ledger.ensure_default_queues(workload.DOMAINS, self.now)
        for domain in workload.DOMAINS:
            for name in workload.QUEUES[1:]:
                self.ledger.define(workload.queue(self.rng, domain, name, self.pooled), self.now)
        self.link_all()
        self.commit()

    def run(self, steps):
        weights = {
            self.exchange: 30,
            self.wait: 16,
            self.submit: 12,
            self.deliver_one: 10,
            self.command: 8,
            self.approve: 6,
            self.link_all: 5,
            self.repeat_old: 5,
            self.cut_link: 2,
            self.edit_quota: 2,
            self.drain: 1,
            self.break_tunnel: 3,
            self.silence: 1,
            self.wipe: 0.5,
        }
        for _ in range(steps):
            for action in self.rng.choices(list(weights), list(weights.values()), k=self.rng.choice((1, 1, 3))):
                action()
            fate = self.rng.random()
            if fate < 0.02:
                self.restart()  # before the commit
            elif fate < 0.04:
                self.commit(act=False)
                self.restart()
            else:
                self.commit()
            self.witness.every_wait_has_a_reason(self.ledger, self.now)
        self.calm_down()

    def commit(self, act=True):
        live = [task.attempt_id for job in self.ledger.world.jobs.values() for task in tasks_of(job)]
        effects = self.ledger.commit(self.now)
        for node, state in effects.nodes.items():
            if state.lost:
                self.witness.given_up(node, live)
        self.witness.committed(self.ledger, effects, self.now)
        if self.watched:
            self.witness.watch(self.ledger, self.now)
        for node, order in effects.orders if act else ():
            if self.agents[node].linked:
                self.agents[node].inbox.append(order)

    def restart(self):
        for agent in self.agents.values():
            agent.unlink()
        self.pass_time(self.rng.choice((0, 1, 20)))
        self.ledger = Ledger(self.store, TIMING, self.now)
        self.witness.nothing_is_lost(self.ledger)

    def apply(self, event):
        self.ledger.apply(event, self.now)

    # People

    def submit(self):
        reuse = self.names and self.rng.random() < 0.1
        spec = workload.job(self.rng, self.rng.choice(self.names) if reuse else f"job-{len(self.names)}")
        others = (Approval.APPROVED,) * 4 + (Approval.PENDING, Approval.UNDELIVERED)
        approvals = {d: Approval.APPROVED if d == spec.initiator else self.rng.choice(others) for d in spec.domains}
        with contextlib.suppress(HanseError):
            self.ledger.submit(f"{self.rng.getrandbits(48):x}", spec, approvals, "", self.now)
            self.names.append(spec.name)

    def command(self):
        if self.names:
            by = self.rng.choice((None, *workload.DOMAINS))
            verb = self.rng.choice([*Verb, Verb.RESTART, Verb.RESUME])
            with contextlib.suppress(HanseError):
                self.apply(events.Commanded(self.ledger.find(self.rng.choice(self.names[-8:]), by), verb, by))

    def approve(self, refusals=0.05):
        for job in list(self.ledger.world.jobs.values()):
            for domain, approval in list(job.state.run.approvals.items()):
                if approval is Approval.UNDELIVERED:
                    refusal = Reason(Code.NOT_ALLOWED, "no", domain) if self.rng.random() < refusals else None
                    verdict = Verdict(self.rng.random() < 0.7, refusal=refusal)
                    self.apply(events.Reviewed(job.id, job.state.run.number, domain, verdict))
                elif approval is Approval.PENDING and not job.finished and not job.state.run.halt:
                    self.apply(events.Commanded(job, Verb.APPROVE, domain))

    def edit_quota(self):
        domain, name = self.rng.choice(workload.DOMAINS), self.rng.choice(workload.QUEUES[1:])
        self.ledger.define(workload.queue(self.rng, domain, name, self.pooled), self.now)

    def drain(self):
        self.apply(events.Drained(self.any_agent().node.id, self.rng.random() < 0.5, self.rng.random() < 0.7))

    # The network and the clock

    def any_agent(self):
        return self.rng.choice(list(self.agents.values()))

    def link_all(self):
        for node, agent in self.agents.items():
            if not agent.linked:
                agent.link()
                self.apply(events.Linked(agent.node))
                self.apply(events.Listed(node, tuple(agent.held)))

    def cut_link(self):
        agent = self.any_agent()
        agent.unlink()
        self.apply(events.Unlinked(agent.node.id))

    def silence(self):
        self.cut_link()
        self.pass_time(TIMING.lost_after + 1)

    def wipe(self):
        agent = self.any_agent()
        agent.lose_its_disk(self.now)
        self.old_orders, self.old_reports = [], []  # their links are gone, and so is what would tell them from new ones
        self.apply(events.Unlinked(agent.node.id))

    def break_tunnel(self):
        any(agent.break_tunnel(self.now) for agent in self.rng.sample(list(self.agents.values()), len(self.agents)))

    def exchange(self):
        for agent in self.agents.values():
            while agent.inbox:
                self.hear(agent, agent.inbox.pop(0))
            while agent.outbox:
                self.report(agent, agent.outbox.pop(0))

    def deliver_one(self):
        """Out of order, so that others are late."""
        agent = self.any_agent()
        for box, deliver in ((agent.inbox, self.hear), (agent.outbox, self.report)):
            if box:
                deliver(agent, box.pop(self.rng.randrange(len(box))))

    def repeat_old(self):
        for old, deliver in ((self.old_orders, self.hear), (self.old_reports, self.report)):
            if old and (message := self.rng.choice(old[-30:]))[0].linked:
                deliver(*message)

    def hear(self, agent, order):
        self.old_orders.append((agent, order))
        agent.obey(order, self.now)

    def report(self, agent, report):
        self.old_reports.append((agent, report))
        self.apply(events.Reported(agent.node.id, report))

    def wait(self):
        self.pass_time(self.rng.choice((0.01, 0.5, 1, 3)))

    def pass_time(self, seconds):
        self.now += seconds
        for agent in self.agents.values():
            agent.pass_time(self.now)

    def calm_down(self):
        """Once faults stop, all work ends, with the hub woken only when it asks to be."""
        for node, agent in self.agents.items():
            agent.flaky = False
            self.apply(events.Drained(node, drained=False, evict=False))
        for domain in workload.DOMAINS:
            for name in workload.QUEUES[1:]:
                self.ledger.define(workload.roomy_queue(domain, name, self.pooled), self.now)
        self.link_all()
        for _ in range(3000):
            self.approve(refusals=0)
            for job in list(self.ledger.world.jobs.values()):
                if job.state.run.hold and not job.state.run.halt and not job.finished:
                    self.apply(events.Commanded(job, Verb.RESUME, None))
            self.exchange()
            self.commit()
            jobs, agents = self.ledger.world.jobs.values(), self.agents.values()
            if any(agent.inbox or agent.outbox for agent in agents) or any(map(_needs_a_person, jobs)):
                continue
            if not jobs:
                break
            wake = min([self.ledger.machine.next_wake() or 1e18, *(p.ends_at for a in agents for p in a.running)])
            assert wake < 1e18, f"stuck: {[(job.spec, job.state) for job in jobs]}"
            self.now = max(self.now, wake)
            self.pass_time(0)
        assert not self.ledger.world.jobs, "the work never ends"
        assert not any(agent.running or agent.held for agent in self.agents.values()), "an agent was left holding on"
        assert not any(any(queue.used.values()) for queue in self.ledger.world.scheduler.queue_views(None))
        self.restart()


def _needs_a_person(job):
    run = job.state.run
    return not run.halt and (run.hold or set(run.approvals.values()) != {Approval.APPROVED})


def simulate(seeds, steps):
    """Returns how often each reason was seen."""
    store, seen = HubStore(None), Counter()
    for seed in seeds:
        try:
            simulation = Simulation(seed, store)
            simulation.run(steps)
        except Exception as error:
            error.add_note(
                f"seed {seed}: python -m tests.faults.simulation --seed {seed} --steps {steps} --each {steps}"
            )
            raise
        seen += simulation.witness.seen
    store.close()
    return seen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--steps", type=int, default=100_000, help="in all")
    parser.add_argument("--each", type=int, default=200, help="steps for each seed")
    options = parser.parse_args()
    count = -(-options.steps // options.each)
    reasons = simulate(range(options.seed, options.seed + count), options.each)
    print(f"{count * options.each} steps over {count} seeds held. Reasons seen: {', '.join(sorted(reasons))}")
