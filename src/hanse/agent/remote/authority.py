"""The site's last word, for an agent on another machine. Tables travel over the link, in parts."""

import asyncio
import contextlib
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from hanse.agent.folders import remove
from hanse.agent.images import untagged
from hanse.agent.remote.site_link import SiteLink
from hanse.model import agent_calls as calls
from hanse.model.agent_calls import PART_BYTES, Parcel
from hanse.model.briefings import Briefing
from hanse.model.calls import Call
from hanse.model.confinement import Confinement
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import Output
from hanse.model.orders import Work
from hanse.model.reasons import Reason
from hanse.model.routes import DomainRoute
from hanse.model.tables import Layout, Table
from hanse.net.background import Background
from hanse.net.channel import Channel

log = logging.getLogger(__name__)

R = TypeVar("R")
_SHORT_PATIENCE = 3  # seconds, before its last answer is used instead
_PATIENCE = 60  # seconds without a site, before a task that has not begun fails
_LONG_PATIENCE = 3600  # and before the outputs of one that has succeeded are given up


class RemoteAuthority:
    def __init__(self, link: SiteLink, images: Mapping[str, str]) -> None:
        """`images` are this machine's own, and go before those of the site's policy."""
        self._link = link
        self._images = images
        self._passages: dict[tuple[str, str], DomainRoute] = {}
        self._background = Background()

    @property
    def shares_app_text(self) -> bool:
        return self._link.terms.policy.shares_app_text

    @property
    def confinement(self) -> Confinement:
        return self._link.terms.policy.sandbox

    async def admit(self, work: Work) -> None:
        self._link.accept(await self._call(calls.AdmitWork(work)))

    def check_root(self, domain: str, root: str) -> None:
        if self._link.terms.roots.get(domain) != root:
            raise HanseError(Problem.FORBIDDEN, f"the root key of {domain} is not the one that this node's site knows")

    def host_of(self, node: str, told: str) -> str:
        """Only the hub knows where a domain's machines are."""
        return told

    async def passage(self, source: str, destination: str) -> DomainRoute:
        """While the site is away or silent, its last answer stands."""
        way, call = (source, destination), calls.GetPassage(source, destination)
        try:
            if way not in self._passages:
                self._passages[way] = await self._call(call)
            elif self._link.is_open:
                with contextlib.suppress(TimeoutError):
                    self._passages[way] = await asyncio.wait_for(self._call(call), _SHORT_PATIENCE)
        except HanseError:
            self._passages.pop(way, None)
            raise
        if way not in self._passages:  # withdrawn while this waited
            raise HanseError(Problem.UNAVAILABLE, "the node's site does not answer")
        return self._passages[way]

    def withdraw_passages(self, partner: str) -> None:
        """The site has closed a route, so its earlier answers no longer stand."""
        self._passages = {way: route for way, route in self._passages.items() if partner not in way}

    def environment(self, image: str) -> Path | None:
        names = image, untagged(image)
        folders = (images.get(name) for images in (self._images, self._link.terms.policy.images) for name in names)
        return next((Path(folder) for folder in folders if folder and os.access(folder, os.F_OK)), None)

    def withhold(self, key: str, reason: Reason, public: str) -> None:
        self._background.spawn(self._hand_over(calls.WithholdReason(key, reason, public), f"the whole reason of {key}"))

    def audit_refusal(self, node: str, job: str, detail: str) -> None:
        self._background.spawn(self._hand_over(calls.AuditRefusal(job, detail), f"the refusal of {job}"))

    async def _hand_over(self, call: Call[None], what: str) -> None:
        try:
            await self._call(call, _LONG_PATIENCE)
        except HanseError as error:
            log.warning("the site did not get %s: %s", what, error)

    async def stage(self, table: str, folder: Path) -> tuple[Path, Layout]:
        async def fetch(channel: Channel) -> tuple[Path, Layout]:
            async with _lent(channel, calls.PackTable(table)) as parcel:
                own = Path(tempfile.mkdtemp(dir=folder, prefix="table-"))
                try:
                    await _download(channel, parcel, path := own / Path(parcel.name).name)
                except BaseException:
                    remove(own)
                    raise
                return path, parcel.layout

        return await self._link.persist(fetch, _PATIENCE)

    async def brief(self, work: Work) -> Briefing:
        return await self._call(calls.GetBriefing(work))

    async def describe(self, attempt: str, domain: str, table: str) -> Table:
        return await self._call(calls.DescribePartnersTable(attempt, domain, table))

    async def publish(self, work: Work, outputs: Sequence[tuple[Output, Path]]) -> None:
        async def deliver(channel: Channel) -> None:
            async with contextlib.AsyncExitStack() as stack:
                sent = []
                for output, path in outputs:
                    parcel = await stack.enter_async_context(_lent(channel, calls.OpenParcel(path.name)))
                    await _upload(channel, parcel, path)
                    sent.append((output, parcel.id))
                await channel.call(calls.PublishParcels(work, tuple(sent)))

        await self._link.persist(deliver, _LONG_PATIENCE)

    async def _call(self, call: Call[R], patience: float = _PATIENCE) -> R:
        return await self._link.persist(lambda channel: channel.call(call), patience)


@contextlib.asynccontextmanager
async def _lent(channel: Channel, call: Call[Parcel]) -> AsyncIterator[Parcel]:
    parcel = await channel.call(call)
    try:
        yield parcel
    finally:
        with contextlib.suppress(HanseError):
            await channel.call(calls.DropParcel(parcel.id))


async def _download(channel: Channel, parcel: Parcel, path: Path) -> None:
    with path.open("xb") as file:
        while file.tell() < parcel.size:
            if not (part := await channel.call(calls.ReadParcel(parcel.id, file.tell()))):
                raise HanseError(Problem.CONFLICT, "its file at the site grew shorter while it was being read")
            await asyncio.to_thread(file.write, part)


async def _upload(channel: Channel, parcel: Parcel, path: Path) -> None:
    # A link would let an app publish a file that only the agent may read.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        while part := await asyncio.to_thread(file.read, PART_BYTES):
            await channel.call(calls.WriteParcel(parcel.id, part))
