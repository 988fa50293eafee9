"""Results: `-o json` and `-o yaml` for programs, else a table for people."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import click
import msgspec

from hanse.cli.display.terminal import print_table, tell

T = TypeVar("T")

output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print for programs instead of people."
)


def print_for_programs(output: str, value: object) -> None:
    """A list is one JSON array, or a YAML document for each item."""
    if output == "json":
        print_json(value)
    else:
        print_yaml(value if isinstance(value, list | tuple) else [value])


def print_list(
    output: str | None, items: Sequence[T], header: Sequence[str], row: Callable[[T], Sequence[object]], if_none: str
) -> None:
    if output:
        print_for_programs(output, items)
    elif items:
        print_table(header, map(row, items))
    else:
        tell(if_none)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def print_yaml(documents: Iterable[object]) -> None:
    import yaml

    plain = [msgspec.to_builtins(document) for document in documents]
    sys.stdout.buffer.write(yaml.safe_dump_all(plain, sort_keys=False, allow_unicode=True, width=120).encode())
