"""A job as one domain, or the operator, may see it."""

from datetime import UTC, datetime

from hanse.core import attempts, waits
from hanse.core.scheduling.matching import describe_taint
from hanse.core.state import Ended, Job, Next, NodeState, Replica, Run, Succeeded
from hanse.core.world import TaskOf, World, tasks_of
from hanse.model.reasons import Code, Reason
from hanse.model.resources import CPU, MEMORY, as_numbers
from hanse.model.views import JobView, NodeView, PartyView, Phase, ReplicaView, RunView, TaskView

Viewer = str | None  # a domain, or the operator


def when(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def _maybe(at: float | None) -> datetime | None:
    return None if at is None else when(at)


def seen(reason: Reason | None, viewer: Viewer) -> Reason | None:
    return reason and reason.seen_by(viewer)


def job_view(world: World, job: Job, viewer: Viewer, now: float) -> JobView:
    spec, state, run = job.spec, job.state, job.state.run
    tasks = tuple(_task_view(world, task, viewer) for task in tasks_of(job))
    foremost = waits.foremost_task(job)
    own = (party for task in spec.tasks for party in task.parties if party.domain == (viewer or spec.initiator))
    return JobView(
        name=spec.name,
        namespace=spec.namespace,
        id=job.id,
        phase=waits.phase_of(job),
        reason=tasks[foremost.index].reason if foremost else seen(_failure(run), viewer),
        stopping=seen(stopping(job), viewer),
        notes=tuple(note.seen_by(viewer) for task in state.tasks for note in task.notes),
        initiator=spec.initiator,
        approvals=dict(run.approvals),
        queue=next(own, spec.tasks[0].parties[0]).queue,
        priority=spec.priority,
        labels=spec.labels,
        created_at=when(state.created_at),
        started_at=_maybe(run.started_at),
        finished_at=_maybe(run.outcome.at if run.outcome else None),
        expires_at=_maybe(state.expires_at),
        deleted_at=_maybe(state.deleted_at),
        running_seconds=running_seconds(job, now),
        progress=round(sum(task.progress for task in tasks) / len(tasks), 6),
        retries=run.retries,
        preemptions=run.preemptions,
        run=run.number,
        earlier_runs=tuple(_run_view(earlier, viewer) for earlier in state.earlier_runs),
        tasks=tasks,
        kind=f"{spec.origin.kind}.{spec.origin.api_version.partition('/')[0]}" if spec.origin else "",
    )


def _failure(run: Run) -> Reason | None:
    return run.outcome.reason if isinstance(run.outcome, Ended) else None


def stopping(job: Job) -> Reason | None:
    if job.state.run.halt:
        return job.state.run.halt.reason
    reasons = [task_stopping(task) for task in tasks_of(job) if task.state.placed]
    if reasons and job.state.run.hold:
        return job.state.run.hold
    return reasons[0] if reasons and all(reasons) else None


def task_stopping(task: TaskOf) -> Reason | None:
    ending = task.attempt.ending if task.state.placed else None
    return ending.reason if ending and ending.next in (Next.FAIL, Next.RETRY, Next.REQUEUE) else None


def running_seconds(job: Job, now: float) -> float:
    """The time in which any of its tasks ran, in this run."""
    starts = (attempt.started_at for task in job.state.tasks if (attempt := task.placed))
    return _seconds(job.state.run, [(start, max(start, now)) for start in starts if start is not None])


def _seconds(run: Run, live: list[tuple[float, float]]) -> float:
    return round(run.earlier_seconds + sum(stop - start for start, stop in attempts.merged(run.spans + live)), 6)


def _run_view(run: Run, viewer: Viewer) -> RunView:
    assert run.outcome is not None
    phase = Phase.SUCCEEDED if isinstance(run.outcome, Succeeded) else run.outcome.phase
    reason = seen(_failure(run), viewer)
    return RunView(run.number, phase, reason, _maybe(run.started_at), when(run.outcome.at), _seconds(run, []))


def _task_view(world: World, task: TaskOf, viewer: Viewer) -> TaskView:
    state, phase = task.state, waits.task_phase(task)
    reason = state.status.reason if isinstance(state.status, Ended) else waits.task_wait(world, task)
    return TaskView(
        name=task.spec.name,
        id=task.spec.public_id,
        phase=phase,
        reason=seen(reason, viewer),
        ready_at=_maybe(state.ready_at),
        started_at=_maybe(state.started_at),
        finished_at=_maybe(state.outcome.at if state.outcome else None),
        progress=1.0 if phase is Phase.SUCCEEDED else _progress(task),
        retries=state.retries,
        parties=tuple(_party_view(task, party, phase, reason, viewer) for party in range(len(task.spec.parties))),
        after=task.spec.after,
    )


def _progress(task: TaskOf) -> float:
    attempt = task.state.placed
    running = sum(replica.progress for replica in attempt.replicas.values() if replica.live) if attempt else 0
    done = sum(len(tally.succeeded) for tally in task.state.tallies)
    return min(1.0, round((running + done) / max(1, sum(party.indexes for party in task.spec.parties)), 6))


def party_outcome(task: TaskOf, party: int, phase: Phase, reason: Reason | None) -> tuple[Phase, Reason | None]:
    """A party's own phase and reason, given its task's."""
    spec, attempt = task.spec.parties[party], task.state.attempt
    ending = attempt.ending if attempt else None
    at_fault = ending is not None and (
        ending.culprit == party if ending.culprit is not None else ending.reason.party == spec.domain
    )
    done = spec.indexes and len(task.state.tallies[party].succeeded) == spec.indexes
    if done and not (phase is Phase.FAILED and at_fault):
        return Phase.SUCCEEDED, None
    if (
        phase is not Phase.FAILED
        or ending is None
        or ending.next is not Next.FAIL
        or ending.reason != reason
        or at_fault
    ):
        return phase, reason
    if ending.reason.code is Code.LINK_BROKEN or not ending.reason.party:
        return phase, reason
    culprit = ending.reason.party if ending.culprit is None else task.name_of(ending.culprit)
    exits = [replica.exit for replica in task.replicas(party) if replica.exit and replica.started_at is not None]
    own = next((e for e in exits if e.reason and e.status != 0 and not e.stopped and not e.follows), None)
    if own and own.reason:
        return phase, own.reason.retold(f"{task.name_of(party)} failed after {culprit} did", Code.PEER_FAILED, "")
    message = f"{task.name_of(party)} was {'stopped' if exits else 'not started'} because {culprit} failed"
    return phase, Reason(Code.PEER_FAILED, message, spec.domain)


def _party_view(task: TaskOf, party: int, phase: Phase, reason: Reason | None, viewer: Viewer) -> PartyView:
    spec, tally = task.spec.parties[party], task.state.tallies[party]
    replicas = task.replicas(party) if task.state.attempt else []
    phase, reason = party_outcome(task, party, phase, reason)
    return PartyView(
        domain=spec.domain,
        role=spec.role,
        phase=phase,
        reason=seen(reason, viewer),
        active=sum(replica.live for replica in replicas),
        succeeded=len(tally.succeeded),
        failed=tally.failures,
        replicas=tuple(_replica_view(replica) for replica in sorted(replicas, key=lambda replica: replica.index)),
    )


def _replica_view(replica: Replica) -> ReplicaView:
    exit = replica.exit
    if exit is not None:
        phase = Phase.CANCELLED if exit.stopped else Phase.SUCCEEDED if exit.status == 0 else Phase.FAILED
    elif replica.started_at is not None:
        phase = Phase.RUNNING
    else:
        phase = Phase.STARTING if replica.launched else Phase.QUEUED
    return ReplicaView(
        index=replica.index,
        node=replica.seat.node,
        phase=phase,
        started_at=_maybe(replica.started_at),
        finished_at=_maybe(exit.at if exit else None),
        exit_status=exit.status if exit else None,
        ports=replica.ports,
        devices=replica.seat.devices,
    )


def node_view(world: World, state: NodeState) -> NodeView:
    node = state.node
    silent = None if state.lost else world.silent.get(node.id)
    return NodeView(
        domain=node.domain,
        name=node.name,
        state="Lost" if state.lost else "Ready" if silent is None else "Offline",
        since=when(silent or state.since),
        drained=state.drained,
        capacity=as_numbers(node.capacity),
        used=as_numbers({CPU: 0, MEMORY: 0} | world.scheduler.node_used(node.id)),
        labels=node.labels,
        taints=tuple(map(describe_taint, node.taints)),
        version=node.version,
    )
