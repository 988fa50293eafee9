"""`-o json` and `-o yaml`: results for programs."""

import sys
from collections.abc import Iterable

import click
import msgspec

output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print for programs instead of people."
)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def print_yaml(documents: Iterable[object]) -> None:
    import yaml

    plain = [msgspec.to_builtins(document) for document in documents]
    sys.stdout.buffer.write(yaml.safe_dump_all(plain, sort_keys=False, allow_unicode=True, width=120).encode())
