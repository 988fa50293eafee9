"""Tables on their way between the site and one agent's link."""

import asyncio
import itertools
import tempfile
from pathlib import Path

from hanse.agent.authority import Authority
from hanse.agent.folders import remove
from hanse.model import agent_calls as calls
from hanse.model.agent_calls import PART_BYTES, Parcel
from hanse.model.errors import HanseError, Problem
from hanse.model.names import check_loose_name
from hanse.tables.sources.storage import disk_faults_named

Handling = (
    calls.PackTable | calls.ReadParcel | calls.OpenParcel | calls.WriteParcel | calls.DropParcel | calls.PublishParcels
)


class Transfers:
    def __init__(self, folder: Path, authority: Authority) -> None:
        self._folder = folder
        self._authority = authority
        self._ids = itertools.count()
        self._folders: dict[int, Path] = {}
        self._files: dict[int, Path] = {}
        self._incoming: set[int] = set()  # the others may be links to a table's own file

    async def answer(self, call: Handling) -> object:
        with disk_faults_named("a table cannot pass between the site and its agent"):
            match call:
                case calls.PackTable():
                    return await self._pack(call.table)
                case calls.ReadParcel():
                    return await asyncio.to_thread(_read, self._file(call.id), call.offset)
                case calls.OpenParcel():
                    name, id = check_loose_name("the file's name", call.name), self._open()
                    self._files[id] = self._folders[id] / name
                    self._files[id].touch()
                    self._incoming.add(id)
                    return Parcel(id, name)
                case calls.WriteParcel():
                    await asyncio.to_thread(_append, self._file(call.id, incoming=True), call.data)
                case calls.DropParcel():
                    await self._drop(call.id)
                case calls.PublishParcels():
                    outputs = [(output, self._file(id, incoming=True)) for output, id in call.outputs]
                    await self._authority.publish(call.work, outputs)
        return None

    async def close(self) -> None:
        for id in list(self._folders):
            await self._drop(id)

    async def _pack(self, table: str) -> Parcel:
        id = self._open()
        try:
            path, layout = await self._authority.stage(table, self._folders[id])
        except HanseError:
            await self._drop(id)
            raise
        self._files[id] = path
        return Parcel(id, path.name, path.stat().st_size, layout)

    def _open(self) -> int:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._folders[id := next(self._ids)] = Path(tempfile.mkdtemp(dir=self._folder))
        return id

    def _file(self, id: int, *, incoming: bool = False) -> Path:
        if id not in self._files or (id in self._incoming) != incoming:
            raise HanseError(Problem.NOT_FOUND, "no such file is in transit")
        return self._files[id]

    async def _drop(self, id: int) -> None:
        self._files.pop(id, None)
        self._incoming.discard(id)
        if folder := self._folders.pop(id, None):
            await asyncio.to_thread(remove, folder)


def _read(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(PART_BYTES)


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
