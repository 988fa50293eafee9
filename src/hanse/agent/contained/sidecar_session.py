"""What the agent and one replica's sidecar have to tell each other: tables, orders, and calls from other replicas."""

import asyncio
import itertools
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hanse.agent.contained.command import SidecarSpec
from hanse.agent.contained.sidecar import BEAT, CHUNK, Fatal, Stream, drained, reset
from hanse.agent.staging import MANIFEST

log = logging.getLogger(__name__)

_CALLS = 1024  # that may wait for one replica to listen


class SidecarSession:
    """From before the sidecar's first call until its replica has ended, over any number of connections."""

    def __init__(self, key: str, spec: SidecarSpec, changed: Callable[[], None]) -> None:
        self.spec = spec
        self.changed = changed
        self.has_called = False
        self.verdict: str | None = None  # once it has handed over its outputs: what is wrong with them, if anything
        self.tasks: set[asyncio.Task[Any]] = set()  # one for each of its connections
        self.calls: dict[int, tuple[int, Stream]] = {}  # callers who wait for it, with the port that they dialled
        self.speaking: set[Stream] = set()  # connections on which its last bytes have not arrived
        self._key = key
        self._servers: list[asyncio.Server] | None = None
        self._numbers = itertools.count(secrets.randbelow(2**40))  # it may still answer the last agent's calls
        self._orders: dict[str, object] = {}  # those that stand, as they are sent
        self._news = asyncio.Event()  # set and replaced at each change, so that none is missed

    # For its supervisor

    @property
    def may_start(self) -> bool:
        return "hosts" in self._orders

    def let_start(self, hosts: str) -> None:
        """With these lines in its /etc/hosts, which a later call replaces."""
        self._order(hosts=hosts)

    def ask_for_outputs(self) -> None:
        """`verdict` is set once they are here, and with them the last bytes of its connections."""
        self._order(finish=list(self.spec.tables.outputs))

    def close(self) -> None:
        for server in self._servers or ():
            server.close()
        for task in self.tasks:
            task.cancel()
        for _, caller in self.calls.values():
            reset(caller)

    def _order(self, **orders: object) -> None:
        if self._orders | orders != self._orders:
            self._orders |= orders
            self._announce()

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    # For its sidecar

    async def open_ports(self) -> None:
        """Listens here on the replica's ports, so that it is reached as a process would be.

        Not before its sidecar runs: until then the caller's gateway holds the call, and can do so through any restart.
        """
        if self._servers is not None:
            return
        self._servers = []
        for host, port in itertools.product(self.spec.hosts, self.spec.entrances):
            try:
                call = partial(self._call, port)
                self._servers.append(await asyncio.start_server(call, host, port, backlog=1024, limit=CHUNK))
            except OSError as error:
                log.warning("other replicas cannot reach %s: its port %d cannot be opened: %s", self._key, port, error)

    def _call(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.calls[next(self._numbers)] = port, Stream(reader, writer)
        if len(self.calls) > _CALLS:
            reset(self.calls.pop(next(iter(self.calls)))[1])
        self._announce()

    async def prepare(self, stream: Stream) -> None:
        """Holds the replica back until it may start, and then sends its inputs."""
        while not self.may_start:
            await _for_a_beat(self._news)
            await stream.tell()
        await stream.tell(hosts=self._orders["hosts"])
        tables = self.spec.tables
        for name, path in tables.inputs.items():
            try:
                file = Path(path).open("rb")  # noqa: SIM115
            except OSError as error:
                await stream.tell(fatal=f"its input cannot be read: {error.strerror}")
                return
            with file:
                await stream.tell(file=name)
                await stream.send_file(file)
        if tables.manifest:
            await stream.tell(file=MANIFEST)
            await stream.send(tables.manifest.encode())
            await stream.send(b"")
        await stream.tell(done=True)

    async def give_orders(self, stream: Stream) -> None:
        told: set[int] = set()
        while True:
            news = self._news
            calls: list[dict[str, object]] = [
                {"call": call, "port": port} for call, (port, _) in self.calls.items() if call not in told
            ]
            told = set(self.calls)
            for message in (*calls, self._orders):
                await stream.tell(**message)
            await _for_a_beat(news)

    async def collect(self, stream: Stream) -> None:
        verdict = await self._receive_outputs(stream)
        await drained(self.speaking)
        self.verdict = verdict
        self.changed()
        await stream.tell()

    async def _receive_outputs(self, stream: Stream) -> str:
        """Returns what is wrong with them."""
        outputs = self.spec.tables.outputs
        while "done" not in (message := await stream.hear()):
            if message.get("file") not in outputs:
                return "its sidecar sent a file that is none of its outputs"
            path = Path(outputs[message["file"]])
            fresh = path.with_name(f".{secrets.token_hex(8)}")
            try:
                await stream.receive_file(fresh)
                fresh.replace(path)
            except Fatal as error:
                return str(error)
            finally:
                fresh.unlink(missing_ok=True)
        return str(message["done"])


async def _for_a_beat(news: asyncio.Event) -> None:
    """No longer, or the sidecar would take the silence for a cut."""
    with suppress(TimeoutError):
        await asyncio.wait_for(news.wait(), BEAT)
