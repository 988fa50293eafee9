"""One party's spu, for SQL. A script for the engine's own interpreter: Python 3.10, and nothing of hanse.

It computes on additive shares with CHEETAH, which needs no dealer, and also runs RR22. It is given
PSI_SCRIPT RELEASE RANK ADDRESS ADDRESS REQUESTS ANSWERS, the last two being file descriptors.
"""

import os
import runpy
import signal
import struct
import sys
import threading
from typing import Any

HEAD = struct.Struct("!BBI")  # the operation, the bytes in a share, and the number of shares or of bytes
SELECT, MULTIPLY, NEGATIVE, ZERO, INTERSECT = range(5)

_BIT, _INTEGER = 1, 8  # spu's data types. An integer is as wide as the ring


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


class _Ring:
    """Shares go in as spu's own messages, and programs in its own dialect, so neither numpy nor jax is needed."""

    def __init__(self, spu: Any, context: Any, width: int, release: str) -> None:
        self._spu, self._width, self._field, self._release = spu, width, f"FM{8 * width}", release
        config = spu.RuntimeConfig()
        # SoftSpoken sends more than Ferret, but starts in milliseconds where that takes seconds.
        settings = '{"protocol": "CHEETAH", "field": "%s", "cheetah_2pc_config": {"ot_kind": "YACL_Softspoken"}}'
        if not config.ParseFromJsonString(settings % self._field):
            sys.exit("spu refused its configuration")
        self._runtime = spu.RuntimeWrapper(context, config)

    def run(self, operation: int, count: int, operands: list[bytes]) -> bytes:
        numbers, bits = (f"tensor<{count}x!pphlo.secret<{kind}>>" for kind in ("i64", "i1"))
        types = [bits if operation == SELECT and not place else numbers for place in range(len(operands))]
        if operation == SELECT:
            body = f"%r = pphlo.multiply %a0, %a1 : ({bits}, {numbers}) -> {numbers}"
        elif operation == MULTIPLY:
            body = f"%r = pphlo.multiply %a0, %a1 : {numbers}"
        else:
            public = f"tensor<{count}xi64>"
            body = (
                f"%z = pphlo.constant dense<0> : {public}\n"
                f"%b = pphlo.{'less' if operation == NEGATIVE else 'equal'} %a0, %z : ({numbers}, {public}) -> {bits}\n"
                f"%c = pphlo.convert %b : ({bits}) -> {numbers}\n"
                f"%r = pphlo.add %c, %z : ({numbers}, {public}) -> {numbers}"
            )
        names = [f"a{place}" for place in range(len(operands))]
        for name, kind, data in zip(names, types, operands, strict=True):
            self._runtime.SetVar(name, self._share(count, kind == bits, data))
        listed = ", ".join(f"%{name}: {kind}" for name, kind in zip(names, types, strict=True))
        code = (
            f'module attributes {{pphlo.version = "{self._release}"}} {{\n'
            f"func.func @main({listed}) -> {numbers} {{\n{body}\nreturn %r : {numbers}\n}}\n}}"
        )
        self._runtime.Run(self._spu.Executable("step", names, ["r"], code))
        result = self._runtime.GetVar("r")
        if not result.meta.endswith(f"cheetah.AShr<{self._field}>".encode()) or len(result.share_chunks) != 1:
            sys.exit("spu gave something other than additive shares")
        return bytes(result.share_chunks[0][-count * self._width :])

    def _share(self, count: int, bit: bool, data: bytes) -> Any:
        storage = f"cheetah.BShr<{self._field},1>" if bit else f"cheetah.AShr<{self._field}>"
        share = self._spu.Share()
        secret = bytes([1 << 3, _BIT if bit else _INTEGER, 3 << 3, 1])
        share.meta = secret + _field(4, _field(1, _varint(count))) + _field(5, storage.encode())
        share.share_chunks = [bytes([1 << 3]) + _varint(len(data)) + _field(3, data)]
        return share


def _serve(psi_script: str, release: str, rank: str, first: str, second: str, requests: str, answers: str) -> None:
    def watch() -> None:
        sys.stdin.read()
        os.kill(os.getpid(), signal.SIGKILL)  # its parent has gone

    threading.Thread(target=watch, daemon=True).start()
    shared = runpy.run_path(psi_script)
    link, psi = shared["load"]()
    context = shared["connect"](link, int(rank), [first, second])
    rings: dict[int, _Ring] = {}
    with os.fdopen(int(requests), "rb") as source, os.fdopen(int(answers), "wb") as sink:
        while head := source.read(HEAD.size):
            operation, width, count = HEAD.unpack(head)
            if operation == INTERSECT:
                receiver, own, found = source.read(count).decode().split()
                own_context = context.spawn()
                shared["intersect"](psi, own_context, "rr22", own, found, int(receiver))
                sink.write(b"\0")
            else:
                operands = [source.read(count * width) for _ in range(2 if operation in (SELECT, MULTIPLY) else 1)]
                if width not in rings:
                    rings[width] = _Ring(sys.modules["spu.libspu"], context.spawn(), width, release)
                sink.write(rings[width].run(operation, count, operands))
            sink.flush()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
