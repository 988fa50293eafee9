"""Hubs that share a store in PostgreSQL: waiting to lead, being the same hub as the last leader, and staying alive."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from hanse.api.admin_token import AdminToken, forget_reset
from hanse.model.errors import HanseError, Problem
from hanse.model.record import Record
from hanse.net.files import write_atomically
from hanse.net.keys import HUB, Root
from hanse.store.hub import HubStore
from hanse.store.postgres import Postgres
from hanse.store.shelf import Shelf

log = logging.getLogger(__name__)

_BEAT_SECONDS = 0.5
_KEYS = {"hub": HUB, "hub/issuer": "@hub", "tls": "@https"}  # folders of the home, each with a root key


class _Identity(Record, frozen=True):
    roots: dict[str, str]  # folder -> its root.pem
    token_hash: str = ""  # the operator's


def wait_to_lead(database: Postgres, standing_by: Callable[[], None]) -> None:
    """It outlasts an outage of the database. `standing_by` is called once, if another hub leads."""
    told, fault = False, ""
    while True:
        try:
            if database.try_to_lead():
                return
            fault = ""
            if not told:
                told = True
                standing_by()
        except HanseError as error:
            if error.problem is not Problem.UNAVAILABLE:
                raise
            if fault != error.message:
                log.warning("%s; still trying", fault := error.message)
        time.sleep(_BEAT_SECONDS)


class Leadership:
    """The store holds the hub's keys and the hash of its operator's token, and every leader takes them over."""

    def __init__(self, home: Path, store: HubStore, known_hash: str) -> None:
        """`known_hash` is the token's hash as this home last knew it. A reset made here since then goes first."""
        self._store = store
        self._shelf: Shelf[_Identity] = Shelf(store, "identity", _Identity)
        self._folder = home / "hub"
        self._ended = threading.Event()
        identity = self._shelf.get("hub") or _Identity({})
        for folder, name in _KEYS.items():
            if folder not in identity.roots:
                Root.open(home / folder, name)
                identity.roots[folder] = (home / folder / "root.pem").read_text()
        for folder, pem in identity.roots.items():
            write_atomically(home / folder / "root.pem", pem.encode())
        if (local := AdminToken(self._folder, known_hash).hash) != known_hash or not identity.token_hash:
            identity = replace(identity, token_hash=local)
        else:
            forget_reset(self._folder)
        self._shelf.put("hub", identity)
        self._identity = identity

    @property
    def token_hash(self) -> str:
        """Empty until the first leader has made a token."""
        return self._identity.token_hash

    def begin(self, token_hash: str, token_was_reset: Callable[[str], None]) -> None:
        self._share(token_hash)
        self._beating = threading.Thread(target=self._beat, args=(token_was_reset,), name="leadership", daemon=True)
        self._beating.start()

    def end(self) -> None:
        """After this the store may be closed."""
        self._ended.set()
        self._beating.join()

    def _share(self, token_hash: str) -> None:
        identity = replace(self._identity, token_hash=token_hash)
        self._shelf.put("hub", identity)
        self._identity = identity

    def _beat(self, token_was_reset: Callable[[str], None]) -> None:
        """On a thread, so that a long batch does not pass for death."""
        token = AdminToken(self._folder, self.token_hash)
        ended = False
        while not ended:
            try:
                if not (ended := self._ended.wait(_BEAT_SECONDS)):  # a reset just before the end is still shared
                    self._store.confirm()
                if (token_hash := token.hash) != self.token_hash:
                    self._share(token_hash)
                    token_was_reset(token_hash)
            except (HanseError, OSError) as error:
                log.error("%s", error)
