"""A site's own link to the hub, over which it passes on calls."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, Protocol, TypeVar

from hanse.model import calls
from hanse.model.calls import Call
from hanse.model.errors import HanseError, Problem
from hanse.model.settings import SiteSettings
from hanse.net.channel import SITE, Channel, stay_linked
from hanse.net.enrolment import enrol_site
from hanse.net.keys import Root
from hanse.net.secure import Broken
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

R = TypeVar("R")
_PATIENCE = 10  # seconds that a call waits for a hub that is restarting
_WRITES = (calls.SubmitJob, calls.ActOnJob, calls.Define, calls.Undefine, calls.RetireNode)


class Hub(Protocol):
    """What a site's parts use of its Uplink."""

    async def call(self, call: Call[R]) -> R: ...

    async def channel(self) -> Channel: ...


class Uplink:
    def __init__(self, settings: SiteSettings, root: Root, store: SiteStore) -> None:
        self._settings = settings
        self._root = root
        self._enrolled: Shelf[str] = store.shelf("enrolled", str)
        self._channel: Channel | None = None
        self._linked = asyncio.Event()

    async def enrol(self) -> None:
        settings, pause = self._settings, 0.05
        while settings.enrolment_token and self._enrolled.get(self._root.certificate) != settings.hub_root:
            try:
                await enrol_site(settings.hub_url, settings.hub_root, self._root, settings.enrolment_token)
                self._enrolled.put(self._root.certificate, settings.hub_root)
            except Broken:
                await asyncio.sleep(pause := min(2 * pause, 2))

    async def run(self, answer: Callable[[Call[Any]], Awaitable[object]]) -> NoReturn:
        async def session(channel: Channel) -> None:
            self._channel = channel
            self._linked.set()
            await channel.run(on_call=answer)

        await stay_linked(self._settings.hub_urls, self._root.issue(SITE), self._settings.hub_root, session)

    async def call(self, call: Call[R]) -> R:
        """A reading call is made again if the link is cut. A writing one may have been carried out."""
        while True:
            channel = await self.channel()
            try:
                return await channel.call(call)
            except HanseError as error:
                if not channel.closed or error.problem is not Problem.UNAVAILABLE:
                    raise
                if isinstance(call, _WRITES):
                    message = f"{error.message}, so the change may or may not have been made"
                    raise HanseError(Problem.UNAVAILABLE, message) from None

    async def channel(self) -> Channel:
        if self._channel is not None and not self._channel.closed:
            return self._channel
        try:
            async with asyncio.timeout(_PATIENCE):
                while self._channel is None or self._channel.closed:
                    self._linked.clear()
                    await self._linked.wait()
        except TimeoutError:
            message = f"the site of {self._settings.domain} has no link to the hub at {self._settings.hub_url}"
            raise HanseError(Problem.UNAVAILABLE, f"{message}; `hanse doctor` there says why") from None
        return self._channel
