"""`hanse run`."""

import os
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from hanse.api.routes.command import prefix_for
from hanse.cli.client.following import cancelling, fail_with_reason, narrating
from hanse.cli.client.http import Client
from hanse.cli.client.log_stream import print_logs
from hanse.cli.client.remote_job import RemoteJob, fresh_name
from hanse.cli.display.terminal import tell, warn
from hanse.cli.options import PATH, pass_client
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import split
from hanse.model.views import Phase


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="[--] COMMAND...", nargs=-1, required=True)
@click.option("--name", metavar="NAME", help="NAME or NAMESPACE/NAME.  [default: made from the command]")
@click.option("-d", "--detach", is_flag=True, help="Print the job's name and return.")
@click.option("--cpu", metavar="N", help="Cores for each replica, such as 2 or 500m.  [default: 1]")
@click.option("--memory", metavar="SIZE", help="Memory for each replica, such as 512Mi.")
@click.option(
    "--resource", metavar="NAME=N", multiple=True, help="Any other resource, such as nvidia.com/gpu=1. Repeatable."
)
@click.option("--replicas", type=int, metavar="N", help="Copies, which start together.  [default: 1]")
@click.option(
    "-e", "--env", metavar="NAME[=VALUE]", multiple=True, help="Set a variable, or pass on your own. Repeatable."
)
@click.option("--folder", type=PATH, metavar="DIR", help='Where it runs; "" is a new, empty folder.  [default: here]')
@click.option("--image", metavar="NAME", help="Run it in this image, rather than here and with your PATH.")
@click.option("--queue", metavar="NAME", help="The queue in which it waits.  [default: default]")
@click.option("--priority", type=int, metavar="N", help="A higher one goes first, and may preempt.  [default: 0]")
@click.option("--priority-class", metavar="NAME", help="Take the priority from this class.")
@click.option("--selector", metavar="LABEL=VALUE", multiple=True, help="Only nodes with this label. Repeatable.")
@click.option(
    "--tolerate", metavar="KEY[=VALUE][:EFFECT]", multiple=True, help="Also nodes with this taint. Repeatable."
)
@click.option("--retries", type=int, metavar="N", help="How often to run it again after a failure.  [default: 0]")
@click.option("--back-off", metavar="TIME", help="The pause before a retry; it doubles each time.  [default: 1s]")
@click.option("--deadline", metavar="TIME", help="Fail it after running this long.")
@click.option("--grace", metavar="TIME", help="Between SIGTERM and SIGKILL.  [default: 10s]")
@click.option("--ttl", metavar="TIME", help="Delete it this long after it has ended.  [default: 30d]")
@click.option("--suspended", is_flag=True, help="Hold it until `hanse resume`.")
@pass_client
def run(
    client: Client,
    command: tuple[str, ...],
    name: str | None,
    detach: bool,
    resource: tuple[str, ...],
    env: tuple[str, ...],
    folder: str | None,
    selector: tuple[str, ...],
    tolerate: tuple[str, ...],
    **settings: str | int | bool | None,
) -> None:
    """Run one command as a job, in this folder and with your PATH, and print its output.

    The exit status is 0 if it succeeded and 1 otherwise. Ctrl-C cancels the job.
    """
    if len(command) == 1 and " " in command[0] and "/" not in command[0].split(" ")[0] and not shutil.which(command[0]):
        raise click.UsageError(f"No shell reads the command. For one, write: sh -c {shlex.quote(command[0])}")
    job = RemoteJob(client, fresh_name(prefix_for(command[0])) if name is None else name)
    namespace, bare_name = split(job.name)
    request = {
        "command": command,
        "name": bare_name,
        "namespace": namespace,
        "resources": _pairs("--resource", resource),
        "env": _variables(env, with_path=not settings["image"]),
        "folder": _folder("" if folder is None and settings["image"] else folder),
        "selector": _pairs("--selector", selector),
        "tolerations": tolerate,
        **{setting: value for setting, value in settings.items() if value is not None},
    }
    job.submit("/jobs", request)
    if detach:
        click.echo(job.name)
        return
    with cancelling(job), narrating(job):
        if name is None:
            tell(f"job {job.name}")
        try:
            print_logs(job, {}, follow=True)
        except HanseError as error:
            if error.problem is not Problem.NOT_FOUND:  # else collected already, and `wait` still knows how it ended
                raise
        phase = job.wait()
    if settings["ttl"] is not None:
        with suppress(HanseError):
            if job.why().deleted_at:
                warn(f"{job.name} was deleted at its --ttl, so some of its output may be missing here")
    if phase is not Phase.SUCCEEDED:
        fail_with_reason(job, phase)


def _pairs(option: str, texts: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise click.UsageError(f"{option} takes NAME=VALUE, not {text!r}.")
        pairs[key] = value
    return pairs


def _variables(texts: Sequence[str], with_path: bool) -> dict[str, str]:
    """PATH goes along, so that `python` is the one that the user would get."""
    variables = {"PATH": os.environ["PATH"]} if with_path and "PATH" in os.environ else {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals and name not in os.environ:
            raise click.UsageError(f"-e {name} passes on your own ${name}, which is not set.")
        variables[name] = value if equals else os.environ[name]
    return variables


def _folder(given: str | None) -> str:
    if given == "":
        return ""
    try:
        folder = Path(given or ".").absolute()
    except FileNotFoundError:
        raise invalid("the current folder no longer exists; change to another, or give --folder") from None
    return str(folder)
