"""Translates a file of manifests into calls, and shows jobs and definitions again in their own dialect."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from msgspec.structs import replace

from hanse.dialects.documents import Node, load
from hanse.dialects.fields import Fields, closest, reading
from hanse.dialects.kinds import Act, Json, Kind, Manifest, timestamp
from hanse.dialects.metadata import read_metadata
from hanse.model.calls import Define, Defined, JobDetail, SubmitJob
from hanse.model.checks import check_definition, check_job
from hanse.model.definitions import Template
from hanse.model.errors import HanseError, invalid
from hanse.model.jobs import JobSpec
from hanse.model.names import DEFAULT, check_name, qualified
from hanse.model.record import Origin
from hanse.model.views import QueueView

# Each of these modules has `KINDS: tuple[Kind, ...]`.
_DIALECTS = (
    "kubernetes.manifests",
    "volcano.manifests",
    "kueue.manifests",
    "kubeflow.manifests",
    "kuscia.manifests.kinds",
)


@dataclass(frozen=True)
class Translated:
    kind: str
    name: str  # with its namespace; the prefix, if it has generateName
    call: SubmitJob | Define | Act
    warnings: tuple[str, ...]


def translate(content: bytes, domain: str, for_pods: bool = False) -> list[Translated]:
    """In the order in which to apply them. Raises HanseError unless every document of the file is good.

    With `for_pods`, the domain has a Kubernetes node, so pod templates are kept and honoured as they are.
    """
    return translate_documents(load(content), domain, for_pods)


def translate_documents(documents: Iterable[Node], domain: str, for_pods: bool = False) -> list[Translated]:
    found: list[Translated] = []
    implied: dict[str, Translated] = {}
    for document in documents:
        for node, path in _unpack(document, ""):
            *needed, translated = _translate(node, path, domain, for_pods)
            found += [each for each in needed if implied.get(each.name) != each] + [translated]
            implied |= {each.name: each for each in needed}
    if not found:
        raise invalid("the file holds no manifest")
    return _needs_first(found)


def _needs_first(found: list[Translated]) -> list[Translated]:
    """The file's order, except that a job comes after the first definition of each name that it uses."""
    firsts: dict[str, dict[type, int]] = {}
    for position, each in enumerate(found):
        if isinstance(each.call, Define):
            firsts.setdefault(each.call.definition.name, {}).setdefault(type(each.call.definition), position)
    order: dict[int, None] = {}

    for position, each in enumerate(found):
        names = _names_used(each.call.spec) if isinstance(each.call, SubmitJob) else []
        for name in names:
            for earlier in firsts.pop(name, {}).values():
                order[earlier] = None
                if isinstance(call := found[earlier].call, Define) and isinstance(call.definition, Template):
                    names += _names_used(call.definition.job)
        order[position] = None
    return [found[position] for position in order]


def _names_used(job: JobSpec) -> list[str]:
    names = [job.priority_class, *(task.template for task in job.tasks)]
    for party in (party for task in job.tasks for party in task.parties):
        names += (party.queue, party.queue_alias, party.app.name if party.app else "")
    return names


def show_job(detail: JobDetail) -> Json | None:
    view, origin = detail.view, detail.spec.origin
    if origin is None:
        return None
    document: Json = json.loads(origin.document)
    document.setdefault("metadata", {}).update(
        name=detail.spec.name, namespace=view.namespace, uid=view.id, creationTimestamp=timestamp(view.created_at)
    )
    if (kind := _kind_of(origin)) and kind.show_job:
        kind.show_job(document, detail)
    return document


def show_definition(defined: Defined, queue: QueueView | None) -> Json | None:
    origin = defined.definition.origin
    if origin is None:
        return None
    document: Json = json.loads(origin.document)
    document.setdefault("metadata", {})["creationTimestamp"] = timestamp(defined.created_at)
    if (kind := _kind_of(origin)) and kind.show_definition:
        kind.show_definition(document, defined, queue)
    return document


@cache
def _kinds() -> dict[tuple[str, str], Kind]:
    modules = [import_module(f"hanse.dialects.{name}") for name in _DIALECTS]
    return {(kind.group, kind.name): kind for module in modules for kind in module.KINDS}


def _kind_of(origin: Origin) -> Kind | None:
    return _kinds().get((origin.api_version.rpartition("/")[0], origin.kind))


def _unpack(document: Node, path: str) -> Iterator[tuple[Node, str]]:
    """A `List`, or a `JobList` and the like, stands for its items."""
    head = Fields(document, path)
    if not (head.text("kind").endswith("List") and "items" in head.names()):
        yield document, path
        return
    with reading(document, path) as root:
        root.accept("apiVersion", "kind", "metadata")
        items = root.sections("items")
        for item in items:
            item.accept(*item.names())
    assert isinstance(document.value, dict)
    nodes = document.value["items"].value
    for item, node in zip(items, nodes if isinstance(nodes, list) else [], strict=True):
        if isinstance(node.value, dict) and (kind := head.text("kind").removesuffix("List")):
            for key, word in (("kind", kind), ("apiVersion", head.text("apiVersion"))):
                node.value.setdefault(key, Node(node.line, word, word))
        yield from _unpack(node, item.path)


def _find_kind(root: Fields) -> tuple[Kind, str]:
    root.require("apiVersion", "kind")
    name = root.text("kind")
    group, _, version = root.text("apiVersion").rpartition("/")
    if kind := _kinds().get((group, name)):
        if version in kind.versions:
            return kind, version
        namesakes = [kind]
    else:
        namesakes = [kind for kind in _kinds().values() if kind.name == name]
    if namesakes:
        known = ", ".join(f"{kind.group}/{version}" for kind in namesakes for version in kind.versions)
        raise root.error("apiVersion", f'{name} of "{root.text("apiVersion")}" is not supported; hanse takes {known}')
    names = sorted({kind.name for kind in _kinds().values()})
    meant = closest(name, names, 0.85)
    advice = f'did you mean "{meant}"?' if meant else f"hanse takes {', '.join(names)}"
    raise root.error("kind", f'"{name[:60]}" is not supported; {advice}')


def _translate(document: Node, path: str, domain: str, for_pods: bool) -> list[Translated]:
    """What the document implies, and then itself."""
    with reading(document, path, for_pods) as root:
        kind, version = _find_kind(root)
        root.require("metadata")
        root.accept("status")
        metadata = root.section("metadata")
        labels, annotations = read_metadata(metadata)
        name, generated = _name(metadata)
        with metadata.about("namespace"):
            namespace = check_name("the namespace", metadata.text("namespace") or DEFAULT, 63)
        manifest = Manifest(root, domain, version, name, namespace, labels, annotations)
        record = kind.translate(manifest)
        if isinstance(record, Act) and generated:
            raise metadata.error("generateName", "only a job can have it, since others refer to this by its name")
    if isinstance(record, Act):
        return [Translated(kind.name, qualified(namespace, name), record, root.warnings)]
    record = replace(record, origin=Origin(kind.name, f"{kind.group}/{version}", _kept(document)))
    call: SubmitJob | Define
    try:
        if isinstance(record, JobSpec):
            check_job(replace(record, name=f"{name}xxxxx") if generated else record)
            call = SubmitJob(record, generate_name=generated, reapply=kind.reapplies and not generated)
        elif generated:
            raise invalid("only a job can have metadata.generateName, since others refer to this by its name")
        else:
            check_definition(record)
            call = Define(record)
    except HanseError as error:
        raise HanseError(error.problem, f'line {document.line}: {kind.name} "{name}": {error.message}') from None
    full_name = qualified(getattr(record, "namespace", DEFAULT), record.name)
    implied = [Translated(kind.name, each.name, Define(each), ()) for each in manifest.implied]
    return [*implied, Translated(kind.name, full_name, call, root.warnings)]


def _name(metadata: Fields) -> tuple[str, bool]:
    if not metadata.text("name") and (prefix := metadata.text("generateName")):
        with metadata.about("generateName"):
            check_name("the generated name", f"{prefix}xxxxx")
        return prefix, True
    metadata.require("name")
    with metadata.about("name"):
        return check_name("the name", metadata.text("name")), False


def _kept(document: Node) -> str:
    """Without what a server wrote, so that an exported file equals the one that was applied."""
    kept = document.plain()
    kept.pop("status", None)
    metadata = {
        key: kept["metadata"].get(key) for key in ("name", "generateName", "namespace", "labels", "annotations")
    }
    (metadata["annotations"] or {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
    kept["metadata"] = {key: value for key, value in metadata.items() if value}
    return json.dumps(kept, ensure_ascii=False, separators=(",", ":"))
