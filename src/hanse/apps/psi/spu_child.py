"""One party's spu. A script for the engine's own interpreter: Python 3.10, and nothing of hanse.

With RANK and both ADDRESSES, it does an intersection for each line `PROTOCOL INPUT OUTPUT` that it reads.
With no argument it intersects two small sets in memory, to show that spu works on this machine.
"""

import importlib.util
import os
import queue
import signal
import sys
import threading
import types
from typing import Any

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


def load() -> tuple[Any, Any]:
    """The two native modules alone. The package's __init__ imports jax, which PSI does not use."""
    found = importlib.util.find_spec("spu")
    if found is None or not found.submodule_search_locations:
        sys.exit("spu is missing from its environment")
    sys.modules["spu"] = package = types.ModuleType("spu")
    package.__path__ = list(found.submodule_search_locations)
    return importlib.import_module("spu.libspu").link, importlib.import_module("spu.libpsi")


def intersect(psi: Any, context: Any, protocol: str, source: str, target: str, receiver: int = 0) -> None:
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


def connect(link: Any, rank: int, addresses: list[str]) -> Any:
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


def _serve(rank: int, addresses: list[str]) -> None:
    orders: queue.Queue[str] = queue.Queue()

    def listen() -> None:
        for line in sys.stdin:
            orders.put(line)
        os.kill(os.getpid(), signal.SIGKILL)  # its parent has gone

    threading.Thread(target=listen, daemon=True).start()
    link, psi = load()
    context = connect(link, rank, addresses)
    while True:
        protocol, source, target = orders.get().split()
        intersect(psi, context, protocol, source, target)
        print(FINISHED, flush=True)


def _try_out() -> None:
    link, psi = load()
    description = link.Desc()
    threads = []
    for rank, ids in enumerate(("a\nb", "b\nc")):
        description.add_party(str(rank), str(rank))
        with open(f"{rank}.csv", "w") as file:  # noqa: PTH123
            file.write(f"id\n{ids}\n")
    for rank in range(2):
        paths = (f"{os.getcwd()}/{rank}{suffix}" for suffix in (".csv", ".out"))  # noqa: PTH109
        arguments = (psi, link.create_mem(description, rank), "rr22", *paths)
        threads.append(threading.Thread(target=intersect, args=arguments))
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
        _serve(int(sys.argv[1]), sys.argv[2:])
