"""What Kubernetes tells a pod about itself, and how every dialect's contracts find the other replicas."""

import uuid

from hanse.model.errors import invalid
from hanse.model.wiring import ReplicaAddress, Setup, Wiring

RENDEZVOUS_PORT = "peer"  # where a framework's replicas meet. Stored specs have this name


def pod(wiring: Wiring, options: dict[str, str]) -> Setup:
    """`options` maps "role/VARIABLE" to the fact that it stands for."""
    role = own_role(wiring)
    job = wiring.job.rpartition("/")[2]
    name = "-".join(filter(None, (job, role, str(wiring.index))))
    host = wiring.addresses[wiring.party][wiring.index].host
    facts = {
        "pod": name,
        "job": job,
        "role": role,
        "index": str(wiring.index),
        "host": host,
        "node": wiring.env.get("HANSE_NODE", host),
        "uid": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{wiring.env.get('HANSE_ATTEMPT')}/{name}")),
    }
    own = {key.partition("/")[2]: facts[fact] for key, fact in options.items() if key.partition("/")[0] == role}
    return Setup({"HOSTNAME": name} | own)


def indexed(wiring: Wiring, options: dict[str, str]) -> Setup:
    return Setup({"JOB_COMPLETION_INDEX": str(wiring.index)})


def own_role(wiring: Wiring) -> str:
    return wiring.task.parties[wiring.party].role


def size_of(wiring: Wiring, *roles: str) -> int:
    return sum(party.replicas for party in wiring.task.parties if party.role in roles)


def address_of(wiring: Wiring, role: str, index: int = 0) -> tuple[str, str]:
    """The host and port at which that replica is to listen."""
    for party, placed in zip(wiring.task.parties, wiring.addresses, strict=True):
        address: ReplicaAddress | None = placed.get(index)
        if party.role == role and address and RENDEZVOUS_PORT in address.ports:
            return address.host, str(address.ports[RENDEZVOUS_PORT])
    raise invalid(f"replica {index} of {role} has no place, so its address cannot be given to the others")


def endpoints_of(wiring: Wiring, role: str) -> list[str]:
    return [endpoint(*address_of(wiring, role, index)) for index in range(size_of(wiring, role))]


def endpoint(host: str, port: str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
