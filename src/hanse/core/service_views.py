"""A service as one domain may see it, and where that domain's ingress sends its requests."""

from collections.abc import Iterable, Sequence

from hanse.core import attempts, rollout, views, waits
from hanse.core.state import Ended, Job
from hanse.core.world import ServiceKey, TaskOf, World, tasks_of
from hanse.model.apps import Port, Scope
from hanse.model.jobs import Party, Rollout
from hanse.model.reasons import Code, Reason
from hanse.model.services import (
    AddressView,
    Availability,
    Backend,
    Frontend,
    ServiceDetail,
    ServicePartyView,
    ServiceView,
    served,
)
from hanse.model.views import Approval


def _rollout(job: Job) -> Rollout:
    assert job.spec.service is not None
    return job.spec.service


def current(revisions: Sequence[Job]) -> Job:
    """The newest that is still wanted, or else the last. `revisions` are oldest first."""
    return next((job for job in reversed(revisions) if not job.finished and not job.state.run.halt), revisions[-1])


def detail(world: World, revisions: Sequence[Job], viewer: views.Viewer) -> ServiceDetail:
    job = current(revisions)
    parties = tuple(_party_view(revisions, job, party) for party in job.spec.tasks[0].parties)
    order = list(Availability)
    view = ServiceView(
        name=_rollout(job).name,
        namespace=job.spec.namespace,
        initiator=job.spec.initiator,
        state=min((party.state for party in parties), key=order.index),
        reason=views.seen(_reason(world, revisions, job), viewer),
        created_at=views.when(_rollout(job).since or revisions[0].state.created_at),
        revision=job.spec.name,
        revisions=tuple(each.spec.name for each in revisions),
        parties=parties,
    )
    return ServiceDetail(view, job.spec)


def _places(tasks: Iterable[TaskOf], like: Party) -> list[tuple[TaskOf, int]]:
    return [
        (task, number)
        for task in tasks
        for number, party in enumerate(task.spec.parties)
        if (party.domain, party.role) == (like.domain, like.role)
    ]


def _party_view(revisions: Sequence[Job], job: Job, party: Party) -> ServicePartyView:
    own = _places(tasks_of(job)[: _rollout(job).groups], party)
    serving = (task for each in revisions for task in tasks_of(each) if task.state.on_duty and attempts.is_open(task))
    live = [(task, r) for task, number in _places(serving, party) for r in task.replicas(number) if r.live]
    wanted, ready = sum(task.spec.parties[n].replicas for task, n in own), sum(replica.ready for _, replica in live)
    if job.finished:
        state = Availability.FAILED
    elif not ready:
        state = Availability.PROGRESSING
    else:
        state = Availability.AVAILABLE if ready >= wanted else Availability.PARTIAL
    return ServicePartyView(
        domain=party.domain,
        role=party.role,
        state=state,
        replicas=wanted,
        ready=ready,
        updated=sum(task.job is job for task, _ in live),
        restarts=sum(task.state.tallies[number].failures for task, number in own),
        addresses=tuple(
            AddressView(port.name, port.scope, f"{label}.{party.domain}.svc") for label, port in served(party).items()
        ),
    )


def _reason(world: World, revisions: Sequence[Job], job: Job) -> Reason | None:
    if isinstance(outcome := job.state.run.outcome, Ended):
        return outcome.reason
    tasks = [task for task in tasks_of(job) if not task.state.on_duty or not rollout.is_ready(task)]
    if tasks:
        return _of_group(world, min(tasks, key=lambda task: not task.state.on_duty))
    ended = revisions[-1].state.run.outcome or revisions[-1].state.run.halt
    if isinstance(ended, Ended):
        return ended.reason.retold(f"{job.spec.name} goes on serving, as {revisions[-1].spec.name} has ended")
    if any(not each.finished and each is not job for each in revisions):
        return Reason(Code.ROLLOUT, "the replicas of an earlier revision are stopping")
    return None


def _of_group(world: World, task: TaskOf) -> Reason:
    if wait := waits.task_wait(world, task) or views.task_stopping(task):
        return wait
    if task.state.placed and (resting := waits.replica_back_off(task)):
        return resting
    replicas = task.attempt.replicas.values() if task.state.placed else ()
    if (slow := next((replica for replica in replicas if not replica.ready), None)) is None:
        return Reason(Code.STARTING, f"{task.spec.name} is starting")
    domain = task.spec.parties[slow.seat.party].domain
    lead = f"a replica on {slow.seat.node} does not pass its readiness probe"
    logs = f"hanse logs {task.job.spec.full_name} --task {task.spec.name} --domain {domain}"
    if slow.after:
        return slow.after.retold(f"{lead}, after it was restarted", Code.NOT_READY, logs)
    return Reason(Code.NOT_READY, lead, domain, logs)


def frontends(jobs: Iterable[Job], domain: str) -> dict[str, Frontend]:
    """If two services have one name, it is that of the domain's own, or else of the one that came first.

    One that the domain has not approved comes last, or a partner could take a name away just by asking.
    """

    def precedence(job: Job) -> tuple[bool, bool, int]:
        is_approved = job.state.run.approvals.get(domain) is Approval.APPROVED
        return not is_approved, job.spec.initiator != domain, job.state.number

    owners: dict[str, ServiceKey] = {}
    partners: dict[str, set[str]] = {}
    whole: dict[str, list[Backend]] = {}
    partial: dict[str, list[Backend]] = {}
    for job in sorted(jobs, key=precedence):
        service = ServiceKey.of(job.spec)
        for task in tasks_of(job):
            for number, party in enumerate(task.spec.parties):
                for label, port in served(party).items() if party.domain == domain else ():
                    if owners.setdefault(label, service) == service:
                        partners.setdefault(label, set()).update(_callers(task, port) if task.state.on_duty else ())
                        among = whole if rollout.is_ready(task) else partial
                        among.setdefault(label, []).extend(_backends(task, number, port))
    # A replica whose partner is down would only pass the failure on, so it gets requests as a last resort.
    return {
        label: Frontend(tuple(sorted(partners[label] - {domain})), tuple(whole.get(label) or partial.get(label, ())))
        for label in owners
    }


def _callers(task: TaskOf, port: Port) -> list[str]:
    roles = port.from_roles
    return [p.domain for p in task.spec.parties if port.scope is Scope.CLUSTER and (roles is None or p.role in roles)]


def _backends(task: TaskOf, party: int, port: Port) -> list[Backend]:
    replicas = task.replicas(party) if task.state.on_duty and attempts.is_open(task) else ()
    return [
        Backend(replica.seat.node.partition("/")[2], task.attempt_id, party, replica.index, port.name)
        for replica in replicas
        if replica.live and replica.ready
    ]
