"""One party's spu. A script for the engine's own interpreter: Python 3.10, and nothing of hanse.

It is given RELEASE RANK ADDRESS ADDRESS REQUESTS ANSWERS, the last two being file descriptors. Each request is an
intersection, or an operation on additive shares with CHEETAH, which needs no dealer.
With no argument it intersects two small sets in memory, to show that spu works on this machine.
"""

import importlib.util
import os
import signal
import struct
import sys
import threading
import types
from typing import Any

HEAD = struct.Struct("!BBI")  # of a request: the operation, the bytes in a share, and the number of shares or of bytes
SELECT, MULTIPLY, NEGATIVE, ZERO, INTERSECT = range(5)

_BIT, _INTEGER = 1, 8  # spu's data types. An integer is as wide as the ring
_PROTOCOLS = {
    "rr22": ("PROTOCOL_RR22", "CURVE_INVALID_TYPE"),
    "kkrt": ("PROTOCOL_KKRT", "CURVE_INVALID_TYPE"),
    "ecdh-fourq": ("PROTOCOL_ECDH", "CURVE_FOURQ"),
    "ecdh-sm2": ("PROTOCOL_ECDH", "CURVE_SM2"),
    # Plain CURVE_25519 takes a digest for a point, which shows the other party one bit of it.
    "ecdh-25519": ("PROTOCOL_ECDH", "CURVE_25519_ELLIGATOR2"),
    "ecdh-secp256k1": ("PROTOCOL_ECDH", "CURVE_SECP256K1"),
}
BUCKET = 2**18  # keys in memory at once
FINISHED = "hanse: the intersection is finished"
PATIENCE = 600  # seconds. On a slow curve, one batch of the other party's takes minutes


def _load() -> tuple[Any, Any]:
    """The two native modules alone. The package's __init__ imports jax, which is not used here."""
    found = importlib.util.find_spec("spu")
    if found is None or not found.submodule_search_locations:
        sys.exit("spu is missing from its environment")
    sys.modules["spu"] = package = types.ModuleType("spu")
    package.__path__ = list(found.submodule_search_locations)
    return importlib.import_module("spu.libspu").link, importlib.import_module("spu.libpsi")


def _intersect(psi: Any, context: Any, protocol: str, source: str, target: str, receiver: int = 0) -> None:
    name, curve = _PROTOCOLS[protocol]
    config = psi.PsiExecuteConfig(
        psi.PsiProtocolConfig(
            protocol=getattr(psi.PsiProtocol, name),
            receiver_rank=receiver,
            bucket_size=BUCKET,
            broadcast_result=False,
            ecdh_params=psi.EcdhParams(getattr(psi.EllipticCurveType, curve)),
            # In this release, the mode that saves traffic loses up to 31 matches a bucket, and reports success.
            rr22_params=psi.Rr22Rarams(low_comm_mode=False),
        ),
        psi.InputParams(path=source, selected_keys=["id"], keys_unique=True),
        psi.OutputParams(path=target, disable_alignment=True),
    )
    psi.psi_execute(config, context)


def _connect(link: Any, rank: int, addresses: list[str]) -> Any:
    description = link.Desc()
    for number, address in enumerate(addresses):
        description.add_party(str(number), address)
    description.connect_retry_interval_ms = 20
    description.connect_retry_times = 3000
    description.recv_timeout_ms = description.http_timeout_ms = PATIENCE * 1000
    context = link.create_brpc(description, rank)
    # Connecting and intersecting open with the same message. Without this, an early second one is lost, and both hang.
    context.barrier()
    return context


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


def _serve(release: str, rank: str, first: str, second: str, requests: str, answers: str) -> None:
    def watch() -> None:
        sys.stdin.read()
        os.kill(os.getpid(), signal.SIGKILL)  # its parent has gone

    threading.Thread(target=watch, daemon=True).start()
    link, psi = _load()
    context = _connect(link, int(rank), [first, second])
    rings: dict[int, _Ring] = {}
    with os.fdopen(int(requests), "rb") as source, os.fdopen(int(answers), "wb") as sink:
        while head := source.read(HEAD.size):
            operation, width, count = HEAD.unpack(head)
            if operation == INTERSECT:
                protocol, receiver, own, found = source.read(count).decode().split()
                _intersect(psi, context.spawn(), protocol, own, found, int(receiver))
                print(FINISHED, flush=True)  # in the log, so that it comes after the lines that show progress
                continue
            operands = [source.read(count * width) for _ in range(2 if operation in (SELECT, MULTIPLY) else 1)]
            if width not in rings:
                rings[width] = _Ring(sys.modules["spu.libspu"], context.spawn(), width, release)
            sink.write(rings[width].run(operation, count, operands))
            sink.flush()


def _try_out() -> None:
    link, psi = _load()
    description = link.Desc()
    threads = []
    for rank, ids in enumerate(("a\nb", "b\nc")):
        description.add_party(str(rank), str(rank))
        with open(f"{rank}.csv", "w") as file:  # noqa: PTH123
            file.write(f"id\n{ids}\n")
    for rank in range(2):
        paths = (f"{os.getcwd()}/{rank}{suffix}" for suffix in (".csv", ".out"))  # noqa: PTH109
        arguments = (psi, link.create_mem(description, rank), "rr22", *paths)
        threads.append(threading.Thread(target=_intersect, args=arguments))
        threads[-1].start()
    for thread in threads:
        thread.join()
    with open("0.out") as file:  # noqa: PTH123
        if file.read().replace('"', "").split() != ["id", "b"]:
            sys.exit("spu gave a wrong intersection")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        _try_out()
    else:
        _serve(*sys.argv[1:])
