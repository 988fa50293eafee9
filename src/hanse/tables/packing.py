"""Tells from a file's first bytes what it is, whatever its name says, and unpacks it within limits."""

import errno
import gzip
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Literal, cast

from hanse.model.errors import HanseError, Problem, invalid

BLOCK_BYTES = 4 * 2**20
# A packed file may grow to the larger of these two. Real tables shrink 3 to 30 times, bombs 1,000 times.
UNPACKED_BYTES = 256 * 2**20
UNPACKED_RATIO = 200

Format = Literal["csv", "parquet", "orc", "xlsx"]
Packing = Literal["gzip", "zip"]

_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or encrypted Excel file; save it as .xlsx without a password, or as CSV",
    b"%PDF-": "a PDF document; export the table as CSV",
    b"SQLite format 3": "an SQLite database; export the table as CSV",
    b"PARE": "an encrypted Parquet file; decrypt it first",
    b"ARROW1\0": "an Arrow (Feather) file; save it as Parquet",
    b"\xfd7zXZ": "packed with xz; unpack it, or pack it with gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd; unpack it, or pack it with gzip",
    b"BZh91AY": "packed with bzip2; unpack it, or pack it with gzip",
    b"7z\xbc\xaf": "a 7-Zip archive; unpack it first",
    b"Rar!\x1a": "a RAR archive; unpack it first",
    b"\x1f\x8b": "packed twice; unpack it first",
}
_DAMAGE = (EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError)


def identify(path: Path) -> tuple[Format, Packing | None]:
    with path.open("rb") as file:
        head = file.read(512)
    packing: Packing | None = None
    if head.startswith(b"\x1f\x8b"):
        packing = "gzip"
    elif head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with _damage_named(), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if "xl/workbook.bin" in names or "content.xml" in names:
            raise invalid("is an .xlsb or .ods spreadsheet; save it as .xlsx or CSV")
        if "[Content_Types].xml" in names:
            return "xlsx", None
        packing = "zip"
    if packing:
        with _damage_named(), _unpacked(path, packing) as stream:
            head = stream.read(512)
    return _format_of(head), packing


def _format_of(head: bytes) -> Format:
    # A header such as "ORCID" or "PAR1" starts with the same letters, but goes on as text.
    binary = any(byte < 32 and byte not in b"\t\r\n\x01" for byte in head)
    if binary and head.startswith(b"PAR1"):
        return "parquet"
    if binary and head.startswith(b"ORC"):
        return "orc"
    if head.startswith(b"PK\x03\x04"):
        return "xlsx"
    for magic, what in _UNREAD.items():
        if head.startswith(magic) and (binary or magic != b"PARE"):
            raise invalid(f"is {what}")
    if head[257:262] == b"ustar" and binary:
        raise invalid("is a tar archive; unpack it first")
    return "csv"


def blocks(path: Path, packing: Packing | None) -> Generator[bytes]:
    """The file's content, unpacked."""
    packed, total = path.stat().st_size, 0
    with _damage_named(), _unpacked(path, packing) as stream:
        while block := stream.read(BLOCK_BYTES):
            total += len(block)
            if packing:
                check_growth(packed, total)
            yield block


def check_growth(packed: int, unpacked: int) -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise HanseError(
            Problem.TOO_LARGE,
            f"unpacks to more than {UNPACKED_RATIO} times its size; if it really is a table, add it as plain CSV",
        )


@contextmanager
def _unpacked(path: Path, packing: Packing | None) -> Iterator[IO[bytes]]:
    if packing == "zip":
        with zipfile.ZipFile(path) as archive, archive.open(_only_file(archive, path.stat().st_size)) as member:
            yield member
    elif packing == "gzip":
        with gzip.open(path) as stream:
            yield cast(IO[bytes], stream)
    else:
        with path.open("rb") as file:
            yield file


def _only_file(archive: zipfile.ZipFile, size: int) -> zipfile.ZipInfo:
    # Finder adds hidden files to every archive that it makes.
    files = [f for f in archive.infolist() if not f.is_dir() and not PurePosixPath(f.filename).name.startswith(".")]
    if len(files) != 1:
        raise invalid(f"is a zip archive of {len(files)} files; unpack it and add one table at a time")
    if files[0].flag_bits & 1:
        raise invalid("is a zip archive with a password; unpack it first")
    if files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise invalid("is a zip archive packed by an unusual method; unpack it first")
    check_growth(size, files[0].file_size)
    return files[0]


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a bad offset fails as a seek
            raise
        raise invalid("is a packed file that is damaged or cut short; copy it again") from None
