"""What a job or a definition must satisfy in itself, whatever the hub holds."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from hanse.model import limits
from hanse.model.apps import App, Program
from hanse.model.definitions import KINDS, Definition, Schedule, Template
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.names import check_loose_name, check_name
from hanse.model.queues import Flavor, PriorityClass, Queue, QueueAlias
from hanse.model.resources import Resources

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def check_job(spec: JobSpec) -> None:
    """A name that is only a prefix must be completed first."""
    check_name("the job's name", spec.name)
    check_name("the namespace", spec.namespace, 63)
    check_name("the initiator", spec.initiator, 63)
    if not spec.tasks:
        raise invalid(f'job "{spec.name}" has no tasks')
    at_most("tasks", len(spec.tasks), limits.TASKS)
    _unique("tasks are named", (task.name for task in spec.tasks))
    _unique("tasks have the id", (task.public_id for task in spec.tasks if task.public_id))
    _within("max_parallelism", spec.max_parallelism, 1, 2**31)
    _within("the priority", spec.priority, -(2**31), 2**31)
    _within("the time to live", spec.ttl, 0, limits.SECONDS)
    _within("the time to live", spec.ttl_on_success, 0, limits.SECONDS)
    for task in spec.tasks:
        check_loose_name("a task's name", task.name, 253)
        try:
            _check_task(task)
        except HanseError as error:
            if len(spec.tasks) == 1:
                raise
            raise HanseError(error.problem, f'task "{task.name}": {error.message}') from None
    if any(task.after for task in spec.tasks):
        _check_graph("task", {task.name: task.after for task in spec.tasks})
    _check_service(spec)
    tolerable = {task.name for task in spec.tasks if task.tolerable}
    for task in spec.tasks:
        for name in sorted(tolerable.intersection(task.after)):
            raise invalid(f'task "{task.name}" depends on "{name}", which is tolerable and so may fail')


def check_complete_job(spec: JobSpec) -> None:
    """For one whose templates nobody will fill in. `check_job` passes over a task that names one."""
    for task in spec.tasks:
        if task.template:
            raise invalid(f"task {task.name[:80]!r} names the template {task.template[:80]!r}, which it cannot here")
    check_job(spec)


def _check_service(spec: JobSpec) -> None:
    parties = [party for task in spec.tasks for party in task.parties]
    if any(bool(party.serves_as) != bool(spec.service) for party in parties):
        raise invalid("every party of a service has a service name, and no party of another job has one")
    if rollout := spec.service:
        check_name("a service's name", rollout.name, 63)
        _within("the number of groups", rollout.groups, 0, len(spec.tasks))
        _within("the time of its creation", rollout.since, 0, 2**35)
        _within("the surge", rollout.surge, 0, limits.TASKS)
        _within("the number of unavailable groups", rollout.unavailable, int(not rollout.surge), limits.TASKS)
        for party in parties:
            check_loose_name("a party's service name", party.serves_as, 253)
        if not all(task.parties for task in spec.tasks) or any(p.least < p.replicas or not p.replicas for p in parties):
            raise invalid("a service's replicas start together, in groups that have at least one for each party")


def _check_task(task: Task) -> None:
    if task.template:
        return
    if not task.parties:
        raise invalid(f'task "{task.name}" has no parties')
    if task.public_id:
        check_loose_name("a task's id", task.public_id, 253)
    at_most("parties", len(task.parties), limits.PARTIES)
    _unique("parties are", (f"{p.domain} as {p.role}" if p.role else p.domain for p in task.parties))
    for party in task.parties:
        _check_party(party)
    indexes = sum(party.indexes for party in task.parties)
    at_most("replicas", max(indexes, sum(party.replicas for party in task.parties)), limits.REPLICAS)
    _within("the number of replicas that must succeed", task.min_succeeded, 0, indexes)
    _within("the number of retries", task.retries, 0, limits.RETRIES)
    for what, seconds in (
        ("the back-off", task.back_off),
        ("the longest back-off", task.max_back_off),
        ("the deadline", task.deadline),
        ("the expected duration", task.expected_seconds),
        ("the start time-out", task.start_timeout),
        ("the grace period", task.grace),
        ("the time to linger", task.linger),
    ):
        _within(what, seconds, 0, limits.SECONDS)
    if any(party.after_roles for party in task.parties):
        after: dict[str, list[str]] = {}
        for party in task.parties:  # several domains may have one role
            after.setdefault(party.role, []).extend(party.after_roles)
        _check_graph("role", after)
    for name in (*(table.name for table in task.inputs), *(table.name for table in task.outputs)):
        check_loose_name("a table's name", name, 253)
    for domain in (*(d for table in task.inputs for d in table.domains), *(table.domain for table in task.outputs)):
        if domain not in task.domains:
            raise invalid(f"a table belongs to {domain!r}, which is not a party of the task")
    _unique("outputs are named", (f"{table.domain}/{table.name}" for table in task.outputs))


def _check_party(party: Party) -> None:
    check_name("a party's domain", party.domain, 63)
    check_name("the queue", party.queue)
    if party.role:
        check_loose_name("a role", party.role)
    if party.app:
        check_name("the app's name", party.app.name)
    _within("the number of replicas", party.replicas, 1 if party.completions else 0, 2**31)
    _within("the gang's minimum", party.minimum, 0, party.replicas)
    _within("the number of completions", party.completions, 0, 2**31)
    _within("the number of replicas that must succeed", party.min_succeeded, 0, party.indexes)
    _check_resources(party.resources)
    _check_program(party.program)


def _check_program(program: Program) -> None:
    for port in program.ports:
        check_loose_name("a port's name", port.name, 63)
    _unique("ports are named", (port.name for port in program.ports))
    for probe in filter(None, (program.readiness, program.startup, program.liveness)):
        for what, seconds in (("delay", probe.delay), ("period", probe.period), ("time-out", probe.timeout)):
            _within(f"a probe's {what}", seconds, 0, limits.SECONDS)
    for name in program.env:
        if not name or "=" in name:
            raise invalid(f"{name[:40]!r} cannot be the name of an environment variable")
    paths = (program.working_dir, program.host_dir, *(config.path for config in program.configs))
    if any("\0" in text for text in (*program.command, *program.args, *program.env, *program.env.values(), *paths)):
        raise invalid("a command, path or environment variable holds a NUL character")


def _check_resources(resources: Resources) -> None:
    for name, amount in resources.items():
        if not 0 < len(name) <= 253 or not name.isprintable():
            raise invalid(f"{name[:40]!r} cannot be the name of a resource")
        _within(name, amount, 0, 2**63 - 1)


def _check_graph(what: str, after: Mapping[str, Sequence[str]]) -> None:
    for name, earlier in after.items():
        for other in earlier:
            if other not in after:
                raise invalid(f'{what} "{name}" depends on {other[:80]!r}, and there is no such {what}')
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        raise invalid(f"the {what}s depend on each other in a cycle: {' -> '.join(error.args[1])}") from None


def check_definition(definition: Definition) -> None:
    check_name(f"the {KINDS[type(definition)]}'s name", definition.name)
    if isinstance(definition, QueueAlias | Template | Schedule):
        check_name("the namespace", definition.namespace, 63)
    match definition:
        case App():
            _check_app(definition)
        case Queue():
            if not 0 <= definition.weight < math.inf:
                raise invalid(f'queue "{definition.name}" has the weight {definition.weight}; it must be 0 or more')
            for quota in definition.quotas:
                for resources in (quota.guaranteed, quota.limit, quota.lendable):
                    _check_resources(resources)
        case QueueAlias():
            check_name("the queue", definition.queue)
        case Template():
            check_complete_job(definition.job)
        case Schedule():
            check_name("the schedule's name", definition.name, 240)
            check_job(definition.job)
            _within("the starting deadline", definition.latest_start, 0, 2**63)
            if next(turns(definition, 0), None) is None:
                raise invalid(f"the schedule {definition.cron!r} never comes round")
        case PriorityClass():
            _within("the priority", definition.value, -(2**31), 2**31)
        case Flavor():
            pass


def _check_app(app: App) -> None:
    if not app.roles:
        raise invalid(f'app "{app.name}" has no roles')
    for role in app.roles:
        _within("the number of replicas", role.replicas, 1, limits.REPLICAS)
        _check_resources(role.resources)
        _check_program(role.program)


def turns(schedule: Schedule, moment: float, *, backwards: bool = False) -> CronSim:
    """The times at which a schedule fires after `moment`, or before it."""
    try:
        zone = ZoneInfo(schedule.time_zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise invalid(f"there is no time zone {schedule.time_zone[:60]!r}; one example is Europe/Berlin") from None
    cron = _MACROS.get(schedule.cron.strip(), schedule.cron).replace("?", "*")
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields: minute, hour, day, month and weekday")
        return CronSim(cron, datetime.fromtimestamp(moment, zone), reverse=backwards)
    except (CronSimError, ValueError) as error:
        raise invalid(f"the schedule {schedule.cron[:60]!r} cannot be read: {error}") from None


def _within(what: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise invalid(f"{what} is {value}; it must be " + (f"at most {most}" if value > most else f"at least {least}"))


def at_most(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise HanseError(Problem.TOO_LARGE, f"there are {count} {what}; the limit is {limit}")


def _unique(what: str, names: Iterable[str]) -> None:
    if len(listed := list(names)) > len(set(listed)):
        name, count = next(pair for pair in Counter(listed).items() if pair[1] > 1)
        raise invalid(f'{count} {what} "{name}"')
