"""`hanse hub --store`: standing by until this hub leads, and starting over when it has been replaced."""

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from hanse.api.server_log import start_logging
from hanse.hub.leadership import Leadership, wait_to_lead
from hanse.model.errors import invalid
from hanse.store.hub import HubStore
from hanse.store.postgres import Postgres

if TYPE_CHECKING:
    from hanse.home.server_files import HubFile

log = logging.getLogger(__name__)


@contextlib.contextmanager
def leading(home: Path, file: "HubFile", *, tried_before: bool) -> Iterator[HubStore]:
    """Enters once this hub leads, with `client.json` written. A new URL must work at once."""
    if (home / "hub" / "hub.db").exists():
        advice = "move it with `hanse backup` and `hanse restore --store`"
        raise invalid(f"the hub in {home} keeps its jobs in SQLite, and would start without them; {advice}")
    start_logging(logging.StreamHandler())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with contextlib.closing(Postgres(file.store)) as database:
        if not tried_before:
            database.try_to_lead(oust=False)
        file.write(home)
        wait_to_lead(database, lambda: click.echo(f"standby: another hub leads {database.title}"))
        database.on_deposed = lambda: _start_over(home)
        store = HubStore(home / "hub" / "hub.db", database)
        leadership = Leadership(home, store, file.token_hash)
        file.token_hash = leadership.token_hash
        file.publish(home, file.tls_settings(home))

        def remember(token_hash: str) -> None:
            file.token_hash = token_hash
            file.write(home)

        leadership.begin(file.token_hash, remember)
        try:
            yield store
        finally:
            database.on_deposed = lambda: None
            leadership.end()
            store.close()


def _start_over(home: Path) -> NoReturn:
    """At once and from any thread, so that nothing in memory is ever acted on. To all others it is a crash."""
    log.error("this hub has lost its session with the database, and starts over as a standby")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.execv(sys.executable, [sys.executable, "-P", "-m", "hanse", "hub", "--home", str(home)])
