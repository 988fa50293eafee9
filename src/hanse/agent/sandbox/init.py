"""Process 1 of a sandbox: starts the replica's program, and lends the agent sockets of the sandbox's network.

It runs as a script, with the standard library alone. A socket belongs to the network in which it was made, whoever
holds it, so no byte is copied here. Each message on the control socket is one packet; its first byte is its kind.
"""

import ctypes
import errno
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

VERSION = 1
PLAN = "plan.json"
CONTROL = "agent"
LISTENER = b"l"  # to the agent, with a descriptor: once for each exit of the plan, in order
WELCOME = b"w"  # the agent has them all
SOCKET = b"s"  # asks for a socket; answers with one
PROBE = b"p"  # with a number and a command; answers with that number and whether it succeeded
GIVE_UP = b"g"  # with the number of a probe
PACKET = 2**17

_PR_SET_DUMPABLE = 4
_CAPABILITY_VERSION_3 = 0x20080522
_WELCOME_WITHIN = 30
_RECONNECT_EVERY = 0.1  # while the agent restarts


class Init:
    def __init__(self, folder: str) -> None:
        with open(f"{folder}/{PLAN}", "rb") as file:  # noqa: PTH123
            self._plan: dict[str, Any] = json.load(file)
        self._path = f"{folder}/{CONTROL}"
        self._plan["env"]["HANSE_TREE"] = os.environ.get("HANSE_TREE", "")
        self._listeners = [socket.create_server((e["address"], e["port"]), backlog=1024) for e in self._plan["exits"]]
        self._selector = selectors.DefaultSelector()
        self._control: socket.socket | None = None
        self._probes: dict[int, subprocess.Popen[bytes]] = {}
        self._stopping = False

    def run(self) -> dict[str, int]:
        """Returns how the program ended. When this process exits, the kernel kills all that is left."""
        _give_up_privileges()
        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which process 1 ignores
        signal.signal(signal.SIGTERM, self._stop)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self._connect()
        self._selector.select(_WELCOME_WITHIN if self._control else 0)  # or a quick program's connections would be lost
        if self._stopping:
            return {"code": -signal.SIGTERM}
        self._selector.register(woken, selectors.EVENT_READ, lambda: os.read(woken, 4096))
        try:
            program = self._spawn(self._plan["argv"], None)
        except OSError as error:
            return {"errno": errno.ENOTDIR if error.filename == self._plan["folder"] else error.errno or errno.EIO}
        except ValueError:
            return {"errno": errno.EINVAL}
        while True:
            others = self._reap(program)
            # After a stop the others keep their grace: a shell dies at once, while its child writes a checkpoint.
            if program.returncode is not None and not (self._stopping and others):
                return {"code": program.returncode}
            if self._control is None:
                self._connect()
            for key, _ in self._selector.select(None if self._control else _RECONNECT_EVERY):
                key.data()

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _spawn(self, argv: list[str], output: int | None) -> "subprocess.Popen[bytes]":
        env, folder = self._plan["env"], self._plan["folder"]
        return subprocess.Popen(argv, env=env, cwd=folder, stdout=output, stderr=output, start_new_session=True)

    def _reap(self, program: "subprocess.Popen[bytes]") -> bool:
        """Returns whether any process is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid == program.pid and program.returncode is None:
                program.returncode = os.waitstatus_to_exitcode(status)
            for number in [number for number, probe in self._probes.items() if probe.pid == pid]:
                self._end_probe(number, status == 0)

    def _connect(self) -> None:
        control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        try:
            control.connect(self._path)
            for listener in self._listeners:
                socket.send_fds(control, [LISTENER], [listener.fileno()])
        except OSError:
            control.close()
        else:
            self._control = control
            self._selector.register(control, selectors.EVENT_READ, self._obey)

    def _obey(self) -> None:
        assert self._control
        with suppress(OSError):
            if request := self._control.recv(PACKET):
                if request == SOCKET:
                    with socket.socket() as lent:
                        socket.send_fds(self._control, [SOCKET], [lent.fileno()])
                elif request.startswith(PROBE):
                    self._start_probe(*json.loads(request[1:]))
                elif request.startswith(GIVE_UP):
                    self._end_probe(int(request[1:]), False)
                return
        self._selector.unregister(self._control)
        self._control.close()
        self._control = None
        for number in list(self._probes):  # the next agent counts from the start
            self._end_probe(number, False)

    def _start_probe(self, number: int, argv: list[str]) -> None:
        try:
            self._probes[number] = self._spawn(argv, subprocess.DEVNULL)
        except (OSError, ValueError):
            self._answer(number, False)

    def _end_probe(self, number: int, passed: bool) -> None:
        if process := self._probes.pop(number, None):
            process.returncode = 0  # `_reap` alone waits
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            self._answer(number, passed)

    def _answer(self, number: int, passed: bool) -> None:
        if self._control:
            with suppress(OSError):
                self._control.send(PROBE + json.dumps([number, passed]).encode())


def _give_up_privileges() -> None:
    """The right to listen on port 80 goes, and the program can neither trace this process nor take its descriptors."""
    libc = ctypes.CDLL(None, use_errno=True)
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if libc.capset(header, nothing) or libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "the sandbox cannot give up its privileges")


def main(folder: str) -> None:
    ending = Init(folder).run()
    if pipe := os.environ.get("HANSE_ENDING"):  # bubblewrap's own status cannot tell a signal from an exit
        os.write(int(pipe), json.dumps(ending).encode())
    code = ending.get("code", 127)
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main(sys.argv[1])
