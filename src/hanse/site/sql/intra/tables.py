"""The routes for a project's tables, views and column grants."""

import asyncio
import re
from collections.abc import Iterable

from hanse.apps.sql.query import Grant, Level, SqlColumn, SqlTable, SqlView, check_text
from hanse.dialects.scql import messages as m
from hanse.site.sql import shares
from hanse.site.sql.intra.visit import Json, Visit

_CREATE_VIEW = re.compile(r"\s*create\s+view\s+\S+\s+as\s", re.IGNORECASE)


async def create_table(visit: Visit, request: m.CreateTable) -> Json:
    await visit.project(request.project_id)
    columns = tuple(SqlColumn(column.name, column.dtype) for column in request.columns)
    table = SqlTable(request.table_name, visit.broker.site.domain, request.ref_table, columns)
    visit.broker.projects.add_table(request.project_id, table)
    visit.record("table.create", f"{request.project_id}.{table.name}", f"from {table.source}")
    return {}


async def create_view(visit: Visit, request: m.CreateView) -> Json:
    project, text = await visit.project(request.project_id), check_text(request.query)
    text = text[head.end() :] if (head := _CREATE_VIEW.match(text)) else text

    def check() -> None:
        from hanse.apps.sql.planner import check_view

        check_view(shares.query_of(project, text, visit.broker.site.domain, 0))

    await asyncio.to_thread(check)
    visit.broker.projects.add_view(request.project_id, SqlView(request.view_name, text))
    visit.record("view.create", f"{request.project_id}.{request.view_name}", text[:2000])
    return {}


async def drop(visit: Visit, request: m.DropTable | m.DropView) -> Json:
    kind, name = ("table", request.table_name) if isinstance(request, m.DropTable) else ("view", request.view_name)
    visit.broker.projects.drop(request.project_id, kind, name)
    visit.record(f"{kind}.drop", f"{request.project_id}.{name}")
    return {}


def _is_named(name: str, names: Iterable[str]) -> bool:
    return not names or name.casefold() in (each.casefold() for each in names)


def _meta(name: str, owner: str, source: str = "", columns: Iterable[SqlColumn] = (), text: str = "") -> Json:
    return {
        "table_name": name,
        "ref_table": source,
        "db_type": "csvdb" if source else "",
        "table_owner": owner,
        "columns": [{"name": column.name, "dtype": column.type} for column in columns],
        "select_string": text,
    }


async def list_tables(visit: Visit, request: m.ListNamed) -> Json:
    found = (
        table for _, share in sorted((await visit.project(request.project_id)).shares.items()) for table in share.tables
    )
    return {"tables": [_meta(t.name, t.owner, t.source, t.columns) for t in found if _is_named(t.name, request.names)]}


async def list_views(visit: Visit, request: m.ListNamed) -> Json:
    project = await visit.project(request.project_id)
    found = ((owner, view) for owner, share in sorted(project.shares.items()) for view in share.views)
    return {"views": [_meta(v.name, owner, text=v.text) for owner, v in found if _is_named(v.name, request.names)]}


def _grants(request: m.ChangeCcl) -> list[Grant]:
    controls = request.column_control_list
    return [Grant(c.col.table_name, c.col.column_name, c.party_code, Level(c.constraint.value)) for c in controls]


async def grant(visit: Visit, request: m.ChangeCcl) -> Json:
    await visit.project(request.project_id)
    visit.broker.projects.grant(request.project_id, grants := _grants(request))
    visit.record(
        "grant", request.project_id, "; ".join(f"{g.table}.{g.column} {g.party} {g.level.name}" for g in grants)
    )
    return {}


async def revoke(visit: Visit, request: m.ChangeCcl) -> Json:
    visit.broker.projects.revoke(request.project_id, grants := _grants(request))
    visit.record("revoke", request.project_id, "; ".join(f"{g.table}.{g.column} {g.party}" for g in grants))
    return {}


async def show_grants(visit: Visit, request: m.ShowCcl) -> Json:
    project, here = await visit.project(request.project_id), visit.broker.site.domain
    wanted = set(request.dest_parties)
    return {
        "column_control_list": [
            {"col": {"column_name": g.column, "table_name": g.table}, "party_code": g.party, "constraint": g.level.name}
            for _, share in sorted(project.shares.items())
            for g in share.grants
            if _is_named(g.table, request.tables)
            and (not wanted or {g.party, "self" if g.party == here else "others"} & wanted)
        ]
    }
