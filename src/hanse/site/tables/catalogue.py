"""A domain's tables: which there are, how a job gets one, and how a job's output or an upload becomes one."""

import asyncio
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec.structs import replace as changed

from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.model.jobs import Output
from hanse.model.names import check_loose_name
from hanse.model.tables import Column, Findings, Layout, Table
from hanse.site.tables.places import Places
from hanse.site.tables.sources import Sources
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore
from hanse.tables.sources.storage import RESERVED, disk_faults_named, occupied


class Catalogue:
    """Coroutines do their work in a thread. The other methods touch only the store and local paths.

    hanse replaces or removes only what it wrote itself. The shelf `claims` says what that is: a place, and the table
    that it was written for. A claim is made before the writing, so that a repeat after a crash knows its own work.
    """

    def __init__(self, domain: str, data_folder: Path, store: SiteStore, private: Path | None = None) -> None:
        """No folder source may overlap `private`, which by default is the folder that holds the data folder."""
        self.domain = domain
        self.on_deletion: list[Callable[[str], object]] = []  # each is told the name of a table that goes
        self._data_folder = data_folder.resolve()
        self.sources = Sources(domain, self._data_folder, store, private or self._data_folder.parent)
        self._tables: Shelf[Table] = store.shelf("tables", Table)
        self._claims: Shelf[str] = store.shelf("claims", str)
        self._guard = threading.RLock()  # over deciding and recording, never over copying
        self._busy: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._index: tuple[int, Places] | None = None  # with the edition of the sources that it was made from
        self._data_folder.mkdir(parents=True, exist_ok=True)
        for leftover in self._data_folder.glob(f"{RESERVED}scratch-*"):
            shutil.rmtree(leftover, ignore_errors=True)

    def get(self, name: str) -> Table:
        if (table := self._tables.get(name)) is None:
            raise HanseError(Problem.NOT_FOUND, f'{self.domain} has no table "{name[:128]}"')
        return table

    def has(self, name: str) -> bool:
        return self._tables.get(name) is not None

    def all(self) -> list[Table]:
        return [table for _, table in self._tables.items()]

    def put(self, table: Table) -> Table:
        """Registers a table that is, or will be, in its source."""
        check_loose_name("the table's name", table.name)
        if table.domain != self.domain:
            raise forbidden(f"{self.domain} cannot register a table for {table.domain[:128]}")
        with self._guard:
            place, old = self._place(table), self._tables.get(table.name)
            if old is None or self._place_if_any(old) != place:
                table = changed(table, written_by="", written_in="")
                self._record(table.name, table)
                return table
            # Only its description changes. What was found out about its file still holds.
            layout = old.layout if table.layout in (Layout(), Layout(format="csv")) else table.layout
            table = changed(table, layout=layout, written_by=old.written_by, written_in=old.written_in)
            self._tables.put(table.name, table)
            return table

    async def review_outputs(self, inputs: Iterable[str], outputs: Sequence[Output]) -> None:
        """Refuses outputs that would leave their source, or overwrite anything but an earlier result of their name."""
        if outputs:
            await asyncio.to_thread(self._check_outputs, set(inputs), outputs)

    def _check_outputs(self, inputs: set[str], outputs: Sequence[Output]) -> None:
        names: dict[str, str] = {}
        for output in outputs:
            check_loose_name("the output's name", output.name)
            storage, place = self.sources.storage(output.source), self._place(output)
            if names.setdefault(place, output.name) != output.name:
                raise invalid(f'outputs {names[place]} and {output.name} would both be written to "{output.uri}"')
            # Only what hanse wrote can be overwritten, and then a link may since have been turned towards it.
            claimed = self._claims.get(place) == output.name
            there = self._tables_at(place, afresh=claimed)
            if harmed := inputs & {output.name, *there}:
                fault = f"output {output.name} would overwrite the input {min(harmed)}; choose another name"
                raise HanseError(Problem.CONFLICT, fault)
            old = self._tables.get(output.name)
            if old and not old.written_by:
                fault = f"output {output.name} would replace {self.domain}'s table of that name, which no job wrote"
                raise HanseError(Problem.CONFLICT, f"{fault}; choose another name, or delete that table")
            self._check_unshared(output, there)
            if not claimed and storage.exists(output.uri):
                raise occupied(output.uri, output.source)

    def _check_unshared(self, target: Table | Output, there: Iterable[str]) -> None:
        if others := set(there) - {target.name}:
            fault = f'{target.name} would overwrite "{target.uri}", which is {self.domain}\'s table {min(others)}'
            raise HanseError(Problem.CONFLICT, f"{fault}; choose another path, or delete that table")

    async def stage(self, name: str, folder: Path) -> tuple[Path, Layout]:
        """A snapshot of the table in `folder`, which a later replacement or deletion leaves alone."""
        return await asyncio.to_thread(self._stage, name, folder)

    def _stage(self, name: str, folder: Path) -> tuple[Path, Layout]:
        with self._alone_with([name]):
            table = self.get(name)
            return self._fetch(table, folder)

    def _fetch(self, table: Table, folder: Path) -> tuple[Path, Layout]:
        storage = self.sources.storage(table.source)
        suffix = Path(table.uri).suffix[:10] if storage.holds_files else ".csv"
        with disk_faults_named(f"table {table.name} cannot be fetched"):
            folder.mkdir(parents=True, exist_ok=True)
            own = Path(tempfile.mkdtemp(dir=folder, prefix="table-"))
        try:
            target = own / (table.name.removesuffix(suffix) + suffix)
            return target, storage.fetch(table.uri, target) or table.layout
        except HanseError as error:
            shutil.rmtree(own, ignore_errors=True)
            raise HanseError(error.problem, f"table {table.name} cannot be read: {error}") from None

    async def publish(self, job: str, outputs: Sequence[tuple[Output, Path]], job_id: str = "") -> None:
        """Turns files into tables, each atomically. The files stay, so it can be repeated after a crash."""
        if outputs:
            await asyncio.to_thread(self._publish, job, outputs, job_id)

    def _publish(self, job: str, outputs: Sequence[tuple[Output, Path]], job_id: str) -> None:
        with self._alone_with(output.name for output, _ in outputs):
            # Every check comes before any writing, so that one refusal publishes nothing.
            self._check_outputs(set(), [output for output, _ in outputs])
            for table, file in [(self._describe(job, output, file), file) for output, file in outputs]:
                self._write(changed(table, written_in=job_id), file)

    def _describe(self, job: str, output: Output, file: Path) -> Table:
        from hanse.tables.survey import describe_output

        # A link would let an app publish a file that only the site may read.
        if not os.path.lexists(file) or not stat.S_ISREG(file.lstat().st_mode):
            raise invalid(f"output {output.name} was not written as a plain file")
        table = Table(self.domain, output.name, output.uri, output.source, written_by=job)
        told = output.description
        if (told is None or told.has_rows) and (found := describe_output(file)):
            table = changed(table, layout=found[0], columns=tuple(map(Column, found[1])))
        elif self.sources.storage(output.source).holds_files:
            table = changed(table, kind="file")
        else:
            raise invalid(f"output {output.name} is not a table, so source {output.source} cannot hold it")
        return told.of(table) if told else table

    def _write(self, table: Table, file: Path) -> Table:
        storage, place = self.sources.storage(table.source), self._place(table)
        claimed = self._claims.get(place)
        own = claimed == table.name
        if not own and storage.exists(table.uri):
            raise occupied(table.uri, table.source)
        with self._guard:
            # A claim that nobody is working on, with nothing in its place, was left by a crash.
            rival = self._claims.get(place)
            if rival and not own and (rival != claimed or rival in self._busy):
                raise HanseError(Problem.CONFLICT, f'"{table.uri}" is being written as table {rival}')
            self._claims.put(place, table.name)
        try:
            storage.store(table.uri, file, table.layout, replace=own)
        except HanseError as error:
            # If the source fell silent, the writing may have happened all the same, and a repeat needs the claim.
            if not own and error.problem is not Problem.UNAVAILABLE:
                self._claims.delete(place)
            raise
        table = table if storage.holds_files else changed(table, layout=Layout())
        try:
            self._record(table.name, table)
        except HanseError:
            if not own:
                storage.remove(table.uri)
            raise
        return table

    def _record(self, name: str, table: Table | None) -> None:
        """Also gives up the claim on the place that it leaves."""
        with self._guard:
            old = self._tables.get(name)
            left = self._place_if_any(old) if old else None
            if left and self._claims.get(left) == name and not (table and self._place(table) == left):
                self._claims.delete(left)
            self._tables.update({name: table})
            if self._index:
                self._index[1].move(name, self._place_if_any(table) if table else None)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for files on their way in or out, on the disk where most of them end up."""
        with disk_faults_named(f"{self.domain}'s data folder cannot be written"):
            folder = tempfile.mkdtemp(dir=self._data_folder, prefix=f"{RESERVED}scratch-")
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def deposit(self, name: str, kind: str, content: bytes) -> None:
        """Keeps a JSON document of the site's own, which is no table of rows, for a job to be given."""

        def write() -> None:
            with self.scratch() as folder, self._alone_with([name]):
                self.check_new(table := Table(self.domain, name, f"{name}.json", kind=kind), replace=False)
                with disk_faults_named(f"{name} cannot be written"):
                    (folder / "content").write_bytes(content)
                self._write(table, folder / "content")

        await asyncio.to_thread(write)

    def check_new(self, table: Table, replace: bool) -> None:
        """What can be refused before the content has arrived. An empty `uri` is chosen later."""
        check_loose_name("the table's name", table.name)
        self.sources.storage(table.source).locate(table.uri or table.name)
        if not replace and self.has(table.name):
            raise HanseError(Problem.EXISTS, f"{self.domain} already has a table {table.name}; pass --replace")

    async def add(self, table: Table, file: Path | None, replace: bool) -> tuple[Table, Findings]:
        """Copies `file` in as the table or, without one, registers what is in its source. It is read through first."""
        return await asyncio.to_thread(self._add, table, file, replace)

    def _add(self, table: Table, file: Path | None, replace: bool) -> tuple[Table, Findings]:
        from hanse.tables.isolation import survey_safely

        self.check_new(table, replace)
        with ExitStack() as stack:
            path, layout = (file, table.layout) if file else self._fetch(table, stack.enter_context(self.scratch()))
            if layout != table.layout and table.layout != Layout():
                raise invalid(f"source {table.source} is a database, so no option about a file's layout applies")
            with disk_faults_named(f"table {table.name} cannot be read"), reading(table.name):
                found = survey_safely(path, layout)
        table = changed(table, columns=tuple(map(Column, found.columns)))
        with self._alone_with([table.name]):
            self.check_new(table, replace)
            old = self._tables.get(table.name)
            owned = old if old and self._is_own(old) else None
            if file is None:
                # Its owner may export it again in another way, so only what they said about it is kept.
                with self._guard:
                    self._place(table)
                    self._record(table.name, table)
                return table, found
            table = changed(table, layout=found.layout, uri=table.uri or self._free_uri(table, file, found))
            self._check_unshared(table, self._tables_at(self._place(table), afresh=bool(owned)))
            table = self._write(table, file)
            if owned and self._place(owned) != self._place(table):
                with suppress(HanseError):  # the new table is there; at worst the old file stays
                    self.sources.storage(owned.source).remove(owned.uri)
        return table, found

    def _free_uri(self, table: Table, file: Path, found: Findings) -> str:
        """A file never takes the place of the one it replaces: content and layout then change in one step."""
        from hanse.tables.packing import identify

        if not self.sources.storage(table.source).holds_files:
            return table.name
        suffix = f".{found.layout.format}" + {"gzip": ".gz", "zip": ".zip", None: ""}[identify(file)[1]]
        stem = table.name.removesuffix(suffix)
        uris = (f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in range(1, 100))
        if free := next((uri for uri in uris if self._is_free(changed(table, uri=uri))), None):
            return free
        raise HanseError(Problem.CONFLICT, f"source {table.source} has no free name for {table.name}; pass --uri")

    def _is_free(self, table: Table) -> bool:
        place = self._place_if_any(table)
        return bool(place and not self._tables_at(place) and not self.sources.storage(table.source).exists(table.uri))

    async def delete(self, name: str) -> bool:
        """Whether its content went too. It does if hanse wrote it, and no other table is registered there."""
        for listener in self.on_deletion:
            listener(name)
        return await asyncio.to_thread(self._delete, name)

    def _delete(self, name: str) -> bool:
        with self._alone_with([name]):
            table = self.get(name)
            if own := self._is_own(table):
                self.sources.storage(table.source).remove(table.uri)
            self._record(name, None)
        return own

    async def unregister(self, name: str, with_content: bool) -> None:
        """The caller decides about the content, whoever wrote it. It stays if another table is registered there."""
        await asyncio.to_thread(self._unregister, name, with_content)
        for listener in self.on_deletion:
            listener(name)

    def _unregister(self, name: str, with_content: bool) -> None:
        with self._alone_with([name]):
            table = self.get(name)
            if with_content:
                if others := self._tables_at(self._place(table), afresh=True) - {name}:
                    fault = f'"{table.uri}" is also {self.domain}\'s table {min(others)}; delete that first'
                    raise HanseError(Problem.CONFLICT, fault)
                self.sources.storage(table.source).remove(table.uri)
            self._record(name, None)

    def delete_source(self, name: str) -> None:
        with self._guard:
            if used := [table.name for table in self.all() if table.source == name]:
                shown = ", ".join(used[:5]) + (", …" if len(used) > 5 else "")
                raise HanseError(Problem.CONFLICT, f"source {name} still holds tables ({shown}); delete them first")
            self.sources.delete(name)

    def _is_own(self, table: Table) -> bool:
        place = self._place_if_any(table)
        if not place or self._claims.get(place) != table.name:
            return False
        return self._tables_at(place, afresh=True) == {table.name}

    def _place(self, target: Table | Output) -> str:
        """Places in the data folder leave its path out, so that claims outlast a move or a restore."""
        place = self.sources.storage(target.source).locate(target.uri)
        inside = place.removeprefix(f"file:{self._data_folder}/")
        return place if inside == place else f"data:{inside}"

    def _place_if_any(self, table: Table) -> str | None:
        """None if its path has since become a link that leads out of its source."""
        try:
            return self._place(table)
        except HanseError:
            return None

    def _tables_at(self, place: str, afresh: bool = False) -> set[str]:
        """`afresh` follows every table's links again, which is due before content is replaced or removed."""
        if afresh:
            return {table.name for table in self.all() if self._place_if_any(table) == place}
        with self._guard:
            if self._index is None or self._index[0] != self.sources.edition:
                self._index = self.sources.edition, Places((t.name, self._place_if_any(t)) for t in self.all())
            return self._index[1].at(place)

    @contextmanager
    def _alone_with(self, names: Iterable[str]) -> Iterator[None]:
        with self._guard:
            locks = [self._busy.setdefault(name, threading.Lock()) for name in sorted(set(names))]
        with ExitStack() as held:
            for lock in locks:
                held.enter_context(lock)
            yield


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Puts the table's name before the reader's refusal."""
    try:
        yield
    except HanseError as error:
        raise HanseError(error.problem, f"table {name} {error}") from None
