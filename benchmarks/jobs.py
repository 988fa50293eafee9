"""Real `/bin/true` jobs on `hanse up`: `python benchmarks/jobs.py [throughput] [latency] [idle] [soak]`."""

import asyncio
import contextlib
import itertools
import json
import os
import statistics
import sys
import time

import psutil
import rivals
import uvloop
from rig import Connection, cpu_seconds, serving, share_out

ONE_DOMAIN = ("up", "--port", "0", "--domains", "alice", "--cpu", "8")
ROUNDS = 7
_numbers = itertools.count()


async def run_many(site, count, **options):
    """Seconds from the first submission until none is left, and their names."""
    names, watcher = [f"j{next(_numbers)}" for _ in range(count)], await Connection.open(site)
    began = time.perf_counter()
    await share_out(
        site, 4, names, lambda c, name: c.ask("POST", "jobs", {"name": name, "command": ["/bin/true"], **options})
    )
    while (queue := await watcher.ask("GET", "queues/default"))["waiting"] or queue["running"]:
        await asyncio.sleep(0.02)
    return time.perf_counter() - began, names


async def throughput():
    """The two take turns, so that a machine whose speed drifts treats them alike."""
    with serving(*ONE_DOMAIN) as up, rivals.hyperqueue() as hyperqueue:
        site, rates, theirs = up.client["domains"]["alice"], [], []
        await run_many(site, 50)
        os.sync()  # what others have written must not go out with the hub's commits
        hub, alice = (psutil.Process(int((up.home / f"run/{name}.pid").read_text())) for name in ("hub", "alice"))
        keeper = next(process for process in up.family() if "keeper" in " ".join(process.cmdline()))
        parts = {"hub": hub, "site": alice, "keeper": keeper, "client": psutil.Process()}
        before = {name: cpu_seconds(process) for name, process in parts.items()}
        for _ in range(ROUNDS):
            theirs.append(1000 / hyperqueue(1000, 0.02))
            rates.append(1000 / (await run_many(site, 1000))[0])
        spent = {name: round((cpu_seconds(process) - before[name]) / ROUNDS, 2) for name, process in parts.items()}
        checker, succeeded, page = await Connection.open(site), 0, {"next": 2**62}
        while page["next"]:
            page = await checker.ask("GET", f"jobs?phase=Succeeded&before={page['next']}")
            succeeded += len(page["jobs"])
        assert succeeded == 1000 * ROUNDS + 50, succeeded
    return {"hanse_per_s": list(map(round, rates)), "hyperqueue_per_s": list(map(round, theirs)), "cpu_ms_a_job": spent}


async def latency():
    with serving(*ONE_DOMAIN) as up:
        connection, seconds = await Connection.open(up.client["domains"]["alice"]), []
        for number in range(201):
            began = time.perf_counter()
            await connection.ask("POST", "jobs", {"name": f"j{number}", "command": ["/bin/true"]})
            assert (await connection.ask("GET", f"jobs/j{number}/wait"))["phase"] == "Succeeded"
            seconds.append(time.perf_counter() - began)
    with rivals.hyperqueue() as hyperqueue:
        theirs = [hyperqueue(1, 0.001) for _ in range(21)]
    return {"hanse_ms": statistics.median(seconds[1:]) * 1000, "hyperqueue_ms": statistics.median(theirs[1:]) * 1000}


async def idle():
    readies = []
    for last in (False,) * 4 + (True,):
        began = time.perf_counter()
        with serving("up", "--port", "0") as up:
            readies.append(time.perf_counter() - began)
            if last:
                time.sleep(3)
                family = list(up.family())
                before = sum(map(cpu_seconds, family))
                time.sleep(30)
                cpu = (sum(map(cpu_seconds, family)) - before) / 30
                memories = [process.memory_full_info() for process in family]
    return {
        "ready_s": statistics.median(readies),
        "cpu_percent": cpu * 100,
        "pss_mib": sum(memory.pss for memory in memories) / 2**20,
        "rss_mib": sum(memory.rss for memory in memories) / 2**20,
        "processes": len(family),
    }


def size_of(*files):
    """The site may compress a file of its audit log meanwhile."""
    size = 0
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            size += file.stat().st_size
    return size


async def soak(jobs=200_000):
    """Jobs are collected 5 s after they end, and forgotten 5 s later."""
    with serving(*ONE_DOMAIN, "--keep-finished", "5s", "--keep-deleted", "5s") as up:
        samples = []
        for done in range(2000, jobs + 1, 2000):
            await run_many(up.client["domains"]["alice"], 2000)
            if done % (jobs // 10) == 0:
                stores = [*up.home.glob("hub/hub.db*"), *up.home.glob("domains/*/site.db*")]
                memory = sum(process.memory_full_info().pss for process in up.family())
                audit = size_of(*up.home.glob("domains/*/audit.jsonl"), *up.home.glob("domains/*/audit/*"))
                sizes = {"memory_mib": memory, "stores_mib": size_of(*stores), "audit_mib": audit}
                samples.append({"jobs": done, **{name: round(size / 2**20, 1) for name, size in sizes.items()}})
    return {"samples": samples}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, latency, idle, soak)}
    print(json.dumps({name: uvloop.run(parts[name]()) for name in sys.argv[1:] or parts}))
