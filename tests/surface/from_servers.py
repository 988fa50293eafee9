"""The parts of the surface that running servers show. Each function's docstring heads its recorded file."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families

from hanse.agent import cause
from hanse.model.tables import TaskTables
from tests.cluster import unique
from tests.surface.listing import Listing
from tests.surface.schemas import Schemas, of_structs

_INHERITED = re.compile("PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_.*|TZ|LD_LIBRARY_PATH|PWD|__CF_.*")
# Whether these have samples, and so labels, depends on what else the servers have done.
_MAY_BE_EMPTY = ("hanse_queue_borrowed", "hanse_queue_guaranteed", "hanse_queue_limit", "hanse_link_bytes_total")
_PROBE = """
apiVersion: kuscia.secretflow/v1alpha1
kind: AppImage
metadata: {name: NAME}
spec:
  image: {name: none, tag: "1"}
  deployTemplates:
    - name: main
      spec:
        containers:
          - name: main
            command: ["env"]
            ports: [{name: name, scope: Local}]
---
apiVersion: kuscia.secretflow/v1alpha1
kind: KusciaJob
metadata: {name: NAME}
spec:
  initiator: alice
  tasks: [{alias: main, appImage: NAME, taskInputConfig: "{}", parties: [{domainID: alice}]}]
"""


def http(cluster) -> Listing:
    """The native API, under /hanse/v1. "?" marks the query, other names are the body's, and "->" is the answer.

    Every route also takes ?domain, and may refuse with an Error.
    """
    documents = {domain: cluster.native("GET", "openapi.json", domain) for domain in (None, "alice")}
    listing, types = {}, {}
    for domain, document in documents.items():
        schemas = Schemas(document["components"]["schemas"])
        schemas.type({"$ref": "Error"}, given=False)
        for path, methods in document["paths"].items():
            for method, operation in methods.items():
                route = f"{method.upper()} {path.removeprefix('/hanse/v1')}"
                if "/console/session" not in route:  # only the console's own pages use it
                    listing.setdefault(route, _operation(operation, schemas)).append("site" if domain else "hub")
        types |= schemas.types
    return dict(sorted(listing.items(), key=lambda item: item[0].split()[::-1])) | dict(sorted(types.items()))


def _operation(operation, schemas):
    facts = []
    for each in operation["parameters"]:
        if each["in"] == "path":
            facts += [f"{{{each['name']}}}={value}" for value in each["schema"].get("enum", ())]
        elif each["in"] == "header":
            facts.append(each["name"])
        elif each["name"] != "domain":
            facts += schemas.field(f"?{each['name']}", each["schema"], given=True)
    for media, body in operation.get("requestBody", {}).get("content", {}).items():
        facts += schemas.fields(body["schema"], given=True) if media == "application/json" else [f"takes {media}"]
    (status, answer), _ = operation["responses"].items()  # a route that is not described has only "default"
    facts.append(f"-> {status}")
    for media, body in answer.get("content", {}).items():
        if body["schema"].get("$ref", "").endswith("Listing"):
            facts += schemas.fields(body["schema"], given=False, prefix="-> ")
        else:
            facts.append(f"-> {schemas.type(body['schema'], given=False) if media == 'application/json' else media}")
    return facts


def running(cluster) -> Listing:
    """What an app gets and may write, what `hanse up` keeps in its home, and the metrics with their labels."""
    name = unique("surface")
    cluster.native("POST", "apply", content=_PROBE.replace("NAME", name))
    cluster.native("POST", "jobs", json={"name": f"{name}-held", "command": ["true"], "suspended": True})
    try:
        cluster.reach(name, "Succeeded")
        printed = cluster.http("GET", f"/hanse/v1/jobs/{name}/logs", "alice").text
        metrics = cluster.http("GET", "/metrics").text
    finally:
        for path in (f"jobs/{name}", f"jobs/{name}-held", f"apps/{name}"):
            cluster.native("DELETE", path)
    env = dict(line.partition("=")[::2] for line in printed.splitlines())
    kept = ("client.json", "run/hub.pid", "run/alice.pid", "domains/alice/data")
    return {
        "an app's variables": sorted(name for name in env if not _INHERITED.fullmatch(name)),
        **{f"${name}": _paths(json.loads(env[name])) for name in ("TASK_CLUSTER_DEFINE", "ALLOCATED_PORTS")},
        **of_structs({"$HANSE_TERMINATION_LOG": cause._Fields}, {"$HANSE_TABLES": TaskTables}),
        "the home of hanse up": [path.replace("alice", "DOMAIN") for path in kept if (cluster.home / path).exists()],
        **dict(sorted(_metrics(metrics))),
    }


def _paths(value, path=""):
    if isinstance(value, list) and value:
        return _paths(value[0], f"{path}[]")
    if isinstance(value, dict):
        return [each for key, inner in value.items() for each in _paths(inner, f"{path}.{key}".lstrip("."))]
    return [path]


def _metrics(text):
    for family in text_string_to_metric_families(text):
        name = family.name + "_total" * (family.type == "counter")
        labels = {label for sample in family.samples for label in sample.labels} - {"le"}
        yield f"metric {name}", [family.type, *([] if name in _MAY_BE_EMPTY else sorted(labels))]
