"""Every route of a hub or a site, and the least role that may use it. A new route needs one line here.

A row is `(least, "METHOD path", body)`. In paths and bodies, NAME is a thing of alice's. Every KusciaAPI body also gets
the fields of `KUSCIA_FIELDS`. The body must be sound enough to get as far as the check of the caller's role.
Besides HTTP's methods there are WS, GRPC, and INGRESS with a service's name for its path.
"""

from hanse.dialects.kuscia.methods.index import HEALTH, METHODS, PACKAGE
from tests.e2e.kuscia_client import script_app, task

ANYONE = "anyone"  # it needs no token, and tells nothing
KEYS = "keys"  # a WebSocket whose far end proves a key or a one-use ticket inside the stream, and which takes no token
VIEWER, SUBMITTER, ADMIN = "viewer", "submitter", "admin"
OPERATOR = "operator"  # at the hub alone, where every other route is the operator's too

NAME = "<name>"
_TABLE, _GRANT = {"domain_id": "alice", "domaindata_id": NAME}, {"domain_id": "alice", "domaindatagrant_id": NAME}
_SOURCE, _ROUTE = {"domain_id": "alice", "datasource_id": NAME}, {"source": "alice", "destination": "carol"}
_NEW_TABLE = {"type": "table", "relative_uri": f"{NAME}.csv", "datasource_id": "default-data-source"}
_NEW_SOURCE = {"type": "localfs", "info": {"localfs": {"path": f"<folder>/{NAME}"}}}
_PSI = [{"domain": domain, "table": NAME, "keys": ["id"]} for domain in ("alice", "carol")]
_CLASS = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": NAME}, "value": 7}
_DEFINITIONS = ("apps", "flavors", "priorityclasses", "queuealiases", "queues", "schedules", "templates")

SERVICE = {"initiator": "alice", "parties": [{"domain_id": "alice", "app_image": f"{NAME}-server"}]}
KUSCIA_FIELDS = {**_TABLE, **_GRANT, **_SOURCE, **_ROUTE, "job_id": NAME, "name": NAME, "task_id": "<task>"}

ROWS = [
    (ANYONE, "GET /hanse/v1/health"),
    (ANYONE, "GET /healthZ"),
    (ANYONE, "POST /healthZ"),
    *((ANYONE, f"GET {path}") for path in ("/", "/console", "/console/", "/console/{name}")),
    (KEYS, "WS /hanse/v1/exchange/{domain}"),
    (KEYS, "WS /hanse/v1/introduction"),
    (KEYS, "WS /hanse/v1/link/{domain}"),
    (KEYS, "WS /hanse/v1/link/{domain}/enrol"),
    (KEYS, "WS /hanse/v1/link/{domain}/probe"),
    (KEYS, "WS /hanse/v1/peering/enrol"),
    (KEYS, "WS /hanse/v1/peering/link/{name}"),
    (KEYS, "WS /hanse/v1/relay/{ticket}"),
    (KEYS, "WS /hanse/v1/tunnel/mine/{attempt}/{domain}"),
    # Jobs
    (VIEWER, "GET /hanse/v1/jobs"),
    (VIEWER, "GET /hanse/v1/watch"),
    *((VIEWER, f"GET /hanse/v1/jobs/{{name}}{part}") for part in ("", "/logs", "/manifest", "/terms", "/wait", "/why")),
    (SUBMITTER, "POST /hanse/v1/jobs", {"name": NAME, "command": ["true"]}),
    (SUBMITTER, "POST /hanse/v1/graph", {"name": NAME, "steps": [{"name": "a", "command": ["true"]}]}),
    (SUBMITTER, "POST /hanse/v1/psi", {"tables": _PSI, "output": "both"}),
    (SUBMITTER, "DELETE /hanse/v1/jobs/{name}"),
    *(
        (SUBMITTER, f"POST /hanse/v1/jobs/{{name}}/{verb}")
        for verb in ("cancel", "restart", "resume", "stop", "suspend")
    ),
    (ADMIN, "POST /hanse/v1/jobs/{name}/approve"),
    (ADMIN, "POST /hanse/v1/jobs/{name}/reject"),
    *((VIEWER, f"GET /hanse/v1/services{part}") for part in ("", "/{name}", "/{name}/manifest")),
    (SUBMITTER, "DELETE /hanse/v1/services/{name}"),
    # Definitions, nodes and domains
    (ADMIN, "POST /hanse/v1/apply", _CLASS),  # each document needs what its own route would
    *((VIEWER, f"GET /hanse/v1/{kind}{part}") for kind in _DEFINITIONS for part in ("", "/{name}", "/{name}/manifest")),
    *((ADMIN, f"DELETE /hanse/v1/{kind}/{{name}}") for kind in _DEFINITIONS[:-2]),
    *((SUBMITTER, f"DELETE /hanse/v1/{kind}/{{name}}") for kind in _DEFINITIONS[-2:]),
    *((VIEWER, f"GET /hanse/v1/{kind}{part}") for kind in ("nodes", "domains") for part in ("", "/{name}")),
    (ADMIN, "POST /hanse/v1/nodes/{name}/drain"),
    (ADMIN, "POST /hanse/v1/nodes/{name}/undrain"),
    (ADMIN, "DELETE /hanse/v1/nodes/{name}"),
    (ADMIN, "POST /hanse/v1/nodes/{name}/invite"),
    (ADMIN, "POST /hanse/v1/nodes/{name}/revoke"),
    (VIEWER, "GET /hanse/v1/kuscia/{kind}"),
    (ADMIN, "DELETE /hanse/v1/kuscia/{kind}/{name}"),
    # Data
    (VIEWER, "GET /hanse/v1/tables"),
    (VIEWER, "GET /hanse/v1/tables/{name}"),
    (SUBMITTER, "GET /hanse/v1/tables/{name}/content"),
    (SUBMITTER, "PUT /hanse/v1/tables/{name}"),
    (SUBMITTER, "PUT /hanse/v1/tables/{name}/content"),
    (SUBMITTER, "DELETE /hanse/v1/tables/{name}"),
    (VIEWER, "GET /hanse/v1/sources"),
    (ADMIN, "PUT /hanse/v1/sources/{name}"),
    (ADMIN, "DELETE /hanse/v1/sources/{name}"),
    (ADMIN, "POST /hanse/v1/sql/{route:path}", {"project_id": NAME, "name": NAME}),  # tried with project/create
    # Access
    (VIEWER, "GET /hanse/v1/me"),
    (VIEWER, "GET /hanse/v1/openapi.json"),
    *((VIEWER, f"{method} /hanse/v1/console/session") for method in ("GET", "POST", "DELETE")),
    (VIEWER, "POST /hanse/v1/console/links"),
    (ADMIN, "GET /hanse/v1/tokens"),
    (ADMIN, "PUT /hanse/v1/tokens/{name}", {"role": "admin", "replace": True}),
    (ADMIN, "DELETE /hanse/v1/tokens/{name}"),
    (VIEWER, "GET /hanse/v1/grants"),
    (ADMIN, "POST /hanse/v1/grants", {"table": NAME, "to": "carol"}),
    (ADMIN, "DELETE /hanse/v1/grants/{name}"),
    (ADMIN, "GET /hanse/v1/policy"),
    (ADMIN, "GET /hanse/v1/audit"),
    (ADMIN, "GET /hanse/v1/audit/verify"),
    # Partners, routes and monitoring
    (VIEWER, "GET /hanse/v1/partners"),
    (VIEWER, "GET /hanse/v1/partners/{name}"),
    (ADMIN, "PUT /hanse/v1/partners/{name}", {"fingerprint": "0" * 64}),
    (ADMIN, "DELETE /hanse/v1/partners/{name}"),
    (SUBMITTER, "POST /hanse/v1/partners/{name}/check"),
    (VIEWER, "GET /hanse/v1/routes"),
    (ADMIN, "PUT /hanse/v1/routes/{source}/{destination}", {"relayed": True}),
    (VIEWER, "GET /hanse/v1/peers"),
    (ADMIN, "POST /hanse/v1/doctor"),
    (VIEWER, "GET /metrics"),
    (ADMIN, "GET /hanse/v1/webhooks"),
    (ADMIN, "POST /hanse/v1/webhooks"),
    (ADMIN, "DELETE /hanse/v1/webhooks/{name}"),
    # The ingress
    (SUBMITTER, "INGRESS {service}"),
    (SUBMITTER, "INGRESS scql-broker-intra"),
    # The hub's own
    (OPERATOR, "POST /hanse/v1/domains"),
    (OPERATOR, "DELETE /hanse/v1/domains/{name}"),
    (OPERATOR, "POST /hanse/v1/domains/{name}/invite"),
    (OPERATOR, "POST /hanse/v1/domains/{name}/revoke"),
    (OPERATOR, "POST /hanse/v1/peers"),
    (OPERATOR, "POST /hanse/v1/peers/{name}/invite"),
    (OPERATOR, "DELETE /hanse/v1/peers/{name}"),
    # KusciaAPI
    (SUBMITTER, "POST /api/v1/job/create", {"initiator": "alice", "tasks": [task(NAME, "main")]}),
    (VIEWER, "POST /api/v1/job/query"),
    (VIEWER, "POST /api/v1/job/status/batchQuery", {"job_ids": [NAME]}),
    (VIEWER, "POST /api/v1/job/watch", {"timeout_seconds": 1}),
    *((SUBMITTER, f"POST /api/v1/job/{verb}") for verb in ("cancel", "delete", "restart", "stop", "suspend")),
    (ADMIN, "POST /api/v1/job/approve", {"result": 1}),
    (SUBMITTER, "POST /api/v1/serving/create", SERVICE | {"serving_id": f"new-{NAME}"}),
    (SUBMITTER, "POST /api/v1/serving/update", {"serving_id": NAME, "serving_input_config": "{}"}),
    (SUBMITTER, "POST /api/v1/serving/delete", {"serving_id": NAME}),
    (VIEWER, "POST /api/v1/serving/query", {"serving_id": NAME}),
    (VIEWER, "POST /api/v1/serving/status/batchQuery", {"serving_ids": [NAME]}),
    (VIEWER, "POST /api/v1/log/node/query", {"domain": "alice"}),
    (VIEWER, "POST /api/v1/log/task/query"),
    (VIEWER, "POST /api/v1/domain/query"),
    (VIEWER, "POST /api/v1/domain/batchQuery", {"domain_ids": ["alice"]}),
    (ADMIN, "POST /api/v1/domain/create", {"domain_id": "carol", "role": "partner", "cert": "<certificate>"}),
    (ADMIN, "POST /api/v1/domain/update", {"domain_id": "carol", "role": "partner", "cert": "<certificate>"}),
    (ADMIN, "POST /api/v1/domain/delete", {"domain_id": "bob"}),
    (VIEWER, "POST /api/v1/route/query"),
    (VIEWER, "POST /api/v1/route/status/batchQuery", {"route_keys": [_ROUTE]}),
    (ADMIN, "POST /api/v1/route/create", {"authentication_type": "None", "source": "carol", "destination": "alice"}),
    (ADMIN, "POST /api/v1/route/delete"),
    (VIEWER, "POST /api/v1/domaindata/query", {"data": _TABLE}),
    (VIEWER, "POST /api/v1/domaindata/batchQuery", {"data": [_TABLE]}),
    (VIEWER, "POST /api/v1/domaindata/list", {"data": {"domain_id": "alice"}}),
    (SUBMITTER, "POST /api/v1/domaindata/create", _NEW_TABLE),
    (SUBMITTER, "POST /api/v1/domaindata/update", _NEW_TABLE),
    (SUBMITTER, "POST /api/v1/domaindata/delete"),
    (ADMIN, "POST /api/v1/domaindata/deleteDataAndRaw"),
    (VIEWER, "POST /api/v1/domaindatagrant/query"),
    (VIEWER, "POST /api/v1/domaindatagrant/batchQuery", {"data": [_GRANT]}),
    (VIEWER, "POST /api/v1/domaindatagrant/list", {"data": {"domain_id": "alice"}}),
    (ADMIN, "POST /api/v1/domaindatagrant/create", {"grant_domain": "bob", "domaindatagrant_id": ""}),
    (ADMIN, "POST /api/v1/domaindatagrant/update", {"grant_domain": "bob"}),
    (ADMIN, "POST /api/v1/domaindatagrant/delete"),
    (VIEWER, "POST /api/v1/domaindatasource/query"),
    (VIEWER, "POST /api/v1/domaindatasource/batchQuery", {"data": [_SOURCE]}),
    (VIEWER, "POST /api/v1/domaindatasource/list"),
    (ADMIN, "POST /api/v1/domaindatasource/create", _NEW_SOURCE | {"datasource_id": f"new-{NAME}"}),
    (ADMIN, "POST /api/v1/domaindatasource/update", _NEW_SOURCE),
    (ADMIN, "POST /api/v1/domaindatasource/delete"),
    (VIEWER, "POST /api/v1/appimage/query"),
    (VIEWER, "POST /api/v1/appimage/batchQuery", {"names": [NAME]}),
    (VIEWER, "POST /api/v1/appimage/list"),
    (ADMIN, "POST /api/v1/appimage/create", script_app(f"new-{NAME}")),
    (ADMIN, "POST /api/v1/appimage/update", script_app(NAME)),
    (ADMIN, "POST /api/v1/appimage/delete"),
    (ADMIN, "POST /api/v1/config/query", {"key": NAME}),
    (ADMIN, "POST /api/v1/config/batchQuery", {"keys": [NAME]}),
    (ADMIN, "POST /api/v1/config/create", {"data": [{"key": f"new-{NAME}", "value": "x"}]}),
    (ADMIN, "POST /api/v1/config/update", {"data": [{"key": NAME, "value": "x"}]}),
    (ADMIN, "POST /api/v1/config/delete", {"keys": [NAME]}),
    (ADMIN, "POST /api/v1/certificate/generate", {"common_name": "x", "duration_sec": 60}),
]

# Each method of KusciaAPI asks for the same role over gRPC.
GRPC = {f"GRPC /{PACKAGE}.{method.rpc}": path for path, method in METHODS.items()}
_BY_ROUTE = {route: (least, body) for least, route, *body in ROWS}
for _route, _path in GRPC.items():
    _least, _body = _BY_ROUTE[f"POST /api/v1/{_path}"]
    ROWS.append((_least, _route, *_body))
ROWS.append((ANYONE, f"GRPC /{PACKAGE}.{HEALTH.rpc}"))

# The SQL broker's routes, which all lie behind the one row for /hanse/v1/sql and the one for its ingress.
SQL_ROWS = {
    VIEWER: "project/list status/check_and_update invitation/list table/list view/list ccl/show",
    SUBMITTER: "view/create view/drop query query/submit query/fetch query/cancel query/explain",
    ADMIN: "project/create project/archive project/delete member/invite invitation/process table/create table/drop "
    "ccl/grant ccl/revoke cb/engine",
}
