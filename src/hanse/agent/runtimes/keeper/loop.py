"""The keeper's event loop: requests in, processes spawned, stopped and reaped, states out."""

import errno
import json
import math
import os
import selectors
import signal
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hanse.agent.runtimes.keeper import VERSION, groups
from hanse.agent.runtimes.keeper.journal import Entry, Journal, line
from hanse.agent.runtimes.keeper.oom import SAMPLE_EVERY, OomKills
from hanse.agent.runtimes.keeper.output import Output
from hanse.agent.runtimes.keeper.trees import MARK_VARIABLE, PosixTrees, end_survivors, new_mark, send

_FIRST_AGENT_WITHIN = 10
_UNKILLABLE_AFTER = 30  # a process stuck in the kernel must not hold its job for ever
_PIPE_BYTES = 2**20  # the most that a pipe holds


class Child:
    """A replica from its spawning until its last process is gone."""

    def __init__(
        self, entry: Entry, process: "subprocess.Popen[bytes]", pipe: int, output: Output, last_words: str
    ) -> None:
        self.entry = entry
        self.process = process
        self.pipe: int | None = pipe
        self.output = output
        self.last_words = last_words
        self.ending: int | None = None  # the pipe on which a wrapper says how its program ended
        self.began = time.monotonic()
        self.exited_at: float | None = None
        self.owed_sigterm = False
        self.kill_at = math.inf
        self.killed = False
        self.look_at = math.inf  # when its tree must next be looked at
        self.pause = 0.002


class Keeper:
    def __init__(
        self, listener: socket.socket, journal: Journal, trees: PosixTrees, kills: OomKills, log_bytes: int
    ) -> None:
        self._listener = listener
        self._journal = journal
        self._trees = trees
        self._kills = kills
        self._log_bytes = log_bytes
        self._selector = selectors.DefaultSelector()
        self._agent: socket.socket | None = None
        self._inbox = b""
        self._outbox = bytearray()
        self._blocked = False
        self._children: dict[str, Child] = {}
        self._unreaped: dict[int, Child] = {}
        self._ending: set[Child] = set()
        self._null = os.open(os.devnull, os.O_RDONLY)
        self._stay_until = time.monotonic() + _FIRST_AGENT_WITHIN
        self._sample_at = 0.0

    def run(self) -> None:
        self._mourn()
        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(woken, selectors.EVENT_READ, partial(os.read, woken, 4096))
        self._selector.register(self._listener, selectors.EVENT_READ, self._greet)
        while self._agent or self._children or self._journal.behind or time.monotonic() < self._stay_until:
            for key, _ in self._selector.select(self._timeout()):
                key.data()
            self._reap()
            self._advance_endings()
            if self._children and time.monotonic() >= self._sample_at:
                self._sample()
            self._journal.flush()
            self._flush()

    def _mourn(self) -> None:
        """Replicas that an earlier keeper left unfinished have nobody to see their end."""
        orphans = [entry for entry in self._journal.entries.values() if "ended_at" not in entry]
        boot = _boot()
        rebooted = self._journal.facts.get("boot", boot) != boot
        if not rebooted:
            end_survivors(self._trees, orphans)
        for entry in orphans:
            groups.remove(entry.pop("cgroups", ()))
            entry["ended_at"] = time.time()
            entry["lost"] = "its machine restarted" if rebooted else "the keeper process that watched it died"
            self._journal.put(entry)
        self._journal.note(boot=boot)
        self._journal.flush()

    def _timeout(self) -> float | None:
        if not self._children:
            return None if self._agent and not self._journal.behind else 1
        soonest = min((child.look_at for child in self._ending), default=math.inf)
        return max(0, min(soonest, self._sample_at) - time.monotonic())

    def _sample(self) -> None:
        self._kills.sample()
        self._sample_at = time.monotonic() + SAMPLE_EVERY

    # The agent

    def _greet(self) -> None:
        """The next agent is not accepted until all that this one asked for has been read."""
        self._agent, _ = self._listener.accept()
        self._agent.setblocking(False)
        self._selector.unregister(self._listener)
        self._selector.register(self._agent, selectors.EVENT_READ, self._listen)
        self._stay_until = 0
        states = list(self._journal.entries.values())
        self._outbox += line({"version": VERSION, "states": states, "abandoned_at": self._journal.facts.get("left")})
        self._journal.note(left=None)

    def _listen(self) -> None:
        assert self._agent
        try:
            data = self._agent.recv(2**18)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._selector.unregister(self._agent)
            self._agent.close()
            self._agent, self._inbox, self._outbox, self._blocked = None, b"", bytearray(), False
            self._selector.register(self._listener, selectors.EVENT_READ, self._greet)
            self._journal.note(left=time.time())
            return
        *requests, self._inbox = (self._inbox + data).split(b"\n")
        starts: dict[str, dict[str, Any]] = {}
        for request in requests:
            match json.loads(request):
                case ["start", command]:
                    if known := self._journal.entries.get(command["key"]):
                        self._outbox += line(known)
                    else:
                        starts[command["key"]] = command
                case ["stop", key, grace]:
                    starts.pop(key, None)
                    self._stop(key, grace)
                case ["drop", keys]:
                    self._journal.drop([key for key in keys if "ended_at" in self._journal.entries.get(key, ())])
                case _:
                    pass
        if starts:
            self._start(list(starts.values()))

    def _tell(self, entry: Entry) -> None:
        text = self._journal.put(entry)
        if self._agent:
            self._outbox += text

    def _flush(self) -> None:
        if not self._agent or not self._outbox:
            return
        try:
            del self._outbox[: self._agent.send(self._outbox)]
        except BlockingIOError:
            pass
        except OSError:
            self._outbox.clear()
        if self._blocked != bool(self._outbox):
            self._blocked = not self._blocked
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._blocked else 0)
            self._selector.modify(self._agent, events, self._listen)

    # Starting

    def _start(self, commands: list[dict[str, Any]]) -> None:
        entries = [Entry(key=command["key"], mark=new_mark()) for command in commands]
        for entry, command in zip(entries, commands, strict=True):
            if parents := command.get("cgroups"):
                entry["cgroups"] = [groups.name(parent, entry["mark"]) for parent in parents]
        try:
            self._journal.claim(entries, len(self._children))
        except OSError as error:
            for entry in entries:
                self._fail(entry, error.errno)
            return
        self._sample()
        for entry, command in zip(entries, commands, strict=True):
            try:
                self._spawn(entry, command)
            except OSError as error:
                self._fail(entry, errno.ENOTDIR if error.filename == command["folder"] else error.errno)
            except ValueError:  # a NUL in an argument, or `=` in a variable's name
                self._fail(entry, errno.EINVAL)
            except subprocess.SubprocessError:  # it could not join its cgroups
                self._fail(entry, errno.EPERM)
            self._reap()  # so that a long batch does not delay the exit times of its first members

    def _fail(self, entry: Entry, number: int | None) -> None:
        groups.remove(entry.pop("cgroups", ()))
        entry["ended_at"], entry["errno"] = time.time(), number or errno.EIO
        self._tell(entry)

    def _spawn(self, entry: Entry, command: dict[str, Any]) -> None:
        command["env"][MARK_VARIABLE] = str(entry["mark"])
        self._trees.mark_next_child(entry["mark"])
        own, is_wrapper = entry.get("cgroups", []), command.get("is_wrapper", False)
        for group, settings in zip(own, command.get("cgroups", {}).values(), strict=True):
            groups.make(group, settings)
        pipe, inlet = os.pipe()
        ending = os.pipe() if is_wrapper else ()
        if ending:
            command["env"]["HANSE_ENDING"] = str(ending[1])
        now = time.time()
        try:
            process = subprocess.Popen(
                command["argv"],
                env=command["env"],
                cwd=command["folder"],
                stdin=self._null,
                stdout=inlet,
                stderr=inlet,
                start_new_session=True,
                pass_fds=ending[1:],
                preexec_fn=partial(_confine, own, is_wrapper) if own or is_wrapper else None,
            )
        except BaseException:
            for reader in (pipe, *ending[:1]):
                os.close(reader)
            raise
        finally:
            for writer in (inlet, *ending[1:]):
                os.close(writer)
        os.set_blocking(pipe, False)
        entry["pid"], entry["started_at"] = process.pid, now
        child = Child(entry, process, pipe, Output(command["log"], self._log_bytes), command["last_words"])
        child.ending = ending[0] if ending else None
        self._children[entry["key"]] = self._unreaped[process.pid] = child
        self._selector.register(pipe, selectors.EVENT_READ, partial(self._copy, child))
        self._tell(entry)

    def _copy(self, child: Child) -> int:
        if child.pipe is None:
            return 0
        try:
            data = os.read(child.pipe, 2**16)
        except BlockingIOError:
            return 0
        if data:
            child.output.write(data)
        else:
            self._close_pipe(child)
        return len(data)

    def _close_pipe(self, child: Child) -> None:
        if child.pipe is not None:
            self._selector.unregister(child.pipe)
            os.close(child.pipe)
            child.pipe = None

    # Ending

    def _stop(self, key: str, grace: float) -> None:
        self._reap()  # one that has just exited did so by itself
        if child := self._children.get(key):
            if child.exited_at is None and "stopped_at" not in child.entry:
                child.entry["stopped_at"] = time.time()
                child.owed_sigterm = grace > 0
                with suppress(OSError):  # file times are too coarse to tell this afterwards
                    child.entry["spoke_first"] = os.lstat(child.last_words).st_size > 0
                self._journal.put(child.entry)
            child.kill_at = min(child.kill_at, time.monotonic() + grace)
            child.look_at = 0
            self._ending.add(child)
        else:
            now = time.time()
            self._tell(self._journal.entries.get(key) or Entry(key=key, stopped_at=now, ended_at=now))

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if child := self._unreaped.pop(pid, None):
                self._exited(child, os.waitstatus_to_exitcode(status))
            else:  # an orphan, perhaps the last of a tree that is being waited for
                for waiting in self._ending:
                    if waiting.exited_at is not None:
                        waiting.look_at = 0

    def _exited(self, child: Child, code: int) -> None:
        entry = child.entry
        child.process.returncode = code
        child.exited_at = time.time()
        if child.ending is not None:
            said = _read_ending(child.ending)
            code = said.get("code", code)
            if "errno" in said:
                entry["errno"] = said["errno"]
        if code and groups.was_short_of_memory(entry.get("cgroups", ())):
            entry["over_limit"] = True
        entry["status"] = code if code >= 0 else 128 - code
        if code < 0:
            entry["signal"] = -code
        was_killed = entry["status"] == 128 + signal.SIGKILL and not child.killed
        if was_killed and (self._kills.take(child.began) or "over_limit" in entry):
            entry["out_of_memory"] = True
        elif code > 0 and ("over_limit" in entry or self._kills.any(child.began)):
            entry["near_out_of_memory"] = True
        # After a stop the others keep their grace: a shell dies at once, while its child writes a checkpoint.
        if "stopped_at" not in entry:
            child.kill_at = time.monotonic()
        child.look_at = 0
        self._ending.add(child)

    def _advance_endings(self) -> None:
        now = time.monotonic()
        due = [child for child in self._ending if child.look_at <= now]
        if not due:
            return
        strays = self._trees.may_have_strays(self._unreaped)
        searched = [child.entry for child in due if strays or child.exited_at is None]
        members = self._trees.members(searched, ours=True) if searched else {}
        for child in due:
            pids = members.get(child.entry["key"], [])
            if child.exited_at is None and child.process.pid not in pids:
                pids.append(child.process.pid)
            if now >= child.kill_at:
                child.killed = True
                living = send(pids, signal.SIGKILL)
            elif child.owed_sigterm:
                child.owed_sigterm = False
                living = send(pids, signal.SIGTERM)
                send(pids, signal.SIGCONT)
            else:
                living = len(pids)
            if (child.exited_at is not None and not living) or now > child.kill_at + _UNKILLABLE_AFTER:
                self._finish(child)
            elif child.exited_at is None and not child.killed:
                child.look_at = child.kill_at
            else:
                child.pause = min(child.pause * 2, 0.25)
                child.look_at = now + child.pause if child.killed else min(now + child.pause, child.kill_at)

    def _finish(self, child: Child) -> None:
        entry = child.entry
        left = _PIPE_BYTES
        while left > 0 and (copied := self._copy(child)):
            left -= copied
        self._close_pipe(child)
        child.output.close()
        groups.remove(entry.pop("cgroups", ()))
        if child.output.unlogged:
            entry["unlogged"] = child.output.unlogged.decode(errors="replace")
        entry["ended_at"] = time.time() if "stopped_at" in entry or child.exited_at is None else child.exited_at
        if child.exited_at is None:
            del self._unreaped[child.process.pid]
        self._ending.discard(child)
        del self._children[entry["key"]]
        self._tell(entry)


def _confine(own: list[str], is_wrapper: bool) -> None:
    """Between fork and exec. A wrapper must outlive the SIGTERM that its whole tree gets."""
    groups.join(own)
    if is_wrapper:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _read_ending(pipe: int) -> dict[str, int]:
    """Empty if the wrapper died before its program did."""
    try:
        os.set_blocking(pipe, False)
        return {name: int(value) for name, value in json.loads(os.read(pipe, 256)).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
    finally:
        os.close(pipe)


def _boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""
