"""The small JSON files of a home. People edit and copy them, and later releases write them."""

import codecs
from pathlib import Path
from typing import TypeVar

import msgspec

from hanse import __version__
from hanse.model.errors import invalid
from hanse.net.files import write_atomically

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int = 1


def read_json(path: Path, kind: type[T], newest: int, advice: str = "") -> T:
    """`newest` is the last format that this release knows, and `advice` says what to do about a damaged file."""
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).version) > newest:
            raise invalid(f"{path} has format {version}, from a newer hanse than this {__version__}")
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise invalid(f"{path} is damaged: {error}{advice and f'; {advice}'}") from None


def write_json(path: Path, content: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")
