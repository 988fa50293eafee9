"""How fast a stream between two domains' replicas is, and what a stalled reader costs in memory.

Runs a real `hanse up`. The sender writes from the start. The reader takes one byte, stalls, and then reads to the end.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

HANSE = Path(sys.executable).with_name("hanse")

READER = """
import socket, time
other = socket.create_server(("127.0.0.1", {{.KUSCIA_PORT_DATA_NUMBER}})).accept()[0]
other.recv(1)
print("stalled", flush=True)
time.sleep(STALL)
room, size, began = bytearray(2**20), 0, time.perf_counter()
while count := other.recv_into(room):
    size += count
print("rate", size / (time.perf_counter() - began) / 1e6)
"""
SENDER = """
import socket
host, port = "{{{.TASK_CLUSTER_DEFINE.parties[role=reader].services[portName=data].endpoints[0]}}}".rsplit(":", 1)
other, block = socket.create_connection((host, int(port))), bytes(10**6)
for _ in range(MEGABYTES):
    other.sendall(block)
other.shutdown(socket.SHUT_WR)
other.recv(1)
"""


def manifests(name, megabytes, stall):
    def role(role, **more):
        mounts = [{"mountPath": f"/work/{role}.py", "subPath": f"{role}.py"}]
        container = {"name": role, "command": ["$(HANSE_PYTHON)", f"{role}.py"], "workingDir": "/work", **more}
        return {"name": role, "role": role, "spec": {"containers": [container | {"configVolumeMounts": mounts}]}}

    app = {
        "image": {"name": "python", "tag": "3"},
        "configTemplates": {
            "reader.py": READER.replace("STALL", str(stall)),
            "sender.py": SENDER.replace("MEGABYTES", str(megabytes)),
        },
        "deployTemplates": [role("reader", ports=[{"name": "data", "scope": "Cluster"}]), role("sender")],
    }
    parties = [{"domainID": "alice", "role": "sender"}, {"domainID": "bob", "role": "reader"}]
    job = {"initiator": "alice", "tasks": [{"alias": "stream", "appImage": name, "parties": parties}]}
    head = {"apiVersion": "kuscia.secretflow/v1alpha1", "metadata": {"name": name}}
    return "\n---\n".join(json.dumps(head | {"kind": k, "spec": v}) for k, v in (("AppImage", app), ("KusciaJob", job)))


def measure(home, way, megabytes, stall):
    def hanse(*arguments, input=None):
        command = [HANSE, "--home", home, *arguments]
        return subprocess.run(command, input=input, check=True, stdout=subprocess.PIPE, text=True).stdout

    servers = [psutil.Process(int(Path(home, "run", f"{name}.pid").read_text())) for name in ("hub", "alice", "bob")]

    def memory():
        return "/".join(f"{server.memory_info().rss / 2**20:.0f}" for server in servers)

    hanse("partner", "route", "bob", *["--relayed"] * (way == "relayed"))
    before = memory()
    hanse("apply", "-f", "-", input=manifests(way, megabytes, stall))
    command = [HANSE, "--home", home, "--domain", "bob", "logs", way, "-f"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as logs:
        if "stalled" not in logs.stdout.readline():
            sys.exit(hanse("why", way))
        time.sleep(stall * 0.2)
        early = memory()
        time.sleep(stall * 0.6)
        late = memory()
        rate = float(logs.stdout.read().split()[-1])
    hanse("wait", way)
    print(f"{way:8} {rate:6.0f} MB/s; MiB at hub/sender/reader: {before} before, {early} then {late} in the stall")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=3000)
    parser.add_argument("--stall", type=float, default=10, help="seconds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(f"{options.megabytes} MB on {os.cpu_count()} cores")
        with subprocess.Popen([HANSE, "up", "--home", folder, "--port", "0"], stdout=subprocess.PIPE) as up:
            try:
                if not up.stdout.readline().startswith(b"ready"):
                    sys.exit("hanse up did not start")
                for way in ("relayed", "direct"):
                    measure(folder, way, options.megabytes, options.stall)
            finally:
                up.terminate()
