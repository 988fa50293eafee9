"""A real hub and its store, with simulated agents: `python benchmarks/hub.py [placing] [kueue] [backlog]`.

An agent here has a real link, and starts and ends its replicas on paper.
"""

import asyncio
import contextlib
import json
import logging
import os
import resource
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import psutil
import rivals
import uvloop
import yaml
from rig import Connection, cpu_seconds, serving, share_out

from hanse.model import orders
from hanse.model.calls import OfferNode
from hanse.model.nodes import Node
from hanse.model.resources import parse_duration
from hanse.net.channel import stay_linked
from hanse.net.enrolment import enrol_site
from hanse.net.joining import Join, trusted_root
from hanse.net.keys import Root

SCENARIO = Path(__file__).parents[1] / "examples/simulate/kueue-baseline.yaml"


class Fleet:
    """A replica runs for as many seconds as its command's last word says; for 0, until `end` is called."""

    def __init__(self):
        self.launched = 0
        self.started_at = {}  # by job: its last start
        self.finished = set()
        self.running = {}  # by attempt
        self.changed = asyncio.Event()
        self.tasks = []

    async def join(self, hub, nodes, cpu):
        join = Join.parse((await (await Connection.open(hub.client)).ask("POST", "domains", {"name": "alice"}))["join"])
        root, hub_root = Root.open(hub.home.parent, "alice"), await trusted_root(join.urls[0], join.fingerprint)
        await enrol_site(join.urls[0], hub_root, root, join.token)
        for number in range(nodes):
            node, offered = Node("alice", f"n{number}", {"cpu": cpu * 1000}), asyncio.Event()

            async def session(channel, node=node, offered=offered):
                serving = asyncio.create_task(channel.run(lambda order: self.obey(channel, order)))
                await channel.call(OfferNode(node))
                channel.send(orders.Holding(tuple(name for name, held in self.running.items() if held[0] == node.name)))
                offered.set()
                await serving

            self.tasks.append(asyncio.create_task(stay_linked(join.urls, root.issue(node.name), hub_root, session)))
            await offered.wait()

    def obey(self, channel, order):
        if isinstance(order, orders.Launch) and order.work.attempt not in self.running:
            work, serial, now = order.work, order.replicas[0].serial, time.time()
            self.running[work.attempt] = work.places[0].node.partition("/")[2], channel, work.job, serial, now
            self.launched += 1
            self.started_at[work.job] = now
            channel.send(orders.Started(work.attempt, serial, now))
            if seconds := float(work.task.parties[0].program.command[-1]):
                asyncio.get_running_loop().call_later(seconds, self.end, work.attempt)
            self.changed.set()
        elif isinstance(order, orders.Stop):
            self.end(order.attempt, stopped=True)

    def end(self, attempt, stopped=False):
        if held := self.running.pop(attempt, None):
            _, channel, job, serial, started_at = held
            channel.send(orders.Exited(attempt, serial, time.time(), started_at, 143 * stopped, stopped=stopped))
            self.finished.update([job] * (not stopped))

    async def launches(self, count):
        while self.launched < count:
            self.changed.clear()
            await self.changed.wait()


@contextlib.asynccontextmanager
async def cluster(nodes, cpu):
    with serving("hub", "--listen", "127.0.0.1:0", "--proxy", "none") as hub:
        fleet = Fleet()
        await fleet.join(hub, nodes, cpu)
        yield hub, fleet, await Connection.open(hub.client)
        for task in fleet.tasks:
            task.cancel()
        await asyncio.wait(fleet.tasks)


def submit(connection, name, seconds=0, **options):
    return connection.ask("POST", "jobs?domain=alice", {"name": name, "command": ["sleep", str(seconds)], **options})


def define_queues(connection, names, stopped=False):
    spec = {"namespaceSelector": {}, "stopPolicy": "Hold" if stopped else "None"}
    head = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue"}
    quota = {
        "coveredResources": ["cpu"],
        "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 10**4}]}],
    }
    documents = [{**head, "metadata": {"name": name}, "spec": {**spec, "resourceGroups": [quota]}} for name in names]
    flavor = {**head, "kind": "ResourceFlavor", "metadata": {"name": "any"}}
    return connection.ask("POST", "apply?domain=alice", "\n---\n".join(map(json.dumps, [flavor, *documents])).encode())


async def placing():
    """Jobs a second, until every agent has its orders. With root, kube-scheduler has a turn before each of hanse's."""
    rates = defaultdict(list)
    for way in ("waiting", "submitted") * 3:
        if os.geteuid() == 0:
            rates[f"kube_{way}_per_s"].append(round(rivals.kube_scheduler(way)))
        os.sync()
        async with cluster(1000, 5) as (hub, fleet, operator):
            await define_queues(operator, ["q"], stopped=way == "waiting")
            began = time.perf_counter()
            await share_out(hub.client, 32, range(5000), lambda c, number: submit(c, f"j{number}", queue="q"))
            if way == "waiting":
                began = time.perf_counter()
                await define_queues(operator, ["q"])
            await fleet.launches(5000)
            rates[f"hanse_{way}_per_s"].append(round(5000 / (time.perf_counter() - began)))
    return rates


async def kueue():
    scenario, *definitions = yaml.safe_load_all(SCENARIO.read_text())
    arrivals = sorted(
        (parse_duration("", kind["every"]) * (number + 1), f"{kind['name']}-{queue}-{number}", queue, index)
        for index, kind in enumerate(scenario["jobs"])
        for queue in kind["queues"]
        for number in range(kind["count"])
    )
    async with cluster(1, 600) as (hub, fleet, operator):
        await operator.ask("POST", "apply?domain=alice", yaml.safe_dump_all(definitions).encode())
        began, spent = time.time(), cpu_seconds(psutil.Process(hub.process.pid))

        async def arrive(connection, arrival):
            at, name, queue, index = arrival
            kind = scenario["jobs"][index]
            await asyncio.sleep(began + at - time.time())
            seconds = parse_duration("", kind["duration"])
            await submit(connection, name, seconds, queue=queue, priority=kind["priority"], **kind["resources"])

        await share_out(hub.client, 32, arrivals, arrive)
        while any(q["waiting"] or q["running"] for q in (await operator.ask("GET", "queues"))["queues"]):
            await asyncio.sleep(0.1)
        took, waits = time.time() - began, defaultdict(list)
        assert len(fleet.finished) == len(arrivals)
        for at, name, _, index in arrivals:
            waits[scenario["jobs"][index]["name"]].append(fleet.started_at[name] - began - at)
        return {
            "seconds": took,
            "hub_cpu_s": cpu_seconds(psutil.Process(hub.process.pid)) - spent,
            "preemptions": fleet.launched - len(arrivals),
            "mean_wait_s": {kind: round(statistics.mean(values), 2) for kind, values in waits.items()},
        }


async def backlog():
    """A decision: a job ends, one comes and one starts, each made durable. It is counted in the hub's CPU time."""
    result, submitted = {}, 0
    async with cluster(100, 8) as (hub, fleet, operator):
        for first in range(0, 1000, 250):
            await define_queues(operator, [f"q{number}" for number in range(first, first + 250)])

        def add(connection, number):
            return submit(connection, f"j{number}", queue=f"q{number % 1000}")

        process = psutil.Process(hub.process.pid)
        for waiting in (10_000, 100_000):
            wanted = waiting + 800 + len(fleet.finished)
            await share_out(hub.client, 32, range(submitted, wanted), add)
            before, submitted = cpu_seconds(process), wanted + 2000
            for number in range(wanted, submitted):
                launched = fleet.launched
                fleet.end(next(iter(fleet.running)))
                await add(operator, number)
                await fleet.launches(launched + 1)
            result[f"decision_ms_at_{waiting}"] = (cpu_seconds(process) - before) / 2
        result["memory_mib"] = process.memory_info().rss / 2**20
        hub.process.kill()
        hub.process.wait()
        began = time.perf_counter()
        await asyncio.to_thread(hub.start)
        queues = (await (await Connection.open(hub.client)).ask("GET", "queues"))["queues"]
        assert sum(queue["waiting"] for queue in queues) == 100_000
        result["restart_s"] = time.perf_counter() - began
        result["memory_after_restart_mib"] = psutil.Process(hub.process.pid).memory_info().rss / 2**20
    return result


if __name__ == "__main__":
    logging.getLogger("hanse").setLevel(logging.ERROR)  # each simulated agent would warn of the hub's restart
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    parts = {part.__name__: part for part in (placing, kueue, backlog)}
    print(json.dumps({name: uvloop.run(parts[name]()) for name in sys.argv[1:] or parts}))
