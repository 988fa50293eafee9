"""Completing a draft job from what the hub and the sites know, or refusing it by name."""

import itertools
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from hanse.apps import builtin
from hanse.hub.registry import Registry
from hanse.model.apps import BUILT_IN, OPERATOR, App, AppRef
from hanse.model.checks import check_job
from hanse.model.definitions import Template
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import Action, Input, JobSpec, Party, Rule, Task, Trigger
from hanse.model.names import qualified
from hanse.model.queues import PriorityClass, Queue, QueueAlias, QueueState
from hanse.model.record import digest

_ASSIGNMENTS_TRIED = 10_000

Completed = dict[tuple[str, str, str], Party]  # by task, domain and role: the parties that other hubs filled in


def draft_digest(draft: JobSpec) -> str:
    """The same for a file that is applied again, suspended or not."""
    return digest(replace(draft, suspended=False, origin=None))


def complete(
    draft: JobSpec, job_id: str, registry: Registry, domains: Collection[str], theirs: Completed | None = None
) -> JobSpec:
    """Everything but who owns the inputs, which only the sites know."""
    check_job(draft)
    for domain in draft.domains:
        if domain not in domains and not any(domain == place[1] for place in theirs or ()):
            raise invalid(f'there is no domain "{domain}"{_known(domains)}')
    spec = draft
    if any(task.template for task in draft.tasks):
        spec = _from_templates(draft, registry)
    tasks = tuple(_task(spec, task, f"{job_id}-{n}", registry, theirs or {}) for n, task in enumerate(spec.tasks))
    spec = _prioritised(replace(spec, tasks=tasks), registry)
    if any(task.template or any(party.app for party in task.parties) for task in draft.tasks):
        check_job(spec)
    return spec


def _known(names: Iterable[str]) -> str:
    listed = sorted(set(names))
    return f" (there are: {', '.join(listed[:12])}{', …' * (len(listed) > 12)})" if listed else ""


def _from_templates(draft: JobSpec, registry: Registry) -> JobSpec:
    tasks, priority_class = [], draft.priority_class
    for task in draft.tasks:
        if task.template:
            template = registry.find("template", draft.initiator, task.template, draft.namespace)
            if not isinstance(template, Template):
                raise invalid(f'there is no job template "{qualified(draft.namespace, task.template)}"; apply it first')
            priority_class = priority_class or template.job.priority_class
            task = replace(template.job.tasks[0], name=task.name, after=task.after, public_id="")
        tasks.append(task)
    return replace(draft, tasks=tuple(tasks), priority_class=priority_class)


def _prioritised(spec: JobSpec, registry: Registry) -> JobSpec:
    classes = [c for k in registry.all("priorityclass", spec.initiator) if isinstance(c := k.definition, PriorityClass)]
    if spec.priority_class:
        chosen = next((c for c in classes if c.name == spec.priority_class), None)
        if chosen is None:
            raise invalid(f"there is no priority class {spec.priority_class[:80]!r}{_known(c.name for c in classes)}")
    else:
        chosen = min((c for c in classes if c.is_default and not spec.priority), key=lambda c: c.value, default=None)
    return replace(spec, priority=chosen.value, preempts=spec.preempts and chosen.preempts) if chosen else spec


def _task(spec: JobSpec, task: Task, public_id: str, registry: Registry, theirs: Completed) -> Task:
    parties = tuple(
        theirs.get((task.name, party.domain, party.role)) or queued(spec, programmed(spec, party, registry), registry)
        for party in task.parties
    )
    restarts = any(p.app and any(rule.action is Action.RESTART_REPLICA for rule in p.rules) for p in parties)
    retries = task.retries or builtin.APP_RESTARTS * restarts
    task = replace(task, parties=parties, public_id=task.public_id or public_id, retries=retries)
    for name in dict.fromkeys(party.app.name for party in parties if party.app and party.app.owner == BUILT_IN):
        task = builtin.bind(name, task)
    return task


def programmed(spec: JobSpec, party: Party, registry: Registry) -> Party:
    if party.app is None:
        if party.domain != spec.initiator:
            message = (
                f"a job's own command runs only in {spec.initiator}, its submitter's domain, not in {party.domain}"
            )
            raise HanseError(Problem.FORBIDDEN, message)
        return party
    insisted = builtin.BUILT_IN.get(party.app.name) if party.app.owner == BUILT_IN else None
    app = insisted or _app(party.app.name, party.domain, spec.initiator, registry)
    role = app.role(party.role)
    shares = {name: -(-amount // role.replicas) for name, amount in party.resources.items()}
    return replace(
        party,
        app=AppRef(app.name, app.owner, digest(replace(app, origin=None))),
        program=role.program,
        replicas=party.replicas if party.serves_as else role.replicas,
        resources=role.resources | (party.resources if party.serves_as else shares),
        rules=party.rules + (Rule(Trigger.FAILED, Action.RESTART_REPLICA),) * role.restarts_on_failure,
    )


def find_app(name: str, domain: str, registry: Registry) -> App | None:
    """A domain's own app comes before the operator's, and that before a built-in one."""
    app = registry.find("app", domain, name) or registry.find("app", OPERATOR, name) or builtin.BUILT_IN.get(name)
    return app if isinstance(app, App) else None


def _app(name: str, domain: str, initiator: str, registry: Registry) -> App:
    if app := find_app(name, domain, registry):
        return app
    if any(kept.definition.name == name for kept in registry.all("app")):
        message = f'{domain} has not allowed app "{name}"; {domain} or the operator must apply it first'
        raise HanseError(Problem.FORBIDDEN, message)
    own = (kept.definition.name for owner in (initiator, OPERATOR) for kept in registry.all("app", owner))
    raise invalid(f'there is no app "{name}"{_known([*builtin.BUILT_IN, *own])}')


def queued(spec: JobSpec, party: Party, registry: Registry) -> Party:
    wanted = party.queue_alias or party.queue
    queue = registry.find("queue", party.domain, wanted)
    alias = registry.find("queuealias", party.domain, wanted, spec.namespace)
    if isinstance(alias, QueueAlias) and (party.queue_alias or queue is None):
        party = replace(party, queue=alias.queue, queue_alias=alias.name)
        queue = registry.find("queue", party.domain, alias.queue)  # it may come later; the job then says so
    elif queue is None:
        queues = (kept.definition.name for kept in registry.all("queue", party.domain))
        where = f" in namespace {spec.namespace}" * bool(party.queue_alias)
        known = _known(queues) * (party.domain == spec.initiator)
        raise invalid(f"{party.domain} has no queue {wanted[:80]!r}{where}{known}")
    else:
        party = replace(party, queue=wanted, queue_alias="")
    if isinstance(queue, Queue) and queue.cohort:
        raise invalid(f'"{queue.name}" is a cohort, which takes no jobs; name one of its queues')
    while isinstance(queue, Queue):
        if queue.state is QueueState.CLOSED:
            raise HanseError(Problem.CONFLICT, f'queue "{queue.name}" of {party.domain} is closed to new jobs')
        queue = registry.find("queue", party.domain, queue.parent)
    return party


def assign_inputs(spec: JobSpec, tables: Mapping[str, Collection[str]]) -> JobSpec:
    """`tables` has what each domain said it holds. One that could not be asked may hold anything."""
    if not any(task.inputs for task in spec.tasks):
        return spec
    return replace(spec, tasks=tuple(replace(task, inputs=_inputs(spec, task, tables)) for task in spec.tasks))


def _inputs(spec: JobSpec, task: Task, tables: Mapping[str, Collection[str]]) -> tuple[Input, ...]:
    written = {(output.domain, output.name) for earlier in _ancestors(spec, task) for output in earlier.outputs}
    candidates = []
    for table in task.inputs:
        among = table.domains or task.domains
        holders = [d for d in among if (d, table.name) in written or table.name in tables.get(d, ())]
        unasked = [d for d in among if d not in tables and d not in holders]
        lacking = [d for d in among if d not in holders and d not in unasked]
        if lacking and (table.domains or not (holders or unasked)):
            raise invalid(f'there is no table "{table.name}" at {" or ".join(lacking)}')
        candidates.append(holders + unasked if table.domains or task.one_input_each else holders or unasked)
    if not task.one_input_each:
        return tuple(Input(table.name, tuple(found)) for table, found in zip(task.inputs, candidates, strict=True))
    for owners in itertools.islice(itertools.product(*candidates), _ASSIGNMENTS_TRIED):
        if len(set(owners)) == len(owners):
            return tuple(Input(table.name, (owner,)) for table, owner in zip(task.inputs, owners, strict=True))
    where = "; ".join(f'"{t.name}" is at {", ".join(c)}' for t, c in zip(task.inputs, candidates, strict=True))
    raise invalid(f"each input must be a different party's table, but {where}")


def _ancestors(spec: JobSpec, task: Task) -> list[Task]:
    by_name = {other.name: other for other in spec.tasks}
    found = dict.fromkeys(task.after)
    names = list(found)
    for name in names:
        for earlier in by_name[name].after:
            if earlier not in found:
                found[earlier] = None
                names.append(earlier)
    return [by_name[name] for name in names]
