"""Sending a table to a site, and reading it back."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from hanse.api.paths import segment
from hanse.cli.client.http import Client
from hanse.model.errors import invalid
from hanse.model.tables import AddedTable


def table_path(name: str) -> str:
    return f"/tables/{segment(name)}"


def add_table(client: Client, name: str, file: Path | str, **options: Any) -> AddedTable:
    """Streams a file, or "-" for standard input, to the site. `options` are those of `hanse data add`."""
    try:
        with os.fdopen(os.dup(0), "rb") if file == "-" else Path(file).expanduser().open("rb") as content:
            status = os.fstat(content.fileno())
            size = status.st_size - content.tell() if stat.S_ISREG(status.st_mode) else 0
            body, headers = (
                (_unchanging(content, status, file), {"Content-Length": str(size)}) if size else (content, {})
            )
            path = f"{table_path(name)}/content"
            return client.call("PUT", path, AddedTable, _query(options), body=body, headers=headers, timeout=None)
    except OSError as error:
        raise invalid(f"cannot read {file}: {error.strerror}") from None


def register_table(client: Client, name: str, **options: Any) -> AddedTable:
    """For rows that are in a source already."""
    return client.call("PUT", table_path(name), AddedTable, _query(options), timeout=None)


def _unchanging(content: IO[bytes], before: os.stat_result, file: Path | str) -> Iterator[bytes]:
    """Breaks off if the file is still being written, since the site would take a part of it for the whole."""
    while True:
        block = content.read(2**20)
        now = os.fstat(content.fileno())
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            raise invalid(f"{file} changed while it was being sent; try again when it is complete")
        if not block:
            return
        yield block


def _query(options: dict[str, Any]) -> dict[str, Any]:
    return {key: "true" if value is True else value for key, value in options.items() if value is not False}


def download_table(client: Client, name: str) -> Iterator[bytes]:
    """The table as UTF-8 CSV."""
    return client.stream("GET", f"{table_path(name)}/content")
