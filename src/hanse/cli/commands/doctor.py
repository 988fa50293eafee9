"""`hanse doctor`."""

from pathlib import Path

import click

from hanse.cli.client.http import Endpoints, Refused
from hanse.cli.display.output import output_option, print_for_programs
from hanse.cli.display.terminal import plain
from hanse.cli.exit_status import ExitStatus
from hanse.cli.options import chosen_domain, chosen_home, place_options
from hanse.home.layout import server_of
from hanse.model.errors import HanseError, Problem
from hanse.model.findings import Checkup, Health, Section, broken

_SECONDS = 300


@click.command()
@click.argument("name", metavar="[DOMAIN]", default="")
@output_option
@place_options
def doctor(name: str, output: str | None) -> None:
    """Check this machine, and each hop to the hub and to partners.

    It shows disk use and what the host enforces, and names the first hop of each path that is broken. With DOMAIN it
    tests that partner alone, and measures the throughput to it. It works in the home of a site, an agent or a hub,
    also when that server is not running. The exit status is 1 if anything is broken.
    """
    checkup = _examine(chosen_home(), name)
    faults = [(s.title, f) for s in checkup.sections for f in s.findings if f.health is Health.BROKEN]
    if output:
        print_for_programs(output, checkup)
    else:
        for section in checkup.sections:
            _print(section)
        verdicts = [f"broken: {title}: {finding.hop}: {finding.detail}" for title, finding in faults]
        click.echo("\n".join(map(plain, verdicts)) or "nothing is broken")
    if faults:
        raise click.exceptions.Exit(ExitStatus.FAILED)


def _examine(home: Path, name: str) -> Checkup:
    """The server knows best, since its proxy and its rights may differ from this shell's."""
    if server_of(home) == "agent":
        from hanse.home.checkup import check_agent

        if name:
            raise click.UsageError("Partners are tested at the site, not at an agent.")
        return check_agent(home)
    try:
        client = Endpoints.read(home).site(chosen_domain())
        return client.call("POST", "/doctor", Checkup, json={"name": name}, timeout=_SECONDS)
    except HanseError as error:
        if error.problem is not Problem.UNAVAILABLE or isinstance(error, Refused):
            raise
        from hanse.home.checkup import check_without_server

        absent = Section("server", (broken("process", error.message),))
        return Checkup((*check_without_server(home), absent))


def _print(section: Section) -> None:
    click.echo(plain(section.title))
    width = max([10, *(len(finding.hop) for finding in section.findings)])
    for finding in section.findings:
        mark = finding.health.upper() if finding.health is Health.BROKEN else finding.health
        click.echo(plain(f"  {mark:8} {finding.hop:{width}}  {finding.detail}"))
        if finding.next:
            click.echo(plain(f"  {'':8} {'':{width}}  next: {finding.next}"))
    click.echo()
