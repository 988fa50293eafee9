import subprocess
import sys

import click
import pytest

from hanse import __version__
from hanse.cli.main import hanse


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_help_imports_no_command_and_no_library_but_click():
    result = python("-X", "importtime", "-m", "hanse", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Explain why a job waits" in result.stdout
    assert {name for name in imported if name.startswith("hanse.cli.")} == {"hanse.cli.main", "hanse.cli.options"}
    assert not imported & {"msgspec", "rich", "yaml", "asyncio", "http.client"}


def test_version():
    assert python("-m", "hanse", "--version").stdout == f"hanse {__version__}\n"


def test_every_listed_command_exists():
    context = click.Context(hanse)
    for name in hanse.list_commands(context):
        assert hanse.get_command(context, name).name == name


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["aply"], "Did you mean 'apply'?"),
        (["--domain", "", "get", "jobs"], "it is empty"),
        (["psi", "a.csv", "b.csv", "--output", "x"], "write a.csv:COLUMN"),
    ],
)
def test_a_wrong_command_line_gets_advice_and_status_2(arguments, words):
    result = python("-m", "hanse", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
