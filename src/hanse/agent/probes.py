"""Tries a replica's probe, once or until it passes."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from urllib.parse import quote

from hanse.agent.runtimes.runtime import Command
from hanse.agent.sandbox.control import ControlSocket
from hanse.agent.sockets import connect
from hanse.model.apps import Probe

_SHORTEST_PAUSE = 0.05


async def until_ready(
    probe: Probe, delay: float, command: Command, ports: dict[str, int], control: ControlSocket | None
) -> None:
    """A probe's command runs in the folder and environment of the replica's `command`, and in its sandbox."""
    await asyncio.sleep(delay)
    pause = _SHORTEST_PAUSE
    while not await passes(probe, command, ports, control):
        await asyncio.sleep(pause)
        # Other roles wait for this, so the first tries come sooner than the period.
        pause = max(_SHORTEST_PAUSE, min(pause * 2, probe.period))


async def passes(probe: Probe, command: Command, ports: dict[str, int], control: ControlSocket | None) -> bool:
    """One try."""
    with suppress(OSError, ValueError, OverflowError):
        async with asyncio.timeout(probe.timeout):
            return await (_succeeds(probe, command, control) if probe.command else _answers(probe, ports, control))
    return False


def request_path(probe: Probe) -> str:
    """As it goes into a request line. Empty if the probe only connects."""
    return probe.http_path and "/" + quote(probe.http_path.removeprefix("/"), safe="/?&=%:+,@")


async def _succeeds(probe: Probe, command: Command, control: ControlSocket | None) -> bool:
    if control:
        return await control.succeeds(probe.command)
    process = subprocess.Popen(
        probe.command,
        cwd=command.folder,
        env=command.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while process.poll() is None:  # a thread for each would starve the pool that reports exits
            await asyncio.sleep(0.01)
        return process.returncode == 0
    finally:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


async def _answers(probe: Probe, ports: dict[str, int], control: ControlSocket | None) -> bool:
    port = ports.get(probe.port) or int(probe.port)
    lent = await control.borrow() if control else None
    if (control and not lent) or not (connection := await connect("127.0.0.1", port, lent)):
        return False
    reader, writer = await asyncio.open_connection(sock=connection)
    try:
        if not probe.http_path:
            return True
        path = request_path(probe)
        writer.write(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n\r\n".encode())
        return 200 <= int((await reader.readline()).partition(b" ")[2][:3]) < 400
    finally:
        writer.close()
