"""Follows a page of the manual as a new user would: in one shell, from top to bottom, with nothing but examples/.

| Block | What the reader does |
| --- | --- |
| `sh` | Runs each command, which must succeed |
| `console` | Runs each `$ ` line. It must print the lines below it; without any, it must succeed |
| One that starts with `# NAME.yaml`, `.py` or `.toml` | Saves that file |
| Any other `python` | Runs it |
| One below `<!-- not run: WHY -->` | Nothing |

A page that does not run `hanse up` itself gets the quick start's.
"""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.cluster import Cluster
from tests.docs.pages import ROOT, blocks

QUICK_START = "hanse up --cpu 4"
_NOT_A_NEW_USERS = ("HANSE_HOME", "HANSE_CONTEXT", "XDG_CONFIG_HOME", "COLUMNS")
_NEED_NO_SERVERS = ("compatibility", "simulate")
# These show or need news from another process, which arrives before a person has typed them, but perhaps not before
# this has. They are safe to repeat.
_AFTER_NEWS = re.compile(r"hanse (why|get|logs|review|audit|data show|grant list|partner (list|check|confirm))\b")
_PATIENCE = 60


def commands(block):
    """Pairs of a command and the output that the page shows for it."""
    text = block.text.replace("\\\n", " ")
    if block.language == "console":
        return [tuple(part.split("\n", 1)) for part in re.split(r"(?m)^\$ ", text)[1:]]
    lines = text.splitlines() if block.language == "sh" else []
    return [(line, "") for line in lines if line.strip() and not line.startswith("#")]


def matches(shown, printed):
    """`…` stands for any text."""
    pattern = ".*".join(re.escape(part.strip()) for part in _steady(shown).split("…"))
    return re.fullmatch(pattern, _steady(printed)) is not None


def _steady(output):
    """Without what depends on speed: durations, remarks on a wait, and the widths of columns."""
    output = re.sub(r"(?m)^(\S+ is (AwaitingApproval|Queued|Starting)|still trying): .*\n", "", output)
    return " ".join(re.sub(r"\b\d[\d.,]* (ms|s|min)\b", "TIME", output).split())


class Reader:
    def __init__(self, folder):
        self._home, self._work, self._output = folder / "home", folder / "work", folder / "output"
        self._home.mkdir()
        shutil.copytree(ROOT / "examples", self._work / "examples")
        env = {key: value for key, value in os.environ.items() if key not in _NOT_A_NEW_USERS}
        env |= {"HOME": str(self._home), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}
        env |= {"no_proxy": "127.0.0.1,localhost", "PYTHONUTF8": "1"}
        self._cluster = self._started_by = None
        self._shell = subprocess.Popen(
            ["bash", "--norc", "-o", "pipefail"],
            env=env,
            cwd=self._work,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )

    def follow(self, page):
        steps = [block for block in blocks(page) if not block.excuse]
        starts_its_own = any(command.startswith("hanse up") for block in steps for command, _ in commands(block))
        if not starts_its_own and page.stem not in _NEED_NO_SERVERS:
            self._run(QUICK_START)
        for block in steps:
            if block.file_name:
                (self._work / block.file_name).write_text(block.text, encoding="utf-8")
            elif block.language == "python":
                (self._work / "snippet.py").write_text(block.text, encoding="utf-8")
                self._check(block, "python snippet.py", "")
            for command, shown in commands(block):
                self._check(block, command, shown)

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()
        if self._cluster:
            self._cluster.close()

    def _check(self, block, command, shown):
        deadline = time.monotonic() + _PATIENCE
        while True:
            status, printed = self._run(command)
            if matches(shown, printed) if shown.strip() else status == 0:
                return
            report = f"{block.place}: `{command}` ended with {status}, and printed:\n{printed}"
            report += f"\nbut the page shows:\n{shown}" if shown.strip() else ""
            assert _AFTER_NEWS.match(command), report
            assert time.monotonic() < deadline, report
            time.sleep(0.5)

    def _run(self, command):
        if command.startswith("hanse up"):  # in a terminal of its own, as the pages say
            if self._cluster is None:
                self._cluster = Cluster(self._home / ".hanse", *shlex.split(command, comments=True)[2:])
                self._started_by = command
            assert command == self._started_by, "an earlier page has started it differently"
            return 0, ""
        self._shell.stdin.write(f"{{ {command}\n}} </dev/null >{shlex.quote(str(self._output))} 2>&1; echo $?\n")
        self._shell.stdin.flush()
        return int(self._shell.stdout.readline()), self._output.read_text(encoding="utf-8")
