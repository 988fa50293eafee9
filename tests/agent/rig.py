"""Real agents, keepers and replicas, linked over real sockets to a hub that says what the test tells it to."""

import asyncio
import contextlib
import itertools
import socket
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import psutil
import uvloop
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute

from hanse.agent.agent import Agent
from hanse.agent.folders import Folders
from hanse.agent.leftovers import end_all
from hanse.agent.ports import Ports
from hanse.api.server import serve
from hanse.hub.relay import Relay
from hanse.model.apps import Program
from hanse.model.briefings import Briefing
from hanse.model.calls import OpenRelay
from hanse.model.confinement import Confinement
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import Party, Task
from hanse.model.nodes import Node
from hanse.model.orders import Exited, Launch, Place, Route, Start, Work
from hanse.model.routes import DomainRoute
from hanse.model.tables import Layout
from hanse.net.channel import LINK_PATH, Channel
from hanse.net.keys import HUB, Root
from hanse.net.relaying import Link
from hanse.net.secure import accept

_jobs = itertools.count(1)


async def until(condition: Callable[[], object], timeout: float = 60):
    async with asyncio.timeout(timeout):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def sh(script: str, **fields) -> Program:
    return Program(command=("sh", "-c", script), **fields)


def python(script: str, **fields) -> Program:
    return Program(command=(sys.executable, "-S", "-c", script), **fields)


def work_of(*parties: Party, **fields) -> Work:
    job_id = f"job{next(_jobs)}"
    places = tuple(
        Place(number, index, f"{party.domain}/n")
        for number, party in enumerate(parties)
        for index in range(party.replicas)
    )
    return Work(
        f"{job_id}-0-1", job_id, job_id, "default", "alice", 1, "alice", Task("main", parties, **fields), places
    )


def launch_of(work: Work, domain: str = "alice") -> Launch:
    starts = (Start(n, p.party, p.index) for n, p in enumerate(work.places) if p.node == f"{domain}/n")
    return Launch(work, tuple(starts))


class Policy:
    """A site that allows what the test has not forbidden."""

    def __init__(self) -> None:
        self.shares_app_text = True
        self.confinement = Confinement()
        self.forbidden = ""
        self.distrusted = ""
        self.environments: dict[str, Path] = {}
        self.withheld = {}
        self.audited = []
        self.tables: dict[str, Path] = {}
        self.may_stage = asyncio.Event()
        self.may_stage.set()
        self.published = []

    async def admit(self, work):
        if self.forbidden:
            raise HanseError(Problem.FORBIDDEN, self.forbidden)

    def audit_refusal(self, node, job, detail):
        self.audited.append(detail)

    def check_root(self, domain, root):
        if domain == self.distrusted:
            raise HanseError(Problem.FORBIDDEN, f"the root of {domain} has changed")

    def host_of(self, node, told):
        return told

    async def passage(self, source, destination):
        return DomainRoute(source, destination)

    def environment(self, image):
        return self.environments.get(image)

    def withhold(self, key, reason, public):
        self.withheld[key] = reason

    async def stage(self, table, folder):
        await self.may_stage.wait()
        if table not in self.tables:
            raise HanseError(Problem.INVALID, f"{table} has a broken row: Ada,1815")
        return self.tables[table], Layout(format="csv")

    async def brief(self, work):
        return Briefing()

    async def describe(self, attempt, domain, table):
        raise HanseError(Problem.UNAVAILABLE, f"{domain} has no site")

    async def publish(self, work, outputs):
        self.published += [(output.name, path.read_text()) for output, path in outputs]


async def host_agent(base: Path, domain: str, port: int, hub_url: str, policy: Policy, patience: float) -> None:
    node = Node(domain, "n", {"cpu": 4000}, devices={"nvidia.com/gpu": ("0", "1", "2")})
    identity = Root.open(base / f"{domain}-keys", domain).issue("n")
    agent = Agent(node, base / domain, identity, policy, patience=patience)
    policy.cut = agent.cut
    stop = asyncio.Event()
    server = asyncio.create_task(serve(Starlette(routes=agent.routes), socket.create_server(("127.0.0.1", port)), stop))
    try:
        await agent.run(hub_url, Root.open(base / "hub-keys", HUB).certificate)
    finally:
        stop.set()
        await server


class Site:
    """One domain's agent, as the hub sees it."""

    def __init__(self, rig: "Rig", domain: str) -> None:
        self.domain = domain
        self.folders = Folders(rig.base / domain)
        self.root = Root.open(rig.base / f"{domain}-keys", domain)
        self.policy = Policy()
        self.heard = []
        self.channel: Channel | None = None
        self.process: asyncio.subprocess.Process | None = None
        self._rig = rig
        self._task: asyncio.Task | None = None
        self._port = rig.ports.reserve("rig")
        self.route = Route("127.0.0.1", f"ws://127.0.0.1:{self._port}/hanse/v1/tunnel/n", self.root.certificate)

    async def start(self, *, apart: bool = False, patience: float = 30) -> "Site":
        """`apart` gives it a process of its own, which can be killed."""
        rig = self._rig
        self.channel = None
        if apart:
            arguments = map(str, (rig.base, self.domain, self._port, rig.url, patience))
            top = Path(__file__).parents[2]
            self.process = await asyncio.create_subprocess_exec(sys.executable, "-m", __name__, *arguments, cwd=top)
        else:
            self._task = asyncio.create_task(
                host_agent(rig.base, self.domain, self._port, rig.url, self.policy, patience)
            )
        await until(lambda: self.channel or (self._task and self._task.done() and self._task.result()))
        return self

    async def end(self) -> None:
        if self.process:
            self.process.kill()
            await self.process.wait()
        if self._task:
            self._task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._task
        self.process = self._task = None

    def send(self, *orders) -> None:
        for order in orders:
            self.channel.send(order)

    def all(self, kind, work: Work | None = None, **fields) -> list:
        fields |= {"attempt": work.attempt} if work else {}
        return [m for m in self.heard if isinstance(m, kind) and all(getattr(m, k) == v for k, v in fields.items())]

    async def hears(self, kind, work: Work | None = None, **fields):
        return (await until(lambda: self.all(kind, work, **fields)))[0]

    def launch(self, program: Program, **fields) -> Work:
        work = work_of(Party(self.domain, program=program), **fields)
        self.send(launch_of(work, self.domain))
        return work

    async def run(self, program: Program, **fields) -> tuple[Exited, str]:
        work = self.launch(program, **fields)
        return await self.hears(Exited, work), self.output(work)

    def output(self, work: Work) -> str:
        return "".join(file.path.read_text() for file in sorted(self.folders.logs(work.job_id)))

    def shared(self, work: Work) -> Path:
        return Path(self.folders.shared(work.job_id))


class Rig:
    def __init__(self, base: Path) -> None:
        self.base = base
        self.ports = Ports()
        self.sites: dict[str, Site] = {}
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self._identity = Root.open(base / "hub-keys", HUB).issue("hub")
        self.relay = Relay(self)

    def root(self, domain):
        return self.sites[domain].root.certificate if domain in self.sites else ""

    def channel(self, domain, name):
        return self.sites[domain].channel

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, base: Path) -> AsyncIterator["Rig"]:
        rig, stop = cls(base), asyncio.Event()
        app = Starlette(routes=[WebSocketRoute(LINK_PATH + "/{domain}", rig._link), *rig.relay.routes])
        server = asyncio.create_task(serve(app, rig.listener, stop))
        try:
            yield rig
        finally:
            stop.set()
            rig.relay.close()
            await asyncio.gather(*(site.end() for site in rig.sites.values()))
            for site in rig.sites.values():
                end_all(site.folders.root)
            rig.ports.close()
            await server

    async def site(self, domain: str = "alice", **options) -> Site:
        self.sites[domain] = Site(self, domain)
        return await self.sites[domain].start(**options)

    async def _link(self, websocket) -> None:
        site = self.sites[websocket.path_params["domain"]]
        channel = Channel(await accept(websocket, self._identity, site.root.certificate))

        async def answer(call):
            if isinstance(call, OpenRelay):
                return await self.relay.answer(call, Link(channel), (site.domain,))
            site.channel = channel
            return None

        await channel.run(site.heard.append, answer)


if __name__ == "__main__":
    base, domain, port, url, patience = sys.argv[1:]
    uvloop.run(host_agent(Path(base), domain, int(port), url, Policy(), float(patience)))
