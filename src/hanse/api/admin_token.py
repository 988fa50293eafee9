"""The token that a hub or a site was set up with, and its replacement by whoever can write that folder."""

import os
from pathlib import Path

from hanse.net.files import write_atomically
from hanse.net.keys import hash_token, new_token

_FILE = "admin-token.sha256"


class AdminToken:
    def __init__(self, folder: Path, first_hash: str) -> None:
        self._path = folder / _FILE
        self._first_hash = first_hash

    @property
    def hash(self) -> str:
        """Read for each request, so that a reset needs no restart."""
        if not os.access(self._path, os.F_OK):
            return self._first_hash
        return self._path.read_text("ascii", "ignore").strip()


def reset(folder: Path) -> str:
    """Returns the new token. The old one is refused from now on."""
    token = new_token()
    write_atomically(folder / _FILE, f"{hash_token(token)}\n".encode())
    return token


def forget_reset(folder: Path) -> None:
    (folder / _FILE).unlink(missing_ok=True)
