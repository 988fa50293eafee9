"""Translates a Volcano Job. What Volcano calls a task is a party here."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from hanse.dialects.fields import Fields, suggestion
from hanse.dialects.kinds import Manifest
from hanse.dialects.kubernetes import shapes
from hanse.dialects.kubernetes.pods import read_pod, warn_of_scheduler
from hanse.dialects.kubernetes.shapes import shape
from hanse.dialects.kubernetes.workloads import TASK, Workload, spread_minimum
from hanse.dialects.volcano.plugins import Plugins, read_plugins
from hanse.dialects.volcano.policies import read_policies
from hanse.model import limits
from hanse.model.jobs import Action, JobSpec, Party, Rule, Task, Trigger
from hanse.model.names import check_name
from hanse.model.resources import parse_duration

_TOPOLOGY = shape("mode highestTierAllowed highestTierName")
_NO_TOPOLOGY = "hanse knows no topology of nodes or cores"


def translate_job(manifest: Manifest) -> JobSpec:
    spec = manifest.spec
    spec.require("tasks")
    tasks = _named_tasks(spec)
    plugins, policies = read_plugins(spec, tasks), read_policies(spec)
    workload = Workload(manifest, spec.text("queue"), spec.text("priorityClassName"), for_kueue=False)
    warn_of_scheduler(spec)
    spec.warn("networkTopology", _NO_TOPOLOGY, shape=_TOPOLOGY)
    volume = shape("mountPath volumeClaimName", volumeClaim=shapes.CLAIM)
    spec.warn("volumes", "nothing is mounted; a job's replicas share $HANSE_JOB_DIR", shape=volume)

    parties, timeouts = [], [policies.start_timeout]
    for name, task in tasks.items():
        own = read_policies(task)
        timeouts.append(own.start_timeout)
        parties.append(_party(workload, name, task, plugins, (*own.rules, *policies.rules)))
    parties = _without_empty(parties, tasks, spec)
    _check_order(parties, tasks)

    total = sum(party.replicas for party in parties)
    floors = [party.minimum or 0 for party in parties]
    gang = spec.integer("minAvailable") or sum(floors)
    enough = spec.integer("minSuccess", least=1)
    for key, figure in (("minAvailable", gang), ("minSuccess", enough or 0)):
        if figure > total:
            raise spec.error(key, f"is {figure}, but the tasks have {total} replicas in all")
    # Volcano holds each task to its own minimum only when the job's minimum covers them all.
    each_counts = enough is None and gang >= sum(floors)
    parties = [
        replace(party, minimum=minimum, min_succeeded=party.minimum if each_counts else None)
        for party, minimum in zip(parties, _minima(parties, gang, plugins, spec), strict=True)
    ]
    with spec.about("runningEstimate"):
        estimate = parse_duration("the time", spec.text("runningEstimate")) if spec.has("runningEstimate") else None
    whole = Task(
        TASK,
        tuple(parties),
        contracts=tuple(plugins.contracts),
        min_succeeded=enough or gang,
        succeeds_early=enough is not None,
        retries=_retries(spec, list(tasks.values())),
        expected_seconds=estimate,
        start_timeout=min((timeout for timeout in timeouts if timeout is not None), default=None),
    )
    return workload.job(whole, spec.integer("ttlSecondsAfterFinished"))


def _named_tasks(spec: Fields) -> dict[str, Fields]:
    tasks: dict[str, Fields] = {}
    for n, task in enumerate(spec.sections("tasks", limits.PARTIES)):
        with task.about("name"):
            name = check_name("the name", task.text("name") or f"default{n}", 63)
        if name in tasks:
            raise task.error("name", f'duplicated task name "{name}"; it is also that of {tasks[name].path}')
        tasks[name] = task
    return tasks


def _party(workload: Workload, name: str, task: Fields, plugins: Plugins, rules: Sequence[Rule]) -> Party:
    """Its `minimum` is the task's own minAvailable, for now."""
    replicas = task.integer("replicas", 0, most=limits.REPLICAS)
    pod = read_pod(workload.manifest, task, name, replicas, plugins.frameworks.get(name))
    if pod.restart_policy == "Always":
        pod.spec.note("restartPolicy", "taken as OnFailure: a replica that succeeds is not started again")
    otherwise = Action.CARRY_ON if pod.restart_policy == "Never" else Action.RESTART_REPLICA
    task.choice("topologyPolicy", ("none", "best-effort", "restricted", "single-numa-node"))
    task.warn("topologyPolicy", _NO_TOPOLOGY, unless=["none"])
    partitions = task.section("partitionPolicy")
    floor = partitions.integer("minPartitions", 0) * partitions.integer("partitionSize", 0) or replicas
    if task.asks("partitionPolicy", shape=shape("totalPartitions", networkTopology=_TOPOLOGY)):
        task.note("partitionPolicy", f"only its minimum counts: {_NO_TOPOLOGY}")
    floor = task.integer("minAvailable", floor)
    if floor > replicas:
        raise task.error("minAvailable", f"is {floor}, but the task has {replicas} replicas")
    depends = task.section("dependsOn")
    after = (*depends.texts("name"), *filter(None, [plugins.waits.get(name)]))
    return replace(
        workload.party(pod, replicas, (*rules, Rule(Trigger.FAILED, otherwise))),
        minimum=floor,
        after_roles=tuple(dict.fromkeys(after)),
        after_any=depends.choice("iteration", ("any", "all")) == "any",
    )


def _without_empty(parties: list[Party], tasks: dict[str, Fields], spec: Fields) -> list[Party]:
    empty = {party.role for party in parties if not party.replicas}
    if len(empty) == len(parties):
        raise spec.error("tasks", "none has any replicas, so nothing would run; replicas is 0 unless it is given")
    for name in empty:
        tasks[name].note("replicas", "is 0, so this task runs nothing")
    return [
        replace(party, after_roles=tuple(role for role in party.after_roles if role not in empty))
        for party in parties
        if party.replicas
    ]


def _check_order(parties: Sequence[Party], tasks: dict[str, Fields]) -> None:
    for party in parties:
        for role in party.after_roles:
            if role not in tasks:
                problem = f'there is no task "{role[:60]}"; {suggestion(role, tasks)}'
                raise tasks[party.role].section("dependsOn").error("name", problem)
    try:
        _start_order(parties)
    except CycleError as error:
        cycle = error.args[1]
        raise tasks[cycle[0]].error("dependsOn", f"the tasks wait for each other: {' -> '.join(cycle)}") from None


def _start_order(parties: Sequence[Party]) -> list[int]:
    roles = [party.role for party in parties]
    return [roles.index(role) for role in TopologicalSorter({p.role: p.after_roles for p in parties}).static_order()]


def _minima(parties: Sequence[Party], gang: int, plugins: Plugins, spec: Fields) -> list[int]:
    """The gang's seats go first to the tasks that others wait for, or it could hold room and never start."""
    order = _start_order(parties)
    shares = spread_minimum(gang, [parties[n].minimum or 0 for n in order], [parties[n].replicas for n in order])
    minima = [shares[order.index(n)] for n in range(len(parties))]
    for n, party in enumerate(parties):
        if party.role in plugins.frameworks and minima[n] < party.replicas:
            minima[n] = party.replicas
            spec.note(
                "minAvailable", f'all of "{party.role}" start together, since the plugin gives out their addresses'
            )
    return minima


def _retries(spec: Fields, tasks: Sequence[Fields]) -> int:
    own = [limit for task in tasks if (limit := task.integer("maxRetry")) is not None]
    retries = spec.integer("maxRetry", max(own, default=3))
    if spec.has("maxRetry") and not retries:
        spec.note("maxRetry", "means no retries here; Volcano reads 0 as 3")
    for task in tasks:
        task.warn("maxRetry", f"the tasks share the job's {retries} retries", unless=[retries])
    return retries
