"""`hanse get --watch`: each thing as it is, then again whenever it changes."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from hanse.cli.client.http import Client
from hanse.cli.client.remote_job import Outage
from hanse.cli.display.columns import Json
from hanse.model.errors import HanseError

_SILENCE_SECONDS = 90  # the server sends a bookmark well within that
_LOOK_SECONDS = 1


def watch_jobs(
    client: Client, look: Callable[[], Sequence[Json]], wanted: Callable[[Json], bool]
) -> Iterator[Sequence[Json]]:
    """It rides out a restart of the site or the hub, and misses no job's last state."""
    outage, cursor = Outage(), "now"
    while True:
        try:
            changed: list[Json] = []
            for line in _lines(client.stream("GET", "/watch", {"cursor": cursor}, timeout=_SILENCE_SECONDS)):
                if line["type"] == "bookmark":
                    yield look() if cursor == "now" else changed
                    cursor, changed = line["cursor"], []
                    outage.over()
                elif line["type"] != "error" and wanted(line["job"]):  # after an error, asking again raises it
                    changed.append(line["job"])
        except HanseError as error:
            outage.endure(error)


def _lines(chunks: Iterator[bytes]) -> Iterator[Any]:
    rest = b""
    for chunk in chunks:
        whole, _, rest = (rest + chunk).rpartition(b"\n")
        yield from msgspec.json.Decoder().decode_lines(whole)


def watch_others(look: Callable[[], Sequence[Json]]) -> Iterator[Sequence[Json]]:
    """The hub keeps no history of these, so they are compared each second."""
    outage = Outage()
    before: dict[bytes, Json] = {}
    while True:
        now = {msgspec.json.encode(view): view for view in outage.ride(look)}
        yield [view for encoded, view in now.items() if encoded not in before]
        before = now
        time.sleep(_LOOK_SECONDS)
