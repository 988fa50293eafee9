"""Organisations that each run a hub and a site, and joint jobs that a test holds at any stage."""

import contextlib
import select
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.cluster import FINAL, is_running, unique, until
from tests.deployment import HERE
from tests.e2e.jobs import task

LEASE = 8
# Notes its start, waits for its gate, then writes every output.
_SCRIPT = """
import json, os, pathlib, time
gate = pathlib.Path(os.environ["GATES"], f"{os.environ['HANSE_JOB']}.{os.environ['HANSE_DOMAIN']}")
with open(f"{gate}.starts", "a") as starts:
    print(os.getpid(), file=starts)
while not gate.exists():
    time.sleep(0.1)
for output in json.load(open(os.environ["HANSE_TABLES"]))["outputs"]:
    pathlib.Path(output["path"]).write_text("id\\n1\\n")
"""


class Organisation:
    def __init__(self, world, name, host=HERE, url=None):
        self.name, self.host, self.gates = name, host, world.folder / "gates"
        self.gates.mkdir(exist_ok=True)
        listen = host.listen()
        urls = ["--url", url(listen)] if url else []
        self.hub = world.server("hub", f"{name}-hub", host)
        self.hub.start("--listen", listen, "--lost-after", f"{LEASE}s", *urls)
        own = ["--hub", f"{'http' if host is HERE else 'https'}://{listen}"]
        self.site = world.site(self.hub, name, "--approve", "manual", "--cpu", "4", *own, host=host)
        self.define("gated")

    def define(self, app, script=_SCRIPT):
        env = [{"name": "GATES", "value": str(self.gates)}]
        container = {"name": "main", "command": [sys.executable, "-S", "-c", script], "env": env}
        templates = [{"name": "t", "containers": [container]}]
        self.kuscia("appimage/create", name=app, image={"name": "none", "tag": "1"}, deploy_templates=templates)

    def kuscia(self, route, check=True, **body):
        status = self.site.http("POST", f"/api/v1/{route}", json=body).json()["status"]
        assert not check or status["code"] == 0, status
        return status

    def submit(self, *others, cpu="100m", app="gated", check=True, name=None):
        """Each party writes a table with the job's name. With a `name` given, it may never reach them."""
        delivered, name = check and not name, name or unique("joint")
        work = task(app, config={"sf_output_ids": [name], "sf_output_uris": [f"{name}.csv"]})
        work["parties"] = [{"domain_id": each.name, "resources": {"cpu": cpu}} for each in (self, *others)]
        status = self.kuscia("job/create", check, job_id=name, initiator=self.name, tasks=[work])
        until(lambda: not delivered or "NotDelivered" not in self.site.job(name)["approvals"].values())
        return name if check else status

    def fill(self):
        """A job of its own that takes all of its room."""
        body = {"command": ["sleep", "600"], "name": unique("private"), "cpu": "3"}
        name = self.site.native("POST", "jobs", json=body)["name"]
        self.site.reach(name, "Running")
        return name

    def act(self, verb, name):
        return self.site.native("POST", f"jobs/{name}/{verb}")

    def approve(self, name):
        until(lambda: self.has(name) and self.site.job(name)["approvals"][self.name] == "Pending")
        self.act("approve", name)

    def has(self, name):
        return self.site.http("GET", f"/hanse/v1/jobs/{name}").is_success

    def has_table(self, name):
        return self.site.http("GET", f"/hanse/v1/tables/{name}").is_success

    def why(self, name):
        return self.site.native("GET", f"jobs/{name}/why")

    def waits(self, name, code):
        return until(lambda: (reason := self.site.job(name)["reason"]) and reason["code"] == code and reason)

    def open_gate(self, name):
        (self.gates / f"{name}.{self.name}").touch()

    def starts(self, name):
        path = self.gates / f"{name}.{self.name}.starts"
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    @property
    def used(self):
        return self.site.native("GET", "queues/default")["used"]["cpu"]

    def state_of(self, other):
        peers = self.hub.native("GET", "peers")["peers"]
        return next((peer["state"] for peer in peers if peer["name"] == other.name), None)

    def accept(self, inviter):
        invitation = inviter.hub.native("POST", f"peers/{self.name}/invite")["join"]
        self.hub.native("POST", "peers", json={"invitation": invitation})


def together(*steps):
    with ThreadPoolExecutor(len(steps)) as pool:
        return [future.result() for future in [pool.submit(step) for step in steps]]


def linked(*organisations):
    until(lambda: all(a.state_of(b) == "Linked" for a in organisations for b in organisations if a is not b), 120)


def agreed(name, *organisations):
    """Waits until the job has ended at each. They must tell one story, and have results only if it succeeded."""
    until(lambda: all(each.has(name) and each.site.job(name)["phase"] in FINAL for each in organisations), 120)
    first, *others = (each.site.job(name) for each in organisations)
    for other in others:
        for field in ("id", "phase", "run", "retries", "started_at", "finished_at", "running_seconds"):
            assert other[field] == first[field], (first, other)
        assert (other["reason"] or {}).get("code") == (first["reason"] or {}).get("code")
    return first


def start_psi(*organisations):
    """The nth has the ids from n * 10 to n * 10 + 99."""
    name = unique("ids")
    for number, each in enumerate(organisations):
        rows = "id\n" + "".join(f"u{n}\n" for n in range(number * 10, number * 10 + 100))
        each.site.hanse("data", "add", name, "-", input=rows)
    tables = [{"domain": each.name, "table": name, "keys": ["id"]} for each in organisations]
    return organisations[0].site.native("POST", "psi", json={"name": name, "tables": tables, "output": f"{name}-both"})[
        "name"
    ]


def finish_psi(name, *organisations):
    """Returns how many rows each was given."""
    for each in organisations[1:]:
        each.approve(name)
    assert (outcome := agreed(name, *organisations))["phase"] == "Succeeded", outcome
    return [len(each.site.hanse("data", "show", f"{name}-both").stdout.split()) - 1 for each in organisations]


def cut_at_every_stage(alice, bob, cut):
    """`cut()` parts their hubs for as long as its block lasts. Alice is asked for room before bob."""
    both = (alice, bob)
    unapproved, running, stopped, publishing = (alice.submit(bob) for _ in range(4))
    for name in (running, stopped, publishing):
        bob.approve(name)
    for name in (running, stopped, publishing):
        until(lambda name=name: alice.starts(name) and bob.starts(name))
        alice.site.reach(name, "Running")
    bob.open_gate(publishing)
    until(lambda: alice.site.job(publishing)["tasks"][0]["parties"][1]["phase"] == "Succeeded")
    filler = bob.fill()
    reserved = bob.submit(alice, cpu="2")
    alice.approve(reserved)
    until(lambda: alice.used > 2)  # for a leader that has no room of its own yet
    for each in both:
        each.open_gate(unapproved)
        each.open_gate(reserved)

    with cut():
        until(lambda: alice.state_of(bob) == bob.state_of(alice) == "Unlinked")
        alice.open_gate(publishing)
        bob.approve(unapproved)
        bob.act("stop", stopped)
        until(lambda: not is_running(bob.starts(stopped)[0]))
        assert "has yet to hear" in str(bob.why(stopped)["then"])
        assert alice.site.reach(running)["reason"]["code"] == "PeerUnreachable"
        until(lambda: alice.used == 0)
        assert "has no link to the hub of alice" in str(bob.why(reserved))
        assert alice.site.job(unapproved)["phase"] == "AwaitingApproval"
        assert alice.site.job(publishing)["phase"] == "Running"
        bob.act("cancel", filler)

    outcomes = {name: agreed(name, *both) for name in (unapproved, reserved, publishing, running, stopped)}
    assert [job["phase"] for job in outcomes.values()] == ["Succeeded"] * 3 + ["Failed"] * 2
    for name, job in outcomes.items():
        assert job["retries"] == 0
        assert [each.has_table(name) for each in both] == [job["phase"] == "Succeeded"] * 2
        assert [len(each.starts(name)) for each in both] == [1, 1]
    until(lambda: alice.used == bob.used == 0 and not is_running(bob.starts(running)[0]))


def cut_while_starting(alice, bob, cut):
    """Alice has prepared and bob has not. A second job is submitted during the cut."""
    name = bob.submit(alice)
    bob.act("suspend", name)
    alice.approve(name)
    until(lambda: bob.site.job(name)["approvals"]["alice"] == "Approved")
    for each in (alice, bob):
        each.open_gate(name)
    with contextlib.ExitStack() as stack:
        with alice.site.frozen():
            bob.act("resume", name)
            # On a slow machine her hub may notice the silence first. The job then waits for her agent.
            until(lambda: (job := bob.site.job(name))["phase"] == "Starting" or job["reason"]["code"] == "NoAgent")
            stack.enter_context(cut())
        until(lambda: alice.state_of(bob) == bob.state_of(alice) == "Unlinked")
        late = start_psi(alice, bob)
        assert alice.waits(late, "NotDelivered")["party"] == "bob"
        bob.waits(name, "PeerUnreachable")
        until(lambda: alice.used == bob.used == 0)
        assert alice.starts(name) == bob.starts(name) == []
    job = agreed(name, alice, bob)
    assert (job["phase"], job["retries"]) == ("Succeeded", 0)
    assert finish_psi(late, alice, bob) == [90, 90]


class Wire:
    """A TCP relay on loopback, which can be cut."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._target = None
        self._down = self._closed = False
        threading.Thread(target=self._accept, daemon=True).start()

    def to(self, listen):
        self._target = ("127.0.0.1", int(listen.rpartition(":")[2]))
        return self.url

    @contextlib.contextmanager
    def cut(self):
        self._down = True
        try:
            yield
        finally:
            self._down = False

    def close(self):
        self._down = self._closed = True

    def _accept(self):
        with self._listener:
            while not self._closed:
                if select.select([self._listener], [], [], 0.5)[0]:
                    threading.Thread(target=self._copy, args=(self._listener.accept()[0],), daemon=True).start()

    def _copy(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            while True:
                ready = select.select([near, far], [], [], 0.2)[0]
                if self._down:
                    return
                for source in ready:
                    if not (data := source.recv(65_536)):
                        return
                    (far if source is near else near).sendall(data)
