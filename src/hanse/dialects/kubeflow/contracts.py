"""The variables by which the replicas of each Kubeflow kind find each other."""

import json

from hanse.dialects.kubernetes.contracts import address_of, endpoint, endpoints_of, own_role, size_of
from hanse.model.wiring import Setup, Wiring

MASTER, WORKER = "master", "worker"


def pytorch(wiring: Wiring, options: dict[str, str]) -> Setup:
    """`options` holds the PET_ variables that the manifest alone determines."""
    nodes = size_of(wiring, MASTER, WORKER)
    variables = {"PYTHONUNBUFFERED": "1", "PET_NNODES": str(nodes)}
    if "PET_RDZV_BACKEND" in options and "PET_RDZV_ENDPOINT" not in options:
        variables["PET_RDZV_ENDPOINT"] = endpoint(*address_of(wiring, WORKER))
    if size_of(wiring, MASTER):
        host, port = address_of(wiring, MASTER)
        per_node = options.get("PET_NPROC_PER_NODE", "")
        rank = str(_rank(wiring))
        variables |= {"MASTER_ADDR": host, "MASTER_PORT": port, "PET_MASTER_ADDR": host, "PET_MASTER_PORT": port}
        variables |= {"RANK": rank, "PET_NODE_RANK": rank}
        variables["WORLD_SIZE"] = str(nodes * (int(per_node) if per_node.isdecimal() else 1))
    return Setup(variables | options)


def tensorflow(wiring: Wiring, options: dict[str, str]) -> Setup:
    if sum(party.replicas for party in wiring.task.parties) == 1:
        return Setup()
    role = own_role(wiring)
    config: dict[str, object] = {"task": {"type": role, "index": wiring.index}}
    if options.get("dynamic"):
        # A sparse cluster: a worker knows itself and the parameter servers, which know only themselves.
        own = endpoint(*address_of(wiring, role, wiring.index))
        servers = endpoints_of(wiring, "ps") if role == WORKER else [own] if role == "ps" else []
        config["cluster"] = {"worker": {str(wiring.index): own} if role == WORKER else {}, "ps": servers}
    else:
        config["cluster"] = {party.role: endpoints_of(wiring, party.role) for party in wiring.task.parties}
        config["environment"] = "cloud"
    return Setup({"TF_CONFIG": json.dumps(config, separators=(",", ":"), sort_keys=True)})


def xgboost(wiring: Wiring, options: dict[str, str]) -> Setup:
    host, port = address_of(wiring, MASTER)
    variables = {"PYTHONUNBUFFERED": "1", "MASTER_ADDR": host, "MASTER_PORT": port, "RANK": str(_rank(wiring))}
    variables["WORLD_SIZE"] = str(size_of(wiring, MASTER, WORKER))
    if workers := [address_of(wiring, WORKER, index) for index in range(size_of(wiring, WORKER))]:
        # Upstream's workers all have one port number. Here each has its own, since they may share a host.
        variables["WORKER_PORT"] = workers[wiring.index if own_role(wiring) == WORKER else 0][1]
        variables["WORKER_ADDRS"] = ",".join(host for host, _ in workers)
    return Setup(variables)


def jax(wiring: Wiring, options: dict[str, str]) -> Setup:
    host, port = address_of(wiring, WORKER)
    return Setup(
        {
            "PYTHONUNBUFFERED": "1",
            "COORDINATOR_ADDRESS": host,
            "COORDINATOR_PORT": port,
            "NUM_PROCESSES": str(size_of(wiring, WORKER)),
            "PROCESS_ID": str(wiring.index),
        }
    )


def _rank(wiring: Wiring) -> int:
    return wiring.index + (size_of(wiring, MASTER) if own_role(wiring) == WORKER else 0)
