"""The initiator's hub: it takes in what the others own, and decides each attempt."""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from hanse.core import commands, reports, setbacks
from hanse.core.events import Commanded, Reviewed
from hanse.core.peering import absence, gathering, parting
from hanse.core.peering.letters import Gone, News, Offer, Share, public
from hanse.core.state import Ended, Job, Waiting, Wish
from hanse.core.waits import task_wait
from hanse.core.world import TaskOf, World, tasks_of
from hanse.model.calls import Verb, Verdict
from hanse.model.errors import HanseError
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval, Phase


def news(world: World, job: Job, hub: str) -> News:
    span, state = job.span, job.state
    waiting = (task for task in tasks_of(job) if isinstance(task.state.status, Waiting))
    waits = {task.index: reason for task in waiting if (reason := task_wait(world, task))}
    unseen = any(state.run.approvals[domain] is Approval.UNDELIVERED for domain in span.domains_of(hub))
    # A job's number and revision count this hub's other jobs.
    shown = public(replace(state, number=0, revision=0, draft="", nodes=[], span=None))
    return News(job.id, shown, span.homes, public(waits), span.heard.get(hub, 0), job.spec if unseen else None)


def matters(job: Job, hub: str, letter: Share | Gone) -> bool:
    """A finished job is stepped, and so stored again, only for a new wish."""
    wishes = letter.wishes if isinstance(letter, Share) else ()
    return not job.finished or any(wish.number > job.span.heard.get(hub, 0) for wish in wishes)


def hear(world: World, job: Job, hub: str, letter: Share | Gone) -> None:
    span = job.span
    if isinstance(letter, Gone):
        if letter.run == job.state.run.number:
            span.gone.setdefault(hub, _theirs(job, hub, letter.reason))
        return
    if letter.run == job.state.run.number and not job.finished:
        _take_approvals(world, job, hub, letter)
    for wish in letter.wishes:
        if wish.number > span.heard.get(hub, 0):
            span.heard[hub] = wish.number
            _carry_out(world, job, hub, wish)
    for task in () if job.finished else tasks_of(job):
        if task.index in letter.offers:
            _take_offer(world, task, hub, letter.offers[task.index])


def _theirs(job: Job, hub: str, reason: Reason) -> Reason:
    """No hub lays its own refusal at another's door."""
    own = reason.party in job.span.domains_of(hub)
    return reason if own else replace(reason, party=absence.domain_at(job, hub))


def _take_approvals(world: World, job: Job, hub: str, share: Share) -> None:
    run = job.state.run
    for domain in job.span.domains_of(hub):
        given = share.approvals.get(domain, Approval.UNDELIVERED)
        if given in (Approval.PENDING, Approval.APPROVED):
            commands.review(world, job, Reviewed(job.id, run.number, domain, Verdict(given is Approval.APPROVED)))
        if given is Approval.APPROVED and run.approvals[domain] is Approval.PENDING and not run.halt:
            commands.obey(world, Commanded(job, Verb.APPROVE, domain))
    if share.refusal:
        refusal = _theirs(job, hub, share.refusal)
        commands.review(world, job, Reviewed(job.id, run.number, refusal.party, Verdict(False, refusal=refusal)))
        run.halt = run.halt or Ended(world.now, Phase.FAILED, refusal)


def _carry_out(world: World, job: Job, hub: str, wish: Wish) -> None:
    """One that has come too late is dropped: the job's story shows what became of it."""
    current = wish.run == job.state.run.number or wish.verb is Verb.DELETE
    if not current or job.state.deleted_at is not None or wish.by not in job.span.domains_of(hub):
        return
    # That hub has acted on a rejection already, so if it crossed the last approval the job must still end.
    for verb in (Verb.REJECT, Verb.STOP) if wish.verb is Verb.REJECT else (wish.verb,):
        with contextlib.suppress(HanseError):
            commands.obey(world, Commanded(job, verb, wish.by, wish.note))
            break


def _take_offer(world: World, task: TaskOf, hub: str, offer: Offer) -> None:
    run, given = task.job.state.run, offer.hold
    hold = task.state.gathering.holds.get(hub) if task.state.gathering else None
    if hold is None or hold.ask != given.ask:
        return
    if not task.state.placed:
        if given.seats and not gathering.fits(task, hub, given):
            domain = absence.domain_at(task.job, hub)
            reason = Reason(Code.NOT_ALLOWED, f"the hub of {domain} offered other room than it was asked for", domain)
            run.halt = run.halt or Ended(world.now, Phase.FAILED, reason)
        else:
            hold.seats, hold.routes, hold.wait, hold.withdrawn = given.seats, given.routes, given.wait, given.withdrawn
        return
    # First, so that the exits which it caused are known to have been asked for.
    if given.withdrawn and not hold.withdrawn:
        hold.withdrawn = given.withdrawn
        _withdrawn(world, task, hub, given.withdrawn)
    for told in offer.reports if offer.attempt == task.state.attempts else ():
        if told.node in hold.routes and told.report.attempt == task.attempt_id:
            reports.take(world, task, told.node, told.report)


def _withdrawn(world: World, task: TaskOf, hub: str, reason: Reason) -> None:
    if reason.code in (Code.PREEMPTED, Code.DRAINED):
        setbacks.evict(world, task, reason, None)
    else:
        parting.part(world, task, hub, reason)


def wakes(world: World, job: Job) -> Iterator[float | None]:
    span = job.span
    for hub in span.correspondents:
        if hub not in world.peers and hub not in span.gone:
            yield world.now
        if not absence.is_lost(world, hub):
            yield absence.lost_at(world, hub)
    for task in job.state.tasks:
        yield task.gathering.lapses_at if task.gathering else None
