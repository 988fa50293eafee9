"""An agent's link to its site: it keeps the terms and its certificate fresh, and lets the site read logs."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec

from hanse.agent.folders import JOB_ID, Folders
from hanse.agent.logs import Cursor
from hanse.agent.remote.pipes import Pipes, Piping
from hanse.model import agent_calls as calls
from hanse.model.agent_calls import PART_BYTES, AgentTerms, LogPart
from hanse.model.calls import Call
from hanse.model.errors import HanseError, Problem
from hanse.model.resources import describe_duration
from hanse.model.services import Backend
from hanse.net.channel import SITE, Channel, stay_linked
from hanse.net.files import write_atomically
from hanse.net.keys import Identity, new_key, private_pem, public_der
from hanse.net.secure import Broken

log = logging.getLogger(__name__)

T = TypeVar("T")
IDENTITY, TERMS = "identity.pem", "terms.json"
_VERSION = 1
_LONGEST_SLEEP = 600  # the event loop's clock stands still while a machine sleeps


class _Kept(msgspec.Struct):
    version: int
    terms: AgentTerms


def kept_terms(folder: Path) -> AgentTerms | None:
    with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError):
        kept = msgspec.json.decode((folder / TERMS).read_bytes(), type=_Kept)
        if kept.version == _VERSION:
            return kept.terms
    return None


class SiteLink:
    def __init__(self, url: str, root: str, identity: Identity, home: Path, folders: Folders) -> None:
        self.on_cut: Callable[[str], None] = lambda domain: None
        self.dial: Callable[[Backend], Awaitable[socket.socket | None]]
        self._url = url
        self._root = root
        self._identity = identity
        self._home = home
        self._folders = folders
        self._channel: Channel | None = None
        self._linked = asyncio.Event()
        self._terms = kept_terms(home)

    @property
    def terms(self) -> AgentTerms:
        assert self._terms is not None
        return self._terms

    @property
    def is_open(self) -> bool:
        return self._channel is not None and not self._channel.closed

    async def know_terms(self, patience: float) -> None:
        """Those that it kept will do if the site stays away, so that running replicas are adopted and reported."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._linked.wait(), None if self._terms is None else patience)

    def accept(self, terms: AgentTerms) -> None:
        before, self._terms = self._terms, terms
        if terms != before:
            with contextlib.suppress(OSError):
                write_atomically(self._home / TERMS, msgspec.json.encode(_Kept(_VERSION, terms)))
            for domain, root in before.roots.items() if before else ():
                if terms.roots.get(domain) != root:
                    self.on_cut(domain)

    async def persist(self, errand: Callable[[Channel], Awaitable[T]], patience: float) -> T:
        """Runs `errand` again from its start whenever the link is cut, as long as a new one opens in time."""
        while True:
            try:
                async with asyncio.timeout(patience):
                    while (channel := self._channel) is None or channel.closed:
                        self._linked.clear()
                        await self._linked.wait()
            except TimeoutError:
                message = f"node {self._identity.name} has had no link to its site for {describe_duration(patience)}"
                raise HanseError(Problem.UNAVAILABLE, message) from None
            try:
                return await errand(channel)
            except HanseError as error:
                if error.problem is not Problem.UNAVAILABLE or not channel.closed:
                    raise

    async def run(self) -> NoReturn:
        await stay_linked(self._url, self._identity, self._root, self._session)

    async def _session(self, channel: Channel) -> None:
        if channel.peer.name != SITE:
            raise Broken("what answers there is an agent of this domain, not its site")
        pipes = Pipes(self.dial)
        answering = channel.run(
            on_call=lambda call: pipes.answer(call) if isinstance(call, Piping) else self._answer(call)
        )
        running = asyncio.create_task(answering)
        try:
            self.accept(await channel.call(calls.GetAgentTerms()))
            self._channel = channel
            self._linked.set()
            while not running.done():
                if time.time() >= self._identity.renew_at:
                    await self._renew(channel)
                await asyncio.wait(
                    [running], timeout=min(max(self._identity.renew_at - time.time(), 1), _LONGEST_SLEEP)
                )
            running.result()
        finally:
            running.cancel()
            pipes.close()

    async def _renew(self, channel: Channel) -> None:
        key = new_key()
        pem = private_pem(key) + await channel.call(calls.RenewCertificate(public_der(key)))
        self._identity.replace(pem)
        try:
            write_atomically(self._home / IDENTITY, pem)
        except OSError as error:
            log.warning("the renewed certificate is in use, but cannot be saved: %s", error)

    async def _answer(self, call: Call[Any]) -> object:
        match call:
            case calls.CutPartner():
                self.accept(call.terms)
                self.on_cut(call.domain)
                return None
            case calls.ListLogFiles():
                return tuple(await asyncio.to_thread(self._logs, call.job_id))
            case calls.ReadLogFile():
                return await asyncio.to_thread(self._read, call)
            case _:
                raise HanseError(Problem.FORBIDDEN, f"an agent does not take {type(call).__name__} from its site")

    def _logs(self, job_id: str) -> list[str]:
        return [file.path.name for file in self._folders.logs(job_id)] if JOB_ID.fullmatch(job_id) else []

    def _read(self, call: calls.ReadLogFile) -> LogPart:
        if not JOB_ID.fullmatch(call.job_id) or "/" in call.name or not call.name.endswith(".log"):
            raise HanseError(Problem.FORBIDDEN, "that is not a replica's log")
        cursor, data = Cursor(Path(self._folders.job(call.job_id), call.name), call.position), b""
        if call.keep_last is not None:
            lines = cursor.keep_last(call.keep_last)
            return LogPart(cursor.position, lines=lines)
        for chunk in cursor.read():
            if len(data := data + chunk) >= PART_BYTES:
                return LogPart(cursor.position, data, more=True)
        return LogPart(cursor.position, data)
