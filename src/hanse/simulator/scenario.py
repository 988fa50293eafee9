"""Reads what is to be simulated: one Simulation document, and the manifests of queues."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from hanse.dialects.documents import Node as Document
from hanse.dialects.documents import load
from hanse.dialects.fields import INT32, Fields, reading, suggestion
from hanse.dialects.kubernetes.placement import read_taint, read_tolerations
from hanse.dialects.kubernetes.quantities import read_amounts
from hanse.dialects.manifests import translate_documents
from hanse.model import limits
from hanse.model.apps import Program
from hanse.model.calls import Define
from hanse.model.checks import check_job
from hanse.model.errors import HanseError, invalid
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.names import DEFAULT, check_name
from hanse.model.nodes import Node, Placement, Requirement
from hanse.model.queues import Flavor, PriorityClass, Queue, QueueAlias, QueueState
from hanse.model.resources import parse_duration

VERSION = "hanse/v1"
KIND = "Simulation"
FIRST_DOMAIN = "alice"  # as in `hanse up`
MOST_NODES = 10_000
MOST_REPLICAS = 250_000  # of all jobs together


@dataclass(frozen=True)
class Stream:
    """Jobs of one class that arrive in one queue at a steady pace."""

    spec: JobSpec  # its name is the class
    count: int
    start: float
    every: float
    duration: float  # of each replica


@dataclass
class Scenario:
    nodes: list[Node] = field(default_factory=list)
    queues: dict[tuple[str, str], Queue] = field(default_factory=dict)  # by domain and name
    aliases: dict[tuple[str, str, str], QueueAlias] = field(default_factory=dict)  # by domain, namespace and name
    flavors: dict[tuple[str, str], Flavor] = field(default_factory=dict)
    priorities: dict[str, PriorityClass] = field(default_factory=dict)
    streams: list[Stream] = field(default_factory=list)
    start_time: float = 0  # from being placed to running
    stop_time: float = 0  # from being preempted to having gone
    warnings: list[str] = field(default_factory=list)

    @property
    def domains(self) -> list[str]:
        return list(dict.fromkeys(node.domain for node in self.nodes))


def read_scenario(files: Sequence[tuple[str, bytes]]) -> Scenario:
    """Takes each file's name and content. A later manifest replaces an earlier one of the same name."""
    found: list[tuple[str, Document]] = []
    for label, content in files:
        with _naming(label):
            found += [(label, document) for document in load(content)]
    own = [pair for pair in found if _is_simulation(pair[1])]
    if len(own) != 1:
        places = ", ".join(f"{label} line {document.line}" for label, document in own)
        count = f"{len(own)} ({places})" if own else "none"
        raise invalid(f'there must be one document of "apiVersion: {VERSION}" and "kind: {KIND}"; found {count}')
    label, simulation = own[0]
    scenario = Scenario()
    manifests = [pair for pair in found if pair is not own[0]]
    with _naming(label), reading(simulation) as root:
        root.require("apiVersion", "kind", "nodes", "jobs")
        root.choice("kind", (KIND,))
        if (version := root.text("apiVersion")) != VERSION:
            raise root.error("apiVersion", f'"{version[:40]}" is not known to this hanse, which reads {VERSION}')
        scenario.start_time, scenario.stop_time = _seconds(root, "startTime"), _seconds(root, "stopTime")
        for section in root.sections("nodes"):
            _add_nodes(scenario, section)
        root.accept("jobs")
        for other, manifest in manifests:
            with _naming(other):
                _add_definitions(scenario, manifest, other)
        _add_streams(scenario, root)
    scenario.warnings += [f"{label}: {warning}" for warning in root.warnings]
    return scenario


class _Placed(HanseError):
    """Already names its file."""


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except _Placed:
        raise
    except HanseError as error:
        raise _Placed(error.problem, f"{label}: {error.message}") from None


def _is_simulation(document: Document) -> bool:
    """Either sign is enough, so that a slip in the other gets its own message."""
    entries = document.value if isinstance(document.value, dict) else {}
    kind, version = (entries[key].spelling if key in entries else "" for key in ("kind", "apiVersion"))
    return kind == KIND or version.startswith("hanse/")


def _seconds(owner: Fields, key: str) -> float:
    text = owner.text(key, "0")
    with owner.about(key):
        return parse_duration("the time", text)


def _name(owner: Fields, key: str, default: str = "") -> str:
    text = owner.text(key, default)
    with owner.about(key):
        return check_name(f"the {key}", text, 63)


def _add_nodes(scenario: Scenario, section: Fields) -> None:
    section.require("name", "capacity")
    name, domain = _name(section, "name"), _name(section, "domain", FIRST_DOMAIN)
    count = section.integer("count", 1, least=1)
    if len(scenario.nodes) + count > MOST_NODES:
        raise section.error("count", f"makes more than the limit of {MOST_NODES:,} nodes")
    capacity, labels = read_amounts(section, "capacity"), section.text_map("labels")
    taints = tuple(read_taint(taint) for taint in section.sections("taints"))
    taken = {node.name for node in scenario.nodes if node.domain == domain}
    for each in [name] if count == 1 else [f"{name}-{number}" for number in range(1, count + 1)]:
        if each in taken:
            raise section.error("name", f'{domain} already has a node "{each}"')
        scenario.nodes.append(Node(domain, each, capacity, labels, taints))
    scenario.queues.setdefault((domain, DEFAULT), Queue(domain, DEFAULT))


def _add_definitions(scenario: Scenario, manifest: Document, label: str) -> None:
    """A manifest has no place for a domain, so it holds in each."""
    for domain in scenario.domains:
        for translated in translate_documents([manifest], domain):
            match definition := translated.call.definition if isinstance(translated.call, Define) else None:
                case Queue():
                    scenario.queues[domain, definition.name] = definition
                case QueueAlias():
                    scenario.aliases[domain, definition.namespace, definition.name] = definition
                case Flavor():
                    scenario.flavors[domain, definition.name] = definition
                case PriorityClass():
                    scenario.priorities[definition.name] = definition
                case _:
                    raise invalid(
                        f'line {manifest.line}: {translated.kind} "{translated.name}" cannot be simulated; only '
                        'queues, flavors and priority classes are read from manifests, and jobs go under "jobs"'
                    )
            if domain == scenario.domains[0]:
                scenario.warnings += [f"{label}: {warning}" for warning in translated.warnings]


def _add_streams(scenario: Scenario, root: Fields) -> None:
    replicas = 0
    for section in root.sections("jobs"):
        section.require("name", "duration")
        count, start, every = section.integer("count", 1), _seconds(section, "start"), _seconds(section, "every")
        if start + count * every > limits.SECONDS:
            raise section.error("every", "puts the last job more than 100 years away")
        if section.has("queue") and section.has("queues"):
            raise section.error("queues", 'give either "queue" or "queues"')
        one, several = section.text("queue", DEFAULT), section.texts("queues")
        for queue in several or (one,):
            spec = _job(scenario, section, queue, "queues" if several else "queue")
            replicas += count * sum(party.replicas for party in spec.tasks[0].parties)
            if replicas > MOST_REPLICAS:
                raise section.error("count", f"makes more than the limit of {MOST_REPLICAS:,} replicas in all")
            scenario.streams.append(Stream(spec, count, start, every, _seconds(section, "duration")))


def _job(scenario: Scenario, section: Fields, queue: str, queue_key: str) -> JobSpec:
    name, namespace = _name(section, "name"), _name(section, "namespace", DEFAULT)
    parties = []
    for number, party in enumerate(section.sections("parties") or [section]):
        domain = party.text("domain", scenario.domains[0])
        if domain not in scenario.domains:
            raise party.error("domain", f'"{domain[:63]}" has no nodes; {suggestion(domain, scenario.domains)}')
        own = party.text("queue") if party is not section else ""
        with (party if own else section).about("queue" if own else queue_key):
            found, alias = _queue(scenario, domain, namespace, own or queue)
        replicas = party.integer("replicas", 1, least=1, most=limits.REPLICAS)
        selector = tuple(Requirement(key, "In", (value,)) for key, value in party.text_map("nodeSelector").items())
        parties.append(
            Party(
                domain,
                role=f"party-{number + 1}",
                program=Program(command=("simulated",)),
                resources=read_amounts(party, "resources"),
                replicas=replicas,
                minimum=party.integer("minimum", most=replicas),
                queue=found,
                queue_alias=alias,
                placement=Placement((selector,) if selector else (), read_tolerations(party)),
            )
        )
    expected = _seconds(section, "expectedDuration") or None
    priority, preempts = _priority(scenario, section)
    task = Task("main", tuple(parties), expected_seconds=expected)
    preemptible = section.flag("preemptible", True)
    spec = JobSpec(
        name, parties[0].domain, (task,), namespace, priority=priority, preempts=preempts, preemptible=preemptible
    )
    with section.about(""):
        check_job(spec)
    return spec


def _priority(scenario: Scenario, section: Fields) -> tuple[int, bool]:
    value, name = section.integer("priority", least=-INT32), section.text("priorityClass")
    if value is not None:
        if name:
            raise section.error("priorityClass", 'give either "priority" or "priorityClass"')
        return value, True
    if name and name not in scenario.priorities:
        advice = suggestion(name, scenario.priorities) if scenario.priorities else "add its manifest"
        raise section.error("priorityClass", f'there is no priority class "{name[:63]}"; {advice}')
    defaults = (each for each in scenario.priorities.values() if each.is_default)
    chosen = scenario.priorities.get(name) or min(defaults, key=lambda each: each.value, default=None)
    return (chosen.value, chosen.preempts) if chosen else (0, True)


def _queue(scenario: Scenario, domain: str, namespace: str, name: str) -> tuple[str, str]:
    """The queue, and the alias that led to it. What the hub would refuse at submission is refused here."""
    alias = None if (domain, name) in scenario.queues else scenario.aliases.get((domain, namespace, name))
    if alias is None and (domain, name) not in scenario.queues:
        known = {key[-1] for key in scenario.queues} | {key[2] for key in scenario.aliases if key[1] == namespace}
        raise invalid(f'there is no queue "{name[:63]}"; {suggestion(name, known)}')
    queue = scenario.queues.get((domain, alias.queue if alias else name))
    if queue and queue.state is QueueState.CLOSED:
        raise invalid(f'queue "{queue.name}" is closed to new jobs')
    return (alias.queue, alias.name) if alias else (name, "")
