"""Real agents whose replicas run under real bubblewrap and cgroups."""

import asyncio
import json
import os
import socket
from pathlib import Path

import pytest
from msgspec.structs import replace

from hanse.agent.sandbox import cgroups, host
from hanse.model.apps import ConfigFile, Port, Probe, Program, Scope
from hanse.model.confinement import Confinement
from hanse.model.jobs import Contract, Input, Output, Party
from hanse.model.orders import (
    Exited,
    Prepare,
    Prepared,
    Progressed,
    Publish,
    Published,
    Refused,
    Release,
    Started,
    Stop,
)
from hanse.model.reasons import Code
from tests.agent.rig import launch_of, python, sh, until, work_of

pytestmark = [pytest.mark.anyio, pytest.mark.sandbox]

KUSCIA = (Contract("kuscia"),)
# Each listens on every interface, greets every other, and prints whom it heard.
GREET = """
import json, os, socket
cluster = json.loads(os.environ["TASK_CLUSTER_DEFINE"])
me = f"{os.environ['HANSE_DOMAIN']}{os.environ['HANSE_REPLICA']}"
server = socket.create_server(("", int(os.environ["HANSE_PORT_DATA"])))
while not os.path.exists(os.environ["HANSE_JOB_DIR"] + "/go"):
    __import__("time").sleep(0.02)
endpoints = [each for party in cluster["parties"] for each in party["services"][0]["endpoints"]]
calls = [socket.create_connection(each.split(":")) for each in endpoints]
for call in calls:
    call.sendall(me.encode() + bytes(2**16))
    call.shutdown(socket.SHUT_WR)
heard = []
for _ in endpoints:
    with server.accept()[0] as caller:
        heard.append(caller.makefile("rb").read())
assert all(call.recv(1) == b"" for call in calls) and all(len(each) > 2**16 for each in heard)
print(*sorted(each.strip(b"\\0").decode() for each in heard))
"""


@pytest.fixture(autouse=True)
def _enforced(monkeypatch):
    monkeypatch.delenv("HANSE_BWRAP")
    monkeypatch.delenv("HANSE_CGROUP")


@pytest.fixture
async def alice(rig):
    site = await rig.site("alice")
    site.policy.confinement = Confinement("all", require=("sandbox", "limits"))
    return site


async def test_the_host_says_what_it_enforces():
    found = host.enforcement()
    assert (found.sandbox_problem, found.limits_problem) == ("", "")
    assert found.sandbox.startswith("bubblewrap ")
    assert found.limits in ("cgroups v1", "cgroups v2")


async def test_a_replica_sees_its_own_folders_and_tables_and_no_others(alice, tmp_path):
    for name in ("granted", "other"):
        (tmp_path / f"{name}.csv").write_text(f"{name}\n")
    alice.policy.tables["t"] = tmp_path / "granted.csv"
    earlier = alice.launch(sh("echo earlier > $HANSE_JOB_DIR/note"))
    await alice.hears(Exited, earlier)
    script = f"""
        for file in {tmp_path}/other.csv {tmp_path}/alice-keys {alice.shared(earlier)} {alice.folders.keeper}
        do [ -e $file ] && echo sees $file; done
        for file in {tmp_path}/granted.csv $HANSE_TABLES /run/hanse/plan.json
        do (: >> $file) 2>/dev/null && echo writes $file; done
        touch own $TMPDIR/a /tmp/b $HANSE_JOB_DIR/c
        grep CapEff /proc/self/status
        cat {tmp_path}/granted.csv > ${{HANSE_TABLES%/*}}/output-0.csv"""
    work = alice.launch(sh(script), inputs=(Input("t", ("alice",)),), outputs=(Output("alice", "out", "out.csv"),))
    assert (await alice.hears(Exited, work)).status == 0
    assert alice.output(work).split() == ["CapEff:", "0" * 16]
    alice.send(Publish(work.attempt))
    await alice.hears(Published, work)
    assert alice.policy.published == [("out", "granted\n")]
    alice.send(Release(work.attempt))
    await until(lambda: not (alice.folders.root / "sandboxes" / work.attempt).exists())


async def test_a_folder_that_a_sandbox_has_shown_never_becomes_another_jobs(alice):
    """A replica can leave an open folder with one that outlives it."""
    first = alice.launch(sh('until rm "$HANSE_JOB_DIR/go" 2>/dev/null; do sleep 0.02; done'))
    await alice.hears(Started, first)
    shown = alice.folders.replica(f"{first.attempt}.0"), alice.shared(first), *alice.folders.scratch.iterdir()
    kept = [os.open(folder, os.O_RDONLY) for folder in shown]
    (alice.shared(first) / "go").touch()
    await alice.hears(Exited, first)
    alice.send(Release(first.attempt))
    await until(lambda: not alice.shared(first).exists())
    assert (await alice.run(sh('touch own "$HANSE_JOB_DIR/shared"')))[0].status == 0
    seen = [os.listdir(folder) for folder in kept]  # noqa: PTH208
    for folder in kept:
        os.close(folder)
    assert seen == [[], [], []]


async def test_a_folder_that_the_policy_shows_does_not_uncover_the_nodes_own(alice, tmp_path):
    (tmp_path / "model").write_text("weights")
    alice.policy.confinement = Confinement("all", readable=(str(tmp_path),))
    look = f"[ -e {alice.folders.keeper} ] && echo sees the keeper"
    _, output = await alice.run(sh(f"{look}; (: > {tmp_path}/model) 2>/dev/null; cat {tmp_path}/model"))
    assert output == "weights"


async def test_a_submitter_cannot_show_itself_a_folder_by_running_in_it(alice, tmp_path):
    (project := tmp_path / "project").mkdir()
    program = sh("touch made", host_dir=str(project))
    assert "does not show" in (await alice.hears(Refused, alice.launch(program))).reason.message

    alice.policy.confinement = Confinement("all", writable=(str(project),))
    assert (await alice.run(program))[0].status == 0
    assert (project / "made").exists()


async def test_declared_absolute_paths_hold_even_where_the_host_has_a_read_only_folder(alice):
    configs = tuple(ConfigFile(path, f"{path}\n") for path in ("/usr/src/app/a", "/etc/app/b", "/usr/share/c", "./d"))
    script = 'pwd; for name in usr/src/app/a etc/app/b usr/share/c usr/src/app/d; do cat "/$name"; done; echo x > kept'
    work = alice.launch(sh(script, working_dir="/usr/src/app", configs=configs), contracts=KUSCIA)
    await alice.hears(Exited, work)
    assert alice.output(work).split() == ["/usr/src/app", *(config.path for config in configs)]
    assert Path(alice.folders.replica(f"{work.attempt}.0"), "kept").exists()


async def test_an_apps_variables_do_not_reach_what_builds_its_sandbox(alice):
    _, output = await alice.run(Program(command=("true",), env={"LD_PRELOAD": "/no/such/library.so"}))
    assert output.count("/no/such/library.so") == 1  # the complaint of the loader of `true` alone


async def test_the_hosts_network_is_out_of_reach_but_progress_gets_through(alice):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"""
import os, socket, time, urllib.request
print([name for _, name in socket.if_nameindex() if not name.startswith(("tunl", "sit", "ip6", "ip_", "gre", "ersp"))])
print(socket.socket().connect_ex({server.getsockname()}) != 0)
urllib.request.urlopen(os.environ["HANSE_PROGRESS_URL"], b'{{"progress": 0.25}}')
urllib.request.urlopen("http://reporter.master.svc/report/progress?task_id=any", b'{{"progress": 0.5}}')
time.sleep(600)"""
        work = alice.launch(python(script))
        await alice.hears(Progressed, work, fraction=0.25)
        await alice.hears(Progressed, work, fraction=0.5)
    await until(lambda: alice.output(work).split() == ["['lo']", "True"])


@pytest.mark.parametrize(
    ("program", "code", "words"),
    [
        (sh("kill -SEGV $$"), Code.SIGNAL, "SIGSEGV"),
        (sh("exit 139"), Code.EXIT_STATUS, "status 139"),
        (sh("echo no such column > $HANSE_TERMINATION_LOG; exit 1"), Code.APP_ERROR, "no such column"),
        (Program(command=(host.__file__,)), Code.START_FAILED, "not an executable file"),
    ],
)
async def test_causes_are_told_as_exactly_as_outside(alice, program, code, words):
    exited, _ = await alice.run(program)
    assert exited.reason.code is code
    assert words in exited.reason.message


async def test_a_program_that_only_the_host_has_is_named_with_the_remedy(alice, tmp_path):
    (tmp_path / "tool").write_text("#!/bin/sh\n")
    reason = (await alice.run(Program(command=(f"{tmp_path}/tool",))))[0].reason
    assert (reason.code, "sandbox.readable" in reason.next) == (Code.PROGRAM_MISSING, True)


async def test_after_a_stop_a_child_keeps_its_grace(alice):
    child = "trap 'sleep 0.3; touch saved; exit' TERM; touch up; while :; do sleep 0.05; done"
    work = alice.launch(sh(f'cd $HANSE_JOB_DIR; sh -c "{child}" & wait'))
    await until((alice.shared(work) / "up").exists)
    alice.send(Stop(work.attempt, (0,), 600))
    assert (await alice.hears(Exited, work)).stopped
    assert (alice.shared(work) / "saved").exists()


@pytest.mark.parametrize("probe", [Probe(port="web"), Probe(command=("test", "-e", "/tmp/up"))])
async def test_a_probe_looks_inside_the_sandbox_also_for_the_next_agent(alice, probe):
    script = """
import os, socket, time
while not os.path.exists(os.environ["HANSE_JOB_DIR"] + "/go"):
    time.sleep(0.02)
server = socket.create_server(("127.0.0.1", int(os.environ["HANSE_PORT_WEB"])))
open("/tmp/up", "w")
time.sleep(600)"""
    work = alice.launch(python(script, ports=(Port("web"),), readiness=probe))
    await alice.hears(Started, work, ready=False)
    await alice.end()
    await alice.start()
    (alice.shared(work) / "go").touch()
    await alice.hears(Started, work, ready=True)


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_joint_job_reaches_the_other_replicas_and_nobody_on_the_host_reaches_it(rig, restarts):
    sites = [await rig.site(domain) for domain in ("alice", "bob")]
    program = python(GREET, ports=(Port("data", Scope.CLUSTER),))
    work = work_of(Party("alice", program=program, replicas=2), Party("bob", program=program), contracts=KUSCIA)
    work = replace(work, routes={f"{site.domain}/n": site.route for site in sites})
    for site in sites:
        site.send(Prepare(work))
    work = replace(work, places=tuple([p for site in sites for p in (await site.hears(Prepared)).places]))
    for site in sites:
        site.send(launch_of(work, site.domain))
    await until(lambda: sum(len(site.all(Started)) for site in sites) == 3)
    if restarts:
        await sites[0].end()
        await sites[0].start()

    plans = [json.loads(path.read_text()) for s in sites for path in s.folders.root.glob("sandboxes/*/*/door/*.json")]
    ports = {exit["port"] for plan in plans for exit in plan["exits"] if exit["kind"] == "tunnel"}
    assert len(ports) == 3
    for port in (*ports, *(place.ports["data"] for place in work.places)):
        with pytest.raises(ConnectionRefusedError):
            await asyncio.open_connection("127.0.0.1", port)
    for site in sites:
        (site.shared(work) / "go").touch()

    for serial, site in enumerate((sites[0], *sites)):
        assert (await site.hears(Exited, work, serial=serial)).status == 0, site.output(work)
    assert "".join(site.output(work) for site in sites) == "alice0 alice1 bob0\n" * 3


@pytest.mark.parametrize("jobs", ["all", "none"])
async def test_a_replica_is_killed_at_its_memory_limit_and_leaves_no_cgroup(alice, jobs):
    alice.policy.confinement = Confinement(jobs, require=("limits",))
    script = "import os; print(os.environ['HANSE_TREE'], flush=True); held = b'x' * %d"
    assert (await alice.run(python(script % 2**20, limits={"memory": 2**27})))[0].status == 0
    exited, mark = await alice.run(python(script % 2**29, limits={"memory": 2**27}))
    assert exited.reason.code is Code.OUT_OF_MEMORY
    assert "more memory than its limit" in exited.reason.message
    assert not Path(cgroups.find().memory, f"hanse-{int(mark)}").exists()


async def test_a_site_can_hold_a_replica_to_the_cpu_that_it_asked_for(alice):
    alice.policy.confinement = Confinement("none", cap_at_requests=True)
    script = """
import time
began, spent = time.monotonic(), time.process_time()
while time.process_time() - spent < 0.4: pass
print(0.4 / (time.monotonic() - began))"""
    work = work_of(Party("alice", program=python(script), resources={"cpu": 100}))
    alice.send(launch_of(work))
    await alice.hears(Exited, work)
    assert float(alice.output(work)) < 0.15  # a busy machine only lowers it
