"""The fast engine: spu, in a child process and an environment of its own."""

import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from hanse.apps.psi.engines import SPU_CHILD, child_environment, find_spu, follow_log, spu_python
from hanse.apps.psi.failures import Failure
from hanse.apps.psi.plan import Protocol
from hanse.apps.psi.seat import Seat
from hanse.apps.psi.spu_child import BUCKET, FINISHED, PATIENCE
from hanse.apps.psi.workspace import DIGEST, Records, Workspace
from hanse.model.resources import describe_duration

# For these protocols spu never calls its progress hook, but its log shows how far it is.
_BUCKET_DONE = re.compile("get intersection end|run psi bucket_idx")
_BLINDED = re.compile(r"MaskPeer.*peer_item_count=(\d+)")


class Spu:
    """One child serves the whole job, and is killed once both parties are done.

    spu's own farewell can hang behind a tunnel, which accepts connections for a party that has already gone.
    """

    def __init__(self, seat: Seat, work: Workspace) -> None:
        self._seat, self._work = seat, work
        self._child: subprocess.Popen[str] | None = None
        self._stopped = False

    def start(self) -> None:
        """It loads and connects while the table is being read."""
        seat, folder = self._seat, self._work.new_path()
        installed = find_spu(seat.engines)
        if installed is None:
            raise Failure("the spu engine was removed while the job ran", "run `hanse engine install spu`")
        ((host, port),) = seat.spu.others.values()
        own, other = f"127.0.0.1:{seat.spu.own}", f"{host}:{port}"
        place = ("0", own, other) if seat.me == seat.leader else ("1", other, own)
        folder.mkdir()
        self._child = subprocess.Popen(
            [spu_python(seat.engines, installed), "-I", SPU_CHILD, *place],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            cwd=folder,
            env=child_environment(),
        )
        if self._stopped:
            self.stop()

    def intersect(
        self, protocol: Protocol, own: Records, most_keys: int, progress: Callable[[float], None]
    ) -> Records | None:
        """For the leader, the digests that both have. spu tells the other party nothing of them."""
        child, output = self._child, self._work.new_path(".csv")
        assert child and child.stdin and child.stdout  # noqa: PT018
        with suppress(BrokenPipeError):
            print(protocol, f"../{own.path.name}", f"../{output.name}", file=child.stdin, flush=True)
        last_lines = follow_log(_until_finished(child.stdout, most_keys, progress))
        if last_lines[-1:] != [FINISHED]:
            raise self._failure(child.wait(), last_lines)
        if self._seat.me != self._seat.leader:
            return None
        with output.open("rb") as file:
            return Records(output, DIGEST, (output.stat().st_size - len(file.readline())) // (2 * DIGEST + 1))

    def stop(self) -> None:
        self._stopped = True
        if child := self._child:
            child.kill()
            child.wait()

    def _failure(self, status: int, last_lines: list[str]) -> Failure:
        if not self._stopped:
            print("The end of spu's own log:", *last_lines, sep="\n  ", flush=True)
        if any("Get data timeout" in line for line in last_lines):
            (other,) = self._seat.spu.others
            return Failure(
                f"{other} has stalled: its spu engine sent nothing for {describe_duration(PATIENCE)}",
                f"check the machine of {other} and the route to it, then run the job again",
            )
        how = f"signal {-status}" if status < 0 else f"status {status}"
        return Failure(f"the spu engine ended with {how}", "see the job's log, or run it with --engine built-in")


def _until_finished(lines: Iterable[str], keys: int, progress: Callable[[float], None]) -> Iterator[str]:
    buckets = 0
    for line in lines:
        if _BUCKET_DONE.search(line):
            buckets += 1
            progress(min(buckets * BUCKET / keys, 1))
        elif blinded := _BLINDED.search(line):
            progress(int(blinded[1]) / keys)
        if line.rstrip().endswith(FINISHED):
            yield FINISHED
            return
        yield line
