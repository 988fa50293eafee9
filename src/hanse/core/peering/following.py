"""A hub's copy of a job that another hub leads: the leader's state, and beside it what this hub alone decides."""

from collections.abc import Iterator
from copy import deepcopy

from msgspec.structs import replace

from hanse.core import commands, jobs, views, why
from hanse.core.events import Commanded, Reviewed
from hanse.core.peering import absence, allotting
from hanse.core.peering.letters import PURGED, Gone, News, Offer, Share, public
from hanse.core.state import Ended, Job, JobState, Span, Waiting, Wish
from hanse.core.world import World, tasks_of
from hanse.model.calls import Verb
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval

_WISHES = 32  # that the leader has yet to hear, for one job
_BARS = {
    Verb.REJECT: Code.REJECTED,
    Verb.STOP: Code.STOPPED,
    Verb.CANCEL: Code.CANCELLED,
    Verb.DELETE: Code.DELETED,
}


def begin(world: World, spec: JobSpec, span: Span, number: int, news: News) -> Job:
    job = Job(spec, replace(news.state, id=news.job_id, number=number, revision=0, draft="", nodes=[], span=span))
    _check(world, job, news.state)
    span.count = news.heard
    _take(job, news)
    return job


def hear(world: World, job: Job, letter: News | Gone) -> None:
    if isinstance(letter, Gone):
        job.span.wishes = []
        if not job.finished:
            _end(world, job, letter.reason)
        if letter.run == PURGED and job.state.deleted_at is None:
            commands.obey(world, Commanded(job, Verb.DELETE, job.spec.initiator))
        return
    _check(world, job, letter.state)
    was_gone = job.finished and job.state.deleted_at is not None
    _take(job, letter)
    if job.finished:
        for task in tasks_of(job):
            allotting.close(world, task)
        if job.state.deleted_at is not None and not was_gone:
            jobs.forget(world, job)


def _check(world: World, job: Job, state: JobState) -> None:
    """The leader is not trusted to be sane: a state that cannot be shown must not be stored."""
    spec, span = job.spec, job.span
    run, own = state.run, job.state.run
    if run.number < own.number or (run.number == own.number and own.outcome not in (None, run.outcome)):
        raise invalid("it would change a run that has finished")
    if run.number != span.run and span.homes.get(run.opened_by, span.here) == span.here:
        asked = (w.verb is Verb.RESTART and (w.by, w.run + 1) == (run.opened_by, run.number) for w in span.wishes)
        if not any(asked) and not run.outcome:
            raise invalid(f"{run.opened_by[:63]} did not ask for this run")
    if run.number == span.run and run.opened_by != own.opened_by:
        raise invalid("it would change who opened the run")
    if job.state.deleted_at is not None and (state.deleted_at is None or run.number != own.number):
        raise invalid("the job has been deleted here")
    trial = Job(spec, replace(state, id="", span=replace(span, allotments={})))
    try:
        sound = set(run.approvals) == set(spec.domains) and len(state.tasks) == len(spec.tasks)
        for task in tasks_of(trial):
            sound &= len(task.state.tallies) == len(task.spec.parties) and all(n >= 0 for n in task.maxima())
            sound &= not run.outcome or task.state.outcome is not None
            if task.state.gathering and span.here in task.state.gathering.holds:
                sound &= any(span.homes[domain] == span.here for domain in task.spec.domains)
                sound &= not isinstance(task.state.status, Waiting) or span.here in task.hubs()
            for serial, replica in task.attempt.replicas.items() if task.state.placed else ():
                party = task.spec.parties[replica.seat.party]
                sound &= serial == replica.serial and 0 <= serial < 2**63 and 0 < task.state.attempts < 2**63
                sound &= replica.seat.party >= 0 and 0 <= replica.index < party.indexes
                sound &= replica.seat.node.startswith(f"{party.domain}/")
        views.job_view(world, trial, None, world.now)
        why.explain(world, trial, None, world.now)
        views.when(run.opened_at)  # shown only if the copy has to end by itself
    except (ArithmeticError, AssertionError, LookupError, OSError, ValueError):
        sound = False
    if not sound:
        raise invalid("its state does not fit its spec")


def _take(job: Job, news: News) -> None:
    span, own, run = job.span, job.state, news.state.run
    if run.number != span.run:
        span.run, span.refusal, span.gone = run.number, None, {}
        span.approvals = {
            domain: Approval.APPROVED if domain == run.opened_by else Approval.UNDELIVERED
            for domain in span.domains_of(span.here)
        }
    span.wishes = [wish for wish in span.wishes if wish.number > news.heard]
    span.count, span.told = max(span.count, news.heard), news.waits  # less only after a restore
    job.state = replace(
        news.state,
        id=own.id,
        number=own.number,
        revision=own.revision,
        draft="",
        nodes=own.nodes,
        deleted_at=news.state.deleted_at if own.deleted_at is None else own.deleted_at,
        span=span,
    )


def review(world: World, job: Job, event: Reviewed) -> None:
    span, verdict = job.span, event.verdict
    if span.run == event.run and span.approvals.get(event.domain) is Approval.UNDELIVERED:
        if verdict.refusal:
            span.approvals[event.domain] = Approval.REJECTED
            refuse(job, verdict.refusal)
        else:
            span.approvals[event.domain] = Approval.APPROVED if verdict.approved else Approval.PENDING


def refuse(job: Job, reason: Reason) -> None:
    """Nothing of this run goes on here, and the leader is told to end it."""
    job.span.refusal = job.span.refusal or reason


def obey(world: World, command: Commanded) -> None:
    """An approval is this hub's own. Anything else is the leader's to do, but what it stops stops here at once."""
    job, span, verb = command.job, command.job.span, command.verb
    own = span.domains_of(span.here)
    if span.leader not in world.peers or span.leader in span.gone:
        if verb is Verb.DELETE and job.finished:
            return commands.obey(world, command)
        raise HanseError(Problem.CONFLICT, f'job "{job.spec.full_name}" can only be deleted: its leader has left it')
    if verb is not Verb.DELETE and not (verb in (Verb.SUSPEND, Verb.RESUME) and span.wishes):
        trial = Job(job.spec, deepcopy(job.state))
        before = deepcopy(trial.state.run)
        commands.obey(world, replace(command, job=trial))
        if trial.state.run == before:
            return None
    if verb is Verb.APPROVE:
        for domain in own:
            if command.by in (None, domain) and span.approvals[domain] is not Approval.REJECTED:
                span.approvals[domain] = Approval.APPROVED
        return None
    undecided = (domain for domain in own if span.approvals[domain] is not Approval.APPROVED)
    wish = Wish(span.count + 1, span.run, verb, command.by or next(undecided, own[0]), command.note[:120])
    if span.wishes and (span.wishes[-1].verb, span.wishes[-1].run) == (verb, span.run):
        return None
    if len(span.wishes) >= _WISHES and verb not in _BARS:
        raise HanseError(
            Problem.UNAVAILABLE, absence.unreachable(job, span.leader, "and too much waits for it").message
        )
    span.count, span.wishes = wish.number, [*span.wishes, wish]
    return None


def advance(world: World, job: Job) -> None:
    span = job.span
    if job.finished:
        return
    if span.leader not in world.peers:
        span.wishes = []
        _end(world, job, absence.removed(job, span.leader))
        return
    for hub in dict.fromkeys(span.homes.values()):
        if hub != span.here and hub not in world.peers:
            refuse(job, replace(absence.removed(job, hub), party=absence.domain_at(job, span.here)))
    job.state.run.approvals |= span.approvals
    bar = _bar(job)
    for task in tasks_of(job):
        allotting.advance(world, task, bar)


def _bar(job: Job) -> Reason | None:
    span, suspension = job.span, None
    for wish in span.wishes:
        if wish.verb is Verb.DELETE or (wish.verb in _BARS and wish.run == span.run):
            return Reason(code := _BARS[wish.verb], f"{code.lower()} by {wish.by}", wish.by)
        if wish.run == span.run:
            suspension = (
                Reason(Code.SUSPENDED, f"suspended by {wish.by}", wish.by) if wish.verb is Verb.SUSPEND else None
            )
    for domain, approval in span.approvals.items():
        if approval is not Approval.APPROVED and not span.refusal:
            return Reason(Code.NOT_ALLOWED, f"{domain} has not approved this run of the job", domain)
    return span.refusal or suspension


def _end(world: World, job: Job, reason: Reason) -> None:
    job.span.gone[job.span.leader] = reason
    abandon(world, job, reason)


def abandon(world: World, job: Job, reason: Reason | None = None) -> None:
    """Ends the copy without the leader."""
    for task in tasks_of(job):
        allotting.close(world, task)
    jobs.abandon(world, job, reason)
    if isinstance(outcome := job.state.run.outcome, Ended):
        job.span.gone[job.span.here] = reason or outcome.reason


def share(job: Job) -> Share | Gone:
    span = job.span
    if span.here in span.gone and not span.wishes:
        return Gone(job.id, span.run, public(span.gone[span.here]))
    offers = {
        index: Offer(
            replace(allotment.hold, wait=span.waits.get(index)), allotment.attempt, tuple(allotment.reports.values())
        )
        for index, allotment in span.allotments.items()
    }
    return public(Share(job.id, span.run, span.approvals, span.refusal, tuple(span.wishes), offers))


def wakes(world: World, job: Job) -> Iterator[float | None]:
    span = job.span
    gone = {hub for hub in span.homes.values() if hub != span.here and hub not in world.peers}
    if span.leader in gone or (gone and not span.refusal):
        yield world.now
    for task in tasks_of(job):
        yield from allotting.wakes(world, task)
