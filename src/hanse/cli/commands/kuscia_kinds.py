"""`get` and `delete` for the kinds that are shown as Kuscia's manifests: routes, sources, grants, tables, domains."""

from collections.abc import Sequence
from typing import Any

import click

from hanse.api.paths import segment
from hanse.cli.client.each import for_each
from hanse.cli.client.http import Client
from hanse.cli.display.columns import Columns, Json
from hanse.cli.display.output import print_json, print_yaml
from hanse.cli.display.terminal import print_table, tell
from hanse.cli.kinds import KUSCIAS
from hanse.cli.options import chosen_domain
from hanse.model.errors import HanseError, Problem
from hanse.model.names import DEFAULT

_SHORT = {**KUSCIAS, "kdd": "domaindata"}
_COLUMNS: dict[str, Columns] = {
    "clusterdomainroutes": {
        "SOURCE": lambda it: it["spec"]["source"],
        "DESTINATION": lambda it: it["spec"]["destination"],
        "HOST": lambda it: it["spec"].get("endpoint", {}).get("host", ""),
        "READY": lambda it: it["status"]["conditions"][0]["status"],
        "REASON": lambda it: it["status"]["conditions"][0].get("message", ""),
    },
    "domaindatasources": {"TYPE": lambda it: it["spec"]["type"], "URI": lambda it: it["spec"].get("uri", "")},
    "domaindatagrants": {
        "TABLE": lambda it: it["spec"]["domainDataID"],
        "TO": lambda it: it["spec"]["grantDomain"],
        "PHASE": lambda it: it["status"]["phase"],
    },
}


def resource_named(word: str, output: str | None = None) -> str | None:
    """None for any other kind. Domains and tables have a native form, so only `-o yaml` gives Kuscia's."""
    name = word.lower().partition(".")[0].removesuffix("s")
    plural = f"{_SHORT.get(word.lower(), name)}s"
    return plural if plural in _COLUMNS or (output == "yaml" and plural in ("domains", "domaindatas")) else None


def site_of(client: Client, namespace: str | None) -> Client:
    """For tables, sources and grants, Kuscia's namespace is the domain."""
    return client.endpoints.site(namespace) if namespace and namespace != DEFAULT else client


def _server(client: Client, resource: str, namespace: str | None) -> Client:
    """What belongs to no domain is the operator's, as for `apply`."""
    if resource in ("domains", "clusterdomainroutes"):
        return client if chosen_domain() or not client.endpoints.has_hub else client.endpoints.operator()
    return site_of(client, namespace)


def get(client: Client, resource: str, names: Sequence[str], output: str | None, namespace: str | None) -> None:
    client = _server(client, resource, namespace)
    where = client.domain and f" in {client.domain}"
    known = {it["metadata"]["name"]: it for it in client.get(f"/kuscia/{resource}", dict[str, Any])["items"]}
    if missing := [name for name in names if name not in known]:
        raise HanseError(Problem.NOT_FOUND, f'there is no {resource[:-1]} "{missing[0]}"{where}')
    documents: list[Json] = [known[name] for name in names or known]
    if output == "json":
        print_json(documents[0] if len(names) == 1 else documents)
    elif output == "yaml":
        print_yaml(documents)
    elif documents:
        columns = _COLUMNS[resource]
        rows = ([it["metadata"]["name"], *(cell(it) for cell in columns.values())] for it in documents)
        print_table(["NAME", *columns], rows)
    else:
        tell(f"no {resource}{where}")


def delete(client: Client, resource: str, names: tuple[str, ...], namespace: str | None) -> None:
    def remove(name: str) -> None:
        _server(client, resource, namespace).delete(f"/kuscia/{resource}/{segment(name)}")
        click.echo(f"{resource[:-1]} {name} deleted")

    for_each(names, remove)
