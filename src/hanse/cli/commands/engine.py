"""`hanse engine`: the PSI engines of this machine."""

import click

from hanse.apps.engines.installation import engines_folder, find_spu, spu_record
from hanse.apps.engines.installer import install_spu
from hanse.apps.psi.plan import Engine, Protocol
from hanse.cli.display.terminal import print_table, tell


@click.group()
def engine() -> None:
    """Install and list PSI engines.

    They live in $HANSE_ENGINES, else in ~/.local/share/hanse/engines. A running agent uses a new one at once.
    """


@engine.command()
@click.argument("name", type=click.Choice([Engine.SPU.value]))
@click.option("--python", metavar="PATH", help="A Python 3.10 or 3.11 to make its environment from.")
def install(name: str, python: str | None) -> None:
    """Install the fast engine, in an environment of its own."""
    install_spu(engines_folder(), python, tell)


@engine.command("list")
def list_engines() -> None:
    """Show which engines this machine has."""
    engines = engines_folder()
    spu = find_spu(engines)
    state = f"{spu.release} in {spu_record(engines).parent}" if spu else "no: run `hanse engine install spu`"
    print_table(
        ("ENGINE", "PROTOCOLS", "INSTALLED"),
        [(Engine.BUILT_IN, Protocol.CURVE25519, "yes"), (Engine.SPU, ", ".join(Protocol), state)],
    )
