"""A folder on the site's machine, as a source."""

import errno
import hashlib
import os
import shutil
from pathlib import Path

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Layout
from hanse.tables.sources.storage import RESERVED, disk_faults_named, missing, occupied, relative_path


class Folder:
    holds_files = True

    def __init__(self, name: str, root: Path) -> None:
        self._name = name
        self._root = root

    def _path(self, uri: str) -> Path:
        root = Path(os.path.realpath(self._root))
        path = Path(os.path.realpath(root / relative_path(uri, self._name)))
        if root not in path.parents:
            raise invalid(f"the path {uri!r} would leave source {self._name} through a symbolic link")
        return path

    def locate(self, uri: str) -> str:
        return f"file:{self._path(uri)}"

    def check(self) -> None:
        if not os.path.isdir(self._root):  # noqa: PTH112 (Path.is_dir raises where this says no)
            raise HanseError(Problem.NOT_FOUND, f"the folder of source {self._name} is not on the site's machine")

    def exists(self, uri: str) -> bool:
        return os.path.lexists(self._path(uri))

    def fetch(self, uri: str, target: Path) -> Layout | None:
        path = self._path(uri)
        with disk_faults_named(f'"{uri}" in source {self._name} cannot be read'):
            if not path.exists():
                raise missing(uri, self._name)
            if not path.is_file():
                raise invalid(f'"{uri}" in source {self._name} is not a file')
            _link_or_copy(path, target)
        return None

    def store(self, uri: str, file: Path, layout: Layout, replace: bool) -> None:
        self.check()  # a volume that is not mounted must not be made anew
        path = self._path(uri)
        # The same name each time, so that a repeat clears what a crash left.
        partial = path.with_name(RESERVED + hashlib.sha256(path.name.encode()).hexdigest()[:16])
        with disk_faults_named(f'"{uri}" cannot be written in source {self._name}'):
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.unlink(missing_ok=True)
            try:
                _link_or_copy(file, partial)
                _sync(partial)
                if replace:
                    partial.replace(path)
                elif not _move_unless_taken(partial, path):
                    raise occupied(uri, self._name)
            finally:
                partial.unlink(missing_ok=True)
            _sync(path.parent)

    def remove(self, uri: str) -> None:
        with disk_faults_named(f'"{uri}" cannot be removed from source {self._name}'):
            self._path(uri).unlink(missing_ok=True)


def _link_or_copy(path: Path, target: Path) -> None:
    try:
        os.link(path, target)
    except OSError as error:
        if error.errno in (errno.EEXIST, errno.ENOENT):
            raise
        shutil.copyfile(path, target)  # another file system, or one without links


def _move_unless_taken(partial: Path, path: Path) -> bool:
    try:
        os.link(partial, path)
    except OSError:
        if os.path.lexists(path):
            return False
        partial.replace(path)
    return True


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
