"""`hanse image`: the Python environments that stand for images on this machine."""

import click
from msgspec import Struct

from hanse.agent import images
from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import tell
from hanse.cli.groups import Group


class _Listed(Struct, frozen=True):
    name: str
    python: str
    packages: tuple[str, ...]
    folder: str

    def row(self) -> list[str]:
        return [self.name, self.python, " ".join(self.packages), self.folder]


@click.group(cls=Group)
def image() -> None:
    """Create the Python environments that stand for images.

    They live in $HANSE_ENGINES, else in ~/.local/share/hanse/engines. A running agent uses a new one at once, unless
    its site maps that image to another folder.
    """


@image.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("packages", nargs=-1, type=click.UNPROCESSED)
@click.option("--python", metavar="RELEASE|PATH", help="Such as 3.10.  [default: hanse's own]")
def create(name: str, packages: tuple[str, ...], python: str | None) -> None:
    """Make an environment for the image NAME, or replace it.

    PACKAGES go to `pip install` as they are, options such as `-r FILE` too. A name without a tag stands for every tag.
    """
    made = images.create(name, python, packages, tell)
    click.echo(f"image {made.name} is {made.folder}")


@image.command("list")
@output_option
def list_images(output: str | None) -> None:
    """List the images of this machine."""
    listed = [_Listed(each.name, each.python, each.packages, str(each.folder)) for each in images.listed()]
    header = ["IMAGE", "PYTHON", "PACKAGES", "FOLDER"]
    print_list(output, listed, header, _Listed.row, "no images; `hanse image create` makes one")


@image.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete an image's environment."""
    images.delete(name)
    click.echo(f"image {name} deleted")
