"""A broker's projects. It changes its own share, and asks the other members for theirs whenever it needs them.

Nothing is pushed, so no change can be lost on the way, and a change needs no partner to be there.
"""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from hanse.apps.sql.job import ORDER_KIND
from hanse.apps.sql.query import Grant, Level, SqlTable, SqlView
from hanse.model.errors import HanseError, Problem, invalid
from hanse.site.sql import shares
from hanse.site.sql.mount import SiteParts
from hanse.site.sql.post import Post
from hanse.site.sql.records import AskShare, Charter, Project, Share
from hanse.store.shelf import Shelf

_ASKING_SECONDS = 15


class Projects:
    def __init__(self, site: SiteParts, post: Post) -> None:
        self.shelf: Shelf[Project] = site.store.shelf("sql-projects", Project)
        self._deleted: Shelf[tuple[str, ...]] = site.store.shelf("sql-deleted", tuple[str, ...])  # uid -> members
        self._site = site
        self._domain = site.domain
        self._post = post

    def all(self) -> list[Project]:
        return [project for _, project in self.shelf.items()]

    def get(self, id: str) -> Project:
        if (project := self.shelf.get(shares.check_identifier("the project's id", id))) is None:
            raise HanseError(Problem.NOT_FOUND, f"{self._domain} is in no project {id}")
        return project

    def open(self, id: str) -> Project:
        if (project := self.get(id)).archived:
            raise HanseError(Problem.CONFLICT, f"project {id} is archived")
        return project

    def check_free(self, id: str) -> None:
        if self.shelf.get(id):
            raise HanseError(Problem.EXISTS, f"{self._domain} already has a project {id}")

    def create(self, charter: Charter) -> None:
        shares.check_charter(charter)
        self.check_free(charter.id)
        self.shelf.put(charter.id, Project(charter, {self._domain: Share(members=(self._domain,))}))

    def revised(self, project: Project, share: Share) -> Project:
        return replace(project, shares=project.shares | {self._domain: shares.check_share(self._domain, share)})

    def _revise(self, project: Project, share: Share) -> None:
        self.shelf.put(project.charter.id, self.revised(project, share))

    def archive(self, id: str) -> None:
        project = self.get(id)
        self._revise(project, replace(project.shares[self._domain], archived=True))

    def delete(self, id: str) -> None:
        if not (project := self.get(id)).archived:
            raise HanseError(Problem.CONFLICT, f"project {id} must be archived before it is deleted")
        with self._site.store.transaction() as connection:
            self._deleted.write(connection, {project.charter.uid: project.members})
            self.shelf.write(connection, {id: None})

    def forget(self, partner: str) -> None:
        """Another organisation may come to have its name, and must inherit nothing."""
        for project in self.all():
            if partner in project.members:
                own = project.shares[self._domain]
                grants = tuple(grant for grant in own.grants if grant.party != partner)
                members = tuple(member for member in own.members if member != partner)
                gone = partner == project.charter.creator
                others = {name: share for name, share in project.shares.items() if gone or name != partner}
                own = replace(own, grants=grants, members=members, archived=own.archived or gone)
                self._revise(replace(project, shares=others), own)

    # This domain's tables, views and grants

    def add_table(self, id: str, table: SqlTable) -> None:
        project = self._with_room(id, table.name)
        share = shares.check_share(self._domain, Share(tables=(table,)))
        held = self._site.catalogue.get(table.source)
        if held.kind == ORDER_KIND:
            raise invalid(f"{table.source} is a query's order, not a table")
        known = [column.name for column in held.columns]
        missing = {column.name.casefold(): column.name for column in table.columns}
        for name in known:
            missing.pop(name.casefold(), None)
        if known and missing:
            has = ", ".join(known[:20]) + ", …" * (len(known) > 20)
            raise invalid(f'table {table.source} has no column "{next(iter(missing.values()))}" (it has: {has})')
        own = project.shares[self._domain]
        self._revise(project, replace(own, tables=own.tables + share.tables))

    def add_view(self, id: str, view: SqlView) -> None:
        project = self._with_room(id, view.name)
        own = project.shares[self._domain]
        self._revise(project, replace(own, views=(*own.views, view)))

    def _with_room(self, id: str, name: str) -> Project:
        project = self.open(id)
        if holders := shares.holders(project).get(name.casefold()):
            raise HanseError(Problem.EXISTS, f"project {id} already has a table or view {name}, of {holders[0]}")
        return project

    def drop(self, id: str, kind: str, name: str) -> None:
        """A table's grants go with it."""
        project = self.open(id)
        name, own = shares.own_name(project, self._domain, kind, name), project.shares[self._domain]
        tables = tuple(table for table in own.tables if table.name != name)
        views = tuple(view for view in own.views if view.name != name)
        grants = tuple(grant for grant in own.grants if grant.table != name)
        self._revise(project, replace(own, tables=tables, views=views, grants=grants))

    def grant(self, id: str, grants: Sequence[Grant]) -> None:
        project = self.open(id)
        for grant in (grants := shares.spelt(project, self._domain, grants)):
            if grant.party not in project.members:
                raise invalid(f"{grant.party[:63]!r} is not a member of {id} (they are: {', '.join(project.members)})")
            if grant.level is Level.UNKNOWN:
                raise invalid(f"the grant on {grant.table}.{grant.column} for {grant.party} has no level")
        self._revise(project, shares.regranted(project.shares[self._domain], grants))

    def revoke(self, id: str, grants: Sequence[Grant]) -> None:
        """Whatever their level."""
        project = self.get(id)
        grants = [replace(grant, level=Level.UNKNOWN) for grant in shares.spelt(project, self._domain, grants)]
        own = project.shares[self._domain]
        for party in {grant.party for grant in grants} - {*project.members, *(grant.party for grant in own.grants)}:
            raise invalid(f"{party[:63]!r} is not a member of {id}, so nothing was revoked")
        self._revise(project, shares.regranted(own, grants))

    # The other members' shares

    async def refresh(self, id: str) -> list[str]:
        """Says of each member that could not be asked, why. Its share stays as it was last seen."""
        charter, asked, faults = self.get(id).charter, {self._domain}, list[str]()
        while members := [member for member in self.get(id).members if member not in asked]:  # the creator names more
            asked.update(members)
            faults += filter(None, await asyncio.gather(*(self._fetch(charter, member) for member in members)))
        return faults

    async def _fetch(self, charter: Charter, member: str) -> str:
        try:
            share = await self._post.send(member, AskShare(charter.id, charter.uid), Share, _ASKING_SECONDS)
            shares.check_share(member, share)
        except HanseError as error:
            return f"what {member} has in project {charter.id} may have changed: {error.message}"
        project = self.shelf.get(charter.id)
        is_live = project and project.charter.uid == charter.uid and not project.archived
        if project and is_live and member in project.members and project.shares.get(member) != share:
            self.shelf.put(charter.id, replace(project, shares=project.shares | {member: share}))
        return ""

    async def joint(self, asker: str, id: str, uid: str) -> Project:
        """The refusal is the same whether or not the project exists."""
        project = self.shelf.get(shares.check_identifier("the project's id", id))
        if project and project.charter.uid == uid:
            if asker not in project.members and project.charter.creator not in (self._domain, asker):
                await self._fetch(project.charter, project.charter.creator)
            if asker in (project := self.get(id)).members and project.charter.uid == uid:
                return project
        raise HanseError(Problem.NOT_FOUND, f"{self._domain} is in no project {id} with {asker}")

    async def share_for(self, asker: str, asked: AskShare) -> Share:
        if asker in (members := self._deleted.get(shares.check_identifier("the project's uid", asked.uid)) or ()):
            return Share(members=members, archived=True)
        return (await self.joint(asker, asked.project, asked.uid)).shares[self._domain]
