"""The agent's side of the child process that reads and writes tables for DataMesh."""

import asyncio
import struct
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

import msgspec

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.record import Record
from hanse.model.tables import Column, Layout

REFUSED = 3  # the child's exit status
_AT_ONCE = 16  # for one attempt


class Transfer(Record, frozen=True):
    verb: Literal["schema", "send-rows", "send-bytes", "store-rows", "store-bytes", "make-plain", "unpack"]
    path: str = ""
    layout: Layout = Layout()
    columns: tuple[Column, ...] = ()
    wanted: tuple[str, ...] = ()
    kind: str = ""
    target: str = ""


class Transfers:
    """Each method raises HanseError, in words about the table `name`."""

    def __init__(self) -> None:
        self._room = asyncio.Semaphore(_AT_ONCE)

    async def run(
        self, name: str, transfer: Transfer, messages: AsyncIterator[tuple[bytes, bytes]] | None = None
    ) -> bytes:
        """`messages` are the headers and bodies of an Arrow stream."""
        async with self._child(name, transfer) as (to_child, from_child):
            with suppress(ConnectionError, RuntimeError):  # it has refused, and says why
                while messages and (message := await anext(messages, None)):
                    header = message[0] + bytes(-len(message[0]) % 8)
                    to_child.write(struct.pack("<iI", -1, len(header)) + header + message[1])
                    await to_child.drain()
            to_child.close()
            return await from_child.read()

    async def messages(self, name: str, transfer: Transfer) -> AsyncGenerator[tuple[bytes, bytes], None]:
        async with self._child(name, transfer) as (_, from_child):
            with suppress(asyncio.IncompleteReadError):
                while True:
                    header, body = struct.unpack("<II", await from_child.readexactly(8))
                    yield await from_child.readexactly(header), await from_child.readexactly(body)

    @asynccontextmanager
    async def _child(
        self, name: str, transfer: Transfer
    ) -> AsyncIterator[tuple[asyncio.StreamWriter, asyncio.StreamReader]]:
        async with self._room:
            pipe = asyncio.subprocess.PIPE
            argv = (sys.executable, "-P", "-m", "hanse.agent.datamesh.transfer_child")
            child = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, stderr=pipe, limit=2**20)
            assert child.stdin
            assert child.stdout
            assert child.stderr
            complaint = asyncio.create_task(child.stderr.read())
            try:
                child.stdin.write(msgspec.json.encode(transfer) + b"\n")
                yield child.stdin, child.stdout
                said, status = (await complaint).decode(errors="replace").strip(), await child.wait()
            finally:
                complaint.cancel()
                child.stdin.close()
                if child.returncode is None:
                    with suppress(ProcessLookupError):
                        child.kill()
        if status == REFUSED:
            raise invalid(f"table {name} {said.rpartition(chr(10))[2]}")
        if status:
            raise HanseError(Problem.UNAVAILABLE, f"table {name} ended its reader with status {status}")
