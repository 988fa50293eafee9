"""Taking in what agents report. Any report may be late or repeated."""

from msgspec.structs import replace

from hanse.core import attempts, seating
from hanse.core.setbacks import Setback, evict, suffer, take_away
from hanse.core.state import Ending, Next, Replica, Stage
from hanse.core.world import TaskOf, World
from hanse.model.jobs import Trigger
from hanse.model.nodes import domain_of
from hanse.model.orders import (
    Evicted,
    Exited,
    Held,
    LinkBroken,
    Prepared,
    Probed,
    Progressed,
    Published,
    Refused,
    Report,
    Started,
    Stop,
)
from hanse.model.reasons import Code, Reason

_STEADY_SECONDS = 600  # a service's replica that ran so long starts its back-off afresh

_LONG_WAIT = 10  # seconds. A replica that fails sooner has hardly waited for anyone


def take(world: World, task: TaskOf, node: str, report: Report) -> None:
    """`report` is about the task's live attempt, from one of that attempt's nodes."""
    attempt = task.attempt
    match report:
        case Prepared():
            if attempt.stage is Stage.PREPARING and node in attempt.awaited:
                attempt.awaited.remove(node)
                ports = {(place.party, place.index): place.ports for place in report.places}
                for replica in attempt.replicas.values():
                    if replica.seat.node == node:
                        replica.ports = ports.get((replica.seat.party, replica.index), {})
        case Published():
            if attempt.stage is Stage.PUBLISHING and node in attempt.awaited:
                attempt.awaited.remove(node)
        case Refused():
            if attempt.stage is Stage.PUBLISHING and node in attempt.awaited:
                attempts.publishing_failed(world, task, node, report.reason)
            # A service outlasts a node's trouble. Only a site that refuses it from the start ends it.
            final = not task.spec.serves or (
                report.reason.code is Code.NOT_ALLOWED and not task.job.state.run.started_at
            )
            then = Next.FAIL if final else Next.RETRY
            attempts.end(world, task, Ending(then, world.now, report.reason, culprit=_party_on(task, node)))
        case LinkBroken():
            suffer(world, task, Setback(Trigger.LOST, _true_time(world, task, report.at), report.reason))
            _prefer_its_own_account(task, node, report.reason)
        case Held() | Started() | Probed() | Evicted() | Progressed() | Exited():
            known = attempt.replicas.get(report.serial)
            if known is not None and known.live and known.seat.node == node:
                _of_replica(world, task, known, report)
            elif isinstance(report, Started) and (known is None or known.exit is not None):
                # Given up for lost while its node was silent.
                world.order(node, Stop(report.attempt, (report.serial,), 0))


def _prefer_its_own_account(task: TaskOf, node: str, account: Reason) -> None:
    """The other side sees only that a link was cut. The side at fault knows why."""
    ending = task.attempt.ending
    if ending and ending.reason.code is Code.LINK_BROKEN and ending.reason.party == account.party == domain_of(node):
        task.attempt.ending = replace(ending, reason=replace(ending.reason, message=account.message))


def forgotten(world: World, task: TaskOf, node: str) -> None:
    """The node came back without its records, so what it had started will never be reported."""
    reason = attempts.forgotten_reason(node)
    for replica in list(task.attempt.replicas.values()):
        if replica.live and replica.started_at is not None and replica.seat.node == node:
            exit = Exited(task.attempt_id, replica.serial, world.now, replica.started_at, None, reason)
            _exited(world, task, replica, exit)


def _party_on(task: TaskOf, node: str) -> int | None:
    return next((replica.seat.party for replica in task.attempt.replicas.values() if replica.seat.node == node), None)


def _hold(world: World, task: TaskOf, replica: Replica, reason: Reason) -> None:
    if replica.started_at is not None:
        return
    known = {other.held.code for other in task.attempt.replicas.values() if other.held}
    if reason.code is not Code.STARTING and reason.code not in known:
        task.record(world.now, "is held back", reason)
    replica.held = reason


def _of_replica(
    world: World, task: TaskOf, replica: Replica, report: Held | Started | Probed | Evicted | Progressed | Exited
) -> None:
    match report:
        case Held():
            _hold(world, task, replica, report.reason)
        case Evicted():
            take_away(world, task, replica, _true_time(world, task, report.at), report.reason)
        case Started():
            _started(world, task, replica, report.at)
            replica.ports = report.ports or replica.ports
            replica.ready = replica.ready or (report.ready and not replica.probed_at)
        case Probed():
            if report.at >= replica.probed_at:
                replica.ready, replica.probed_at = report.ready, report.at
        case Progressed():
            replica.progress = max(replica.progress, min(report.fraction, 1))
        case Exited():
            if report.started_at is not None:
                _started(world, task, replica, report.started_at)
            _exited(world, task, replica, report)


def _true_time(world: World, task: TaskOf, at: float) -> float:
    """The agent's clock, held within what the hub knows to be possible."""
    return max(task.attempt.admitted_at, min(at, world.now))


def _started(world: World, task: TaskOf, replica: Replica, at: float) -> None:
    if replica.started_at is not None:
        return
    at = replica.started_at = _true_time(world, task, at)
    replica.held = None
    attempt, state, run = task.attempt, task.state, task.job.state.run
    if attempt.started_at is None:
        task.record(at, "started")
        attempt.started_at = at
        state.started_at = state.started_at or at
        state.timed_from = state.timed_from or at
        run.started_at = run.started_at or at


def _how_to_read_its_log(task: TaskOf, party: int) -> str:
    spec = task.job.spec
    which = f" --task {task.spec.name}" * (len(spec.tasks) > 1)
    return f"hanse logs {spec.full_name}{which} --domain {task.spec.parties[party].domain}"


def _waited_in_vain(task: TaskOf, replica: Replica, exit: Exited) -> Reason | None:
    """What holds back another replica, if that likely caused this failure. A fault of its own would show again."""
    held = task.attempt.held
    if held is None or held.code is Code.STARTING or replica.started_at is None or not attempts.is_open(task):
        return None
    is_joint = len(task.spec.parties) > 1 and held.party != task.spec.parties[replica.seat.party].domain
    return held if is_joint and (exit.follows or exit.at - replica.started_at >= _LONG_WAIT) else None


def _exited(world: World, task: TaskOf, replica: Replica, exit: Exited) -> None:
    attempt, party = task.attempt, replica.seat.party
    tally = task.state.tallies[party]
    at = max(_true_time(world, task, exit.at), replica.started_at or 0)
    replica.exit = replace(exit, at=at)
    attempt.last_exit = max(attempt.last_exit, at)
    deadline, timed_from = task.spec.deadline, task.state.timed_from
    if deadline is not None and timed_from is not None and at > timed_from + deadline:
        attempts.end(world, task, Ending(Next.FAIL, timed_from + deadline, attempts.deadline_reason(task)))
        in_time = False
    else:
        in_time = True
    asked = replica.recalled or attempt.stage is Stage.STOPPING
    if exit.stopped and asked:
        pass
    elif exit.status == 0 and not exit.stopped and not task.spec.serves:
        if in_time and replica.recalled != "restart":
            tally.succeeded.add(replica.index)
            if exit.reason:
                attempts.keep_note(task, exit.reason)
            if len(tally.succeeded) == task.spec.parties[party].indexes:
                domain = task.spec.parties[party].domain
                reason = Reason(
                    Code.POLICY, f"{task.name_of(party)} finished, and the job's policy acts on that", domain
                )
                suffer(
                    world,
                    task,
                    Setback(Trigger.ROLE_SUCCEEDED, at, reason, party, None if replica.recalled else replica),
                )
    elif not replica.recalled and (held := _waited_in_vain(task, replica, exit)):
        lead = f"the task was released, as {task.name_of(party)} gave up while another replica was held back"
        evict(world, task, held.retold(lead, Code.START_ABORTED), None)
    elif not replica.recalled:
        tally.failures += 1
        if task.spec.serves and at - (replica.started_at or at) >= _STEADY_SECONDS:
            task.state.setbacks = 0
        reason = exit.reason or Reason(Code.REPLICA_LOST, "it was ended at its node", task.spec.parties[party].domain)
        if reason.code is Code.APP_ERROR and not reason.next:
            reason = replace(reason, next=_how_to_read_its_log(task, party))
        trigger = Trigger.LOST if reason.code is Code.REPLICA_LOST else Trigger.FAILED
        failed_at = at if exit.failed_at is None else min(at, _true_time(world, task, exit.failed_at))
        suffer(world, task, Setback(trigger, failed_at, reason, party, replica, exit.status, exit.follows))
    if attempts.is_open(task) and attempt.replicas.get(replica.serial) is replica:
        match replica.recalled:
            case "unseat":
                seating.unseat(world, task, replica)
            case "restart":
                seating.start_again(task, replica, replica.not_before, replica.after)
            case "":
                seating.pass_on(world, task, replica)
