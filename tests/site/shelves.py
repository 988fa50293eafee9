"""A catalogue in a temporary folder, with its coroutines made plain."""

import asyncio
import tempfile
from pathlib import Path

from hanse.model.jobs import Output
from hanse.model.tables import DEFAULT_SOURCE, Layout, Table
from hanse.site.tables.catalogue import Catalogue
from hanse.store.site import SiteStore
from tests.tables.files import read


class Shelves:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.data = folder / "site" / "data"
        self.store = SiteStore(folder / "site" / "site.db")
        self.restart()

    def restart(self) -> None:
        self.catalogue = Catalogue("alice", self.data, self.store)

    def file(self, content: str | bytes) -> Path:
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return Path(file.name)

    def add(self, name, content=None, *, uri="", source=DEFAULT_SOURCE, replace=False, **layout):
        table = Table("alice", name, uri, source, Layout(**layout))
        return asyncio.run(self.catalogue.add(table, None if content is None else self.file(content), replace))

    def publish(self, name, content, *, uri="", source=DEFAULT_SOURCE, job="job-1") -> None:
        output = Output("alice", name, uri or f"{name}.csv", source)
        asyncio.run(self.catalogue.publish(job, [(output, self.file(content))]))

    def review(self, inputs, outputs) -> None:
        asyncio.run(self.catalogue.review_outputs(inputs, outputs))

    def stage(self, name):
        return asyncio.run(self.catalogue.stage(name, self.folder / "replica"))

    def rows(self, name):
        return read(*self.stage(name))

    def delete(self, name) -> bool:
        return asyncio.run(self.catalogue.delete(name))

    def files(self) -> list[str]:
        return sorted(str(path.relative_to(self.data)) for path in self.data.rglob("*"))
