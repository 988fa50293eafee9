"""Saves a pod's output and events at the agent, where they outlive the pod."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hanse.agent.contained.command import ImageCommand
from hanse.agent.runtimes.keeper.output import Output
from hanse.agent.runtimes.kubernetes.api import Api, ApiError, Json, pauses
from hanse.agent.runtimes.kubernetes.transcript import Transcript
from hanse.model import limits
from hanse.net.background import Background

_SILENCE = 300
_TRIES = 8  # to get the end of a log from a machine that does not answer


class PodLog:
    """The containers of a pod share one log, as they would in a terminal."""

    def __init__(self, api: Api, pod: str, command: ImageCommand) -> None:
        self._api = api
        self._path = api.path("pods", f"{pod}/log")
        self._command = command
        self._output = Output(command.log, limits.LOG_BYTES)
        self._transcripts: dict[str, Transcript] = {}
        self._background = Background()
        self._followers: dict[str, asyncio.Task[None]] = {}
        self._opened: dict[str, asyncio.Event] = {}
        self._idle: dict[str, asyncio.Event] = {}  # between two streams
        self._whole: set[str] = set()

    @property
    def latest(self) -> float:
        """When its last line was written."""
        return max((transcript.latest for transcript in self._transcripts.values()), default=0)

    @property
    def unlogged(self) -> str:
        return self._output.unlogged.decode(errors="replace")

    def follow(self, container: str) -> None:
        if container not in self._followers:
            self._opened[container], self._idle[container] = asyncio.Event(), asyncio.Event()
            self._followers[container] = self._background.spawn(self._follow(container))

    async def _follow(self, container: str) -> None:
        for pause in pauses():
            self._idle[container].clear()
            try:
                await self._copy(container, follow="true")
            except ApiError as error:
                self._opened[container].set()
                if error.status == 404:
                    return
            finally:
                self._idle[container].set()
            await asyncio.sleep(max(pause, 1))

    async def _copy(self, container: str, **query: str) -> None:
        if container not in self._transcripts:
            self._transcripts[container] = Transcript(self._output, Path(f"{self._command.folder}.{container}.mark"))
        transcript = self._transcripts[container]
        transcript.reopen()
        query |= {"container": container, "timestamps": "true"}
        query |= {"sinceTime": transcript.since} if transcript.since else {}
        async with self._api.stream(self._path, _SILENCE if "follow" in query else 30, **query) as response:
            if container in self._opened:
                self._opened[container].set()
            async for data in response.aiter_bytes():
                transcript.feed(data)

    async def attached(self) -> None:
        """An open stream gets a container's last words even if the pod is deleted."""
        with suppress(TimeoutError):
            async with asyncio.timeout(5):
                for opened in list(self._opened.values()):
                    await opened.wait()

    async def complete(self, container: str) -> None:
        """For a container that has ended. Raises ApiError while the API server is away."""
        if container in self._whole:
            return
        if follower := self._followers.get(container):
            follower.cancel()
            await asyncio.wait([follower])
        for tries, pause in enumerate(pauses(), 1):
            try:
                await self._copy(container)
            except ApiError as error:
                if error.status in (0, 429):
                    raise
                if error.is_passing and tries < _TRIES:
                    await asyncio.sleep(pause)
                    continue
                if error.status not in (400, 404):
                    self._output.write(f"[hanse] the pod's log could not be saved: {error.message}\n".encode())
            break
        self._whole.add(container)

    async def linger(self) -> None:
        """For a pod that is gone: what its streams still hold is all that can be had."""
        with suppress(TimeoutError):
            async with asyncio.timeout(10):
                for idle in list(self._idle.values()):
                    await idle.wait()

    def save_events(self, events: Sequence[Json], in_log: bool) -> None:
        kept = [{key: e.get(key) for key in ("lastTimestamp", "type", "reason", "message", "count")} for e in events]
        with suppress(OSError):
            Path(f"{self._command.folder}.events.json").write_text(json.dumps({"version": 1, "events": kept}))
        for event in kept if in_log else ():
            self._output.write(f"[kubernetes] {event['type']} {event['reason']}: {event['message']}\n".encode())

    def close(self) -> None:
        self._background.cancel()
        self._output.close()
