"""The fast engine: spu, in a child process and an environment of its own."""

import json
import subprocess
from collections.abc import Callable

from hanse.apps.psi.engines import SPU_CHILD, child_environment, find_spu, follow_log, spu_python
from hanse.apps.psi.failures import Failure
from hanse.apps.psi.plan import Protocol
from hanse.apps.psi.seat import Seat
from hanse.apps.psi.workspace import DIGEST, Records, Workspace


class Spu:
    def __init__(self, seat: Seat, work: Workspace) -> None:
        self._seat, self._work = seat, work
        self._child: subprocess.Popen[str] | None = None
        self._stopped = False

    def intersect(self, protocol: Protocol, own: Records, progress: Callable[[float], None]) -> Records | None:
        """For the leader, the digests that both have. spu tells the other party nothing of them."""
        seat, output, folder = self._seat, self._work.new_path(".csv"), self._work.new_path()
        installed = find_spu(seat.engines)
        if installed is None:
            raise Failure("the spu engine was removed while the job ran", "run `hanse engine install spu`")
        ((host, port),) = seat.spu.peers.values()
        addresses = [f"127.0.0.1:{seat.spu.own}", f"{host}:{port}"]
        leads = seat.me == seat.leader
        order = {
            "rank": 0 if leads else 1,
            "addresses": addresses if leads else addresses[::-1],
            "protocol": protocol,
            "input": f"../{own.path.name}",
            "output": f"../{output.name}",
        }
        folder.mkdir()
        with subprocess.Popen(
            [spu_python(seat.engines, installed), "-I", SPU_CHILD, json.dumps(order)],
            stdin=subprocess.PIPE,  # never written: the child ends when it closes
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            cwd=folder,
            env=child_environment(),
        ) as self._child:
            if self._stopped:
                self._child.kill()
            assert self._child.stdout
            last_lines = follow_log(self._child.stdout)
            status = self._child.wait()
        if status and not self._stopped:
            print("The end of spu's own log:", *last_lines, sep="\n  ", flush=True)
        if status:
            how = f"signal {-status}" if status < 0 else f"status {status}"
            raise Failure(f"the spu engine ended with {how}", "see the job's log, or run it with --engine built-in")
        if not leads:
            return None
        with output.open("rb") as file:
            return Records(output, DIGEST, (output.stat().st_size - len(file.readline())) // (2 * DIGEST + 1))

    def stop(self) -> None:
        self._stopped = True
        if self._child:
            self._child.kill()
