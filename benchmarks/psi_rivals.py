"""Bare spu and openmined-psi, as their own users call them. psi.py runs this in their environments.

Each prints a line of JSON with its seconds, which leave out starting, importing and connecting, and its matches.
"""

import importlib
import importlib.util
import json
import sys
import time
import types
from pathlib import Path


def bare_spu(rank, source, target, *addresses):
    """RR22 with spu's defaults, from a CSV file to a sorted CSV file at both parties."""
    package = types.ModuleType("spu")  # in place of the real __init__, which needs jax
    package.__path__ = list(importlib.util.find_spec("spu").submodule_search_locations)
    sys.modules["spu"] = package
    link, psi = importlib.import_module("spu.libspu").link, importlib.import_module("spu.libpsi")
    description = link.Desc()
    description.recv_timeout_ms = 600_000
    for number, address in enumerate(addresses):
        description.add_party(str(number), address)
    context = link.create_brpc(description, int(rank))
    context.barrier()
    start = time.perf_counter()
    config = psi.PsiExecuteConfig(
        psi.PsiProtocolConfig(psi.PsiProtocol.PROTOCOL_RR22, broadcast_result=True),
        psi.InputParams(path=source, selected_keys=["id"]),
        psi.OutputParams(path=target),
    )
    matches = psi.psi_execute(config, context).intersection_count
    seconds = time.perf_counter() - start
    context.stop_link()
    return {"seconds": seconds, "matches": matches}


def openmined(left, right):
    """Its four steps in turn, with no false positives. Only the client learns the result."""
    import private_set_intersection.python as psi

    ours, theirs = (Path(path).read_text().split()[1:] for path in (left, right))
    client, server = psi.client.CreateWithNewKey(True), psi.server.CreateWithNewKey(True)
    start = time.perf_counter()
    setup = server.CreateSetupMessage(0.0, len(ours), theirs, psi.DataStructure.RAW)
    set_up = time.perf_counter()
    request = client.CreateRequest(ours)
    requested = time.perf_counter()
    matches = len(client.GetIntersection(setup, server.ProcessRequest(request)))
    seconds = time.perf_counter() - start
    # The first two steps are the only ones that the parties could take at once.
    return {"seconds": seconds, "matches": matches, "overlapped": seconds - min(set_up - start, requested - set_up)}


if __name__ == "__main__":
    result = {"spu": bare_spu, "openmined": openmined}[sys.argv[1]](*sys.argv[2:])
    print("\nRESULT", json.dumps(result), flush=True)
