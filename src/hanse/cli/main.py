"""The `hanse` command: finds the subcommand, and turns every failure into one message."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import click

from hanse import __version__
from hanse.cli.exit_status import ExitStatus
from hanse.cli.groups import Group
from hanse.cli.options import COMPLETING, place_options
from hanse.model.errors import HanseError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Section -> command -> its module and summary. The summaries are here so that `--help` imports no command.
COMMANDS = {
    "Start": {
        "up": ("up", "Run a hub and a site for each domain on this machine."),
        "demo": ("demo", "Intersect two generated tables, start to finish."),
    },
    "Deploy": {
        "hub": ("hub", "Run a hub that sites on other machines join."),
        "site": ("site", "Run a domain's site, with an agent for this machine."),
        "agent": ("agent", "Offer this machine as a further node of a domain."),
        "domain": ("domain", "Create, revoke and remove a hub's domains."),
        "peer": ("peer", "Peer this hub with other organisations' hubs."),
        "node": ("node", "Let further machines join a site, and revoke them."),
        "doctor": ("doctor", "Check this machine, and each hop to the hub and to partners."),
        "backup": ("backup", "Write a hub or a site to one file, even while it runs."),
        "restore": ("backup", "Make a new home folder from a backup."),
    },
    "Submit": {
        "run": ("run", "Run one command as a job."),
        "apply": ("apply", "Submit jobs and define queues and apps from manifests."),
        "psi": ("psi", "Intersect tables or files privately."),
        "sql": ("sql", "Query several domains' tables under their column grants."),
    },
    "Inspect": {
        "get": ("get", "List or show jobs, queues, nodes and more."),
        "console": ("console", "Print a link that signs you in to the web console."),
        "why": ("jobs", "Explain why a job waits or how it ended."),
        "logs": ("jobs", "Print a job's output."),
        "wait": ("jobs", "Wait until a job has ended."),
    },
    "Steer": {
        "approve": ("verbs", "Let a job run in this domain."),
        "reject": ("verbs", "Refuse a job that awaits approval."),
        "suspend": ("verbs", "Stop a job's replicas and hold it."),
        "resume": ("verbs", "Queue a suspended job again."),
        "stop": ("verbs", "End a job as Failed, so that it can be restarted."),
        "cancel": ("verbs", "End a job for good."),
        "restart": ("verbs", "Run a failed job's unfinished tasks again."),
        "delete": ("delete", "Delete jobs, tables or definitions."),
        "drain": ("node", "Move the work off a node, or open it again."),
    },
    "Access": {
        "review": ("review", "Show what a job would do in this domain."),
        "grant": ("grant", "Let a partner's jobs use a table without asking."),
        "token": ("token", "Give people tokens with roles; reset the admin's."),
        "policy": ("policy", "Show a site's policy, or check a policy file."),
        "audit": ("audit", "Show and verify who approved, ran and read what."),
    },
    "Data and tools": {
        "data": ("data", "Add, show, list and delete tables."),
        "source": ("source", "Connect folders, S3 buckets and databases."),
        "partner": ("partner", "Confirm other domains' keys, and set and check routes."),
        "engine": ("engine", "Install and list PSI engines."),
        "image": ("image", "Create the Python environments that stand for images."),
        "simulate": ("simulate", "Try the scheduler on a described workload."),
        "webhook": ("webhook", "Have the site call a URL when a job needs approval or ends."),
        "context": ("context", "Name several hubs and sites, and switch between them."),
        "completion": ("completion", "Print the script that completes commands in a shell."),
    },
}
_ALL = {name: entry for section in COMMANDS.values() for name, entry in section.items()}


class _LazyGroup(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_ALL)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _ALL:
            return None
        command: click.Command = getattr(import_module(f"hanse.cli.commands.{_ALL[cmd_name][0]}"), cmd_name)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem[str]]":
        """A group's own would import every command for its summary."""
        from click.shell_completion import CompletionItem

        named = [
            CompletionItem(name, help=summary) for name, (_, summary) in _ALL.items() if name.startswith(incomplete)
        ]
        return named + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _ALL))
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in section.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@place_options
@click.version_option(__version__, message="hanse %(version)s")
def hanse() -> None:
    """Batch jobs, private set intersection and joint SQL across organisations that cannot pool their data."""


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # a narrow locale spoils a character, not the command
    try:
        try:
            _dispatch()
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except BrokenPipeError:
        _drop_output()
        sys.exit(ExitStatus.PIPE_CLOSED)
    except (KeyboardInterrupt, click.Abort):
        sys.exit(ExitStatus.INTERRUPTED)
    except click.exceptions.Exit as end:
        sys.exit(end.exit_code)
    except click.UsageError as error:
        error.show()
        sys.exit(ExitStatus.USAGE)
    except click.ClickException as error:
        _fail(error.format_message())
    except HanseError as error:
        _fail(error.message)
    except OSError as error:
        _drop_output()
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except Exception as error:
        _fail(f"this is a bug in hanse {__version__}: {error!r} in {_place_of(error)}")
    sys.exit(ExitStatus.DONE)


def _place_of(error: Exception) -> str:
    """The last few calls in hanse's own code, innermost first: enough for a bug report."""
    from traceback import walk_tb

    places = (f"{frame.f_globals.get('__name__')}:{line}" for frame, line in walk_tb(error.__traceback__))
    return ", ".join([place for place in places if place.startswith("hanse.")][:-5:-1])


def _dispatch() -> None:
    if asked := os.environ.get(COMPLETING):
        from click.shell_completion import shell_complete

        import_module("hanse.cli.shells")  # which registers its own in place of click's
        sys.exit(shell_complete(hanse, {}, "hanse", COMPLETING, asked))
    # Not `hanse.main`, which turns a closed pipe into status 1, the status of a failed job.
    with hanse.make_context("hanse", sys.argv[1:]) as context:
        hanse.invoke(context)


def _drop_output() -> None:
    """Else Python tries to write it again at exit, and complains."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _fail(message: str) -> NoReturn:
    from hanse.cli.display.terminal import complain

    complain(message)
    sys.exit(ExitStatus.FAILED)
