"""`hanse engine`: the PSI engines of this machine."""

import click
from msgspec import Struct

from hanse.apps.engines.installation import engines_folder, find_spu, spu_record
from hanse.apps.engines.installer import install_spu
from hanse.apps.psi.plan import Engine, Protocol
from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import tell
from hanse.cli.groups import Group
from hanse.cli.options import PATH


class _Listed(Struct, frozen=True):
    name: Engine
    protocols: tuple[Protocol, ...]
    installed: bool
    detail: str = ""

    def row(self) -> list[str]:
        state = self.detail or ("yes" if self.installed else f"no: run `hanse engine install {self.name}`")
        return [self.name, ", ".join(self.protocols), state]


@click.group(cls=Group)
def engine() -> None:
    """Install and list PSI engines.

    They live in $HANSE_ENGINES, else in ~/.local/share/hanse/engines. A running agent uses a new one at once.
    """


@engine.command()
@click.argument("name", type=click.Choice([Engine.SPU.value]))
@click.option("--python", type=PATH, metavar="PATH", help="A Python 3.10 or 3.11 to make its environment from.")
def install(name: str, python: str | None) -> None:
    """Install the fast engine, in an environment of its own."""
    install_spu(engines_folder(), python, tell)


@engine.command("list")
@output_option
def list_engines(output: str | None) -> None:
    """List the engines, and whether this machine has each."""
    folder = engines_folder()
    spu = find_spu(folder)
    engines = [
        _Listed(Engine.BUILT_IN, (Protocol.CURVE25519,), installed=True),
        _Listed(Engine.SPU, tuple(Protocol), bool(spu), f"{spu.release} in {spu_record(folder).parent}" if spu else ""),
    ]
    print_list(output, engines, ["ENGINE", "PROTOCOLS", "INSTALLED"], _Listed.row, "no engines")
