"""The course of one attempt: admitted, prepared, launched, stopped, published, over."""

from msgspec.structs import replace

from hanse.core import seating
from hanse.core.state import (
    Attempt,
    BackingOff,
    Blocked,
    Ended,
    Ending,
    Gathering,
    Next,
    Placed,
    Run,
    Stage,
    Succeeded,
    Waiting,
)
from hanse.core.world import TaskOf, World
from hanse.model.jobs import Action, Rule, Trigger
from hanse.model.nodes import Seat, domain_of
from hanse.model.orders import Prepare, Publish, Release
from hanse.model.reasons import Code, Reason
from hanse.model.resources import describe_duration
from hanse.model.views import Phase

_SPANS_KEPT = 64
_NOTES_KEPT = 8


def admit(world: World, task: TaskOf, seats: tuple[Seat, ...]) -> None:
    state = task.state
    if isinstance(state.status, Placed):
        if is_open(task):
            seating.fill(world, task, seats)
        else:
            world.scheduler.release(task.claim_id, tuple(seat.number for seat in seats))
        return
    state.attempts += 1
    state.status, state.attempt = Placed(), Attempt(state.attempts, world.now, Stage.LAUNCHING)
    seating.fill(world, task, seats)
    attempt = task.attempt
    task.record(world.now, f"placed on {_some(attempt.nodes)}")
    if len(attempt.nodes) > 1:  # one agent can start all or none by itself
        attempt.stage, attempt.awaited = Stage.PREPARING, list(attempt.nodes)
        order = Prepare(task.work(world))
        for node in attempt.nodes:
            world.order(node, order)


def _some(nodes: list[str]) -> str:
    return ", ".join(nodes[:4]) + (f" and {len(nodes) - 4} more" if len(nodes) > 4 else "")


def is_open(task: TaskOf) -> bool:
    """Whether it has a live attempt whose end is not yet decided."""
    attempt = task.state.placed
    return attempt is not None and attempt.stage in (Stage.PREPARING, Stage.LAUNCHING, Stage.RUNNING)


def end(world: World, task: TaskOf, ending: Ending) -> None:
    """Decides how the attempt ends, and stops its replicas. The first decision stands."""
    if not is_open(task):
        return
    attempt = task.attempt
    attempt.stage, attempt.ending, attempt.awaited = Stage.STOPPING, ending, []
    if ending.next is Next.SUCCEED and task.spec.linger:
        attempt.lingers_until = ending.at + task.spec.linger
        world.scheduler.resize(task.claim_id, (0,) * len(task.spec.parties))
    else:
        stop_all(world, task)


def stop_all(world: World, task: TaskOf) -> None:
    task.attempt.lingers_until = None
    world.scheduler.leaving(task.claim_id)
    seating.stop(world, task, (replica for replica in task.attempt.replicas.values() if replica.live))


def rule_for(task: TaskOf, party: int | None, trigger: Trigger, status: int | None = None) -> Rule | None:
    own = () if party is None else task.spec.parties[party].rules
    for rule in (*own, *task.spec.rules):
        if rule.on is trigger and (not rule.exit_codes or status in rule.exit_codes):
            return rule
    return None


def spend_retry(task: TaskOf, counts: bool) -> float:
    """Returns the back-off."""
    state = task.state
    state.setbacks += 1
    if counts:
        state.retries += 1
        task.job.state.run.retries += 1
    return back_off(task)


def back_off(task: TaskOf) -> float:
    """After its latest setback."""
    return min(task.spec.back_off * 2.0 ** min(task.state.setbacks - 1, 40), task.spec.max_back_off)


def keep_note(task: TaskOf, note: Reason) -> None:
    if len(task.state.notes) < _NOTES_KEPT and note not in task.state.notes:
        task.state.notes.append(note)


def has_succeeded(task: TaskOf) -> bool:
    spec, tallies = task.spec, task.state.tallies
    for n, party in enumerate(spec.parties):
        rule = rule_for(task, n, Trigger.ROLE_SUCCEEDED)
        if rule and party.indexes and len(tallies[n].succeeded) == party.indexes and rule.action is Action.SUCCEED:
            return True
        for rule in (*party.rules, *spec.rules):
            if rule.on is Trigger.SUCCEEDED and tallies[n].succeeded.intersection(rule.indexes or tallies[n].succeeded):
                return True
    if not spec.succeeds_early and any(task.maxima()):
        return False
    for party, tally in zip(spec.parties, tallies, strict=True):
        default = party.indexes if spec.min_succeeded is None else 0
        if len(tally.succeeded) < (default if party.min_succeeded is None else party.min_succeeded):
            return False
    return sum(len(tally.succeeded) for tally in tallies) >= (spec.min_succeeded or 0)


def advance(world: World, task: TaskOf) -> None:
    """Takes every step that the attempt's state allows."""
    attempt = task.attempt
    if attempt.stage is Stage.PREPARING and not attempt.awaited:
        attempt.stage = Stage.LAUNCHING
    if attempt.stage in (Stage.LAUNCHING, Stage.RUNNING):
        _proceed(world, task)
    run = task.job.state.run
    if attempt.lingers_until is not None and (attempt.lingers_until <= world.now or run.halt or run.hold):
        stop_all(world, task)
    if attempt.stage is Stage.STOPPING and not any(replica.live for replica in attempt.replicas.values()):
        _wind_up(world, task)
    if attempt.stage is Stage.PUBLISHING and not attempt.awaited:
        _close(world, task)


def _proceed(world: World, task: TaskOf) -> None:
    attempt = task.attempt
    at = attempt.last_exit or world.now
    if attempt.last_exit and has_succeeded(task):
        end(world, task, Ending(Next.SUCCEED, at, Reason(Code.NOTE, "the task has succeeded")))
        return
    seating.launch_due(world, task)
    replicas = attempt.replicas.values()
    if attempt.started_at is not None and all(replica.started_at is not None for replica in replicas if replica.live):
        attempt.stage = Stage.RUNNING
    if any(replica.live or (not replica.launched and replica.not_before > world.now) for replica in replicas):
        return
    # Nothing runs, and nothing will: the work is done, lacks seats, or waits for a role that failed.
    stuck = any(not replica.launched for replica in replicas)
    if any(task.maxima()) and not (stuck and task.state.failure):
        end(world, task, Ending(Next.CONTINUE, at, Reason(Code.STARTING, "its remaining replicas need room")))
    else:
        reason = task.state.failure or Reason(Code.POLICY, "too few of its replicas succeeded")
        end(world, task, Ending(Next.FAIL, at, reason))


def _wind_up(world: World, task: TaskOf) -> None:
    attempt = task.attempt
    assert attempt.ending is not None
    attempt.lingers_until = None
    # Replicas may have finished by themselves before the stop reached them, or while the hub was away.
    if attempt.ending.reason.code is not Code.POLICY and attempt.last_exit and has_succeeded(task):
        attempt.ending = replace(attempt.ending, next=Next.SUCCEED, at=attempt.last_exit)
    if attempt.ending.next is not Next.SUCCEED or not task.spec.outputs:
        _close(world, task)
        return
    writers = {output.domain for output in task.spec.outputs}
    seats = (replica.seat for replica in attempt.replicas.values() if replica.index == 0)
    attempt.awaited = list(dict.fromkeys(s.node for s in seats if task.spec.parties[s.party].domain in writers))
    attempt.stage = Stage.PUBLISHING
    for node in attempt.awaited:
        world.order(node, Publish(task.attempt_id))
    for node in [node for node in attempt.awaited if node in world.nodes and world.nodes[node].lost]:
        publishing_failed(world, task, node, lost_reason(node))


def lost_reason(node: str) -> Reason:
    message = f"node {node} fell silent and was marked lost"
    return Reason(Code.NODE_LOST, message, domain_of(node), "bring its agent back")


def drained_reason(node: str) -> Reason:
    return Reason(Code.DRAINED, f"node {node} was drained", domain_of(node))


def forgotten_reason(node: str) -> Reason:
    return Reason(Code.REPLICA_LOST, f"node {node} came back with no record of it", domain_of(node))


def publishing_failed(world: World, task: TaskOf, node: str, reason: Reason) -> None:
    attempt = task.attempt
    attempt.awaited.remove(node)
    if attempt.ending is not None and attempt.ending.next is Next.SUCCEED:
        attempt.ending = Ending(Next.FAIL, world.now, reason)


def _close(world: World, task: TaskOf) -> None:
    state, attempt, ending = task.state, task.attempt, task.attempt.ending
    assert ending is not None
    ended_at = max(attempt.last_exit or ending.at, attempt.started_at or attempt.admitted_at)
    if attempt.started_at is not None:
        _add_span(task.job.state.run, attempt.started_at, ended_at)
    at = max(ended_at, world.now if attempt.stage is Stage.PUBLISHING else ending.at)
    attempt.stage, attempt.lingers_until = Stage.OVER, None
    attempt.replicas = {serial: replica for serial, replica in attempt.replicas.items() if replica.launched}
    for replica in attempt.replicas.values():
        replica.seated = False
    world.scheduler.withdraw(task.claim_id)
    for node in attempt.nodes:
        world.order(node, Release(task.attempt_id))
    match ending.next:
        case Next.SUCCEED:
            finish(task, Succeeded(at))
        case Next.FAIL:
            finish(task, Ended(at, Phase.FAILED, ending.reason))
        case Next.RETRY if task.job.state.run.halt:  # there will be no retry to count or to promise
            task.record(at, "failed", ending.reason)
            state.status = Blocked()
        case Next.RETRY:
            pause = spend_retry(task, ending.spends_retry)
            state.status = BackingOff(at + pause, ending.reason)
            task.record(at, f"failed, and is tried again in {describe_duration(pause)}", ending.reason)
            start_over(task)
        case Next.REQUEUE:
            state.timed_from = None
            start_over(task)
            queue(world, task, ending.reason)
        case Next.CONTINUE:
            queue(world, task)


def start_over(task: TaskOf) -> None:
    task.state.notes, task.state.failure = [], None
    for party, tally in zip(task.spec.parties, task.state.tallies, strict=True):
        tally.given_up.clear()
        if party.completions is None:
            tally.succeeded.clear()


def queue(world: World, task: TaskOf, after: Reason | None = None) -> None:
    run = task.job.state.run
    if run.hold or run.halt or task.is_off_duty:
        task.state.status = Blocked()
    elif not any(task.maxima()):
        finish(task, Succeeded(world.now))
    else:
        task.state.status = Waiting(world.now, after)
        task.state.ready_at = task.state.ready_at or world.now
        if task.spans:
            task.state.gathering = Gathering()
        else:
            world.scheduler.submit(task.claim(world.now))


def finish(task: TaskOf, outcome: Succeeded | Ended) -> None:
    task.state.status = outcome
    if len(task.job.spec.tasks) > 1:
        if isinstance(outcome, Succeeded):
            task.record(outcome.at, "succeeded")
        else:
            task.record(outcome.at, outcome.phase.lower(), outcome.reason)


def _add_span(run: Run, start: float, stop: float) -> None:
    run.spans = merged([*run.spans, (start, stop)])
    while len(run.spans) > _SPANS_KEPT:
        first, last = run.spans.pop(0)
        run.earlier_seconds += last - first


def merged(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    result: list[tuple[float, float]] = []
    for start, stop in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(stop, result[-1][1]))
        else:
            result.append((start, stop))
    return result


def deadline_reason(task: TaskOf) -> Reason:
    limit = describe_duration(task.spec.deadline or 0)
    return Reason(Code.DEADLINE, f"it ran past its deadline of {limit}", next="give it a longer deadline")
