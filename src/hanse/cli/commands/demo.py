"""`hanse demo`: the main job from start to finish, checked against the plain answer."""

import csv
import random
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import click

from hanse.cli.commands.file_psi import KeyedFile, intersect_files, unwinding_on_signals
from hanse.cli.display.terminal import print_table
from hanse.model.errors import invalid
from hanse.model.resources import describe_duration

_ROWS = 10_000
_PEOPLE = 25_000
_ROWS_SHOWN = 5

Rows = list[list[str]]  # the header first


@click.command()
def demo() -> None:
    """Intersect two generated tables of 10,000 rows on a temporary cluster, and check the result."""
    began = time.monotonic()
    tables = _generate(random.Random())
    click.echo(f"alice (a bank) and bob (a shop) have {_ROWS:,} customers each. Which do they have in common?")
    click.echo("Starting a hub and a site for each. Only blinded points pass between them, never an id.\n")
    with unwinding_on_signals(), tempfile.TemporaryDirectory(prefix="hanse-demo-") as scratch:
        files = []
        for domain, rows in tables.items():
            files.append(KeyedFile(Path(scratch, f"{domain}.csv"), ("id",)))
            with files[-1].path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)
        results = [_read(path) for path in intersect_files(files, Path(scratch), (), {})]

    for domain, (header, *rows) in zip(tables, results, strict=True):
        click.echo(f"\n{domain} gets its own columns of the {len(rows):,} matched rows:")
        print_table(header, rows[:_ROWS_SHOWN])
    check(list(tables.values()), results)
    click.echo(
        f"\nBoth results equal the plain intersection. All of it took {describe_duration(time.monotonic() - began)}."
    )
    click.echo("Try your own files: hanse psi a.csv:id b.csv:id --output results")


def _generate(chance: random.Random) -> dict[str, Rows]:
    people = [f"{number:010d}" for number in chance.sample(range(10**10), _PEOPLE)]
    bank = [
        [key, str(chance.randint(18, 90)), str(chance.randrange(12_000, 150_000, 100))]
        for key in chance.sample(people, _ROWS)
    ]
    shop = [[key, str(chance.randint(1, 60)), f"{chance.uniform(5, 900):.2f}"] for key in chance.sample(people, _ROWS)]
    return {"alice": [["id", "age", "income"], *bank], "bob": [["id", "orders", "spent"], *shop]}


def _read(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def check(tables: Sequence[Rows], results: Sequence[Rows]) -> None:
    """Each result must be its own table's header and common rows, and all must be in one order."""
    common = set.intersection(*({row[0] for row in table[1:]} for table in tables))
    for (header, *rows), result in zip(tables, results, strict=True):
        if result[:1] != [header] or sorted(result[1:]) != sorted(row for row in rows if row[0] in common):
            raise invalid(f"the result is wrong: it is not the {len(common):,} rows of the plain intersection")
    if len({tuple(row[0] for row in result[1:]) for result in results}) > 1:
        raise invalid("the result is wrong: the parties' rows are not in the same order")
