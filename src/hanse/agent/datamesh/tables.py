"""An attempt's tables as its app may see them: its inputs, its partners' descriptions, and the outputs that it adds.

The app can write in the attempt's folder of tables, and could put a link anywhere in it. So files are made in a
private folder and only ever renamed into that one.
"""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hanse.agent import staging
from hanse.agent.datamesh import archives
from hanse.agent.datamesh.transfers import Transfer, Transfers
from hanse.agent.folders import remove
from hanse.model.briefings import Briefing, SourceFacts
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import Output, Task
from hanse.model.tables import DEFAULT_SOURCE, Column, Description, Layout, StagedInput, Table
from hanse.net.files import write_atomically
from hanse.tables.sources.storage import disk_faults_named, relative_path

DIST_DATA = "dist_data"  # the attribute in which SecretFlow describes its own files
_PACKED = "hanse/folder"  # an attribute: the file is a folder, as a tar.gz whose names begin with the table's uri
_DATABASES = ("postgresql", "mysql")


class MeshTables:
    def __init__(
        self,
        domain: str,
        task: Task,
        briefing: Briefing,
        staged: tuple[StagedInput, ...],
        folders: tuple[Path, Path],
        shares_files: bool,
        ask_partner: Callable[[str, str], Awaitable[Table]],
    ) -> None:
        """`folders` are the private one and that of the tables. `shares_files`: the app sees the agent's files."""
        self.domain = domain
        self.transfers = Transfers()
        self._task = task
        self._sources = briefing.sources
        self._inputs = {table.name: table for table in briefing.tables}
        self._staged = {table.name: table for table in staged if table.path}
        self._outputs = {output.name: (n, output) for n, output in enumerate(task.outputs) if output.domain == domain}
        self._private, self._folder = folders
        self._shares_files = shares_files
        self._ask_partner = ask_partner
        self._partners: dict[str, Table] = {}
        self._laying_out = asyncio.Lock()
        self._file = self._private / "outputs.json"
        self._described: dict[str, Description] = {}
        if self._file.exists():
            self._described = msgspec.json.decode(self._file.read_bytes(), type=dict[str, Description])

    # Descriptions

    async def table(self, name: str) -> Table:
        if name in self._inputs:
            return self._inputs[name]
        if name in self._described:
            output = self._outputs[name][1]
            return self._described[name].of(Table(self.domain, name, output.uri, output.source))
        if name not in self._partners:
            owners = [domain for table in self._task.inputs if table.name == name for domain in table.domains]
            if not owners:
                fault = (
                    "has not been created yet" if name in self._outputs else "is none of this task's inputs or outputs"
                )
                raise HanseError(Problem.NOT_FOUND, f'table "{name[:128]}" {fault}')
            self._partners[name] = await self._ask_partner(owners[0], name)
        return self._partners[name]

    def description(self, name: str) -> Description | None:
        self._output(name)
        return self._described.get(name)

    def describe(self, name: str, uri: str, source: str, description: Description) -> None:
        """An empty `uri` or `source` stands for the declared one."""
        output, old = self._output(name)[1], self._described.get(name)
        if old and description.kind == "report" and old.kind != "report":
            return  # Kuscia's own template gives a table and its report one id
        if uri and relative_path(uri.removeprefix("/"), output.source) != relative_path(output.uri, output.source):
            raise invalid(f'the task declares "{output.uri}" as the place of output "{name}", not "{uri[:200]}"')
        if source not in ("", output.source):
            raise invalid(f'the task declares the source {output.source} for output "{name}", not {source[:128]}')
        self._keep(self._described | {name: description})

    def withdraw(self, name: str) -> None:
        self._upload(name).unlink(missing_ok=True)
        self._keep({other: description for other, description in self._described.items() if other != name})

    def _keep(self, described: dict[str, Description]) -> None:
        with disk_faults_named("the description cannot be kept"):
            write_atomically(self._file, msgspec.json.encode(described))
        self._described = described

    def _output(self, name: str) -> tuple[int, Output]:
        if name not in self._outputs:
            known = ", ".join(self._outputs) or "none"
            fault = f'"{name[:128]}" is not an output of this task at {self.domain} (it has: {known})'
            raise HanseError(Problem.FORBIDDEN, f"{fault}; list it in sf_output_ids and sf_output_uris")
        return self._outputs[name]

    # Content through Flight

    async def content(self, name: str) -> tuple[Table, str, Layout]:
        table = await self.table(name)
        if staged := self._staged.get(name):
            return table, staged.path or "", staged.layout
        if table.domain != self.domain:
            raise HanseError(Problem.FORBIDDEN, f"the rows of table {name} stay at {table.domain}")
        if not self._upload(name).exists():
            raise HanseError(Problem.NOT_FOUND, f"nothing has been written to table {name} through Flight")
        return table, str(self._upload(name)), Layout()

    async def store(self, name: str, raw: bool, messages: AsyncIterator[tuple[bytes, bytes]]) -> None:
        """Replaces what was written before, once the whole stream is there."""
        upload, fresh = self._upload(name), self._private / f"fresh-{secrets.token_hex(8)}"
        try:
            transfer = Transfer("store-bytes" if raw else "store-rows", target=str(fresh))
            said = await self.transfers.run(name, transfer, messages)
            fresh.replace(upload)
        finally:
            fresh.unlink(missing_ok=True)
        description = self._described.get(name) or Description("file" if raw else "table")
        if said and not description.columns:
            description = replace(description, columns=msgspec.json.decode(said, type=tuple[Column, ...]))
        self._keep(self._described | {name: description})

    def _upload(self, name: str) -> Path:
        return self._private / f"upload-{self._output(name)[0]}"

    # Content by path

    async def source(self, name: str) -> tuple[SourceFacts, str]:
        """With the folder that stands for it, if the app may open files: it holds this task's inputs, and no more."""
        if (facts := self._sources.get(name)) is None:
            raise HanseError(Problem.NOT_FOUND, f'this task has no input or output in a source "{name[:128]}"')
        if not (self._shares_files and facts.direct) or facts.kind in _DATABASES:
            return facts, ""
        async with self._laying_out:
            if not os.path.lexists(root := self._root(name)):
                with disk_faults_named(f"the tables of source {name} cannot be laid out"):
                    await asyncio.to_thread(remove, fresh := self._private / "source")
                    fresh.mkdir()
                    for table in self._inputs.values():
                        if table.source == name:
                            await self._lay_out(table, fresh)
                    for _, output in self._outputs.values():
                        if output.source == name:
                            _place(fresh, output).parent.mkdir(parents=True, exist_ok=True)
                    fresh.rename(root)
        return facts, str(root)

    async def _lay_out(self, table: Table, root: Path) -> None:
        staged, place = self._staged[table.name], _place(root, table)
        if _PACKED in table.attributes:
            await self.transfers.run(table.name, Transfer("unpack", staged.path or "", target=str(root)))
            return
        place.parent.mkdir(parents=True, exist_ok=True)
        if table.kind == "table" and DIST_DATA not in table.attributes and not os.path.lexists(place):
            await self.transfers.run(
                table.name, Transfer("make-plain", staged.path or "", staged.layout, target=str(place))
            )
        if not os.path.lexists(place):
            place.symlink_to(staged.path or "")

    def _root(self, source: str) -> Path:
        return self._folder / f"source-{sorted(self._sources).index(source)}"

    # Once the replicas have ended

    def collect(self) -> None:
        """Moves what the app wrote in any way to where outputs are published from. Safe to repeat. Blocks."""
        for name, (number, output) in self._outputs.items():
            target = staging.output_path(self._folder, number, output)
            written = _place(self._root(output.source), output)
            is_inside = written.resolve() == self._folder.resolve() / written.relative_to(self._folder)
            description, fresh = self._described.get(name), self._private / "collected"
            if self._upload(name).exists():
                self._upload(name).replace(target)
            elif is_inside and written.is_file():
                written.replace(target)
            elif is_inside and written.is_dir():
                archives.pack(written, relative_path(output.uri, output.source), fresh)
                description = description or Description("file")
                packed = replace(description, attributes=description.attributes | {_PACKED: "tar.gz"})
                self._keep(self._described | {name: packed})
                fresh.replace(target)
            elif os.path.lexists(written):
                raise invalid(f'the app\'s output "{name}" is not a regular file')
            elif description and not os.path.lexists(target):  # a report, or a table whose rows are at a partner
                self._keep(self._described | {name: replace(description, has_content=False)})
                fresh.write_text(description.attributes.get(DIST_DATA, ""))
                fresh.replace(target)

    def as_published(self, output: Output) -> Output:
        """A database holds only rows, so all else goes to the domain's own folder."""
        description = self._described.get(output.name)
        if description and not description.has_rows and self._sources[output.source].kind in _DATABASES:
            output = replace(output, source=DEFAULT_SOURCE)
        return replace(output, description=description)


def _place(root: Path, table: Table | Output) -> Path:
    return root / relative_path(table.uri, table.source)
