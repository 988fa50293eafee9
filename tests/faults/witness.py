"""What must hold after every step, checked against what really happened and what callers were told."""

from collections import Counter, defaultdict

import msgspec

from hanse.core.state import Succeeded
from hanse.core.views import job_view
from hanse.core.waits import phase_of
from hanse.core.why import explain
from hanse.core.world import tasks_of
from hanse.model.jobs import Action, Trigger
from hanse.model.reasons import Code
from hanse.model.views import FINAL, Approval, Phase

encode = msgspec.json.encode


class Witness:
    def __init__(self):
        self.acknowledged = {}  # job id -> its state, as last committed
        self.prepared = set()
        self.processes = defaultdict(list)  # by job id
        self.seen = Counter()  # so that a test can tell that the faults reached every kind of ending
        self._orders = {}
        self._runs = {}  # (job id, run) -> the finished run
        self._approved = set()
        self._succeeded = set()
        self._given_up = set()  # attempts on a node that the hub called lost, or that lost its disk
        self._interrupted = set()  # jobs that had a reason to run an index again
        self._used = {}
        self._cursor = "0"
        self._told = {}  # job id -> the phase that a watcher heard last

    # What agents do

    def ordered(self, work, start, node):
        meaning = (work.job_id, start.party, start.index, node)
        assert self._orders.setdefault((work.attempt, start.serial), meaning) == meaning, (
            "a replica's id was used twice"
        )

    def started(self, process, now):
        work = process.work
        assert (work.job_id, work.run) in self._approved, "it started before every party had approved"
        if len(work.task.domains) > 1:
            assert all((work.attempt, place.node) in self.prepared for place in work.places), "a partial start"
        earlier = [other for other in self.processes[work.job_id] if other.place == process.place]
        self.processes[work.job_id].append(process)
        if (work.attempt, process.node) in self._given_up:
            return  # a late order on a node that came back; the hub ends it
        earlier = [other for other in earlier if (other.work.attempt, other.node) not in self._given_up]
        assert all(other.ends_at <= now for other in earlier), "an index runs twice at once"
        assert (work.job_id, work.task.name) not in self._succeeded, "a task that had succeeded ran again"
        rules = [rule for party in work.task.parties for rule in party.rules]
        if not (work.task.retries or rules or work.job_id in self._interrupted):
            assert not earlier, "an index ran twice without a retry"

    def published(self, attempt):
        processes = [p for p in self.processes[attempt.split("-")[0]] if p.work.attempt == attempt]
        assert len(processes) == 2, "published though a party never ran"
        assert all(p.status == 0 and not p.stopped for p in processes), "published though a party failed"

    def given_up(self, node, attempts):
        self._given_up.update((attempt, node) for attempt in attempts)

    # What the hub does

    def watch(self, ledger, now):
        """Every state that a watcher gets can be shown, and it is never left behind."""
        more = True
        while more:
            changes, self._cursor, more = ledger.feed.read(self._cursor, None)
            for _, job in changes:
                viewer = job.spec.domains[-1]
                view, why = job_view(ledger.world, job, viewer, now), explain(ledger.world, job, viewer, now)
                reasons = (view.reason, view.stopping, why.reason, *why.then, *(m.reason for m in why.timeline))
                assert not any(r and r.detail and r.party != viewer for r in reasons), "another domain's detail"
                self._told[job.id] = view.phase
        for job in ledger.world.jobs.values():
            assert job.state.deleted_at or self._told[job.id] is phase_of(job), "a watcher missed a change"

    def committed(self, ledger, effects, now):
        for job in effects.jobs.values():
            self.acknowledged[job.id] = encode(job.state)
            self._note(job)
            self._check_job(ledger, job, now)
        ledger.machine.check()
        self._check_usage(ledger)

    def _note(self, job):
        run = job.state.run
        if all(approval is Approval.APPROVED for approval in run.approvals.values()):
            self._approved.add((job.id, run.number))
        causes = {entry.reason.code for entry in job.state.timeline if entry.reason}
        if run.hold or run.number > 1 or causes & {Code.PREEMPTED, Code.DRAINED}:
            self._interrupted.add(job.id)
        self._interrupted.update(job.id for entry in job.state.timeline if entry.text.startswith("suspended"))
        self.seen.update(causes)

    def _check_job(self, ledger, job, now):
        for run in (*job.state.earlier_runs, job.state.run):
            if run.outcome or (job.id, run.number) in self._runs:
                assert self._runs.setdefault((job.id, run.number), encode(run)) == encode(run), "a finished run changed"
        for task in tasks_of(job):
            assert task.state.retries <= task.spec.retries, "retried beyond the limit"
            if isinstance(task.state.status, Succeeded) and (job.id, task.spec.name) not in self._succeeded:
                self._succeeded.add((job.id, task.spec.name))
                self._check_success(task)
        if job.finished:
            view = job_view(ledger.world, job, None, now)
            assert (view.reason is None) == (view.phase is Phase.SUCCEEDED)
            assert view.created_at <= (view.started_at or view.created_at) <= view.finished_at
            if view.phase is Phase.SUCCEEDED:
                assert all(t.tolerable or (job.id, t.name) in self._succeeded for t in job.spec.tasks)
            cause = explain(ledger.world, job, None, now).reason
            assert (cause and cause.message) == (view.reason and view.reason.message)

            if view.reason and view.reason.code is Code.EXIT_STATUS and job.id not in self._interrupted:
                self._check_first_cause(job, view.reason)

    def _check_first_cause(self, job, reason):
        """Against every failure that the hub could hear of, and that nothing could make good."""
        processes = self.processes[job.id]
        blamed = next(process for process in processes if process.words == reason.message)
        assert reason.party == blamed.node.partition("/")[0], "the wrong party"
        for process in processes:
            task = process.work.task
            forgiven = task.retries or task.tolerable or any(party.rules for party in task.parties)
            unheard = (process.work.attempt, process.node) in self._given_up
            if process.status and not (process.stopped or forgiven or unheard or task.min_succeeded):
                assert blamed.ends_at <= process.ends_at, "not the first cause"

    def _check_success(self, task):
        spec = task.spec
        good = [p for p in self.processes[task.job.id] if p.place[1] == spec.name and p.status == 0 and not p.stopped]
        done = {p.place[2:] for p in good}
        for party, tally in enumerate(task.state.tallies):
            assert all((party, index) in done for index in tally.succeeded), "counted a replica that did not succeed"
        rules = [rule for party in spec.parties for rule in party.rules if rule.action is Action.SUCCEED]
        if not rules:
            needed = spec.min_succeeded or sum(party.indexes for party in spec.parties)
            assert len(done) >= needed, "reported as succeeded, but it had not"
        if not any(rule.on is Trigger.FAILED for rule in rules) and spec.parties[0].replicas == len(spec.parties) == 1:
            assert task.state.status.at == good[-1].ends_at, "not the true time of its exit"

    def every_wait_has_a_reason(self, ledger, now):
        for job in ledger.world.jobs.values():
            view = job_view(ledger.world, job, job.spec.initiator, now)
            assert view.phase not in FINAL
            assert (view.reason is None) == (view.phase is Phase.RUNNING), view
            assert all(task.reason or task.phase in (Phase.RUNNING, Phase.SUCCEEDED) for task in view.tasks), view
            assert explain(ledger.world, job, None, now).headline
            self.seen.update([view.reason.code] if view.reason else [])

    def _check_usage(self, ledger):
        by_node, by_queue, devices = Counter(), Counter(), Counter()
        for job in ledger.world.jobs.values():
            for task in tasks_of(job):
                for replica in task.attempt.replicas.values() if task.state.placed else ():
                    assert replica.seated or not replica.live, "a live replica holds no seat"
                    if replica.seated:
                        party = task.spec.parties[replica.seat.party]
                        by_node[replica.seat.node] += party.resources["cpu"]
                        by_queue[party.domain, party.queue] += party.resources["cpu"]
                        devices.update((replica.seat.node, id) for id in replica.seat.devices.get("gpu", ()))
        assert all(count == 1 for count in devices.values()), "a device was handed out twice"
        for node, state in ledger.world.nodes.items():
            assert ledger.world.scheduler.node_used(node).get("cpu", 0) == by_node[node] <= state.node.capacity["cpu"]
        for queue in ledger.world.scheduler.queue_views(None):
            used, before = by_queue[queue.domain, queue.name], self._used.get((queue.domain, queue.name), 0)
            if queue.name != "shared":
                assert queue.used["cpu"] * 1000 == used, "usage differs from the live allocations"
                # A lowered limit evicts nobody, but nothing more may start over it.
                assert used <= max(before, queue.limit.get("cpu", used) * 1000), "over quota"
        self._used = by_queue

    def nothing_is_lost(self, ledger):
        for id, state in list(self.acknowledged.items()):
            job = ledger.job(id)
            if job is None and b'"deleted_at"' in state:
                del self.acknowledged[id]  # purged
            else:
                assert job is not None, "an acknowledged job is gone"
                assert _canonical(encode(job.state)) == _canonical(state), "a restart changed a job"


def _canonical(state):
    decoded = msgspec.json.decode(state)
    for task in decoded["tasks"]:
        for tally in task["tallies"]:
            tally.update({key: sorted(value) for key, value in tally.items() if isinstance(value, list)})
    return decoded
