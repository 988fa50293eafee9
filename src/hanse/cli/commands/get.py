"""`hanse get`."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click
import msgspec

from hanse.api.paths import locate
from hanse.cli.client.http import Client, locate_node
from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.client.watching import watch_jobs, watch_others
from hanse.cli.commands import kuscia_kinds
from hanse.cli.display.columns import COLUMNS, PARTY_COLUMNS, Columns, Json
from hanse.cli.display.output import output_option, print_json, print_yaml
from hanse.cli.display.terminal import GrowingTable, print_table, tell
from hanse.cli.kinds import in_namespace, is_job_of, kind_named, namespace_named, plural
from hanse.cli.names import complete_kind, complete_name
from hanse.cli.options import pass_client
from hanse.model.errors import HanseError, Problem
from hanse.model.names import split
from hanse.model.views import Phase

_PHASES = {phase.lower(): phase for phase in Phase}


@click.command()
@click.argument("word", metavar="KIND", shell_complete=complete_kind)
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=complete_name)
@output_option
@click.option("-n", "--namespace", metavar="NAME", help="Only this namespace.  [default: all]")
@click.option(
    "--phase",
    type=click.Choice(list(_PHASES), case_sensitive=False),
    metavar="PHASE",
    help="Only jobs in this phase, such as queued, running or failed.",
)
@click.option("-w", "--watch", is_flag=True, help="Then print each again when it changes.")
@pass_client
def get(
    client: Client,
    word: str,
    names: tuple[str, ...],
    output: str | None,
    namespace: str | None,
    phase: str | None,
    watch: bool,
) -> None:
    """List things of one kind, or show those that are named.

    KIND is jobs, services, queues, queuealiases, nodes, domains, tables, apps, flavors, priorityclasses, templates or
    schedules, or an upstream name such as vcjob, pytorchjob, clusterqueue or cronjob. An upstream kind of job
    lists only the jobs of that kind.

    With -o yaml, what came from a manifest is shown in that manifest's dialect, with its status.
    With --watch, -o json prints one object a line.
    """
    if (resource := kuscia_kinds.resource_named(word, output)) and not watch and not phase:
        kuscia_kinds.get(client, resource, names, output, namespace)
        return
    if resource := kuscia_kinds.resource_named(word):
        raise click.UsageError(f"--watch and --phase are not for {resource}.")
    kind, namespace = kind_named(word), namespace_named(word, namespace)
    if kind == "table":
        client = kuscia_kinds.site_of(client, namespace)
    if phase and (kind != "job" or names):
        raise click.UsageError("--phase is for listing jobs.")
    names = tuple(in_namespace(kind, name, namespace) for name in names)
    wanted_phase = _PHASES.get(phase or "")

    def look() -> list[dict[str, Any]]:
        if names:
            return [_one(client, kind, name) for name in names]
        if kind == "job":
            return [job for job in _jobs(client, namespace, wanted_phase) if is_job_of(word, job["kind"])]
        views = client.get(f"/{plural(kind)}", dict[str, Any])[plural(kind)]
        return [view for view in views if namespace in (None, view.get("namespace", namespace))]

    def is_wanted(job: Json) -> bool:
        if names:
            return (job["namespace"], job["name"]) in map(split, names)
        return (
            namespace in (None, job["namespace"])
            and wanted_phase in (None, job["phase"])
            and is_job_of(word, job["kind"])
        )

    if watch:
        _follow(client, kind, output, watch_jobs(client, look, is_wanted) if kind == "job" else watch_others(look))
        return
    views = look()
    if output == "json":
        print_json(views[0] if len(names) == 1 else views)
    elif output == "yaml":
        print_yaml(_manifest(client, kind, view) for view in views)
    elif not views:
        narrowed = namespace or phase or (kind == "job" and not is_job_of(word, ""))
        tell(f"no {plural(kind)}" + f" in {client.domain}" * bool(client.domain) + (" match" if narrowed else ""))
    else:
        owned = {"DOMAIN": lambda view: view["domain"]} if not client.domain and "domain" in views[0] else {}
        _print({**owned, **COLUMNS[kind]}, views)  # the operator sees every domain's
        if kind == "job" and len(names) == 1:
            click.echo()
            _print(PARTY_COLUMNS, [{**party, "task": task} for task in views[0]["tasks"] for party in task["parties"]])


def _print(columns: Columns, views: Sequence[Json]) -> None:
    print_table(list(columns), ([cell(view) for cell in columns.values()] for view in views))


def _follow(client: Client, kind: str, output: str | None, batches: Iterator[Sequence[Json]]) -> None:
    columns = COLUMNS[kind]
    if kind == "job":
        columns = {**columns, "PHASE": lambda job: "Deleted" if job["deleted_at"] else job["phase"]}
    table = GrowingTable(list(columns), {"NAME": 20, "PHASE": max(map(len, Phase)), "DOMAINS": 12, "AGE": 8, "RAN": 8})
    for views in filter(None, batches):
        if output == "json":
            sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(views))
        elif output == "yaml":
            for view in views:
                click.echo("---")
                print_yaml([_manifest(client, kind, view)])
        else:
            table.add([cell(view) for cell in columns.values()] for view in views)
        sys.stdout.flush()


def _jobs(client: Client, namespace: str | None, phase: Phase | None) -> Iterator[dict[str, Any]]:
    before = None
    while True:
        page = client.get("/jobs", dict[str, Any], {"namespace": namespace, "phase": phase, "before": before})
        yield from page["jobs"]
        if (before := page["next"]) is None:
            return


def _one(client: Client, kind: str, name: str) -> dict[str, Any]:
    if kind == "job":
        job = RemoteJob(client, name)
        with job.hinting():
            return client.get(job.path, dict[str, Any], job.query)
    if kind == "node":
        site, path = locate_node(client, name)
        return site.get(path, dict[str, Any])
    path, query = locate(plural(kind), name)
    return client.get(path, dict[str, Any], query)


def _manifest(client: Client, kind: str, view: Json) -> object:
    """The view itself, for what no manifest made."""
    if kind in ("node", "domain", "table"):
        return view
    path, _ = locate(plural(kind), view["name"])
    try:
        return client.get(f"{path}/manifest", object, {"namespace": view.get("namespace")})
    except HanseError as error:
        if error.problem not in (Problem.CONFLICT, Problem.NOT_FOUND):
            raise
        return view
