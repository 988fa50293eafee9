"""Adds what is new to the recorded surface: `python -m tests.surface.record`. It refuses to record a break."""

import inspect
import os
import sys
import tempfile

from tests.cluster import Cluster
from tests.surface import from_code, from_servers, listing

FROM_CODE = (from_code.python, from_code.commands, from_code.settings, from_code.dialects)
FROM_SERVERS = (from_servers.http, from_servers.running)


def file_of(part):
    return listing.RECORDED / f"{part.__name__}.txt"


def main():
    found = {part: part() for part in FROM_CODE}
    os.environ |= {"HANSE_BWRAP": "off", "HANSE_CGROUP": "off"}  # as in the tests
    with tempfile.TemporaryDirectory() as home:
        cluster = Cluster(home, "--domains", "alice")
        try:
            found |= {part: part(cluster) for part in FROM_SERVERS}
        finally:
            cluster.close()
    recorded = {part: listing.read(file_of(part)) for part in found}
    if breaks := [each for part in found for each in listing.breaks(recorded[part], found[part])]:
        sys.exit("\n".join(["Nothing was recorded, since programs would break:", *breaks]))
    for part, now in found.items():
        if added := listing.additions(recorded[part], now):
            print(f"{file_of(part).name}: {len(added)} added")
        listing.write(file_of(part), inspect.getdoc(part), now)


if __name__ == "__main__":
    main()
