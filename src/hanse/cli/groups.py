"""A group of commands that answers an unknown one with what was probably meant."""

import click

# What people type out of habit from other tools, or from hanse's other groups -> what may stand for it in a group.
_MEANT = {
    "add": ("create", "invite", "confirm", "install"),
    "create": ("add", "invite", "apply"),
    "delete": ("remove", "revoke", "drop"),
    "remove": ("delete", "revoke", "drop"),
    "rm": ("delete", "remove", "revoke", "drop"),
    "list": ("get", "projects"),
    "ls": ("list", "get", "projects"),
    "ps": ("get",),
    "describe": ("why",),
    "status": ("why",),
    "submit": ("apply",),
    "kill": ("cancel",),
    "start": ("up",),
    "table": ("data",),
}
# By group and word, where no command of the group does it.
_ADVICE = {
    ("hanse", "help"): "Try 'hanse --help', or 'hanse COMMAND --help'.",
    ("hanse", "version"): "Try 'hanse --version'.",
    ("hanse", "down"): "Ctrl-C or SIGTERM stops 'hanse up'.",
    ("domain", "list"): "Try 'hanse get domains'.",
    ("node", "list"): "Try 'hanse get nodes'.",
}


class Group(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        word, known = args[0], self.list_commands(ctx)
        if word not in known and not word.startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            meant = [name for name in _MEANT.get(word, ()) if name in known] or get_close_matches(word, known, n=1)
            advice = _ADVICE.get((str(self.name), word), f"Did you mean {meant[0]!r}?" if meant else "")
            ctx.fail(f"No such command {word!r}. {advice}".rstrip())
        return super().resolve_command(ctx, args)
