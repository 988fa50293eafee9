"""`hanse apply`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from hanse.cli.client.http import Client, Endpoints, Refused
from hanse.cli.display.terminal import complain, plain, warn
from hanse.cli.exit_status import ExitStatus
from hanse.cli.options import PATH, chosen_domain, chosen_home, place_options
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.limits import BODY_BYTES
from hanse.model.nodes import RUNTIME_LABEL

_SUFFIXES = (".yaml", ".yml", ".json")
_NAMED_AT_MOST = 20


class _File(NamedTuple):
    label: str
    content: bytes


class _Document(msgspec.Struct, frozen=True):
    kind: str
    name: str
    outcome: str = ""
    warnings: tuple[str, ...] = ()


class _Result(msgspec.Struct, frozen=True):
    applied: tuple[_Document, ...] = ()
    not_applied: tuple[_Document, ...] = ()


class _Node(msgspec.Struct, frozen=True):
    domain: str
    labels: dict[str, str]


class _Nodes(msgspec.Struct, frozen=True):
    nodes: tuple[_Node, ...]


@click.command()
@click.option(
    "-f",
    "--file",
    "paths",
    metavar="PATH",
    type=PATH,
    multiple=True,
    required=True,
    help="A YAML or JSON file, a folder of them, or - for standard input. Repeatable.",
)
@click.argument("more", metavar="[PATH]...", type=PATH, nargs=-1)  # what the shell makes of `-f *.yaml`
@click.option("--dry-run", is_flag=True, help="Only check the files. This needs no hub.")
@click.option("--pods", is_flag=True, help="With --dry-run: check them for a domain that has a Kubernetes node.")
@place_options
def apply(paths: tuple[str, ...], more: tuple[str, ...], dry_run: bool, pods: bool) -> None:
    """Submit jobs and define queues and apps from Kuscia, Volcano, Kueue, Kubeflow or Kubernetes manifests.

    Without --domain it acts as the operator, for the first domain: apps are then allowed in every domain.
    """
    files = [file for path in (*paths, *more) for file in _read(path)]
    domain = chosen_domain()
    if dry_run:
        _check(files, domain or _any_domain(), report=True, for_pods=pods)
        return
    endpoints = Endpoints.read(chosen_home())
    client = endpoints.site(domain) if domain else endpoints.hub()
    if len(files) > 1:  # the server checks a whole file before it applies any of it; this does so for all of them
        _check(files, client.domain, report=False, for_pods=_has_cluster(client))
    for index, file in enumerate(files):
        _send(client, file, files[index + 1 :])


def _has_cluster(client: Client) -> bool:
    nodes = client.get("/nodes", _Nodes).nodes
    return any(node.domain == client.domain and node.labels.get(RUNTIME_LABEL) == "kubernetes" for node in nodes)


def _any_domain() -> str:
    try:
        return Endpoints.read(chosen_home()).domains[0]
    except (HanseError, IndexError):  # a hub's own home names none
        return "alice"


def _read(path: str) -> Iterator[_File]:
    if path == "-":
        yield _within_limit("standard input", sys.stdin.buffer.read(BODY_BYTES + 1))
    elif not path:
        raise invalid("the path after -f is empty")
    elif Path(path).is_dir():
        found = [p for p in sorted(Path(path).iterdir()) if p.suffix.lower() in _SUFFIXES and p.name[0] != "."]
        if not (found := [p for p in found if not p.is_dir()]):
            raise invalid(f"{path} holds no .yaml, .yml or .json file")
        for inner in found:
            yield from _read(str(inner))
    else:
        with Path(path).open("rb") as file:
            yield _within_limit(path, file.read(BODY_BYTES + 1))


def _within_limit(label: str, content: bytes) -> _File:
    if len(content) > BODY_BYTES:
        raise HanseError(Problem.TOO_LARGE, f"{label} is too large: the limit is {BODY_BYTES >> 20} MiB")
    return _File(label, content)


def _check(files: Sequence[_File], domain: str, *, report: bool, for_pods: bool) -> None:
    from hanse.dialects.manifests import translate

    good = True
    for file in files:
        try:
            documents = translate(file.content, domain, for_pods)
        except HanseError as error:
            complain(f"{file.label}: {error.message}")
            good = False
            continue
        if report:
            _report(file, [_Document(d.kind, d.name, "is valid (dry run)", d.warnings) for d in documents])
    if not good:
        raise click.exceptions.Exit(ExitStatus.FAILED) if report else invalid("nothing was applied")


def _send(client: Client, file: _File, later: Sequence[_File]) -> None:
    try:
        result = client.call("POST", "/apply", _Result, body=file.content, headers={"Content-Type": "application/yaml"})
    except HanseError as error:
        result = msgspec.json.decode(error.body, type=_Result) if isinstance(error, Refused) else _Result()
        _report(file, result.applied)
        message = f"{file.label}: {error.message}"
        left = [f"{document.kind} {document.name}" for document in result.not_applied]
        if later or result.applied or len(left) > 1:
            left = (left or [file.label]) + [f"all of {other.label}" for other in later]
            if error.problem is Problem.UNAVAILABLE:  # the order may have arrived although its answer did not
                left[0] += " (perhaps)"
            rest = f" and {len(left) - _NAMED_AT_MOST} more" if len(left) > _NAMED_AT_MOST else ""
            message += f"\nnot applied: {', '.join(left[:_NAMED_AT_MOST])}{rest}"
        raise HanseError(error.problem, message) from None
    _report(file, result.applied)


def _report(file: _File, documents: Sequence[_Document]) -> None:
    for document in documents:
        for warning in document.warnings:
            warn(f"{file.label}: {document.kind} {document.name}: {warning}")
        click.echo(plain(f"{document.kind} {document.name} {document.outcome}"))
