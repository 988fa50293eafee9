"""The body of POST /jobs: one command to run, and the job that it stands for."""

import re
from typing import cast, get_args

from msgspec import Struct
from msgspec.structs import replace

from hanse.model.apps import Program
from hanse.model.calls import SubmitJob
from hanse.model.errors import invalid
from hanse.model.graphs import Amount, Int32
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.names import DEFAULT
from hanse.model.nodes import Effect, Placement, Requirement, Toleration
from hanse.model.resources import CPU, MEMORY, Resources, parse_duration, parse_quantity


class Command(Struct, frozen=True, forbid_unknown_fields=True):
    command: tuple[str, ...]
    name: str | None = None
    namespace: str = DEFAULT
    cpu: Amount = 1
    memory: Amount | None = None
    resources: dict[str, Amount] = {}
    replicas: Int32 = 1
    env: dict[str, str] = {}
    folder: str = ""
    image: str = ""
    queue: str = DEFAULT
    priority: Int32 | None = None
    priority_class: str = ""
    selector: dict[str, str] = {}
    tolerations: tuple[str, ...] = ()
    retries: Int32 = 0
    back_off: Amount | None = None
    deadline: Amount | None = None
    grace: Amount | None = None
    ttl: Amount | None = None
    suspended: bool = False


def submission(asked: Command, domain: str) -> SubmitJob:
    if not asked.command or not asked.command[0]:
        raise invalid("the command is empty")
    if asked.folder and not asked.folder.startswith("/"):
        raise invalid(f"the folder {asked.folder[:100]!r} is not an absolute path")
    if asked.priority is not None and asked.priority_class:
        raise invalid("give a priority or a priority class, not both")
    labels = tuple(Requirement(key, "In", (value,)) for key, value in asked.selector.items())
    party = Party(
        domain,
        program=Program(command=asked.command, env=asked.env, host_dir=asked.folder, image=asked.image),
        resources=_resources(asked),
        replicas=asked.replicas,
        queue=asked.queue,
        placement=Placement((labels,) if labels else (), tuple(map(_toleration, asked.tolerations))),
    )
    spans = {"back_off": asked.back_off, "deadline": asked.deadline, "grace": asked.grace}
    seconds = {what: parse_duration(what, span) for what, span in spans.items() if span is not None}
    task = replace(Task("main", (party,), retries=asked.retries), **seconds)
    spec = JobSpec(
        name=prefix_for(asked.command[0]) if asked.name is None else asked.name,
        initiator=domain,
        tasks=(replace(task, max_back_off=task.back_off) if task.back_off > task.max_back_off else task,),
        namespace=asked.namespace,
        priority=asked.priority or 0,
        priority_class=asked.priority_class,
        suspended=asked.suspended,
        ttl=None if asked.ttl is None else parse_duration("ttl", asked.ttl),
    )
    return SubmitJob(spec, generate_name=asked.name is None)


def prefix_for(program: str) -> str:
    """`/usr/bin/Python3` gives `python3-`."""
    stem = re.sub("[^a-z0-9]+", "-", program.rpartition("/")[2].lower())[:24].strip("-")
    return f"{stem or 'job'}-"


def _resources(asked: Command) -> Resources:
    for name in (CPU, MEMORY):
        if name in asked.resources:
            raise invalid(f"{name} has a setting of its own, and is not one of the other resources")
    amounts = {CPU: asked.cpu, MEMORY: asked.memory, **asked.resources}
    return {name: parse_quantity(name, amount) for name, amount in amounts.items() if amount is not None}


def _toleration(text: str) -> Toleration:
    """Spelt like the taint that it tolerates. What is left out matches anything."""
    pair, colon, effect = text.partition(":")
    key, equals, value = pair.partition("=")
    if not key or (colon and effect not in get_args(Effect)):
        effects = ", ".join(get_args(Effect))
        raise invalid(f"the toleration {text[:100]!r} is not KEY[=VALUE][:EFFECT], with an effect of: {effects}")
    return Toleration(key, value if equals else None, cast(Effect, effect) if colon else None)
