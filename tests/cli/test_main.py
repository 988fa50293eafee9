import shlex
import subprocess
import sys

import click
import pytest

from hanse import __version__
from hanse.cli.main import hanse, main

LIGHT = {"hanse.cli.main", "hanse.cli.exit_status", "hanse.cli.groups", "hanse.cli.options"}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_help_imports_no_command_and_no_library_but_click():
    result = python("-X", "importtime", "-m", "hanse", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Explain why a job waits" in result.stdout
    assert {name for name in imported if name.startswith("hanse.cli.")} == LIGHT
    assert not imported & {"msgspec", "rich", "yaml", "asyncio", "http.client"}


def test_version():
    assert python("-m", "hanse", "--version").stdout == f"hanse {__version__}\n"


def commands(group=hanse):
    for name in group.list_commands(context := click.Context(group)):
        command = group.get_command(context, name)
        assert command.name == name
        yield command
        if isinstance(command, click.Group):
            yield from commands(command)


def test_every_command_and_option_says_what_it_is_for():
    for command in commands():
        assert command.help, command
        for option in (each for each in command.params if isinstance(each, click.Option)):
            assert option.help, (command, option)
            assert not option.help.startswith("["), (command, option)
            assert option.multiple == ("Repeatable." in option.help), (command, option)


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    (tmp_path / "client.json").write_text('{"url": "http://127.0.0.1:1", "token": "t"}')  # a hub's own
    monkeypatch.setenv("HANSE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def run(line, status=2):
        monkeypatch.setattr(sys, "argv", ["hanse", *shlex.split(line)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        assert (end.value.code, printed.out) == (status, "")
        return printed.err

    return run


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("aply", "Did you mean 'apply'?"),
        ("describe x", "Did you mean 'why'?"),
        ("data remove x", "Did you mean 'delete'?"),
        ("domain --home . list", "hanse get domains"),
        ("--domain '' get jobs", "it is empty"),
        ("get job/x", "Write job x"),
        ("get grants", "hanse grant --help"),
        ("data add client.json mine", "hanse data add mine client.json"),
        ("psi a.csv b.csv --output x", "write a.csv:COLUMN"),
    ],
)
def test_a_wrong_command_line_gets_advice_and_status_2(refusal, line, words):
    assert words in refusal(line)


def test_a_dry_run_works_in_the_home_of_a_hub_which_names_no_domain(refusal):
    assert refusal("apply --dry-run -f client.json", status=1).startswith("error: client.json: ")


def test_a_domain_before_the_command_is_used_or_warned_about(refusal, tmp_path):
    (tmp_path / "client.json").write_text('{"domains": {"alice": {"url": "http://127.0.0.1:1", "token": "t"}}}')
    assert 'there is no domain "bob"' in refusal("--domain bob context add lab .", status=1)
    assert "--domain has no effect on `hanse backup`" in refusal("--domain bob backup saved", status=1)
