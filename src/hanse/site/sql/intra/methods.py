"""Each route with its request, its handler and the role that it needs."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from hanse.dialects.scql import messages as m
from hanse.model.people import Role
from hanse.site.sql.intra import projects, queries, tables
from hanse.site.sql.intra.visit import Json, Visit


class Method(NamedTuple):
    request: type[Any]
    answer: Callable[[Visit, Any], Awaitable[Json]]
    needs: Role
    unset: Json = {}  # the answer's other fields, as they are when nothing is set


METHODS = {
    "project/create": Method(m.CreateProject, projects.create_project, Role.ADMIN, {"project_id": ""}),
    "project/list": Method(m.ListProjects, projects.list_projects, Role.VIEWER, {"projects": ()}),
    "project/archive": Method(m.EndProject, projects.archive, Role.ADMIN),
    "project/delete": Method(m.EndProject, projects.delete, Role.ADMIN),
    "status/check_and_update": Method(m.CheckStatus, projects.check_status, Role.VIEWER, {"conflicts": {}}),
    "member/invite": Method(m.InviteMember, projects.invite, Role.ADMIN, {"invitation_code": ""}),
    "invitation/list": Method(m.ListInvitations, projects.list_invitations, Role.VIEWER, {"invitations": ()}),
    "invitation/process": Method(m.ProcessInvitation, projects.respond, Role.ADMIN),
    "table/create": Method(m.CreateTable, tables.create_table, Role.ADMIN),
    "table/list": Method(m.ListNamed, tables.list_tables, Role.VIEWER, {"tables": ()}),
    "table/drop": Method(m.DropTable, tables.drop, Role.ADMIN),
    "view/create": Method(m.CreateView, tables.create_view, Role.SUBMITTER),
    "view/list": Method(m.ListNamed, tables.list_views, Role.VIEWER, {"views": ()}),
    "view/drop": Method(m.DropView, tables.drop, Role.SUBMITTER),
    "ccl/grant": Method(m.ChangeCcl, tables.grant, Role.ADMIN),
    "ccl/revoke": Method(m.ChangeCcl, tables.revoke, Role.ADMIN),
    "ccl/show": Method(m.ShowCcl, tables.show_grants, Role.VIEWER, {"column_control_list": ()}),
    "query": Method(m.Query, queries.query, Role.SUBMITTER, {"result": None}),
    "query/submit": Method(m.Query, queries.submit, Role.SUBMITTER, {"job_id": ""}),
    "query/fetch": Method(m.OfJob, queries.fetch, Role.SUBMITTER, {"result": None, "job_status": None}),
    "query/cancel": Method(m.OfJob, queries.cancel, Role.SUBMITTER),
    "query/explain": Method(m.Query, queries.explain, Role.SUBMITTER, {"explain": None}),
    "cb/engine": Method(m.OfJob, queries.engine_callback, Role.ADMIN),
}
