"""Follows a page whose commands run on several machines, each of which is a network namespace with a home folder.

| In a `sh` block | What the reader does |
| --- | --- |
| `# At NAME` | Goes to that machine |
| `hanse hub`, `site`, `agent` or `up` | Runs it in a terminal of its own, in place of the one that had that home |
| `# prints WORD` after a command | Later writes what it printed in place of that word |
"""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.docs.pages import ROOT

_SERVER = re.compile(r"hanse (hub|site|agent|up) ")
# These need news from another hub, which arrives long before a person has typed them, but perhaps not before this has.
_AFTER_NEWS = re.compile(r"hanse (review|doctor|partner confirm|psi) ")


class Machines:
    def __init__(self, world, names):
        """`names` gives each machine's names in the DNS."""
        self.world, self.printed, self.servers = world, {}, {}
        self.hosts = {machine: world.host() for machine in names}
        self.here = next(iter(names))
        lines = (f"{self.hosts[machine].address} {name}\n" for machine in names for name in names[machine])
        (dns := world.folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        for machine, host in self.hosts.items():
            shutil.copytree(ROOT / "examples", (home := self.home(machine)) / "examples")
            settings = f"HOME={home}", f"PATH={Path(sys.executable).parent}:/usr/bin:/bin"
            own_dns = "unshare", "--mount", "sh", "-c", f'mount --bind {dns} /etc/hosts && exec "$@"', "sh"
            host.shell = [*host.prefix, *own_dns, "env", f"--chdir={home}", "--unset=HANSE_HOME", *settings]

    def home(self, machine):
        return self.world.folder / machine

    def follow(self, text):
        for line in filter(None, text.replace("\\\n", " ").splitlines()):
            if place := re.fullmatch(r"# At (?:the )?(\S+)", line):
                self.here = place[1]
                continue
            command, _, remark = line.partition("  # ")
            command = re.sub(r"\b[A-Z_]{3,}\b", lambda word: self.printed.get(word[0], word[0]), command)
            if _SERVER.match(f"{command} "):
                self.start(*shlex.split(command)[1:])
            elif word := re.match(r"prints ([A-Z_]+)", remark):
                self.printed[word[1]] = self.run(command).strip()
            else:
                self.run(command)

    def run(self, command):
        shell = [*self.hosts[self.here].shell, "bash", "-o", "pipefail", "-c", command]
        deadline = time.monotonic() + 60 * bool(_AFTER_NEWS.match(command))
        while True:
            done = subprocess.run(shell, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
            if done.returncode == 0 or time.monotonic() > deadline:
                break
        assert done.returncode == 0, f"at {self.here}, `{command}` gave {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout

    def start(self, role, *flags, wait=True):
        home = self.home(self.here) / (flags[flags.index("--home") + 1] if "--home" in flags else ".hanse")
        with contextlib.suppress(KeyError):
            self.servers[home].stop()
        self.servers[home] = server = self.world.server(role, self.here, _Terminal(self.hosts[self.here].shell))
        server.home = home
        return server.start(*flags, wait=wait)


class _Terminal:
    def __init__(self, prefix):
        self.prefix = prefix
