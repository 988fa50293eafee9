"""Runs the PSI app behind relays that record both directions of every connection that it opens.

    wiretap.py RECORDINGS PLANT CONFIG

PLANT is `none`, or the leak to plant in the engine.
"""

import hashlib
import itertools
import json
import os
import runpy
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

recordings, plant, config_file = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
me, numbers, copiers = os.environ["HANSE_DOMAIN"], itertools.count(), []


def copy(source, target):
    with (recordings / f"wire-{me}-{next(numbers)}").open("wb", buffering=0) as file, suppress(OSError):
        while data := source.recv(2**16):
            file.write(data)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def relay(listener, endpoint):
    host, port = endpoint.split(":")
    while True:
        near, far = listener.accept()[0], socket.create_connection((host, int(port)))
        for ends in ((near, far), (far, near)):
            copier = threading.Thread(target=copy, args=ends, daemon=True)
            copier.start()
            copiers.append(copier)


def tap():
    config = json.loads(config_file.read_text())
    cluster = json.loads(config["task_cluster_def"])
    for party in cluster["parties"]:
        for service in party["services"] if party["name"] != me else ():
            listener = socket.create_server(("127.0.0.1", 0))
            threading.Thread(target=relay, args=(listener, service["endpoints"][0]), daemon=True).start()
            service["endpoints"] = [f"127.0.0.1:{listener.getsockname()[1]}"]
    config_file.write_text(json.dumps(config | {"task_cluster_def": json.dumps(cluster)}))
    status = subprocess.call([sys.executable, *sys.argv, "tapped"])
    for copier in copiers:
        copier.join(10)
    sys.exit(status)


def run_app():
    from hanse.apps.engines import curve, dh
    from hanse.apps.psi import party, report, rows

    def noting_the_salt(setup, work, salt):
        (recordings / "salt").write_bytes(salt)
        return rows.load_rows(setup, work, salt)

    party.load_rows = noting_the_salt
    if plant != "none":
        curve.Blinder.blind = lambda self, points: points
    if plant == "hashes":
        digest_of = rows.digest_of
        rows.digest_of = lambda salted: digest_of("key")
        dh.to_points = lambda values, width: b"".join(
            values[at : at + width].ljust(curve.POINT) for at in range(0, len(values), width)
        )
        report.Report.note = lambda self, setup: hashlib.md5(Path(setup.table.path).read_bytes().split()[1]).hexdigest()
    sys.argv[1:] = [str(config_file)]
    runpy.run_module("hanse.apps.psi", run_name="__main__")


run_app() if sys.argv[-1] == "tapped" else tap()
