"""`hanse up`: a hub and its sites on this machine."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hanse.cli.options import chosen_home, home_option, timing_options
from hanse.cli.servers.foreground import image_option

if TYPE_CHECKING:
    from hanse.cli.servers.supervisor import Supervisor
    from hanse.home.up_file import UpFile


@click.command()
@home_option
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    metavar="N",
    help="The hub's port; the sites take the next ones. 0 picks free ports.  [default: 0]",
)
@click.option("--domains", metavar="A,B", help="The organisations.  [default: alice,bob]")
@click.option("--cpu", metavar="N", help="Cores that each agent offers.  [default: all]")
@click.option("--memory", metavar="SIZE", help="Memory that each agent offers, such as 8Gi.  [default: all]")
@click.option(
    "--approve",
    type=click.Choice(["auto", "manual"]),
    help="Whether a person must approve other domains' jobs.  [default: auto]",
)
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="[DOMAIN/]NAME[:KEY=VALUE,...]",
    help="A node in place of the default one. Keys: a resource, label.KEY, taint.KEY, devices.RESOURCE,"
    " runtime. Repeatable.",
)
@image_option
@click.option(
    "--app-errors",
    type=click.Choice(["share", "keep"]),
    help="Whether error text from apps may reach the hub and other parties.  [default: share]",
)
@click.option(
    "--tls",
    type=click.Choice(["off", "on", "mutual"]),
    help="For the APIs. With mutual, callers also need a certificate.  [default: off]",
)
@click.option(
    "--kuscia/--no-kuscia",
    default=None,
    help="Add what Kuscia's tutorials assume: its ports and certificate files, sample tables, an open ingress.",
)
@click.option("--kuscia-ports", metavar="HTTP,GRPC", help="For --kuscia. 0 picks a free one.  [default: 8082,8083]")
@timing_options
def up(port: int | None, **options: Any) -> None:
    """Run a hub and a site for each domain on this machine.

    It stays in the foreground, and listens on loopback. Options are remembered in the home folder. Jobs that are
    running when it stops carry on, and the next start takes them up.
    """
    from hanse.cli.servers.supervisor import Supervisor
    from hanse.home.up_file import UpFile

    home = chosen_home()
    file = UpFile.read(home)
    file.follow(options)
    with contextlib.closing(Supervisor(home, _tell)) as supervisor, contextlib.ExitStack() as extras:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda *_: supervisor.stop())
        if supervisor.start(file, port):
            sites = "".join(f", {domain} {file.url(domain)}" for domain in file.domains)
            if file.kuscia:
                extras.enter_context(_as_kuscia(home, file, supervisor))
            click.echo(f"ready: hub {file.url('hub')}{sites}; tokens are in {home / 'client.json'}")
            _tell(f"console: {file.url(file.domains[0])}/console/ (`hanse console` prints a link that signs you in)")
            supervisor.keep_running()
    _mention_replicas(home)


@contextlib.contextmanager
def _as_kuscia(home: Path, file: "UpFile", supervisor: "Supervisor") -> Iterator[None]:
    from hanse.cli.servers.kuscia_port import certificates_dir, serving_kuscia
    from hanse.cli.servers.kuscia_samples import add_samples
    from hanse.home.up_file import KUSCIA_PORT_NAMES

    add_samples(home, file.domains)
    with serving_kuscia(home, supervisor.kuscia_sockets()):
        http, grpc = (file.ports[name] for name in KUSCIA_PORT_NAMES)
        _tell(f"KusciaAPI: https://localhost:{http}, gRPC on {grpc}; export CTR_CERTS_ROOT={certificates_dir(home)}")
        yield


def _tell(text: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(text, err=True)


def _mention_replicas(home: Path) -> None:
    from hanse.agent.leftovers import running_replicas
    from hanse.home.layout import node_dirs

    if count := sum(map(running_replicas, node_dirs(home))):
        _tell(f"{count} running replica{'s carry' if count > 1 else ' carries'} on; `hanse up` takes over again")
