"""Three real hubs that peer, under seeded random jobs, commands, crashes, partitions and lost answers."""

import argparse
import contextlib
import itertools
import random
from collections import Counter

from hanse.core import events
from hanse.core.peering import allotting
from hanse.core.views import job_view
from hanse.core.why import explain
from hanse.core.world import tasks_of
from hanse.hub.ledger import Ledger, Timing
from hanse.hub.peering import inbox, outbox
from hanse.hub.peering.directory import Peer
from hanse.model.apps import AppRef
from hanse.model.calls import Verb, Verdict
from hanse.model.checks import check_job
from hanse.model.errors import HanseError
from hanse.model.jobs import Action, JobSpec, Output, Party, Rule, Task, Trigger
from hanse.model.nodes import Node
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval, Phase
from hanse.store import schema
from hanse.store.hub import HubStore
from tests.faults import workload
from tests.faults.agents import Agent
from tests.faults.witness import Witness, encode

TIMING = Timing(lost_after=10, keep_finished=10_000, keep_deleted=50)
HUBS = {"alice": ("alice",), "bob": ("bob", "dan"), "carol": ("carol",)}
NODES = {"alice": ("a1", "a2"), "bob": ("b1",), "carol": ("c1",), "dan": ("d1",)}
HOME = {domain: hub for hub, domains in HUBS.items() for domain in domains}
CAPACITY = 4000


def job(rng, name, initiator):
    """A private job's name begins with "secret"."""
    tasks = []
    for number in range(rng.choice((1, 1, 1, 2))):
        domains = [initiator] if name.startswith("secret") else rng.sample(sorted(HOME), rng.choice((1, 2, 2, 2, 3)))
        rules = rng.choice(((),) * 4 + ((Rule(Trigger.FAILED, Action.RESTART_REPLICA),),))
        parties = [
            Party(
                domain,
                app=AppRef("app"),
                resources={"cpu": rng.choice((1000, 2000) if replicas == 2 else (1000, 3000, 4000))},
                replicas=replicas,
                queue=rng.choice(workload.QUEUES),
                rules=rules,
            )
            for domain in domains
            for replicas in [rng.choice((1, 1, 1, 2))]
        ]
        task = Task(
            f"t{number}",
            tuple(parties),
            after=tuple(task.name for task in tasks if rng.random() < 0.5),
            outputs=tuple(Output(domain, "out", "out.csv") for domain in domains if rng.random() < 0.6),
            retries=rng.choice((0, 0, 2)),
            deadline=rng.choice((None,) * 5 + (8,)),
            start_timeout=rng.choice((None,) * 7 + (25,)),
            grace=2,
        )
        tasks.append(task)
    ttl = rng.choice((None, None, None, 0, 20))
    spec = JobSpec(name, initiator, tuple(tasks), priority=rng.choice((0, 0, 5)), fail_fast=rng.random() < 0.5, ttl=ttl)
    check_job(spec)
    return spec


class Truth(Witness):
    """One for all hubs. The base class judges what each job's leader says of it."""

    def __init__(self):
        super().__init__()
        self.consents = set()  # (job id, run, domain), given by that domain's own people or site
        self.results = set()  # attempts that have published something

    def started(self, process, now):
        work, domain = process.work, process.node.partition("/")[0]
        assert (work.job_id, work.run, domain) in self.consents, "it ran without its own domain's consent"
        super().started(process, now)

    def published(self, attempt):
        processes = [p for p in self.processes[attempt.split("-")[0]] if p.work.attempt == attempt]
        task = processes[0].work.task
        every = [p for p in self.processes[attempt.split("-")[0]] if p.work.task.name == task.name]
        done = {p.place for p in every if p.status == 0 and not p.stopped}
        assert len(done) == sum(party.replicas for party in task.parties), "published though a party had not succeeded"
        self.results.add(attempt)

    def _note(self, job):
        super()._note(job)
        if any(entry.reason and entry.reason.code is Code.START_ABORTED for entry in job.state.timeline):
            self._interrupted.add(job.id)

    def of_leader(self, ledger, job, now):
        self._note(job)
        self._check_job(ledger, job, now)

    def _check_first_cause(self, job, reason):
        if not job.state.span:  # across a partition, the earliest failure may be heard of after the end
            super()._check_first_cause(job, reason)

    def _check_success(self, task):
        every = [p for p in self.processes[task.job.id] if p.work.task.name == task.spec.name]
        done = {p.place for p in every if p.status == 0 and not p.stopped}
        assert len(done) == sum(party.replicas for party in task.spec.parties), "reported as succeeded, but it had not"
        assert not task.spec.outputs or task.attempt_id in self.results, "it succeeded without its results"

    def abandoned(self, node, attempt):
        return (attempt, node) in self._given_up


class Hub:
    def __init__(self, name, store, world):
        with store.transaction() as connection:
            for table in schema.hub.sorted_tables:
                connection.execute(table.delete())
        self.name, self.domains, self.store, self.world = name, HUBS[name], store, world
        directory = Ledger(store, TIMING, world.now).peers
        directory.take_name(self.domains)
        for other in sorted(HUBS.keys() - {name}):
            directory.put(Peer(other, "", 0, dict.fromkeys(HUBS[other], "")))
        self.ledger = Ledger(store, TIMING, world.now)
        nodes = (Node(domain, node, {"cpu": CAPACITY}) for domain in self.domains for node in NODES[domain])
        self.agents = {node.id: Agent(node, world.rng, world.truth) for node in nodes}
        self.durable = {}
        self.ledger.ensure_default_queues(self.domains, world.now)
        for domain, queue in itertools.product(self.domains, workload.QUEUES[1:]):
            self.ledger.define(workload.queue(world.rng, domain, queue, pooled=False), world.now)

    def apply(self, event):
        self.ledger.apply(event, self.world.now)

    def commit(self, act=True):
        ledger, truth, now = self.ledger, self.world.truth, self.world.now
        live = [task.attempt_id for job in ledger.world.jobs.values() for task in tasks_of(job)]
        effects = ledger.commit(now)
        for node, state in effects.nodes.items():
            if state.lost:
                truth.given_up(node, [*live, *self.agents[node].held])
        for job in effects.jobs.values():
            self.durable[job.id] = (job.state.run.number, job.finished, job.state.deleted_at)
            assert set(job.spec.domains) & set(self.domains), "a hub has a job that it has no part in"
            if not job.is_copy:
                truth.of_leader(ledger, job, now)
                self._note_given_up(job)
        ledger.machine.check()
        for node, order in effects.orders if act else ():
            if node in self.agents and self.agents[node].linked:
                self.agents[node].inbox.append(order)

    def _note_given_up(self, job):
        for task in tasks_of(job):
            for replica in task.attempt.replicas.values() if task.state.attempt else ():
                reason = replica.exit and replica.exit.reason
                if reason and reason.code in (Code.PEER_UNREACHABLE, Code.PEER_REMOVED, Code.NOT_ALLOWED):
                    self.world.truth.given_up(replica.seat.node, [task.attempt_id])

    def restart(self):
        for agent in self.agents.values():
            agent.unlink()
        for other in sorted(HUBS.keys() - {self.name}):
            self.world.cut(self.name, other)
        self.world.pass_time(self.world.rng.choice((0, 1, 1, 20)))
        self.ledger = Ledger(self.store, TIMING, self.world.now)
        for id, known in self.durable.items():
            job = self.ledger.job(id)
            assert known[2] or (job.state.run.number, job.finished, job.state.deleted_at) == known, "a job was lost"

    def link_agents(self):
        for node, agent in self.agents.items():
            if not agent.linked:
                agent.link()
                self.apply(events.Linked(agent.node))
                self.apply(events.Listed(node, tuple(agent.held)))

    def hear_agents(self):
        for node, agent in self.agents.items():
            while agent.inbox:
                agent.obey(agent.inbox.pop(0), self.world.now)
            while agent.outbox:
                self.apply(events.Reported(node, agent.outbox.pop(0)))

    def approve(self, refusals):
        rng = self.world.rng
        for job in list(self.ledger.world.jobs.values()):
            run = job.state.run
            for domain in (domain for domain in self.domains if domain in run.approvals):
                if run.approvals[domain] is Approval.UNDELIVERED:
                    refusal = Reason(Code.NOT_ALLOWED, "no", domain) if rng.random() < refusals else None
                    verdict = Verdict(rng.random() < 0.7, refusal=refusal)
                    self.apply(events.Reviewed(job.id, run.number, domain, verdict))
                    if verdict.approved and not refusal:
                        self.world.truth.consents.add((job.id, run.number, domain))
                elif run.approvals[domain] is Approval.PENDING and not job.finished and not run.halt:
                    self.command(job, Verb.APPROVE, domain)

    def command(self, job, verb, by):
        run = job.state.run.number + (verb is Verb.RESTART)
        with contextlib.suppress(HanseError):
            self.apply(events.Commanded(job, verb, by))
            if verb in (Verb.APPROVE, Verb.RESTART):
                self.world.truth.consents.update((job.id, run, d) for d in self.domains if by in (None, d))

    def check(self):
        ledger, now = self.ledger, self.world.now
        for job in ledger.world.jobs.values():
            view = job_view(ledger.world, job, None, now)
            assert (view.reason is None) == (view.phase is Phase.RUNNING), view
            assert explain(ledger.world, job, None, now).headline
            self.world.truth.seen.update([view.reason.code] if view.reason else [])
            if job.is_copy and (since := ledger.world.peers[job.state.span.leader]) is not None:
                for allotment in job.state.span.allotments.values():
                    idle = len(allotting.held(allotment)) > len(allotment.running)
                    leases = allotting.RUNNING_LEASES if allotment.running else 1
                    assert not idle or now < since + leases * TIMING.lost_after, "a reservation outlived its lease"
        for node, agent in self.agents.items():
            # An agent that has not heard that an attempt is over may still run it, as under one hub.
            heard = agent.linked and not agent.inbox and not agent.outbox
            running = [p for p in agent.running if not self.world.truth.abandoned(node, p.work.attempt)]
            cpu = sum(p.work.task.parties[p.start.party].resources["cpu"] for p in running)
            used = ledger.world.scheduler.node_used(node).get("cpu", 0)
            assert used <= CAPACITY
            assert not heard or cpu <= used, "a replica runs in room that its own hub has not reserved"


class Peering:
    def __init__(self, seed, stores):
        self.rng, self.now, self.truth = random.Random(seed), 1000.0, Truth()
        self.hubs = {name: Hub(name, store, self) for name, store in zip(HUBS, stores, strict=True)}
        self.flights = {}  # (from, to) -> what is on its way, for each direction of each open link
        self.barred = {}  # pair of hubs -> until when
        self.names = []
        self.heal()
        for hub in self.hubs.values():
            hub.commit()

    def run(self, steps):
        weights = {
            self.carry_on: 40,
            self.pass_one_letter: 15,
            self.wait: 14,
            self.submit: 10,
            self.command: 5,
            self.approve: 10,
            self.heal: 7,
            self.partition: 3,
            self.cut_agent: 1.5,
            self.edit_quota: 1,
            self.drain: 0.5,
            self.wipe: 0.3,
            self.remove_peer: 0.05,
        }
        for _ in range(steps):
            self.rng.choices(list(weights), list(weights.values()))[0]()
            for hub in self.hubs.values():
                fate = self.rng.random()
                if fate < 0.005:
                    hub.restart()  # before the commit
                elif fate < 0.01:
                    hub.commit(act=False)
                    hub.restart()
            for hub in self.hubs.values():
                hub.commit()
                hub.check()
        self.calm_down()

    def any_hub(self):
        return self.rng.choice(list(self.hubs.values()))

    # People

    def submit(self):
        hub, private = self.any_hub(), self.rng.random() < 0.25
        shared = [name for name in self.names if not name.startswith("secret")]
        name = f"{'secret' if private else 'job'}-{len(self.names)}"
        name = self.rng.choice(shared) if shared and not private and self.rng.random() < 0.1 else name
        spec, id = job(self.rng, name, self.rng.choice(hub.domains)), f"{self.rng.getrandbits(48):x}"
        if all(domain in hub.domains or domain in hub.ledger.peers.domains for domain in spec.domains):
            approvals = {d: Approval.APPROVED if d == spec.initiator else Approval.UNDELIVERED for d in spec.domains}
            with contextlib.suppress(HanseError):
                hub.ledger.submit(id, spec, approvals, "", self.now)
                self.truth.consents.add((id, 1, spec.initiator))
                self.names.append(name)

    def command(self):
        hub = self.any_hub()
        by, verb = self.rng.choice((None, *hub.domains)), self.rng.choice([*Verb, Verb.RESTART, Verb.RESUME])
        with contextlib.suppress(HanseError, IndexError):
            hub.command(hub.ledger.find(self.rng.choice(self.names[-6:]), by), verb, by)

    def approve(self):
        for hub in self.hubs.values():
            hub.approve(refusals=0.03)

    def edit_quota(self):
        hub = self.any_hub()
        queue = workload.queue(self.rng, self.rng.choice(hub.domains), self.rng.choice(workload.QUEUES[1:]), False)
        hub.ledger.define(queue, self.now)

    def drain(self):
        hub = self.any_hub()
        if nodes := list(hub.ledger.world.nodes):
            hub.apply(events.Drained(self.rng.choice(nodes), self.rng.random() < 0.5, self.rng.random() < 0.7))

    def remove_peer(self):
        one, other = self.rng.sample(list(self.hubs.values()), 2)
        self.cut(one.name, other.name)
        for hub, gone in ((one, other.name), (other, one.name)):
            if gone in hub.ledger.peers.names:
                hub.commit()
                hub.ledger.peers.remove(gone)
                hub.apply(events.PeerChanged(gone, "removed"))
                hub.commit()
                hub.ledger.outbox.forget(gone)

    # The network and the clock

    def cut(self, one, other):
        for near, far in ((one, other), (other, one)):
            if self.flights.pop((near, far), False) is not False:
                self.hubs[near].ledger.outbox.close(far)
                self.hubs[near].apply(events.PeerChanged(far, "unlinked"))

    def partition(self):
        pair = tuple(sorted(self.rng.sample(list(HUBS), 2)))
        self.cut(*pair)
        self.barred[pair] = self.now + self.rng.choice((0, 3, 12, 30))
        self.pass_time(self.rng.choice((0, 0, 11, 11, 101)))

    def heal(self):
        for hub in self.hubs.values():
            hub.link_agents()
        for pair in itertools.combinations(HUBS, 2):
            peers = pair[1] in self.hubs[pair[0]].ledger.peers.names
            if peers and pair not in self.flights and self.barred.get(pair, 0) <= self.now:
                for near, far in (pair, pair[::-1]):
                    hub = self.hubs[near]
                    hub.apply(events.PeerChanged(far, "linked"))
                    hub.commit()
                    hub.ledger.outbox.open(far, hub.ledger.world, hub.ledger.job)
                    self.flights[near, far] = None

    def cut_agent(self):
        hub = self.any_hub()
        agent = self.rng.choice(list(hub.agents.values()))
        agent.unlink()
        hub.apply(events.Unlinked(agent.node.id))
        self.pass_time(self.rng.choice((0, 0, 11)))

    def wipe(self):
        hub = self.any_hub()
        agent = self.rng.choice(list(hub.agents.values()))
        agent.lose_its_disk(self.now)
        hub.apply(events.Unlinked(agent.node.id))

    def pass_one_letter(self):
        if self.flights:
            self.move(*self.rng.choice(list(self.flights)))

    def move(self, near, far):
        """One of three steps: the letters are written; they are read; the answer is. Returns whether it took one."""
        writer, reader, flight = self.hubs[near], self.hubs[far], self.flights[near, far]
        if flight is None:
            writer.commit()
            if not writer.ledger.outbox.is_due(far):
                return False
            body, finished = writer.ledger.outbox.take(far, writer.ledger.world, writer.ledger.job)
            assert b"secret" not in (body or b""), "a peer is told of a job that it has no part in"
            self.flights[near, far] = ("letters", body or b"[]", finished)
        elif flight[0] == "letters":
            receipt = inbox.receive(reader.ledger, near, outbox.decode(flight[1]), lambda spec: None, self.now)
            reader.commit()
            self.truth.seen.update(reply.reason.message.rpartition(": ")[2][:20] for reply in receipt.replies)
            self.flights[near, far] = ("answer", outbox.encode(receipt.replies), flight[2])
        else:
            inbox.receive(writer.ledger, far, outbox.decode(flight[1]), lambda spec: None, self.now)
            writer.commit()
            writer.ledger.outbox.delivered(far, flight[2])
            self.flights[near, far] = None
        return True

    def carry_on(self):
        for hub in self.hubs.values():
            hub.hear_agents()
        return sum(self.move(*way) and 1 + self.move(*way) + self.move(*way) for way in list(self.flights))

    def wait(self):
        self.pass_time(self.rng.choice((0.01, 0.5, 1, 3)))

    def pass_time(self, seconds):
        self.now += seconds
        for hub in self.hubs.values():
            for agent in hub.agents.values():
                agent.pass_time(self.now)

    def calm_down(self):
        """Once faults stop, all work ends and all hubs agree, with each woken only when it asks to be."""
        hubs, agents = self.hubs.values(), [agent for hub in self.hubs.values() for agent in hub.agents.values()]
        self.barred.clear()
        self.heal()
        for hub in hubs:
            for node, agent in hub.agents.items():
                agent.flaky = False
                hub.apply(events.Drained(node, drained=False, evict=False))
            for domain, queue in itertools.product(hub.domains, workload.QUEUES[1:]):
                hub.ledger.define(workload.roomy_queue(domain, queue, pooled=False), self.now)
        for _ in range(3000):
            for hub in hubs:
                hub.approve(refusals=0)
                for job in list(hub.ledger.world.jobs.values()):
                    if job.state.run.hold and not job.is_copy:
                        hub.command(job, Verb.RESUME, None)
            moved = self.carry_on()
            for hub in hubs:
                hub.commit()
            due = any(self.hubs[near].ledger.outbox.is_due(far) for near, far in self.flights)
            jobs = [job for hub in hubs for job in hub.ledger.world.jobs.values()]
            if moved or due or any(a.inbox or a.outbox for a in agents) or any(map(_needs_a_person, jobs)):
                continue
            if not jobs:
                break
            times = [hub.ledger.machine.next_wake() or 1e18 for hub in hubs]
            wake = min([*times, *(process.ends_at for agent in agents for process in agent.running)])
            assert wake < 1e18, "stuck:\n" + "\n".join(f"{job.spec.name} {encode(job.state)}" for job in jobs)
            self.pass_time(max(0, wake - self.now))
        assert not any(hub.ledger.world.jobs for hub in hubs), "the work never ends"
        assert not any(agent.running or agent.held for agent in agents), "an agent was left holding on"
        for hub in hubs:
            queues = hub.ledger.world.scheduler.queue_views(None)
            assert not any(any(q.used.values()) or q.waiting for q in queues), "a reservation is stranded"
            self.require_agreement(hub)

    def require_agreement(self, hub):
        for id in hub.durable:
            copy = hub.ledger.job(id)
            if copy and copy.is_copy and copy.state.span.leader in hub.ledger.peers.names:
                leader = self.hubs[copy.state.span.leader].ledger
                original = leader.job(id)
                if copy.state.deleted_at is not None:
                    continue  # its time to live may have run out here while it was restarted there
                assert not copy.state.span.wishes, "a command was never heard"
                assert original, "a deletion was never heard"
                assert _story(leader, original, self.now) == _story(hub.ledger, copy, self.now), "the hubs disagree"
                self.truth.seen[f"agreed on {_story(leader, original, self.now)[0]}"] += 1


def _story(ledger, job, now):
    view = job_view(ledger.world, job, None, now)
    reason = view.reason and (view.reason.code, view.reason.message)
    return view.phase, reason, view.run, view.started_at, view.finished_at, view.retries, view.deleted_at


def _needs_a_person(job):
    run = job.state.run
    undecided = any(job.is_here(d) and a in (Approval.PENDING, Approval.UNDELIVERED) for d, a in run.approvals.items())
    return not run.halt and (undecided or (run.hold and not job.is_copy))


def simulate(seeds, steps):
    """Returns how often each reason was seen."""
    stores, seen = [HubStore(None) for _ in HUBS], Counter()
    for seed in seeds:
        try:
            peering = Peering(seed, stores)
            peering.run(steps)
        except Exception as error:
            error.add_note(f"seed {seed}: python -m tests.faults.peering --seed {seed} --steps {steps} --each {steps}")
            raise
        seen += peering.truth.seen
    for store in stores:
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
    print(f"{count * options.each} steps over {count} seeds held. Seen: {', '.join(sorted(reasons))}")
