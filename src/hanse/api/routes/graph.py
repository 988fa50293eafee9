"""The job that a graph of steps stands for."""

import msgspec
from msgspec.structs import replace

from hanse.api.routes.command import Command, submission
from hanse.dialects.kuscia.contract import KUSCIA_CONTRACT
from hanse.model import limits
from hanse.model.apps import AppRef
from hanse.model.calls import SubmitJob
from hanse.model.checks import at_most
from hanse.model.errors import HanseError, invalid
from hanse.model.graphs import Graph, Step
from hanse.model.jobs import Input, JobSpec, Output, Party, Task
from hanse.model.names import DEFAULT, check_loose_name, check_name
from hanse.model.resources import CPU, MEMORY, parse_duration, parse_quantity


def graph_submission(asked: Graph, domain: str) -> SubmitJob:
    at_most("tasks", len(asked.steps), limits.TASKS)  # before the work of translating each
    spec = JobSpec(
        name="graph-" if asked.name is None else asked.name,
        initiator=domain,
        tasks=tuple(_task(step, domain) for step in asked.steps),
        namespace=asked.namespace,
        max_parallelism=asked.max_parallelism,
        fail_fast=asked.fail_fast,
        priority=asked.priority,
        suspended=asked.suspended,
        ttl=None if asked.ttl is None else parse_duration("ttl", asked.ttl),
    )
    return SubmitJob(spec, generate_name=asked.name is None)


def _task(step: Step, domain: str) -> Task:
    try:
        if bool(step.command) == bool(step.app):
            raise invalid("it needs a command or an app, not both")
        task = _of_app(step, domain) if step.app else _of_command(step, domain)
        domains = task.domains
        inputs = (_table(text, "", domains) for text in step.inputs)
        outputs = (_table(text, domain, domains) for text in step.outputs)
        return replace(
            task,
            name=step.name,
            after=tuple(step.after),
            tolerable=step.tolerable,
            retries=step.retries,
            deadline=None if step.deadline is None else parse_duration("deadline", step.deadline),
            inputs=tuple(Input(name, (owner,) if owner else ()) for owner, name in inputs),
            outputs=tuple(Output(owner, name, f"{name}.csv") for owner, name in outputs),
        )
    except HanseError as error:
        raise HanseError(error.problem, f"step {step.name[:80]!r}: {error.message}") from None


def _of_command(step: Step, domain: str) -> Task:
    if step.parties or step.config:
        raise invalid("parties and config are for an app; a command runs in its submitter's domain")
    command = Command(
        tuple(step.command),
        cpu=1 if step.cpu is None else step.cpu,
        memory=step.memory,
        resources=dict(step.resources),
        replicas=step.replicas,
        env=dict(step.env),
        folder=step.folder,
        image=step.image,
        queue=step.queue,
    )
    return submission(command, domain).spec.tasks[0]


def _of_app(step: Step, domain: str) -> Task:
    if step.replicas != 1 or step.env or step.folder or step.image:
        raise invalid("replicas, env, folder and image are for a command; an app has its own")
    at_most("parties", len(step.parties), limits.PARTIES)
    amounts = {CPU: step.cpu, MEMORY: step.memory, **step.resources}
    resources = {name: parse_quantity(name, amount) for name, amount in amounts.items() if amount is not None}
    parties = tuple(
        Party(owner, role, AppRef(step.app), resources=resources, queue=step.queue if owner == domain else DEFAULT)
        for owner, _, role in (text.partition("/") for text in step.parties or [domain])
    )
    config = step.config if isinstance(step.config, str) else msgspec.json.encode(step.config).decode()
    return Task(step.name, parties, config=config, contracts=(KUSCIA_CONTRACT,))


def _table(text: str, default: str, domains: tuple[str, ...]) -> tuple[str, str]:
    owner, _, name = text.rpartition("/")
    if (owner := owner or default) and check_name("the table's domain", owner) not in domains:
        raise invalid(f"table {text[:200]!r} would be {owner}'s, which is not one of its parties")
    return owner, check_loose_name("the table", name)
