"""What people and sites decide about a job. A command in the wrong phase is refused before anything changes."""

from msgspec.structs import replace

from hanse.core import attempts, jobs
from hanse.core.events import Commanded, Reviewed, Submitted
from hanse.core.state import Blocked, Ended, Job, JobState, Run, Succeeded, Tally, TaskState
from hanse.core.waits import phase_of, wait_of
from hanse.core.world import World, record, tasks_of
from hanse.model import limits
from hanse.model.calls import Verb
from hanse.model.errors import HanseError, Problem
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval, Phase


def submit(world: World, event: Submitted) -> Job:
    spec = event.spec
    run = Run(1, spec.initiator, world.now, dict(event.approvals))
    tasks = [TaskState([Tally() for _ in task.parties]) for task in spec.tasks]
    job = Job(spec, JobState(event.id, event.number, world.now, event.draft, run, tasks, span=event.span))
    record(job, world.now, f"submitted by {f'schedule {spec.schedule}' if spec.schedule else spec.initiator}")
    if spec.suspended:
        run.hold = Reason(Code.SUSPENDED, "it was submitted suspended", next=f"hanse resume {spec.full_name}")
        run.held_at = world.now
    return job


def review(world: World, job: Job, event: Reviewed) -> None:
    run, verdict = job.state.run, event.verdict
    if run.number != event.run or run.approvals.get(event.domain) is not Approval.UNDELIVERED:
        return
    if verdict.refusal:
        run.approvals[event.domain] = Approval.REJECTED
        run.halt = run.halt or Ended(world.now, Phase.FAILED, verdict.refusal)
    else:
        run.approvals[event.domain] = Approval.APPROVED if verdict.approved else Approval.PENDING
        record(job, world.now, f"delivered to {event.domain}" + (", whose policy approves it" * verdict.approved))


def obey(world: World, command: Commanded) -> None:
    job, run = command.job, command.job.state.run
    match command.verb:
        case Verb.APPROVE:
            _approve(world, command)
        case Verb.REJECT:
            _reject(world, command)
        case Verb.SUSPEND:
            _require_unfinished(command)
            if not run.hold:
                run.hold = _reason(command, Code.SUSPENDED, "suspended", f"hanse resume {job.spec.full_name}")
                run.held_at = world.now
                record(job, world.now, run.hold.message)
        case Verb.RESUME:
            _require_unfinished(command)
            _resume(world, command)
        case Verb.RESTART if run.hold and not run.halt:
            _resume(world, command)
        case Verb.RESTART:
            _restart(world, command)
        case Verb.STOP:
            if not job.finished and not run.halt:
                _halt(world, command, Phase.FAILED, Code.STOPPED, f"hanse restart {job.spec.full_name} runs it again")
        case Verb.CANCEL:
            if job.finished and phase_of(job) is not Phase.CANCELLED:
                raise _wrong_phase(command, "only an unfinished job can be cancelled")
            if not job.finished and not run.halt:
                _halt(world, command, Phase.CANCELLED, Code.CANCELLED)
        case Verb.DELETE:
            job.state.deleted_at = world.now
            if job.finished or run.halt:
                record(job, world.now, _reason(command, Code.DELETED, "deleted").message)
            else:
                _halt(world, command, Phase.CANCELLED, Code.DELETED)
            if job.finished:
                jobs.forget(world, job)


def collect(world: World, job: Job) -> None:
    job.state.deleted_at = world.now
    record(job, world.now, "collected, as its time to live was up")
    jobs.forget(world, job)


def _reason(command: Commanded, code: Code, done: str, next: str = "") -> Reason:
    note = f" ({command.note[:120]})" if command.note else ""
    return Reason(code, f"{done} by {command.by or 'the operator'}{note}", command.by or "", next)


def _wrong_phase(command: Commanded, rule: str) -> HanseError:
    job = command.job
    phase = "being stopped" if job.state.run.halt else phase_of(job)
    return HanseError(Problem.CONFLICT, f'job "{job.spec.full_name}" is {phase}, and {rule}')


def _require_unfinished(command: Commanded) -> None:
    if command.job.finished or command.job.state.run.halt:
        raise _wrong_phase(command, f"it is too late to {command.verb} it")


def _undecided(command: Commanded) -> list[str]:
    approvals = command.job.state.run.approvals
    return [
        domain
        for domain, approval in approvals.items()
        if (command.by == domain or (command.by is None and command.job.is_here(domain)))
        and approval in (Approval.PENDING, Approval.UNDELIVERED)
    ]


def _approve(world: World, command: Commanded) -> None:
    run = command.job.state.run
    cancelled = (run.halt.phase if run.halt else phase_of(command.job)) is Phase.CANCELLED
    if not (cancelled or _undecided(command) or Approval.REJECTED in run.approvals.values()):
        return  # a repeat, whose first answer may have been lost
    _require_unfinished(command)
    for domain in _undecided(command):
        run.approvals[domain] = Approval.APPROVED
        done = "approved" if command.by else f"approved for {domain}"
        record(command.job, world.now, _reason(command, Code.NOTE, done).message)


def _reject(world: World, command: Commanded) -> None:
    job, run = command.job, command.job.state.run
    if phase_of(job) is Phase.REJECTED:
        return
    _require_unfinished(command)
    if jobs.is_approved(job):
        raise _wrong_phase(command, "every party has approved it; stop or cancel it instead")
    for domain in [command.by] if command.by else _undecided(command):
        run.approvals[domain] = Approval.REJECTED
    reason = _reason(command, Code.REJECTED, "rejected", "agree on the job with that party, then submit it again")
    run.halt = Ended(world.now, Phase.REJECTED, reason)


def _resume(world: World, command: Commanded) -> None:
    if command.job.state.run.hold:
        command.job.state.run.hold = None
        record(command.job, world.now, _reason(command, Code.NOTE, "resumed").message)


def _halt(world: World, command: Commanded, phase: Phase, code: Code, next: str = "") -> None:
    job = command.job
    reason = _reason(command, code, code.lower(), next)
    wait = wait_of(world, job)
    if wait and wait.code is Code.SUSPENDED:
        message = f"{reason.message} after it was {wait.message.removeprefix('it was ')}"
        reason = replace(wait, code=code, message=message, next=next)
    elif wait:
        # Whoever gives up on a waiting job will want to know what it was waiting for.
        reason = wait.retold(f"{reason.message} while it waited", code, next)
    else:
        record(job, world.now, f"{command.by or 'the operator'} asked to {command.verb} it")
    job.state.run.halt = Ended(world.now, phase, reason)


def _restart(world: World, command: Commanded) -> None:
    job, state = command.job, command.job.state
    if phase_of(job) is not Phase.FAILED:
        raise _wrong_phase(command, "only a Failed or Suspended job can be restarted")
    # An approval is for one run: the tables may have changed since.
    opener = command.by or job.spec.initiator
    approvals = {domain: Approval.APPROVED if domain == opener else Approval.UNDELIVERED for domain in job.spec.domains}
    state.earlier_runs = [*state.earlier_runs, state.run][-limits.RUNS_KEPT :]
    state.run, state.expires_at = Run(state.run.number + 1, opener, world.now, approvals), None
    if state.span:
        state.span.gone = {}
    for task in tasks_of(job):
        if not isinstance(task.state.status, Succeeded):
            attempts.start_over(task)
            tallies = [Tally(tally.succeeded) for tally in task.state.tallies]
            state.tasks[task.index] = TaskState(tallies, Blocked(), task.state.attempts)
    record(job, world.now, f"{_reason(command, Code.NOTE, 'restarted').message}, as run {state.run.number}")
