"""What a task's rules make of a failure, a loss, an eviction or a finished role."""

from typing import NamedTuple

from msgspec.structs import replace

from hanse.core import attempts, seating
from hanse.core.scheduling.claims import Evict
from hanse.core.state import Ending, Next, Replica, Stage
from hanse.core.world import TaskOf, World, record
from hanse.model.jobs import Action, Rule, Trigger
from hanse.model.orders import Exited
from hanse.model.reasons import Code, Reason
from hanse.model.resources import describe_duration


class Setback(NamedTuple):
    trigger: Trigger
    at: float
    reason: Reason
    party: int | None = None
    replica: Replica | None = None  # if it can start again in its seat
    status: int | None = None
    follows: bool = False


def suffer(world: World, task: TaskOf, setback: Setback) -> None:
    rule = attempts.rule_for(task, setback.party, setback.trigger, setback.status)
    if rule is None and setback.trigger is Trigger.ROLE_SUCCEEDED:
        return
    rule = rule or Rule(setback.trigger, Action.RESTART_TASK)
    if not attempts.is_open(task):
        _reconsider(task, setback, rule)
    elif setback.replica is None or not _absorb(world, task, setback, setback.replica, rule):
        if rule.action is Action.SUSPEND:
            _suspend(world, task, setback.reason)
        attempts.end(world, task, _ending(task, setback, rule))


def _may_restart(task: TaskOf, rule: Rule) -> bool:
    return not rule.spends_retry or task.state.retries < task.spec.retries


def _absorb(world: World, task: TaskOf, setback: Setback, replica: Replica, rule: Rule) -> bool:
    """Deals with it inside the attempt, if the rule allows."""
    party = replica.seat.party
    if rule.action is Action.CARRY_ON:
        if setback.trigger is not Trigger.ROLE_SUCCEEDED:
            task.state.tallies[party].given_up.add(replica.index)
            task.state.failure = task.state.failure or setback.reason
            task.record(setback.at, f"carries on without {task.name_of(party)} {replica.index}", setback.reason)
        return True
    if rule.action not in (Action.RESTART_REPLICA, Action.RESTART_ROLE) or not _may_restart(task, rule):
        return False
    spec = task.spec.parties[party]
    seats = sum(other.seated and other.recalled != "unseat" for other in task.replicas(party))
    if rule.action is Action.RESTART_ROLE and seats < min(spec.least, spec.indexes):
        return False  # some have finished and left their seats, and the role needs them all at once
    pause = attempts.spend_retry(task, rule.spends_retry)
    who = task.name_of(party) + (f" {replica.index}" if rule.action is Action.RESTART_REPLICA else "")
    task.record(setback.at, f"restarts {who} in {describe_duration(pause)}", setback.reason)
    task.state.tallies[party].succeeded.discard(replica.index)
    if rule.action is Action.RESTART_ROLE:
        task.state.tallies[party].succeeded.clear()
        task.state.tallies[party].given_up.clear()
        others = [other for other in task.replicas(party) if other.live and not other.recalled]
        for other in others:
            other.recalled, other.not_before, other.after = "restart", setback.at + pause, setback.reason
        seating.stop(world, task, others)
        world.scheduler.resize(task.claim_id, task.maxima())
    seating.start_again(task, replica, setback.at + pause, setback.reason)
    return True


def _ending(task: TaskOf, setback: Setback, rule: Rule) -> Ending:
    match rule.action:
        case Action.SUCCEED:
            then = Next.SUCCEED
        case Action.SUSPEND:
            then = Next.REQUEUE
        case Action.FAIL:
            then = Next.FAIL
        case Action.RESTART_TASK | Action.RESTART_ROLE | Action.RESTART_REPLICA | Action.CARRY_ON:
            then = Next.RETRY if _may_restart(task, rule) else Next.FAIL
    reason = setback.reason
    if then is Next.FAIL and setback.trigger is Trigger.LOST:  # no fault of the job's, so another run may well succeed
        steps = (reason.next, f"hanse restart {task.job.spec.full_name}")
        reason = replace(reason, next=", then ".join(filter(None, steps)))
    return Ending(then, setback.at, reason, setback.follows, setback.party, rule.spends_retry)


def _reconsider(task: TaskOf, setback: Setback, rule: Rule) -> None:
    """Reports arrive in any order, so the first cause may be the last that the hub hears of."""
    attempt = task.attempt
    ending = attempt.ending
    if attempt.stage is not Stage.STOPPING or ending is None or ending.next in (Next.SUCCEED, Next.CONTINUE):
        return
    if setback.trigger is Trigger.ROLE_SUCCEEDED or rule.action is Action.CARRY_ON:
        return
    if (setback.follows, setback.at) >= (ending.follows, ending.at):
        return
    if ending.next is Next.REQUEUE:
        # It had failed for good before it was told to stop. Across nodes, a slow clock could make the
        # stop's own effect look like that, and must not turn a suspension or a preemption into a failure.
        fatal = _ending(task, setback, rule)
        if fatal.next is Next.FAIL and (len(attempt.nodes) == 1 or ending.reason.code is Code.PEER_FAILED):
            attempt.ending = fatal
    elif rule.action is Action.FAIL:
        attempt.ending = _ending(task, setback, rule)
    elif ending.reason.code is not Code.DEADLINE or not _may_restart(task, rule):
        # What became of the effect must not decide for its cause.
        attempt.ending = _ending(task, setback, replace(rule, action=Action.RESTART_TASK))


def _suspend(world: World, task: TaskOf, cause: Reason) -> None:
    job = task.job
    hold = cause.retold("suspended by its own policy", Code.SUSPENDED, f"hanse resume {job.spec.full_name}")
    if not job.state.run.hold:
        job.state.run.hold, job.state.run.held_at = hold, world.now
    record(job, world.now, "suspended", hold)


def evict(world: World, task: TaskOf, reason: Reason, seats: tuple[int, ...] | None, at: float | None = None) -> None:
    if not attempts.is_open(task):
        if task.attempt.lingers_until is not None:
            attempts.stop_all(world, task)
        return
    if seats is not None:
        _recall(world, task, [r for r in task.attempt.replicas.values() if r.seated and r.seat.number in seats], reason)
        return
    if reason.code is Code.PREEMPTED:
        task.job.state.run.preemptions += 1
    task.record(world.now, "preempted" if reason.code is Code.PREEMPTED else "evicted", reason)
    attempts.end(world, task, _after_eviction(world, task, at or world.now, reason))


def _after_eviction(world: World, task: TaskOf, at: float, reason: Reason) -> Ending:
    rules = (attempts.rule_for(task, party, Trigger.EVICTED) for party in range(len(task.spec.parties)))
    rule = next((r for r in rules if r and r.action in (Action.FAIL, Action.SUCCEED, Action.SUSPEND)), None)
    if rule and rule.action is Action.SUSPEND:
        _suspend(world, task, reason)
    return _ending(task, Setback(Trigger.EVICTED, at, reason), rule) if rule else Ending(Next.REQUEUE, at, reason)


def take_away(world: World, task: TaskOf, replica: Replica, at: float, reason: Reason) -> None:
    """Its runtime evicts a replica. That spends no retry, even if another's failure over it is heard of first."""
    attempt = task.attempt
    if replica.recalled:
        return
    if attempts.is_open(task):
        evict(world, task, reason, (replica.seat.number,) if replica.seat.extra else None, at)
    elif attempt.stage is Stage.STOPPING and (ending := attempt.ending) and ending.next in (Next.FAIL, Next.RETRY):
        is_effect = ending.follows or ending.at >= at
        if is_effect and ending.reason.code not in (Code.DEADLINE, Code.START_TIMEOUT, Code.EVICTED):
            task.record(at, "evicted", reason)
            attempt.ending = _after_eviction(world, task, at, reason)


def note_victim(world: World, preemptor: TaskOf, victim: TaskOf, eviction: Evict) -> None:
    """A victim's name is told only to the domain in which it gave way."""
    domain = eviction.reason.party
    deed = "preempted" if eviction.seats is None else "took extra replicas from"
    named = f"{deed} {victim.job.spec.full_name}"
    if len(preemptor.job.spec.domains) == 1:
        preemptor.record(world.now, named)
    else:
        preemptor.record(
            world.now, "made room", Reason(Code.PREEMPTING, f"{deed} a job at {domain}", domain, "", named)
        )


def _recall(world: World, task: TaskOf, replicas: list[Replica], reason: Reason) -> None:
    """Gives up extra seats. Their indexes run later."""
    task.record(world.now, f"gives up {len(replicas)} extra replica{'s' * (len(replicas) != 1)}", reason)
    world.scheduler.leaving(task.claim_id, tuple(replica.seat.number for replica in replicas))
    for replica in replicas:
        replica.recalled = "unseat"
        if not replica.live:
            seating.unseat(world, task, replica)
    seating.stop(world, task, (replica for replica in replicas if replica.live))


def drain(world: World, task: TaskOf, node: str) -> None:
    seats = [replica.seat for replica in task.attempt.replicas.values() if replica.seated and replica.seat.node == node]
    if seats:
        reason = attempts.drained_reason(node)
        evict(world, task, reason, tuple(seat.number for seat in seats) if all(s.extra for s in seats) else None)


def lose_node(world: World, task: TaskOf, node: str) -> None:
    attempt, reason = task.attempt, attempts.lost_reason(node)
    if attempt.stage is Stage.PUBLISHING:
        if node in attempt.awaited:
            attempts.publishing_failed(world, task, node, reason)
        return
    here = [replica for replica in attempt.replicas.values() if replica.seated and replica.seat.node == node]
    if attempt.stage is Stage.PREPARING and node in attempt.nodes:
        aborted = Reason(Code.START_ABORTED, f"node {node} was lost before the task had started", reason.party)
        task.record(world.now, "goes back to its queue", aborted)
        attempts.end(world, task, Ending(Next.REQUEUE, world.now, aborted))
    for replica in here:
        if replica.live:
            replica.exit = Exited(task.attempt_id, replica.serial, world.now, replica.started_at, None, reason)
            attempt.last_exit = max(attempt.last_exit, world.now)
            task.state.tallies[replica.seat.party].failures += not replica.recalled and attempts.is_open(task)
    if not here or not attempts.is_open(task):
        return
    # An extra replica that may have run is run again only if the task could have been retried.
    if all(replica.seat.extra for replica in here) and (task.spec.retries or not any(r.launched for r in here)):
        _recall(world, task, here, reason)
    else:
        suffer(world, task, Setback(Trigger.LOST, world.now, reason, here[0].seat.party))
