"""`hanse simulate`."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from hanse.cli.display.output import output_option, print_for_programs
from hanse.cli.display.terminal import plain, print_table, warn
from hanse.cli.options import PATH
from hanse.model.errors import invalid
from hanse.model.limits import BODY_BYTES
from hanse.model.resources import describe_duration
from hanse.simulator import pictures
from hanse.simulator.run import simulate as run
from hanse.simulator.scenario import read_scenario
from hanse.simulator.summary import Figures, Summary, summarise
from hanse.simulator.timeline import slice_time

_SVG_SLICES = 390


@click.command()
@click.argument("paths", type=PATH, metavar="FILE [MANIFESTS]...", nargs=-1, required=True)
@click.option(
    "--svg",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw the timeline into this file.",
)
@output_option
def simulate(paths: tuple[str, ...], svg: Path | None, output: str | None) -> None:
    """Run the real scheduler on a described cluster and workload, in virtual time. This needs no hub.

    Queues are the Volcano or Kueue manifests that you would apply, in FILE or in further files.
    A later one replaces an earlier one of the same name, so a file of changes can be tried by adding it.
    """
    files = [_read(path) for path in paths]
    if svg and not svg.parent.is_dir():
        raise invalid(f"--svg: there is no folder {svg.parent}")
    if svg and svg.exists() and any(path != "-" and svg.samefile(path) for path in paths):
        raise invalid(f"--svg would overwrite {svg}, which is being read")
    scenario = read_scenario(files)
    for warning in scenario.warnings:
        warn(warning)
    stories = run(scenario)
    summary = summarise(scenario, stories)
    if output:
        print_for_programs(output, summary)
    else:
        _print_figures(summary)
        if summary.seconds:
            names = max(
                len(name) for name in ("jobs waiting", *summary.total.utilisation, *(q.name for q in summary.queues))
            )
            slices = min(100, max(20, shutil.get_terminal_size((100, 24)).columns - names - 26))
            click.echo("\n".join(["", *map(plain, pictures.as_text(slice_time(scenario, stories, summary, slices)))]))
        _print_stuck(summary)
    if svg:
        svg.write_text(pictures.as_svg(slice_time(scenario, stories, summary, _SVG_SLICES)), encoding="utf-8")


def _read(path: str) -> tuple[str, bytes]:
    if path == "-":
        return "standard input", sys.stdin.buffer.read(BODY_BYTES + 1)
    with Path(path).open("rb") as file:
        return path, file.read(BODY_BYTES + 1)


def _print_figures(summary: Summary) -> None:
    total = summary.total
    click.echo(f"{total.finished:,} of {total.jobs:,} jobs finished in {describe_duration(summary.seconds)}\n")
    _print_table("CLASS", [*summary.classes, total] if len(summary.classes) > 1 else summary.classes)
    if summary.queues:
        click.echo()
        _print_table("QUEUE", summary.queues)


def _print_table(title: str, rows: Sequence[Figures]) -> None:
    resources = [plain(resource.upper()) for resource in rows[0].utilisation]
    header = [title, "JOBS", "FINISHED", "MEAN WAIT", "95% WAIT", "MAX WAIT", "PREEMPTED", "LOST", *resources]
    print_table(header, [_cells(row) for row in rows])


def _cells(row: Figures) -> list[object]:
    waits = map(describe_duration, (row.wait.mean, row.wait.p95, row.wait.max)) if row.wait else ("", "", "")
    shares = (f"{share:.1%}" for share in row.utilisation.values())
    return [row.name, row.jobs, row.finished, *waits, row.preemptions, describe_duration(row.lost_seconds), *shares]


def _print_stuck(summary: Summary) -> None:
    for stuck in summary.never_start:
        verb = "job never starts" if stuck.jobs == 1 else "jobs never start"
        click.echo(f"\n{stuck.jobs:,} {stuck.name} {verb} in queue {stuck.queue}\n  cause   {stuck.reason.message}")
        if stuck.reason.next:
            click.echo(f"  next    {stuck.reason.next}")
