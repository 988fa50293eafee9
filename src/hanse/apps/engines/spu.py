"""The spu engine between two parties, in a child process and an environment of its own."""

import os
import queue
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import BinaryIO

from hanse.apps.engines.installation import SPU_CHILD, SPU_RELEASE, child_environment, find_spu, follow_log, spu_python
from hanse.apps.engines.spu_child import BUCKET, FINISHED, HEAD, INTERSECT, PATIENCE
from hanse.apps.failures import Failure, stalled
from hanse.apps.links.mesh import Mesh
from hanse.apps.start import Setup
from hanse.apps.workspace import DIGEST, Records, Workspace

# For these protocols spu never calls its progress hook, but its log shows how far it is.
_BUCKET_DONE = re.compile("get intersection end|run psi bucket_idx")
_BLINDED = re.compile(r"MaskPeer.*peer_item_count=(\d+)")


class Spu:
    """One child serves the whole job, and is killed once both parties are done.

    spu's own farewell can hang behind a tunnel, which accepts connections for a party that has already gone.
    """

    def __init__(self, setup: Setup, mesh: Mesh, work: Workspace) -> None:
        self._setup, self._mesh, self._work = setup, mesh, work
        self._rank = setup.parties.index(setup.me)
        self._child: subprocess.Popen[str] | None = None
        self._pipes: list[BinaryIO] = []  # for requests, and for answers
        self._news: queue.Queue[str | None] = queue.Queue()  # the log's lines about an intersection. None: its end
        self._last_lines: Future[list[str]] = Future()
        self._stopped = False

    def start(self) -> None:
        """Does nothing the second time, and does not wait for the child to connect."""
        if self._child:
            return
        setup, folder = self._setup, self._work.new_path()
        installed = find_spu(setup.engines)
        if installed is None:
            raise Failure("the spu engine was removed while the job ran", "run `hanse engine install spu`")
        ((host, port),) = setup.spu.others.values()
        addresses = [f"{host}:{port}"]
        addresses.insert(self._rank, f"127.0.0.1:{setup.spu.own}")
        folder.mkdir()
        (its_requests, requests), (answers, its_answers) = os.pipe(), os.pipe()
        self._pipes = [os.fdopen(requests, "wb"), os.fdopen(answers, "rb")]
        ends = (its_requests, its_answers)
        arguments = (SPU_RELEASE, self._rank, *addresses, *ends)
        try:
            self._child = subprocess.Popen(
                [spu_python(setup.engines, installed), "-I", SPU_CHILD, *map(str, arguments)],
                stdin=subprocess.PIPE,  # only so that it notices when this process has gone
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
        Thread(target=self._read_log, args=(self._child.stdout,), daemon=True).start()
        if self._stopped:
            self.stop()

    def stop(self) -> None:
        """From any thread."""
        self._stopped = True
        if child := self._child:
            child.kill()
            child.wait()
            self._last_lines.result()
            for pipe in filter(None, (child.stdin, child.stdout, *self._pipes)):
                with suppress(OSError):
                    pipe.close()

    def intersect(
        self, protocol: str, own: Records, receiving: bool, progress: Callable[[int], None] = lambda keys: None
    ) -> Records | None:
        """For the receiver, the digests that both have. spu tells the other party nothing of them."""
        found, buckets = self._work.new_path(".csv"), 0
        receiver = self._rank if receiving else 1 - self._rank
        order = f"{protocol} {receiver} ../{own.path.name} ../{found.name}".encode()
        self._ask(HEAD.pack(INTERSECT, 0, len(order)) + order, 0)
        with self._mesh.waiting():
            while (line := self._news.get()) != FINISHED:
                if line is None:
                    raise self._failure()
                if blinded := _BLINDED.search(line):
                    progress(int(blinded[1]))
                else:
                    progress((buckets := buckets + 1) * BUCKET)
        if not receiving:
            return None
        with found.open("rb") as file:
            return Records(found, DIGEST, (found.stat().st_size - len(file.readline())) // (2 * DIGEST + 1))

    def compute(self, operation: int, width: int, operands: Sequence[bytes]) -> bytes:
        """One of the child's operations, on shares of `width` bytes. The result is as long as each operand."""
        length = len(operands[0])
        return self._ask(b"".join([HEAD.pack(operation, width, length // width), *operands]), length)

    def _ask(self, request: bytes, length: int) -> bytes:
        self.start()
        requests, answers = self._pipes
        with self._mesh.waiting(), suppress(BrokenPipeError, ValueError):  # ValueError: closed by `stop`
            requests.write(request)
            requests.flush()
            if len(answer := answers.read(length)) == length:
                return answer
        raise self._failure()

    def _read_log(self, log: Iterable[str]) -> None:
        def passing_news_on() -> Iterator[str]:
            for line in log:
                if line.rstrip().endswith(FINISHED):
                    self._news.put(FINISHED)
                elif _BUCKET_DONE.search(line) or _BLINDED.search(line):
                    self._news.put(line)
                yield line

        last_lines = []
        try:
            last_lines = follow_log(passing_news_on())
        finally:
            self._last_lines.set_result(last_lines)
            self._news.put(None)

    def _failure(self) -> Failure:
        """Once the child has ended."""
        assert self._child
        status, last_lines = self._child.wait(), self._last_lines.result()
        if not self._stopped:
            print("The end of spu's own log:", *last_lines, sep="\n  ", flush=True)
        if any("Get data timeout" in line for line in last_lines):
            (other,) = self._setup.spu.others
            return stalled(other, "its spu engine sent nothing", PATIENCE)
        how = f"signal {-status}" if status < 0 else f"status {status}"
        return Failure(
            f"the spu engine ended with {how}", "see the job's log; a PSI can also run with --engine built-in"
        )
