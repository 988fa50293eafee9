"""What the benchmarks of the servers share: starting one, a lean HTTP client, and reading a process's costs."""

import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from hanse.agent.leftovers import end_all
from hanse.home.layout import node_dirs

HANSE = Path(sys.executable).with_name("hanse")


class Server:
    def __init__(self, home, *command):
        self.home, self._command = Path(home), command

    def start(self):
        with self.home.with_suffix(".log").open("ab") as log:
            command = [HANSE, *map(str, self._command), "--home", self.home]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        if not self.process.stdout.readline().startswith("ready"):
            sys.exit(f"hanse did not start:\n{self.home.with_suffix('.log').read_text()}")
        self.client = json.loads((self.home / "client.json").read_text())

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def family(self):
        """With the agents' keepers, which outlive their parents and so are not always its children."""
        own = psutil.Process(self.process.pid)
        named = (
            p for p in psutil.process_iter(["cmdline"]) if any(str(self.home) in a for a in p.info["cmdline"] or ())
        )
        return {process.pid: process for process in (own, *own.children(recursive=True), *named)}.values()


@contextlib.contextmanager
def serving(*command):
    with tempfile.TemporaryDirectory(prefix="hanse-bench-") as folder:
        server = Server(Path(folder, "home"), *command)
        server.start()
        try:
            yield server
        finally:
            server.stop()
            for node in node_dirs(server.home):
                end_all(node)


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


class Connection:
    """Plain keep-alive HTTP. A general client would cost more than the server, on the same two cores."""

    @classmethod
    async def open(cls, entry):
        self, url = cls(), urlsplit(entry["url"])
        self._reader, self._writer = await asyncio.open_connection(url.hostname, url.port)
        self._head = f"HTTP/1.1\r\nHost: {url.netloc}\r\nToken: {entry['token']}\r\nContent-Length:"
        return self

    async def ask(self, method, path, body=None):
        content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        self._writer.write(f"{method} /hanse/v1/{path} {self._head} {len(content)}\r\n\r\n".encode() + content)
        head = await self._reader.readuntil(b"\r\n\r\n")
        answer = await self._reader.readexactly(int(head.partition(b"content-length:")[2].partition(b"\r")[0] or 0))
        if head[9:10] != b"2":
            raise RuntimeError(f"{method} {path}: {answer.decode()}")
        return json.loads(answer or "null")


async def share_out(entry, connections, items, work):
    """`await work(connection, item)` for each item, over that many connections."""
    rest = iter(items)

    async def worker():
        connection = await Connection.open(entry)
        for item in rest:
            await work(connection, item)

    await asyncio.gather(*(worker() for _ in range(connections)))
