"""What a member may put in its share of a project, and what all the shares come to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from hanse.apps.sql.query import Grant, Level, Query, SqlTable, check_text, column_type
from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.model.names import check_loose_name, check_name
from hanse.site.sql.records import Charter, Project, Share

MEMBERS = 64
_ENTITIES = 1000  # tables and views of one member
_COLUMNS = 4096
_GRANTS = 50_000
_NAME = re.compile(r"\w[-\w]{0,63}")


def check_identifier(what: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise invalid(f'{what} {name[:80]!r} must have 1 to 64 letters, digits, "_" or "-"')
    return name


def check_charter(charter: Charter) -> None:
    check_identifier("the project's id", charter.id)
    check_identifier("the project's uid", charter.uid)
    if max(len(charter.name), len(charter.description), len(charter.conf)) > 4096:
        raise invalid("a project's name, description and conf may each have 4096 characters")
    if not (1 <= charter.group_threshold < 2**31 and 0 <= charter.result_seconds < 2**31):
        raise invalid("a project's group threshold or result lifetime is out of range")


def check_share(author: str, share: Share) -> Share:
    """The same for this domain's own share and for a partner's."""
    if len(share.tables) + len(share.views) > _ENTITIES or len(share.grants) > _GRANTS or len(share.members) > MEMBERS:
        limits = f"{MEMBERS} members, each with {_ENTITIES} tables and views and {_GRANTS} grants"
        raise HanseError(Problem.TOO_LARGE, f"a project holds at most {limits}")
    for member in share.members:
        check_name("the member", member, 63)
    for view in share.views:
        check_identifier("the view's name", view.name)
        check_text(view.text)
    for table in share.tables:
        _check_table(author, table)
    columns = {(table.name, column.name) for table in share.tables for column in table.columns}
    for grant in share.grants:
        if (grant.table, grant.column) not in columns:
            raise invalid(f"{author} grants {grant.table[:64]}.{grant.column[:128]}, which is no column of its own")
    return share


def _check_table(author: str, table: SqlTable) -> None:
    check_identifier("the table's name", table.name)
    check_loose_name("ref_table", table.source)
    if table.owner != author:
        raise invalid(f"{author} cannot declare a table of {table.owner[:63]}")
    if not 0 < len(table.columns) <= _COLUMNS:
        raise invalid(f"table {table.name} must have from 1 to {_COLUMNS} columns")
    seen = set()
    for column in table.columns:
        if not (0 < len(column.name) <= 128 and column.name.isprintable()):
            raise invalid(f"the column's name {column.name[:128]!r} must have 1 to 128 printable characters")
        if column.name.casefold() in seen:
            raise invalid(f"table {table.name} has two columns {column.name!r}")
        seen.add(column.name.casefold())
        column_type(column.type)


def holders(project: Project) -> dict[str, list[str]]:
    """Who has declared each name. Names are folded as the planner folds them, or a look-alike could pass for one."""
    found = defaultdict(list)
    for member, share in project.shares.items():
        for name in (*(table.name for table in share.tables), *(view.name for view in share.views)):
            found[name.casefold()].append(member)
    return dict(found)


def clashes(project: Project) -> dict[str, str]:
    """Names that two members took while they could not reach each other."""
    return {
        name: f"{' and '.join(members)} have each declared {name}, so no query can use it until one drops it"
        for name, members in holders(project).items()
        if len(members) > 1
    }


def query_of(project: Project, text: str, issuer: str, now: int) -> Query:
    """A name that clashes is left out, with its grants. So no member's word counts for another's table."""
    shares, unusable = [share for _, share in sorted(project.shares.items())], clashes(project)
    return Query(
        text=check_text(text),
        issuer=issuer,
        tables=tuple(table for share in shares for table in share.tables if table.name.casefold() not in unusable),
        grants=tuple(grant for share in shares for grant in share.grants if grant.table.casefold() not in unusable),
        views=tuple(view for share in shares for view in share.views if view.name.casefold() not in unusable),
        project=project.charter.id,
        group_threshold=project.charter.group_threshold,
        now=now,
    )


def own_name(project: Project, domain: str, kind: str, name: str) -> str:
    """As it was declared."""
    share = project.shares[domain]
    declared = [table.name for table in share.tables] if kind == "table" else [view.name for view in share.views]
    if found := next((each for each in declared if each.casefold() == name.casefold()), None):
        return found
    if others := [member for member in holders(project).get(name.casefold(), ()) if member != domain]:
        raise forbidden(f"{name} belongs to {others[0]}, and only its owner may do that")
    raise HanseError(Problem.NOT_FOUND, f"project {project.charter.id} has no {kind} {name[:64]!r}")


def spelt(project: Project, domain: str, grants: Iterable[Grant]) -> list[Grant]:
    """With the names as they were declared. Refuses what is not this domain's column."""
    columns = {
        (table.name.casefold(), column.name.casefold()): (table.name, column.name)
        for table in project.shares[domain].tables
        for column in table.columns
    }
    found = []
    for grant in grants:
        if not (names := columns.get((grant.table.casefold(), grant.column.casefold()))):
            table = own_name(project, domain, "table", grant.table)
            raise HanseError(Problem.NOT_FOUND, f"table {table} has no column {grant.column[:128]!r}")
        found.append(replace(grant, table=names[0], column=names[1]))
    if not found:
        raise invalid("the request names no column")
    return found


def regranted(share: Share, grants: Sequence[Grant]) -> Share:
    """Each takes the place of the grant for its column and party. UNKNOWN leaves none."""
    by_place = {(grant.table, grant.column, grant.party): grant for grant in (*share.grants, *grants)}
    return replace(share, grants=tuple(grant for grant in by_place.values() if grant.level is not Level.UNKNOWN))
