"""A site's data sources and their credentials, which stay in its store and are never given out."""

import os
from pathlib import Path

from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.model.names import check_loose_name
from hanse.model.record import Record
from hanse.model.site_calls import NotedSource, SourceNotes
from hanse.model.tables import DEFAULT_SOURCE, Credentials, Source
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore
from hanse.tables.sources.kinds import storage_of
from hanse.tables.sources.storage import Storage


class _Kept(Record, frozen=True):
    source: Source
    credentials: Credentials
    notes: SourceNotes = SourceNotes()


class Sources:
    def __init__(self, domain: str, data_folder: Path, store: SiteStore, private: Path) -> None:
        self._domain = domain
        self._default = _Kept(
            Source(DEFAULT_SOURCE, "folder", str(data_folder)), Credentials(), SourceNotes(DEFAULT_SOURCE, direct=True)
        )
        self._shelf: Shelf[_Kept] = store.shelf("sources", _Kept)
        self._private = private
        self.edition = 0  # rises when a name may have come to mean another location

    def all(self) -> list[Source]:
        return [self._default.source, *(kept.source for _, kept in self._shelf.items())]

    def noted(self) -> tuple[NotedSource, ...]:
        every = [self._default, *(kept for _, kept in self._shelf.items())]
        return tuple(NotedSource(kept.source, kept.notes) for kept in every)

    def storage(self, name: str) -> Storage:
        kept = self._default if name == DEFAULT_SOURCE else self._shelf.get(name)
        if kept is None:
            known = ", ".join(source.name for source in self.all())
            raise HanseError(Problem.NOT_FOUND, f'{self._domain} has no source "{name[:128]}" (it has: {known})')
        return storage_of(kept.source, kept.credentials)

    def add(self, source: Source, credentials: Credentials, replace: bool) -> None:
        """Blocks while it tries the source out. Replacing one is how its credentials are changed."""
        self._checked(source, credentials, replace).check()
        self._keep(_Kept(source, credentials))

    def describe(self, source: Source, credentials: Credentials | None, notes: SourceNotes, replace: bool) -> None:
        """Without trying it out. Credentials of None keep the old ones, which are never sent to a new address."""
        if credentials is None:
            old = self._shelf.get(source.name)
            if old and old.source != source and old.credentials != Credentials():
                raise invalid(f"source {source.name} would get a new address, so give its credentials again")
            credentials = old.credentials if old else Credentials()
        self._checked(source, credentials, replace)
        self._keep(_Kept(source, credentials, notes))

    def _checked(self, source: Source, credentials: Credentials, replace: bool) -> Storage:
        check_loose_name("the source's name", source.name)
        if source.name == DEFAULT_SOURCE:
            raise HanseError(Problem.EXISTS, f"source {DEFAULT_SOURCE} is the domain's data folder, and cannot change")
        if not replace and self._shelf.get(source.name):
            raise HanseError(Problem.EXISTS, f"{self._domain} already has a source {source.name}; pass --replace")
        storage = storage_of(source, credentials)
        if source.kind == "folder":
            self._check_apart(Path(os.path.realpath(source.url)))
        if source.ca_file and not os.path.isfile(source.ca_file):  # noqa: PTH113 (Path.is_file raises where this says no)
            raise invalid("the file that --ca-file names is not on the site's machine")
        return storage

    def _keep(self, kept: _Kept) -> None:
        self._shelf.put(kept.source.name, kept)
        self.edition += 1

    def _check_apart(self, folder: Path) -> None:
        private, data = self._private.resolve(), Path(self._default.source.url).resolve()
        is_for_data = folder.is_relative_to(data) or folder.is_relative_to(private / "var" / "storage")
        if private.is_relative_to(folder) or (folder.is_relative_to(private) and not is_for_data):
            raise forbidden(
                "that folder overlaps hanse's own, which holds keys and credentials; choose one that holds only data",
            )

    def delete(self, name: str) -> None:
        self.storage(name)
        if name == DEFAULT_SOURCE:
            raise HanseError(Problem.CONFLICT, f"source {DEFAULT_SOURCE} is the domain's data folder, and stays")
        self._shelf.delete(name)
