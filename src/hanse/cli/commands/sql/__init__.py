"""`hanse sql`: joint queries, and the projects, tables and grants that they run under."""

import click

from hanse.cli.commands.sql import members, queries, tables
from hanse.cli.groups import Group
from hanse.cli.options import place_options


class _QueryByDefault(Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_query = args[0] not in self.commands and (args[0].startswith("-") or len(args[0].split()) > 1)
        return super().resolve_command(ctx, ["query", *args] if is_query else args)


_COMMANDS = (
    *(queries.query, queries.fetch, queries.cancel, queries.explain),
    *(members.create, members.invite, members.accept, members.projects, members.archive),
    *(tables.table, tables.view, tables.drop, tables.grant, tables.revoke, tables.show),
)


@click.group(cls=_QueryByDefault, commands=_COMMANDS, context_settings={"ignore_unknown_options": True})
@place_options
def sql() -> None:
    """Query several domains' tables together, under each owner's column grants.

    `hanse sql "SELECT …"` is short for `hanse sql query "SELECT …"`.
    """
