"""What each native route of a site's own takes and gives, for the OpenAPI document."""

from msgspec import Struct

from hanse.api.openapi import Operation, listing
from hanse.api.requests import InNamespace
from hanse.api.routes.operations import Document
from hanse.model.approvals import Terms
from hanse.model.audit import AuditPage, Verification
from hanse.model.calls import PartnerList
from hanse.model.grants import Grant, GrantView
from hanse.model.monitoring import WebhookView
from hanse.model.people import IssuedToken, Me, PersonView
from hanse.model.routes import PartnerView, RouteCheck
from hanse.model.tables import AddedTable, Source, TableView
from hanse.site.api import approval, audit, logs, partners, people, tables
from hanse.site.api.webhooks import NewWebhook
from hanse.site.sql.intra.methods import METHODS


class DeletedTable(Struct):
    content_removed: bool


_FILE = "application/octet-stream"

OPERATIONS: dict[str, Operation] = {
    "GET /me": Operation("Say whose the token is", Me),
    "GET /jobs/{name}/logs": Operation("Stream this domain's logs of a job", "text/plain", query=logs.LogsQuery),
    "GET /jobs/{name}/terms": Operation("Show what approving a job would allow", Terms, query=InNamespace),
    "GET /tables": Operation("List the tables", listing("tables", TableView)),
    "GET /tables/{name}": Operation("Show a table's record", TableView),
    "PUT /tables/{name}": Operation("Register what is in a source", AddedTable, 201, query=tables.AddQuery),
    "DELETE /tables/{name}": Operation("Delete a table", DeletedTable),
    "GET /tables/{name}/content": Operation("Download a table", f"text/csv {_FILE}"),
    "PUT /tables/{name}/content": Operation("Upload a table", AddedTable, 201, _FILE, tables.AddQuery),
    "GET /sources": Operation("List the data sources", listing("sources", Source)),
    "PUT /sources/{name}": Operation("Add a data source", Source, 201, tables.NewSource),
    "DELETE /sources/{name}": Operation("Delete a data source", Document),
    "GET /tokens": Operation("List people's tokens", listing("tokens", PersonView)),
    "PUT /tokens/{name}": Operation("Give a person a token", IssuedToken, 201, people.NewToken),
    "DELETE /tokens/{name}": Operation("Revoke a person's token"),
    "GET /grants": Operation("List grants", listing("grants", GrantView), query=approval.GrantsQuery),
    "POST /grants": Operation("Grant a table to a partner", GrantView, 201, Grant, approval.ReplaceQuery),
    "DELETE /grants/{name}": Operation("Delete a grant"),
    "GET /policy": Operation("Show the policy in force", Document),
    "GET /audit": Operation("Search the audit log", AuditPage, query=audit.SearchQuery),
    "GET /audit/verify": Operation("Check the audit log's chain", Verification, query=audit.VerifyQuery),
    "GET /partners": Operation("List the partners, and this site's own fingerprint", PartnerList),
    "GET /partners/{name}": Operation("Show a partner", PartnerView),
    "PUT /partners/{name}": Operation("Confirm a partner's key", PartnerView, body=partners.Confirmation),
    "DELETE /partners/{name}": Operation("Remove a partner"),
    "POST /partners/{name}/check": Operation("Try the route to a partner", RouteCheck, body=partners.CheckSize),
    "GET /routes": Operation("List the routes", listing("routes", partners.RouteView)),
    "PUT /routes/{source}/{destination}": Operation("Set a route", partners.RouteView, body=partners.RouteSetting),
    "GET /webhooks": Operation("List the webhooks", listing("webhooks", WebhookView)),
    "POST /webhooks": Operation("Add a webhook", WebhookView, 201, NewWebhook),
    "DELETE /webhooks/{name}": Operation("Delete a webhook"),
    "POST /sql/{route}": Operation("Call the SQL broker, as SCQL's", Document, body=Document, values=tuple(METHODS)),
}
