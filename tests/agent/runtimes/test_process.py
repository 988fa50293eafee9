"""The process runtime and its keeper, with what only Linux has and without."""

import asyncio
import contextlib
import errno
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hanse.agent.leftovers import end_all, keeper_pid, running_replicas
from hanse.agent.runtimes.keeper import journal
from hanse.agent.runtimes.process import KeeperOptions, ProcessRuntime
from hanse.agent.runtimes.runtime import Command, State
from hanse.model.errors import HanseError
from tests.agent.rig import is_alive, until

pytestmark = pytest.mark.anyio

LINUX = sys.platform == "linux"
either_way = pytest.mark.parametrize("linux", [True, False] if LINUX else [False], ids=lambda on: f"linux={on}")

# Leaves a child, a child in a new session, and an orphan in a new session; prints all four pids.
SCATTER = """
import os, signal, sys, time
def stay():
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)
if "deaf" in sys.argv: signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork(): stay()
if not os.fork(): os.setsid(); stay()
if not os.fork():
    os.setsid()
    if os.fork(): os._exit(0)
    if "bare" in sys.argv:
        os.write(1, b"%d\\n" % os.getpid()); os.closerange(0, 3); os.execve("/bin/sleep", ["sleep", "600"], {})
    stay()
os.write(1, b"%d\\n" % os.getpid())
while not os.path.exists("go"): time.sleep(0.02)
"""


class Driver:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.states: dict[str, State] = {}
        self._watching = None

    async def attach(self, **options):
        self.runtime = ProcessRuntime(self.folder / "keeper", KeeperOptions(**options))
        recovered = await self.runtime.recover(lambda state: self.states.update({state.key: state}))
        self.states = {state.key: state for state in recovered.states}
        self._watching = asyncio.create_task(self.runtime.watch())
        await asyncio.sleep(0)
        return recovered

    async def detach(self):
        if self._watching:
            self._watching.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._watching

    def start(self, key, *argv):
        log = self.folder / f"{key}.log"
        self.runtime.start([Command(key, argv, {"PATH": os.defpath}, str(self.folder), str(log), f"{log}.last")])

    def output(self, key) -> str:
        log = self.folder / f"{key}.log"
        return log.read_text() if log.exists() else ""

    async def scatter(self, key, *flags) -> list[int]:
        self.start(key, sys.executable, "-S", "-c", SCATTER, *flags)
        await until(lambda: self.output(key).count("\n") == 4)
        return list(map(int, self.output(key).split()))

    async def ended(self, key) -> State:
        await until(lambda: key in self.states and self.states[key].ended_at)
        return self.states[key]


@pytest.fixture
async def driver(tmp_path):
    driver = Driver(tmp_path)
    yield driver
    await driver.detach()
    end_all(tmp_path)


@either_way
async def test_stop_ends_the_whole_tree_and_no_other(driver, linux):
    await driver.attach(linux=linux)
    pids, others = await driver.scatter("a", *["bare"] * linux), await driver.scatter("b")
    driver.runtime.stop("a", 600)
    state = await driver.ended("a")
    assert (state.status, state.signal) == (143, signal.SIGTERM)
    assert state.stopped_at
    assert not any(map(is_alive, pids))
    assert all(map(is_alive, others))


@either_way
async def test_what_ignores_sigterm_is_killed_after_the_grace(driver, linux):
    await driver.attach(linux=linux)
    pids = await driver.scatter("a", "deaf")
    driver.runtime.stop("a", 0.2)
    state = await driver.ended("a")
    assert (state.signal, state.out_of_memory) == (signal.SIGKILL, False)
    assert state.ended_at - state.stopped_at >= 0.19
    assert not any(map(is_alive, pids))


@either_way
async def test_a_child_keeps_its_grace_when_its_shell_dies_at_once(driver, linux):
    await driver.attach(linux=linux)
    saving = "trap 'sleep 0.2; echo saved; exit' TERM; echo up; while :; do sleep 0.02; done 2>/dev/null"
    driver.start("a", "sh", "-c", 'sh -c "$0" & wait', saving)
    await until(lambda: driver.output("a"))
    driver.runtime.stop("a", 600)
    await driver.ended("a")
    assert driver.output("a") == "up\nsaved\n"


@either_way
async def test_leftovers_end_with_the_main_process(driver, linux):
    await driver.attach(linux=linux)
    pids = await driver.scatter("a", "deaf", *["bare"] * linux)
    (driver.folder / "go").touch()
    state = await driver.ended("a")
    assert (state.status, state.stopped_at) == (0, None)
    assert not any(map(is_alive, pids))


@either_way
async def test_a_dead_keepers_survivors_are_ended_by_the_next(driver, linux):
    await driver.attach(linux=linux)
    pids = await driver.scatter("a")
    await driver.detach()
    os.kill(keeper_pid(driver.folder), signal.SIGKILL)
    await driver.attach(linux=linux)
    assert "keeper" in driver.states["a"].lost
    assert not any(map(is_alive, pids))


@either_way
@pytest.mark.parametrize("boot", [None, "an earlier boot"])
async def test_a_stranger_that_got_the_pid_is_left_alone(driver, linux, boot):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            (driver.folder / "keeper").mkdir()
            lines = [{"version": 1} | ({"boot": boot} if boot else {})]
            lines.append({"key": "a", "mark": 7, "pid": stranger.pid, "started_at": time.time() - 3600})
            (driver.folder / "keeper/journal").write_bytes(b"".join(map(journal.line, lines)) + b'{"key":"torn')
            await driver.attach(linux=linux)
            assert list(driver.states) == ["a"]
            assert ("machine restarted" if boot else "keeper") in driver.states["a"].lost
            assert stranger.poll() is None
        finally:
            stranger.kill()


async def test_a_key_runs_once_even_across_keepers_until_it_is_dropped(driver):
    await driver.attach()
    driver.start("a", "echo", "ran")
    first = await driver.ended("a")
    left = time.time()
    await driver.detach()
    await until(lambda: keeper_pid(driver.folder) is None)
    assert (await driver.attach()).abandoned_at >= left
    driver.start("a", "echo", "ran")
    driver.start("b", "true")
    await driver.ended("b")
    assert (driver.states["a"], driver.output("a")) == (first, "ran\n")
    driver.runtime.drop(["a"])
    await driver.detach()
    await driver.attach()
    assert list(driver.states) == ["b"]


async def test_a_request_that_a_dying_keeper_never_read_goes_to_the_next(driver):
    await driver.attach()
    keeper = keeper_pid(driver.folder)
    os.kill(keeper, signal.SIGSTOP)
    driver.start("a", "echo", "ran")
    await asyncio.sleep(0)
    os.kill(keeper, signal.SIGKILL)
    assert (await driver.ended("a")).status == 0
    assert driver.output("a") == "ran\n"


async def test_a_log_keeps_its_end_within_the_bound(driver):
    await driver.attach(log_bytes=10_000)
    driver.start("a", "seq", "100000")
    await driver.ended("a")
    kept = (driver.folder / "a.log.1").read_text() + driver.output("a")
    assert 5000 <= len(kept) <= 10_000
    assert "".join(f"{n}\n" for n in range(1, 100_001)).endswith(kept)


async def test_out_of_memory_is_said_only_on_evidence(driver):
    counter = driver.folder / "events"
    counter.write_text("oom_kill_disable 0\noom_kill 5\n")
    await driver.attach(oom_counter=str(counter))
    scripts = {"before": "kill -9 $$", "counted": "echo oom_kill 6 > events; kill -9 $$", "after": "kill -9 $$"}
    scripts["bystander"] = "echo oom_kill 7 > events; exit 1"
    scripts["later"] = "kill -9 $$"
    for key, script in scripts.items():
        driver.start(key, "sh", "-c", script)
        state = await driver.ended(key)
        assert (state.out_of_memory, state.near_out_of_memory) == (key == "counted", key == "bystander")


@pytest.mark.skipif(not LINUX, reason="only Linux can limit another process's file size")
async def test_a_disk_that_takes_no_more_starts_nothing_and_loses_no_exit(driver):
    await driver.attach()
    driver.start("old", "sh", "-c", "until [ -e go ]; do sleep 0.02; done; echo last words; exit 3")
    await until(lambda: "old" in driver.states)
    keeper = keeper_pid(driver.folder)
    resource.prlimit(keeper, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    driver.start("new", "touch", "ran")
    assert (await driver.ended("new")).errno == errno.EFBIG
    await driver.detach()
    (driver.folder / "go").touch()
    await driver.attach()
    state = await driver.ended("old")
    assert (state.status, state.unlogged) == (3, "last words\n")
    await driver.detach()
    resource.prlimit(keeper, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await until(lambda: keeper_pid(driver.folder) is None)
    await driver.attach()
    assert driver.states["old"].status == 3
    assert not (driver.folder / "ran").exists()


async def test_the_journal_stays_small_and_keeps_what_is_live(driver):
    await driver.attach()
    driver.start("live", "sleep", "600")
    keys = [f"{n:0200}" for n in range(6000)]
    for at in range(0, len(keys), 500):
        for key in keys[at : at + 500]:
            driver.runtime.stop(key, 0)
        await driver.ended(keys[at + 499])
        driver.runtime.drop(keys[at : at + 500])
    assert (driver.folder / "keeper/journal").stat().st_size < 2 * 2**20
    assert running_replicas(driver.folder) == 1


async def test_a_journal_of_another_version_is_refused_by_name(driver):
    (driver.folder / "keeper").mkdir()
    (driver.folder / "keeper/journal").write_text(json.dumps({"version": 2}) + "\n")
    with pytest.raises(HanseError, match="has version 2; this hanse reads version 1"):
        await driver.attach()
    (driver.folder / "keeper/journal").unlink()


async def test_end_all_leaves_no_process(driver):
    await driver.attach()
    pids = [keeper_pid(driver.folder), *await driver.scatter("a", "deaf")]
    await driver.detach()
    assert running_replicas(driver.folder) == 1
    end_all(driver.folder)
    await until(lambda: not any(map(is_alive, pids)))
    assert running_replicas(driver.folder) == 0
