"""The installed `hanse up`, and the ways in which a user reaches it."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

from hanse.agent.leftovers import end_all
from hanse.home.layout import node_dirs

HANSE = str(Path(sys.executable).with_name("hanse"))
FINAL = ("Succeeded", "Failed", "Cancelled", "Rejected")
_numbers = itertools.count(1)


def unique(prefix):
    return f"{prefix}-{next(_numbers)}"


def until(condition, timeout=60):
    """Returns the first true value of `condition()`."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause := min(1.3 * pause, 0.2))
    return value


def files_holding(folder, text):
    """For a folder that is in use, where files and folders come and go while it is read."""
    holders = []
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file() and text.encode() in path.read_bytes():
                holders.append(path)
    return holders


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


class Cluster:
    def __init__(self, home, *flags, env=None):
        self.home = Path(home)
        self.env = {**os.environ, "HANSE_HOME": str(home), **(env or {})}
        self.process = None
        self._http = httpx.Client(trust_env=False, timeout=90, verify=False)
        self.start("--port", "0", *flags)

    def start(self, *flags):
        self.process = subprocess.Popen([HANSE, "up", *flags], env=self.env, stdout=subprocess.PIPE, text=True)
        line = self.process.stdout.readline()
        assert line.startswith("ready"), f"hanse up did not start: {line}\n{self.server_logs()}"
        self.client = json.loads((self.home / "client.json").read_text())

    def stop(self):
        """As SIGTERM does: replicas carry on."""
        if self.process:
            self.process.terminate()
            status = self.process.wait(60)
            self.process.stdout.close()
            self.process = None
            assert status == 0

    def close(self):
        try:
            self.stop()
        finally:
            self._http.close()
            for folder in node_dirs(self.home):
                end_all(folder)
        assert "Traceback" not in self.server_logs(), self.server_logs()

    def server_logs(self):
        return "\n".join(f"== {log.name}\n{log.read_text()[-20_000:]}" for log in self.home.glob("logs/*.log"))

    def pid(self, name):
        """Of "hub", or of a domain's site."""
        return int((self.home / "run" / f"{name}.pid").read_text())

    def kill(self, *names):
        """kill -9. Returns once `hanse up` has started their successors, which may not be ready yet."""
        pids = {name: self.pid(name) for name in names}
        for pid in pids.values():
            os.kill(pid, signal.SIGKILL)
        until(lambda: all(self.pid(name) != pid for name, pid in pids.items()))

    @contextlib.contextmanager
    def outage(self, *names):
        """They are killed, and not started again before the block ends."""
        with self._paused(self.process.pid):
            for name in names:
                os.kill(self.pid(name), signal.SIGKILL)
                until(lambda name=name: not is_running(self.pid(name)))
            yield

    def frozen(self, name):
        """The process falls silent, and its connections stay open."""
        return self._paused(self.pid(name))

    @contextlib.contextmanager
    def _paused(self, pid):
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def data(self, domain):
        return self.home / "domains" / domain / "data"

    def hanse(self, *arguments, check=True, input=None, cwd=None, timeout=120):
        command = [HANSE, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.env, capture_output=True, text=True, input=input, cwd=cwd, timeout=timeout
        )
        assert not check or done.returncode == 0, f"{command} gave {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self.hanse(*arguments, "-o", "json").stdout)

    def http(self, method, path, domain=None, **options):
        """To a domain's site with its token, or without `domain` to the hub as the operator."""
        server = self.client["domains"][domain] if domain else self.client
        headers = {"Token": server["token"], **options.pop("headers", {})}
        return self._http.request(method, server["url"] + path, headers=headers, **options)

    def kuscia(self, route, body, domain=None):
        return self.http("POST", f"/api/v1/{route}", domain, json=body).json()

    def native(self, method, path, domain="alice", **options):
        response = self.http(method, f"/hanse/v1/{path}", domain, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def job(self, name, domain="alice"):
        return self.native("GET", f"jobs/{name}", domain)

    def reach(self, name, *phases, domain="alice"):
        """Waits for one of `phases` (default: any final one) and returns the job. Fails if it ends otherwise."""
        job = until(lambda: (j := self.job(name, domain))["phase"] in (*phases, *FINAL) and j)
        assert not phases or job["phase"] in phases, job
        return job
