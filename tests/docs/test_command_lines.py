"""Every `hanse …` in the manual, also within a sentence, names commands and options that exist."""

import re
import shlex

import click
import pytest

from hanse.cli.main import hanse
from tests.docs.pages import PAGES, blocks, indented_code, inline_code, name

# At the start of a line or of a command in it, or as the next step that a message names.
_COMMAND = re.compile(r"(?m)(?:^|[|&;($:] ?|-- |  )hanse (?=[a-z-])([^\n]*)")
_OF_OTHER_PROGRAMS = {"--build-arg", "--datamesh_addr"}


def command_lines(page):
    code = [block.text for block in blocks(page) if block.language in ("", "sh", "console", "text")]
    for text in (*code, *indented_code(page), *inline_code(page)):
        for command in re.split(r" (?:\||&&|;) |\$\(", text.replace("\\\n", " ")):
            yield from _COMMAND.findall(command)


def words_of(line):
    """Up to a comment or another program's arguments, and without the brackets of a synopsis."""
    try:
        words = shlex.split(line, comments=True)
    except ValueError:  # the line ends within quotes
        words = line.split()
    return [word.strip("[]()…") for word in words[: words.index("--") if "--" in words else None]]


def options_of(command):
    options = (each for each in command.params if isinstance(each, click.Option))
    helping = click.Option(["--help", "-h"], is_flag=True)
    return {flag: option for option in (*options, helping) for flag in (*option.opts, *option.secondary_opts)}


def subcommand(group, word):
    return group.get_command(click.Context(group), word)


def fault(line):
    command, words = hanse, iter(words_of(line))
    for word in words:
        if re.match("--?[a-z]", word):
            flag, equals, value = word.partition("=")
            if (option := options_of(command).get(flag)) is None:
                if command.name == "create" and command.context_settings.get("ignore_unknown_options"):
                    continue  # `hanse image create` passes them to pip
                return f"{command.name} has no option {flag}"
            if not option.is_flag and not equals:
                value = next(words, "")
            if isinstance(option.type, click.Choice) and value.islower():
                choices = {str(choice).lower() for choice in option.type.choices}
                if not set(value.split("|")) <= choices:
                    return f"{flag} does not take {value}"
        elif isinstance(command, click.Group):
            if command.name == "sql" and " " in word:
                word = "query"
            elif not word.islower():  # a placeholder
                return None
            if (inner := subcommand(command, word)) is None:
                return f"{command.name} has no command {word}"
            command = inner
    return None


def all_commands(group=hanse, path="hanse"):
    for word in group.list_commands(click.Context(group)):
        command = subcommand(group, word)
        yield f"{path} {word}", command
        if isinstance(command, click.Group):
            yield from all_commands(command, f"{path} {word}")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_its_commands_exist(page):
    assert {line: fault(line) for line in command_lines(page) if fault(line)} == {}


def test_options_that_stand_alone_exist():
    known = {flag for _, command in [("", hanse), *all_commands()] for flag in options_of(command)}
    named = {
        (name(page), flag[0])
        for page in PAGES
        for code in inline_code(page)
        if (flag := re.match(r"--[a-z][\w-]*", code))
    }
    assert {(page, flag) for page, flag in named if flag not in known | _OF_OTHER_PROGRAMS} == set()


def test_every_command_is_in_the_manual():
    lines = [f"hanse {line} " for page in PAGES for line in command_lines(page)]
    shown = (path for path, command in all_commands() if not command.hidden)
    assert [path for path in shown if not any(line.startswith(f"{path} ") for line in lines)] == []


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("--domain bob sql grant alice after-join t.id", None),
        ('sql "SELECT 1" -o csv', None),
        ("run --cpu 2 -- python train.py --epochs 3", None),
        ("up [--approve auto|manual]  # --anything", None),
        ("submit job.yaml", "hanse has no command submit"),
        ("data remove t", "data has no command remove"),
        ("data show t --follow", "show has no option --follow"),
        ("up --approve never", "--approve does not take never"),
    ],
)
def test_a_wrong_line_is_noticed(line, found):
    assert fault(line) == found
