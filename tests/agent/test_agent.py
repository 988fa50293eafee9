"""Orders and reports on one node."""

import asyncio
import json
import os
import random
import signal
import socket
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from hanse.agent.leftovers import keeper_pid, running_replicas
from hanse.model import limits
from hanse.model.apps import Port, Probe, Program
from hanse.model.jobs import Action, Input, Output, Party, Rule, Trigger
from hanse.model.orders import (
    Exited,
    Forget,
    Holding,
    Launch,
    Prepare,
    Prepared,
    Progressed,
    Publish,
    Published,
    Refused,
    Release,
    Start,
    Started,
    Stop,
)
from hanse.model.reasons import Code
from tests.agent.rig import is_alive, launch_of, python, sh, until, work_of

pytestmark = pytest.mark.anyio

AWAIT_GO = 'until [ -e "$HANSE_JOB_DIR/go" ]; do sleep 0.02; done'


async def test_a_replica_sees_its_own_variables_and_none_of_the_agents(rig, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    monkeypatch.setenv("HANSE_TOKEN", "hunter2")
    alice = await rig.site()
    program = Program(("env",), env={"MINE": "1", "CUDA_VISIBLE_DEVICES": "0,1,2"}, ports=(Port("my-port"),))
    work = work_of(Party("alice", "trainer", program=program, replicas=2, resources={"cpu": 1500}))
    alice.send(Launch(work, (Start(0, 0, 1, {"nvidia.com/gpu": ("1", "2")}),)))
    exited = await alice.hears(Exited, work)
    env = dict(line.split("=", 1) for line in alice.output(work).splitlines())
    assert "hunter2" not in str(env)
    assert (env["MINE"], env["HANSE_ROLE"], env["HANSE_REPLICA"], env["HANSE_CPU"]) == ("1", "trainer", "1", "1.5")
    assert env["CUDA_VISIBLE_DEVICES"] == env["HANSE_DEVICES_NVIDIA_COM_GPU"] == "1,2"
    assert int(env["HANSE_PORT_MY_PORT"]) == (await alice.hears(Started, work)).ports["my-port"]
    assert (exited.status, exited.reason, exited.stopped) == (0, None, False)
    assert not os.path.lexists(env["TMPDIR"])
    assert "CUDA_VISIBLE_DEVICES=\n" in (await alice.run(Program(("env",))))[1]


async def test_tmpdir_is_short_enough_for_a_socket_however_deep_the_home(rig):
    rig.base = rig.base / ("deep" * 40)
    rig.base.mkdir()
    (rig.base / "hub-keys").symlink_to(rig.base.parent / "hub-keys")
    alice = await rig.site()
    bind = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/' + 'x' * 35)"
    exited, output = await alice.run(python(bind))
    assert (exited.status, output) == (0, "")
    await until(lambda: not list(alice.folders.scratch.iterdir()))


async def test_an_images_environment_goes_first_on_the_path(rig, tmp_path):
    alice = await rig.site()
    tool = tmp_path / "env/bin/date"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho mapped $1\n")
    tool.chmod(0o755)
    alice.policy.environments["team/image:1"] = tmp_path / "env"
    program = Program(("date",), ("$(A)",), "team/image:1", {"B": "b", "A": "$(B)$$(B)$(C)"}, expands=True)
    assert (await alice.run(program))[1] == "mapped b$(B)$(C)\n"


@pytest.mark.parametrize(
    ("program", "code", "words"),
    [
        (Program(("no-such-tool",)), Code.PROGRAM_MISSING, 'program "no-such-tool" was not found'),
        (Program(image="busybox"), Code.START_FAILED, 'the entry point of image "busybox" needs a container'),
        (sh("", env={f"V{n + 1}": f"$(V{n})" * 2 for n in range(60)}, expands=True), Code.START_FAILED, "over 2 MiB"),
        (Program(("true",), host_dir="/no/where"), Code.START_FAILED, 'no folder "/no/where"'),
    ],
)
async def test_a_gang_with_one_impossible_role_starts_nothing(rig, program, code, words):
    alice = await rig.site()
    work = work_of(Party("alice", "a", program=sh("true")), Party("alice", "b", program=program))
    alice.send(launch_of(work))
    reason = (await alice.hears(Refused, work)).reason
    assert (reason.code, reason.party) == (code, "alice")
    assert words in reason.message
    alice.send(Stop(work.attempt, (0, 1), 1))
    assert (await alice.hears(Exited, work, serial=0)).started_at is None


async def test_the_site_can_refuse_and_the_refusal_stands(rig):
    alice = await rig.site()
    alice.policy.forbidden = "alice has not allowed this app"
    work = alice.launch(sh("true"))
    refused = await alice.hears(Refused, work)
    assert refused.reason.code is Code.NOT_ALLOWED
    assert alice.policy.audited == []  # the site has done that itself
    alice.policy.forbidden = ""
    await alice.end()
    await alice.start()
    alice.send(launch_of(work))
    await until(lambda: alice.all(Refused, work) == [refused] * 3)
    assert not alice.all(Started)


async def test_repeated_late_and_overtaken_launches_run_nothing(rig):
    alice = await rig.site()
    counts = sh('echo ran >> "$HANSE_JOB_DIR/runs"')
    overtaken = work_of(Party("alice", program=counts))
    alice.send(Stop(overtaken.attempt, (0,), 1), launch_of(overtaken))
    exited = await alice.hears(Exited, overtaken)
    assert (exited.started_at, exited.stopped) == (None, True)
    work = alice.launch(counts)
    alice.send(launch_of(work))
    await alice.hears(Exited, work)
    alice.send(launch_of(work), Release(work.attempt))
    await until(lambda: not Path(alice.folders.ledger(work.attempt)).exists())
    alice.send(launch_of(work))
    await alice.run(sh("true"))
    assert (alice.shared(work) / "runs").read_text() == "ran\n"
    assert not (alice.shared(overtaken) / "runs").exists()


async def test_a_place_keeps_its_ports_through_restarts_of_the_replica_and_the_agent(rig):
    alice = await rig.site()
    work = work_of(Party("alice", program=sh("exit 1", ports=(Port("a"), Port("b")))))
    alice.send(Prepare(work))
    ports = (await alice.hears(Prepared, work)).places[0].ports
    alice.send(launch_of(work))
    await alice.hears(Exited, work)
    await alice.end()
    await alice.start()
    alice.send(Launch(work, (Start(1, 0, 0),)))
    assert (await alice.hears(Started, work, serial=1)).ports == ports
    assert len(set(ports.values())) == 2


async def test_an_index_that_has_succeeded_keeps_its_port_if_its_role_can_restart(rig):
    alice = await rig.site()
    work = alice.launch(sh("true", ports=(Port("a"),)), rules=(Rule(Trigger.FAILED, Action.RESTART_ROLE),))
    await alice.hears(Exited, work)
    assert not rig.ports.hold((await alice.hears(Started, work)).ports["a"], "another")


async def test_the_hub_cannot_give_a_replica_the_port_of_another_program(rig):
    alice = await rig.site()
    taken = rig.ports.reserve("test")
    work = work_of(Party("alice", program=sh("true", ports=(Port("a"), Port("b")))))
    with socket.create_server(("127.0.0.1", taken)):
        rig.ports.free(taken, "test")
        alice.send(Prepare(replace(work, places=(replace(work.places[0], ports={"a": taken, "b": 22}),))))
        given = (await alice.hears(Prepared, work)).places[0].ports
    assert given["a"] != taken
    assert given["b"] != 22


async def test_an_exit_while_the_agent_is_dead_keeps_its_true_time_and_cause(rig):
    alice = await rig.site(apart=True)
    work = alice.launch(sh(f"{AWAIT_GO}; echo 'ValueError: no rows' >&2; exit 3"))
    started = await alice.hears(Started, work)
    await alice.end()
    before = time.time()
    (alice.shared(work) / "go").touch()
    await until(lambda: not running_replicas(alice.folders.root))
    after = time.time()
    await until(lambda: keeper_pid(alice.folders.root) is None)
    await alice.start()
    exited = await alice.hears(Exited, work)
    assert (exited.status, exited.started_at, exited.reason.message) == (3, started.at, "ValueError: no rows")
    assert before < exited.at < after
    await alice.hears(Holding, attempts=(work.attempt,))
    await alice.hears(Holding, job_ids=(work.job_id,))


async def test_a_replica_that_restarts_for_ever_leaves_only_its_last_starts(rig, monkeypatch):
    monkeypatch.setattr(limits, "STARTS_KEPT", 2)
    alice, work = await rig.site(), work_of(Party("alice", program=sh('touch own; basename "$PWD"')))
    for serial in range(6):
        alice.send(Launch(work, (Start(serial, 0, 0),)))
        await alice.hears(Exited, work, serial=serial)
    job = alice.shared(work).parent
    await until(lambda: {path.suffix for path in job.iterdir() if path.is_dir()} == {"", ".4", ".5"})
    await until(lambda: f"{work.attempt}.2" not in alice.output(work))
    assert alice.output(work).endswith(f"{work.attempt}.4\n{work.attempt}.5\n")
    await alice.end()
    await alice.start()
    alice.send(Launch(work, (Start(0, 0, 0), Start(6, 0, 0))))  # the first is forgotten, but must not run again
    await alice.hears(Exited, work, serial=6)
    assert len(alice.all(Started, work, serial=0)) == 1


async def test_a_task_that_is_retried_for_ever_leaves_only_its_last_attempts(rig, monkeypatch):
    monkeypatch.setattr(limits, "STARTS_KEPT", 2)
    alice, first = await rig.site(), work_of(Party("alice", program=sh("echo $HANSE_ATTEMPT")))
    for number in range(1, 6):
        work = replace(first, attempt=f"{first.job_id}-0-{number}")
        alice.send(Prepare(work), launch_of(work))
        await alice.hears(Exited, work)
        alice.send(Release(work.attempt))
    await until(lambda: not list(alice.shared(work).parent.glob("*-0-[12].*")))
    assert alice.output(work).endswith(f"{first.job_id}-0-4\n{first.job_id}-0-5\n")


async def test_every_job_runs_exactly_once_when_the_agent_is_killed_at_random(rig, tmp_path):
    alice, chance, works = await rig.site(apart=True), random.Random(3), []
    for _ in range(3):
        for number in range(len(works), len(works) + 40):
            works.append(work_of(Party("alice", program=sh(f"echo {number} >> {tmp_path}/runs; exit {number % 2}"))))
        alice.send(*map(launch_of, works))
        await alice.hears(Started, works[-chance.randrange(20, 41)])
        await alice.end()
        await alice.start(apart=True)
    alice.send(*map(launch_of, works))
    for number, work in enumerate(works):
        await alice.hears(Exited, work)
        assert {(e.status, e.at) for e in alice.all(Exited, work)} == {(number % 2, alice.all(Exited, work)[0].at)}
    assert sorted(map(int, (tmp_path / "runs").read_text().split())) == list(range(len(works)))


async def test_when_the_keeper_dies_its_replicas_are_ended_and_lost_and_work_goes_on(rig):
    alice = await rig.site()
    work = alice.launch(sh("echo $$; exec sleep 600"))
    pid = int(await until(lambda: alice.output(work)))
    os.kill(keeper_pid(alice.folders.root), signal.SIGKILL)
    exited = await alice.hears(Exited, work)
    assert (exited.reason.code, exited.status) == (Code.REPLICA_LOST, None)
    assert not is_alive(pid)
    assert (await alice.run(sh("echo again")))[1] == "again\n"


async def test_last_words_before_the_stop_make_the_exit_its_own(rig):
    alice = await rig.site()
    words = json.dumps({"message": "bob hung up", "next": "ask bob", "follows": True})
    early = alice.launch(sh(f"echo '{words}' > $HANSE_TERMINATION_LOG; echo up; sleep 600"))
    late = alice.launch(sh("trap 'echo bye > $HANSE_TERMINATION_LOG; exit 1' TERM; echo up; sleep 600 & wait"))
    await until(lambda: alice.output(early) and alice.output(late))
    before = time.time()
    alice.send(Stop(early.attempt, (0,), 60), Stop(late.attempt, (0,), 60))
    exited = await alice.hears(Exited, early)
    assert (exited.stopped, exited.follows, exited.reason.message) == (False, True, "bob hung up")
    assert exited.started_at <= exited.failed_at < before
    exited = await alice.hears(Exited, late)
    assert (exited.stopped, exited.reason, exited.status) == (True, None, 1)


async def test_each_way_to_end_has_its_cause(rig, tmp_path):
    alice = await rig.site()
    (tmp_path / "plain").write_text("echo")
    (tmp_path / "script").write_text("#!/no/such/python\n")
    (tmp_path / "script").chmod(0o755)
    cases = [
        (sh("echo 'ERROR x'; echo no rows > $HANSE_TERMINATION_LOG; exit 1"), Code.APP_ERROR, "no rows"),
        (sh("echo 12 rows > $HANSE_TERMINATION_LOG"), Code.NOTE, "12 rows"),
        (python("import atexit; atexit.register(print, 'bye\\n' * 9999); {}['id']"), Code.APP_ERROR, "KeyError: 'id'"),
        (sh("exit 3"), Code.EXIT_STATUS, "exited with status 3"),
        (sh("echo 0 errors; exit 3"), Code.EXIT_STATUS, "exited with status 3; its last output was: 0 errors"),
        (sh("mkfifo $HANSE_TERMINATION_LOG; exit 137"), Code.EXIT_STATUS, "exited with status 137"),
        (sh("kill -9 $$"), Code.SIGNAL, "was killed by SIGKILL (status 137)"),
        (sh("echo ERROR slow disk; kill -9 $$"), Code.SIGNAL, "(status 137); its last error was: ERROR slow disk"),
        (sh("no-such-tool"), Code.PROGRAM_MISSING, "not found"),
        (Program((f"{tmp_path}/plain",)), Code.START_FAILED, "it is not an executable file"),
        (Program((f"{tmp_path}/script",)), Code.PROGRAM_MISSING, "names in its first line was not found"),
        (Program(("true", "x" * 3_000_000)), Code.START_FAILED, "its arguments and variables are too long"),
    ]
    for program, code, ending in cases:
        reason = (await alice.run(program))[0].reason
        assert (reason.code, reason.message[-len(ending) :], reason.party) == (code, ending, "alice")


async def test_one_of_several_replicas_is_named(rig):
    alice = await rig.site()
    work = work_of(Party("alice", "worker", program=sh("exit $HANSE_REPLICA"), replicas=2))
    alice.send(launch_of(work))
    assert (await alice.hears(Exited, work, serial=1)).reason.message == "worker 1: exited with status 1"


async def test_an_apps_words_stay_at_a_site_that_does_not_share_them(rig):
    alice = await rig.site()
    alice.policy.shares_app_text = False
    scripts = ("echo KeyError: Ada; exit 4", "echo Ada; exit 4", "echo Ada > $HANSE_TERMINATION_LOG")
    reasons = [(await alice.run(sh(script)))[0].reason for script in scripts]
    reasons.append((await alice.hears(Refused, alice.launch(sh("true"), inputs=(Input("t", ("alice",)),)))).reason)
    assert [reason.code for reason in reasons] == [Code.APP_ERROR, Code.EXIT_STATUS, Code.NOTE, Code.TABLE]
    assert "status 4" in reasons[0].message
    assert "Ada" not in repr(alice.heard)
    assert all("Ada" in alice.policy.withheld[reason.withheld].message for reason in reasons)


WRITE_OUTPUT = """
import json, os
tables = json.load(open(os.environ["HANSE_TABLES"]))
mine, theirs = tables["inputs"]
assert theirs["path"] is None and [o["name"] for o in tables["outputs"]] == ["out", "report"]
open(tables["outputs"][0]["path"], "w").write(open(mine["path"]).read().upper())
"""
TABLES = {
    "inputs": (Input("mine", ("alice",)), Input("theirs", ("bob",))),
    "outputs": (
        Output("alice", "out", "o.csv"),
        Output("bob", "b", "o.csv"),
        Output("alice", "report", "r", required=False),
    ),
}


async def test_tables_are_staged_published_once_and_dropped(rig, tmp_path):
    alice = await rig.site()
    alice.policy.tables["mine"] = tmp_path / "mine.csv"
    alice.policy.tables["mine"].write_text("id\n")
    work = alice.launch(python(WRITE_OUTPUT), **TABLES)
    assert (await alice.hears(Exited, work)).reason is None
    await alice.end()
    await alice.start()
    alice.send(Publish(work.attempt), Publish(work.attempt))
    await alice.hears(Published, work)
    assert alice.policy.published == [("out", "ID\n")]
    alice.send(Release(work.attempt))
    await until(lambda: not alice.folders.tables(work.attempt).exists())
    assert alice.policy.tables["mine"].exists()

    idle = alice.launch(sh("true"), **TABLES)
    await alice.hears(Exited, idle)
    alice.send(Publish(idle.attempt))
    reason = (await alice.hears(Refused, idle)).reason
    assert (reason.code, reason.message) == (Code.OUTPUT, 'the app succeeded but did not write its output "out"')


async def test_a_stop_does_not_wait_for_slow_staging(rig, tmp_path):
    alice = await rig.site()
    alice.policy.tables["mine"] = tmp_path
    alice.policy.may_stage.clear()
    work = alice.launch(sh("echo ran"), **TABLES)
    alice.send(Stop(work.attempt, (0,), 1))
    assert (await alice.hears(Exited, work)).stopped
    alice.policy.may_stage.set()
    await alice.run(sh("true"))
    assert not alice.all(Started, work)


async def test_forgetting_a_running_job_ends_it_and_removes_only_its_own_files(rig, tmp_path):
    alice = await rig.site()
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/keep").touch()
    work = alice.launch(sh(f"ln -s {tmp_path}/outside link; mkdir -p a/b; chmod 0 a/b a; echo $$; exec sleep 600"))
    pid = int(await until(lambda: alice.output(work)))
    alice.send(Forget((work.job_id, "..", "")))
    await until(lambda: not alice.folders.job_ids() and not list(alice.folders.ledgers.iterdir()))
    assert not is_alive(pid)
    assert (tmp_path / "outside/keep").exists()


SERVE = """
import os, socket, time
while not os.path.exists(os.environ["HANSE_JOB_DIR"] + "/go"): time.sleep(0.02)
listener = socket.create_server(("127.0.0.1", int(os.environ["HANSE_PORT_WEB"])))
while True:
    with listener.accept()[0] as client:
        client.send(b"HTTP/1.1 200 OK\\r\\n\\r\\n" if b" /up " in client.recv(999) else b"HTTP/1.1 404 No\\r\\n\\r\\n")
"""


async def test_probes_hold_back_readiness_also_across_a_restart(rig):
    alice = await rig.site()
    probes = [
        Probe(port="web", period=0.05),
        Probe(port="web", http_path="/up", period=0.05),
        Probe(command=("test", "-e", "$(HANSE_JOB_DIR)/go"), period=0.05),
        Probe(port="web", http_path="/down", period=0.05),
    ]
    works = [alice.launch(python(SERVE, ports=(Port("web"),), readiness=probe, expands=True)) for probe in probes]
    for work in works:
        await alice.hears(Started, work, ready=False)
    await alice.end()
    await alice.start()
    assert not alice.all(Started, ready=True)
    for work in reversed(works):
        (alice.shared(work) / "go").touch()
    for work in works[:3]:
        await alice.hears(Started, work, ready=True)
    assert not alice.all(Started, works[3], ready=True)


async def test_progress_is_throttled_checked_and_survives_a_restart(rig):
    alice = await rig.site()
    work = alice.launch(sh("echo $HANSE_PROGRESS_URL; exec sleep 600"))
    address, path = (await until(lambda: alice.output(work))).strip().removeprefix("http://").split("/", 1)

    async def post(body: str, path: str = path) -> int:
        reader, writer = await asyncio.open_connection(*address.split(":"))
        writer.write(f"POST /{path} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        answer = await reader.readline()
        writer.close()
        return int(answer.split()[1])

    await alice.end()
    await alice.start()
    assert [await post(f'{{"progress": {n / 100}}}') for n in range(101)] == [200] * 101
    await alice.hears(Progressed, work, fraction=1)
    assert len(alice.all(Progressed)) < 50
    assert [await post(body) for body in ('{"progress": 2}', '{"progress": "x"}', "", "x" * 20_000)] == [400] * 3 + [
        413
    ]
    assert await post('{"progress": 0}', path.replace(".0/", ".1/")) == 404


async def test_a_nearly_full_disk_refuses_new_work_but_not_the_running(rig, monkeypatch):
    alice = await rig.site()
    running = alice.launch(sh(AWAIT_GO))
    await alice.hears(Started, running)
    real = os.statvfs(rig.base)
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result((*real[:4], 1, *real[5:])))
    reason = (await alice.hears(Refused, alice.launch(sh("true")))).reason
    assert reason.code is Code.DISK_FULL
    assert "is nearly full" in reason.message
    (alice.shared(running) / "go").touch()
    assert (await alice.hears(Exited, running)).status == 0


async def test_an_attempt_cannot_name_a_folder_outside(rig):
    alice = await rig.site()
    work = replace(work_of(Party("alice", program=sh("true"))), attempt="../../evil-0-1")
    alice.send(launch_of(work))
    await alice.run(sh("true"))
    assert not list(rig.base.glob("evil*"))
    assert not alice.all(Started, work)


async def released(site, work):
    await site.hears(Exited, work)
    site.send(Release(work.attempt))
    await until(lambda: not Path(site.folders.ledger(work.attempt)).exists())


async def test_a_job_that_wrote_nothing_leaves_only_a_mark_which_stops_it_from_running_again(rig):
    alice = await rig.site()
    works = []
    for _ in range(3):
        works.append(alice.launch(sh("true")))
        await released(alice, works[-1])
    await until(lambda: not list(alice.folders.jobs.iterdir()))
    assert sorted(alice.folders.job_ids()) == sorted(work.job_id for work in works)
    assert len({Path(alice.folders.released(work.attempt)).stat().st_ino for work in works}) == 1
    alice.send(launch_of(works[0]))
    await alice.run(sh("true"))
    assert len(alice.all(Started, works[0])) == 1
    alice.send(Forget(tuple(work.job_id for work in works)))
    await until(lambda: len(alice.folders.job_ids()) == 1)


async def test_a_folder_that_a_job_wrote_to_or_changed_never_becomes_another_jobs(rig):
    alice = await rig.site()
    writer = alice.launch(sh('touch own "$HANSE_JOB_DIR/shared" "$TMPDIR/scratch"'))
    await released(alice, writer)
    await released(alice, alice.launch(sh('chmod 777 . "$HANSE_JOB_DIR" "$HANSE_JOB_DIR/.." "$TMPDIR"')))
    look = 'find . "$HANSE_JOB_DIR" "$TMPDIR/" -mindepth 1; ls -ld . .. "$HANSE_JOB_DIR" | cut -c-10'
    _, seen = await alice.run(sh(look))
    assert seen.split() == ["drwx------"] * 3
    assert (alice.shared(writer) / "shared").exists()
    assert Path(alice.folders.replica(f"{writer.attempt}.0"), "own").exists()


async def test_the_shared_folder_stays_while_another_task_of_the_job_runs(rig):
    alice = await rig.site()
    staying = alice.launch(sh(AWAIT_GO))
    await alice.hears(Started, staying)
    brief = replace(work_of(Party("alice", program=sh("true"))), job_id=staying.job_id, attempt=f"{staying.job_id}-1-1")
    alice.send(launch_of(brief))
    await released(alice, brief)
    (alice.shared(staying) / "go").touch()
    assert (await alice.hears(Exited, staying)).status == 0
