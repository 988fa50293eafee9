"""`hanse delete`."""

import click

from hanse.api.paths import locate
from hanse.cli.client.each import for_each
from hanse.cli.client.following import settle, settle_deadline
from hanse.cli.client.http import Client, locate_node
from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.commands import kuscia_kinds
from hanse.cli.kinds import NAMESPACED, in_namespace, kind_named, namespace_named, plural
from hanse.cli.names import complete_kind, complete_name
from hanse.cli.options import chosen_domain, pass_client
from hanse.model.views import FINAL, JobView


@click.command()
@click.argument("word", metavar="KIND", shell_complete=complete_kind)
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_name)
@click.option("-n", "--namespace", metavar="NAME", help="Their namespace. For tables, sources and grants, the domain.")
@pass_client
def delete(client: Client, word: str, names: tuple[str, ...], namespace: str | None) -> None:
    """Delete jobs, tables or definitions. A running job is stopped first.

    KIND is job, service, table, queue, queuealias, app, flavor, priorityclass, template, schedule, domain or node (one
    that will not come back), or an upstream name such as vcjob or clusterqueue.
    """
    if resource := kuscia_kinds.resource_named(word):
        kuscia_kinds.delete(client, resource, names, namespace)
        return
    kind, namespace = kind_named(word), namespace_named(word, namespace)
    if kind == "table":
        client = kuscia_kinds.site_of(client, namespace)
    elif namespace and kind not in NAMESPACED:
        raise click.UsageError(f"{plural(kind).capitalize()} have no namespace; --domain says whose they are.")
    names = tuple(in_namespace(kind, name, namespace) for name in names)
    if kind == "job":
        _delete_jobs(client, names)
        return
    if kind == "domain":
        client = client.endpoints.operator()
    elif kind == "app" and chosen_domain() is None:
        client = client.endpoints.hub()  # where `apply` put it

    def remove(name: str) -> None:
        if kind == "node":
            site, path = locate_node(client, name)
            site.delete(path)
        else:
            client.delete(*locate(plural(kind), name))
        click.echo(f"{kind} {name} {'removed' if kind == 'domain' else 'deleted'}")

    for_each(names, remove)


def _delete_jobs(client: Client, names: tuple[str, ...]) -> None:
    ending: list[tuple[RemoteJob, JobView]] = []

    def remove(name: str) -> None:
        job = RemoteJob(client, name)
        with job.hinting():
            view = client.call("DELETE", job.path, JobView, job.query)
        if view.phase not in FINAL:
            ending.append((job, view))
        click.echo(f"job {name} deleted")

    for_each(names, remove)
    deadline = settle_deadline()
    for job, view in ending:  # so that its name and its room are free when the next command runs
        settle(job, view, deadline)
