"""What each native route takes and gives, for the OpenAPI document. A site adds those that are its own."""

from typing import Any

from msgspec import Struct

from hanse.api.openapi import Operation, listing
from hanse.api.requests import InNamespace
from hanse.api.routes import definition_views as views
from hanse.api.routes import definitions, doctor, jobs, membership, peers
from hanse.api.routes.command import Command
from hanse.api.routes.submissions import Applying
from hanse.apps.psi.request import PsiRequest
from hanse.dialects.kuscia.manifests.listings import RESOURCES
from hanse.model.calls import Applied, JobPage, Verb
from hanse.model.findings import Checkup
from hanse.model.graphs import Graph
from hanse.model.membership import Invitation
from hanse.model.peers import PeerList, PeerView
from hanse.model.services import ServiceView
from hanse.model.views import DomainView, JobView, NodeView, QueueView, Why

Document = dict[str, Any]


class Liveness(Struct):
    version: str


class AppliedFile(Struct):
    applied: list[Applied]
    jobs: list[str]  # the names of those that are jobs


_VIEWS: dict[str, type] = {
    "queues": QueueView,
    "nodes": NodeView,
    "domains": DomainView,
    "apps": views.AppView,
    "queuealiases": views.QueueAliasView,
    "flavors": views.FlavorView,
    "priorityclasses": views.PriorityClassView,
    "templates": views.TemplateView,
    "schedules": views.ScheduleView,
    "services": ServiceView,
}


def _definitions(plural: str, view: type) -> dict[str, Operation]:
    query = InNamespace if plural in ("queuealiases", "templates", "schedules", "services") else None
    return {
        f"GET /{plural}": Operation(f"List the {plural}", listing(plural, view)),
        f"GET /{plural}/{{name}}": Operation("Show one", view, query=InNamespace if plural == "queues" else query),
        f"GET /{plural}/{{name}}/manifest": Operation("Show the manifest that made it", Document, query=query),
        f"DELETE /{plural}/{{name}}": Operation("Delete one", query=query),
    }


OPERATIONS: dict[str, Operation] = {
    "GET /health": Operation("Say that the server is up", Liveness),
    "GET /openapi.json": Operation("This document", Document),
    "POST /doctor": Operation("Examine this server and its links", Checkup, body=doctor.DoctorRequest),
    "POST /jobs": Operation("Submit a command", Applied, 201, Command, keyed=True),
    "POST /graph": Operation("Submit a graph of steps", Applied, 201, Graph, keyed=True),
    "POST /psi": Operation("Submit an intersection", Applied, 201, PsiRequest, keyed=True),
    "POST /apply": Operation("Apply manifests", AppliedFile, 200, "application/yaml", Applying, keyed=True),
    "GET /jobs": Operation("List jobs, newest first", JobPage, query=jobs.JobsQuery),
    "GET /jobs/{name}": Operation("Show a job", JobView, query=InNamespace),
    "DELETE /jobs/{name}": Operation("Delete a job, stopping it first", JobView, query=InNamespace),
    "GET /jobs/{name}/wait": Operation("Show a job when it ends or the time is up", JobView, query=jobs.WaitQuery),
    "GET /jobs/{name}/why": Operation("Say why a job waits, or how it ended", Why, query=InNamespace),
    "GET /jobs/{name}/manifest": Operation("Show a job in its manifest's dialect", Document, query=InNamespace),
    **{
        f"POST /jobs/{{name}}/{verb}": Operation(
            f"{verb.title()} a job",
            JobView,
            200,
            jobs.ApprovalRemark if verb is Verb.APPROVE else jobs.Remark,
            InNamespace,
        )
        for verb in Verb
    },
    "GET /watch": Operation("Stream every change to jobs, without end", "application/x-ndjson", query=jobs.WatchQuery),
    **{name: each for plural, view in _VIEWS.items() for name, each in _definitions(plural, view).items()},
    "POST /nodes/{name}/drain": Operation("Take a node out of use", NodeView, body=definitions.Draining),
    "POST /nodes/{name}/undrain": Operation("Put a node back in use", NodeView),
    "POST /nodes/{name}/invite": Operation("Make an agent's join string", Invitation, 201, membership.Lifetime),
    "POST /nodes/{name}/revoke": Operation("Revoke an agent's key"),
    "POST /domains": Operation("Create a domain and its join string", Invitation, 201, membership.NewDomain),
    "POST /domains/{name}/invite": Operation("Make a new join string", Invitation, 201, membership.Lifetime),
    "POST /domains/{name}/revoke": Operation("Revoke a domain's key"),
    "GET /console/session": Operation("Say who is signed in to the console", Document),
    "POST /console/session": Operation("Open a session of the console", Document, 201),
    "DELETE /console/session": Operation("End a session of the console"),
    "POST /console/links": Operation("Make a link that signs in to the console, once", Document, 201),
    "GET /peers": Operation("List the peered hubs", PeerList),
    "POST /peers": Operation("Accept another hub's invitation", PeerView, 201, peers.Acceptance),
    "POST /peers/{name}/invite": Operation("Invite another hub", Invitation, 201, membership.Lifetime),
    "DELETE /peers/{name}": Operation("Remove a peer"),
    "GET /kuscia/{kind}": Operation("List as Kuscia's manifests", listing("items", Document), values=tuple(RESOURCES)),
    "DELETE /kuscia/{kind}/{name}": Operation("Delete by Kuscia's kind", values=tuple(RESOURCES)),
}
