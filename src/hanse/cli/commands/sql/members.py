"""Projects, and who is in them."""

from collections.abc import Iterable

import click
from msgspec import Struct

from hanse.cli.client.http import Client
from hanse.cli.commands.sql.broker import Json, chosen_project, post, project_option
from hanse.cli.display.output import output_option, print_list
from hanse.cli.options import pass_client
from hanse.model.errors import invalid


class _Project(Struct, frozen=True):
    name: str
    state: str
    creator: str
    members: list[str]
    threshold: int

    def row(self) -> list[object]:
        return [self.name, self.state, self.creator, ",".join(self.members), self.threshold]


@click.command()
@click.argument("project")
@click.option("--invite", "invitees", multiple=True, metavar="DOMAIN", help="Also invite this domain. Repeatable.")
@click.option("--threshold", type=click.IntRange(1), metavar="N", help="Smaller groups are left out.  [default: 4]")
@pass_client
def create(client: Client, project: str, invitees: tuple[str, ...], threshold: int | None) -> None:
    """Create a project."""
    post(client, "project/create", project_id=project, name=project, conf={"group_by_threshold": threshold})
    click.echo(f"project {project} created")
    _invite(client, project, invitees)


@click.command()
@click.argument("invitees", metavar="DOMAIN...", nargs=-1, required=True)
@project_option
@pass_client
def invite(client: Client, invitees: tuple[str, ...], project: str | None) -> None:
    """Invite domains to a project that this one created."""
    _invite(client, chosen_project(client, project), invitees)


def _invite(client: Client, project: str, invitees: Iterable[str]) -> None:
    for invitee in invitees:
        post(client, "member/invite", project_id=project, invitee=invitee)
        click.echo(f"{invitee} invited")


def _open_invitations(client: Client) -> list[Json]:
    return [
        i for i in post(client, "invitation/list", status="UNDECIDED")["invitations"] if i["invitee"] == client.domain
    ]


@click.command()
@click.argument("project")
@click.option("--from", "inviter", metavar="DOMAIN", help="If several have invited you to a project of that id.")
@click.option("--decline", is_flag=True, help="Decline it instead.")
@pass_client
def accept(client: Client, project: str, inviter: str | None, decline: bool) -> None:
    """Accept the invitation to a project."""
    found = [i for i in _open_invitations(client) if i["project"]["project_id"] == project]
    found = [i for i in found if inviter in (None, i["inviter"])]
    if not found:
        raise invalid(f"{client.domain} has no open invitation to {project!r}; `hanse sql projects` lists them")
    if len(found) > 1:
        raise invalid(f"{' and '.join(i['inviter'] for i in found)} each have a project {project}; choose with --from")
    post(client, "invitation/process", invitation_id=found[0]["invitation_id"], respond=int(decline))
    terms = f"{found[0]['inviter']}, with a group threshold of {found[0]['project']['conf']['group_by_threshold']}"
    click.echo(f"{'declined' if decline else 'joined'} project {project} of {terms}")


@click.command()
@output_option
@pass_client
def projects(client: Client, output: str | None) -> None:
    """List this domain's projects, and those to which it is invited."""
    found = [(p, "archived" if p["archived"] else "open") for p in post(client, "project/list")["projects"]]
    found += [(invitation["project"], "invited") for invitation in _open_invitations(client)]
    listed = [
        _Project(p["project_id"], state, p["creator"], p["members"], int(p["conf"]["group_by_threshold"]))
        for p, state in found
    ]
    header = ["PROJECT", "STATE", "CREATOR", "MEMBERS", "THRESHOLD"]
    print_list(output, listed, header, _Project.row, f"{client.domain} is in no project")


@click.command()
@click.argument("project")
@click.option("--delete", is_flag=True, help="Also delete it in this domain.")
@pass_client
def archive(client: Client, project: str, delete: bool) -> None:
    """End a project for all its members."""
    post(client, "project/archive", project_id=project)
    if delete:
        post(client, "project/delete", project_id=project)
    click.echo(f"project {project} {'deleted' if delete else 'archived'}")
