"""The spu engine, in a child process and an environment of its own."""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import BinaryIO

from hanse.apps.psi.engines import SPU_CHILD, SPU_RELEASE, child_environment, find_spu, follow_log, spu_python
from hanse.apps.psi.failures import Failure
from hanse.apps.psi.seat import Ports
from hanse.apps.psi.workspace import DIGEST, Records, Workspace
from hanse.apps.sql.engine import cheetah_child as child
from hanse.apps.sql.engine.link import Link
from hanse.apps.sql.engine.ring import Shares, pack, unpack

_BATCH = 2**15  # shares. A comparison takes some kilobytes of memory for each
_BIT = (bytes(16), b"\1" + bytes(15))


class Cheetah:
    """It is killed once both parties are done, since spu's own farewell can hang behind a tunnel."""

    def __init__(self, link: Link, ports: Ports, engines: Path, work: Workspace) -> None:
        self._link, self._ports, self._engines, self._work = link, ports, engines, work
        self._child: subprocess.Popen[str] | None = None
        self._last_lines: Future[list[str]] = Future()
        self._pipes: list[BinaryIO] = []
        self._stopped = False

    def start(self) -> None:
        if self._child:
            return
        installed, folder = find_spu(self._engines), self._work.new_path()
        if installed is None:
            raise Failure("the spu engine was removed while the query ran", "run `hanse engine install spu`")
        host, port = self._ports.others[self._link.other]
        own, other = f"127.0.0.1:{self._ports.own}", f"{host}:{port}"
        place = ("0", own, other) if self._link.first else ("1", other, own)
        folder.mkdir()
        (its_requests, requests), (answers, its_answers) = os.pipe(), os.pipe()
        self._pipes = [os.fdopen(requests, "wb"), os.fdopen(answers, "rb")]
        ends = (its_requests, its_answers)
        try:
            process = self._child = subprocess.Popen(
                [
                    spu_python(self._engines, installed),
                    "-I",
                    child.__file__,
                    SPU_CHILD,
                    SPU_RELEASE,
                    *place,
                    *map(str, ends),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                cwd=folder,
                env=child_environment(),
                pass_fds=ends,
            )
        finally:
            for end in ends:
                os.close(end)
        Thread(target=lambda: self._last_lines.set_result(follow_log(process.stdout or ())), daemon=True).start()
        if self._stopped:
            self.stop()

    def stop(self) -> None:
        self._stopped = True
        if process := self._child:
            process.kill()
            process.wait()
            self._last_lines.result()
            for pipe in (process.stdin, process.stdout, *self._pipes):
                if pipe:
                    with suppress(OSError):
                        pipe.close()

    def select(self, bits: Shares, values: Shares) -> Shares:
        return self._run(child.SELECT, 16, [bits, values])

    def multiply(self, left: Shares, right: Shares) -> Shares:
        return self._run(child.MULTIPLY, 16, [left, right])

    def negative(self, values: Shares, width: int) -> Shares:
        return self._run(child.NEGATIVE, width, [values])

    def zero(self, values: Shares, width: int) -> Shares:
        return self._run(child.ZERO, width, [values])

    def intersect(self, own: Records, receiving: bool) -> Records | None:
        self.start()
        found = self._work.new_path(".csv")
        order = f"{int(receiving != self._link.first)} ../{own.path.name} ../{found.name}".encode()
        self._ask(child.HEAD.pack(child.INTERSECT, 0, len(order)) + order, 1)
        if not receiving:
            return None
        with found.open("rb") as file:
            return Records(found, DIGEST, (found.stat().st_size - len(file.readline())) // (2 * DIGEST + 1))

    def _run(self, operation: int, width: int, operands: Sequence[Shares]) -> Shares:
        result: Shares = []
        for at in range(0, len(operands[0]), _BATCH):
            parts = [operand[at : at + _BATCH] for operand in operands]
            # The lowest bits of two additive shares of a bit are XOR shares of it.
            first = (
                b"".join([_BIT[bit & 1] for bit in parts[0]]) if operation == child.SELECT else pack(parts[0], width)
            )
            request = b"".join([child.HEAD.pack(operation, width, len(parts[0])), first, *map(pack, parts[1:])])
            result += unpack(self._ask(request, len(first)), width)
        return result

    def _ask(self, request: bytes, length: int) -> bytes:
        assert self._child
        requests, answers = self._pipes
        with self._link.mesh.waiting(), suppress(BrokenPipeError, ValueError):  # ValueError: closed by `stop`
            requests.write(request)
            requests.flush()
            if len(answer := answers.read(length)) == length:
                return answer
        status, lines = self._child.wait(), self._last_lines.result()
        if not self._stopped:
            print("The end of spu's own log:", *lines, sep="\n  ", flush=True)
        how = f"signal {-status}" if status < 0 else f"status {status}"
        raise Failure(f"the spu engine ended with {how}", "see the job's log")
