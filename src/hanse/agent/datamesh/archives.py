"""A folder that an app wrote as one output, kept as a tar.gz of plain files and folders."""

import shutil
import tarfile
from pathlib import Path, PurePosixPath


def pack(folder: Path, name: str, target: Path) -> None:
    """Symbolic links are left out, and never followed. A file with several names is stored under each."""

    def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        archive.inodes.clear()  # type: ignore[attr-defined]  # by which tarfile would turn a further name into a link
        return entry if entry.isfile() or entry.isdir() else None

    with tarfile.open(target, "w:gz", compresslevel=1) as archive:
        archive.add(folder, name, filter=plain)


def unpack(file: Path, root: Path) -> None:
    """Anyone may have made the archive, and tarfile has no safe extraction before Python 3.11.4, so not on Debian 12.

    Raises OSError, EOFError or TarError.
    """
    root = root.resolve()
    with tarfile.open(file, "r:gz") as archive:
        for entry in archive:
            place = root.joinpath(PurePosixPath(entry.name.lstrip("/"))).resolve()
            if not place.is_relative_to(root):
                raise tarfile.TarError("an entry lies outside the folder")
            if entry.isdir():
                place.mkdir(parents=True, exist_ok=True)
            elif entry.isfile() and (content := archive.extractfile(entry)):
                place.parent.mkdir(parents=True, exist_ok=True)
                with place.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                place.chmod(0o755 if entry.mode & 0o100 else 0o644)
            else:
                raise tarfile.TarError("an entry is neither a file nor a folder")
