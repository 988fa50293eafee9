"""Printing a join string or a peer's invitation."""

import click

from hanse.cli.display.terminal import tell
from hanse.model.membership import Invitation


def hand_over(invitation: Invitation, use: str) -> None:
    """Only the string goes to standard output, for scripts. `use` says which command takes it."""
    tell(f"Pass this on in private. {use}, until {invitation.expires_at:%Y-%m-%d %H:%M} UTC:")
    click.echo(invitation.join)
