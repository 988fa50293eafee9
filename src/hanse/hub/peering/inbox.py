"""Taking in a peer's letters. A peer can touch only the jobs that it shares with this hub, and only its own side."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hanse.core.events import Heard
from hanse.core.peering import leading
from hanse.core.peering.letters import Gone, Letter, News, Share
from hanse.core.state import Job, Span
from hanse.hub.ledger import Ledger
from hanse.model.checks import check_complete_job
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec
from hanse.model.reasons import Code, Reason

MOST_COPIES = 10_000  # unfinished jobs that one peer leads
_JOB_ID = re.compile(r"[0-9a-f]{1,32}")

Vet = Callable[[JobSpec], None]  # raises unless this hub's parties are as it would have completed them itself


class Receipt(NamedTuple):
    replies: list[Gone]
    opened: list[Job]  # with a run that this hub's sites have not seen


def receive(ledger: Ledger, hub: str, letters: Iterable[Letter], vet: Vet, now: float) -> Receipt:
    receipt = Receipt([], [])
    for letter in letters if hub in ledger.world.peers else ():
        job = ledger.job(letter.job_id) if _JOB_ID.fullmatch(letter.job_id) else None
        run = job.state.run.number if job else 0
        try:
            job = _take(ledger, hub, job, letter, vet, now)
        except HanseError as error:
            if error.problem is Problem.DISK_FULL and isinstance(letter, News):
                error = invalid("its disk is full")
            if not isinstance(letter, Gone):
                code = Code.PEER_REMOVED if error.problem is Problem.NOT_FOUND else Code.NOT_ALLOWED
                reason = Reason(code, f"the hub of {ledger.peers.own_name} does not take the job: {error.message}")
                gone = Gone(letter.job_id, letter.run if isinstance(letter, Share) else letter.state.run.number, reason)
                receipt.replies.append(gone)
                if job and job.is_copy and _is_shared(job, hub) and not job.finished:
                    ledger.apply(Heard(job, hub, gone), now)
        else:
            if job and job.state.run.number != run and not job.finished:
                receipt.opened.append(job)
    return receipt


def _is_shared(job: Job, hub: str) -> bool:
    return job.state.span is not None and hub in job.state.span.correspondents


def _take(ledger: Ledger, hub: str, job: Job | None, letter: Letter, vet: Vet, now: float) -> Job | None:
    if job is None and isinstance(letter, News):
        if letter.state.deleted_at is not None:
            if letter.state.run.outcome:
                return None
        elif letter.spec:
            return _copy(ledger, hub, letter, letter.spec, vet, now)
    if job is None or not _is_shared(job, hub) or isinstance(letter, Share if job.is_copy else News):
        raise HanseError(Problem.NOT_FOUND, "it has no record of it")
    if isinstance(letter, News) or job.is_copy or leading.matters(job, hub, letter):
        ledger.apply(Heard(job, hub, letter), now)
    elif isinstance(letter, Share):
        ledger.outbox.note([job])  # a hub that was restored from a backup has forgotten how it ended
    return job


def _copy(ledger: Ledger, hub: str, news: News, spec: JobSpec, vet: Vet, now: float) -> Job:
    peers = ledger.peers
    if not _JOB_ID.fullmatch(news.job_id):
        raise invalid("its id is malformed")
    check_complete_job(spec)
    homes = peers.homes(spec)
    for domain, home in homes.items():
        if news.homes.get(domain) != home:
            raise invalid(f"it does not peer with the hub of {domain}, and every hub of a job must peer with the rest")
    if homes[spec.initiator] != hub or peers.own_name not in homes.values():
        raise invalid(f"it is not a job of {hub}'s with a part for {peers.own_name}")
    spanning = ledger.world.spanning.values()
    if len(spanning) >= MOST_COPIES <= sum(job.is_copy and _is_shared(job, hub) for job in spanning):
        raise invalid(f"it has {MOST_COPIES} unfinished jobs of {hub}'s already")
    vet(spec)
    return ledger.copy(spec, Span(peers.own_name, hub, homes), news, now)
