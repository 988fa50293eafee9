"""The variables and files of Volcano's plugins."""

import json

from hanse.dialects.kubernetes.contracts import address_of, endpoints_of, own_role, size_of
from hanse.model.wiring import Setup, Wiring


def env(wiring: Wiring, options: dict[str, str]) -> Setup:
    return Setup(dict.fromkeys(("VC_TASK_INDEX", "VK_TASK_INDEX"), str(wiring.index)))


def svc(wiring: Wiring, options: dict[str, str]) -> Setup:
    """Lists only the replicas that have a place: the others have no address yet."""
    variables: dict[str, str] = {}
    files: dict[str, str] = {}
    for party, placed in zip(wiring.task.parties, wiring.addresses, strict=True):
        hosts = [placed[index].host for index in sorted(placed)]
        key = party.role.replace("-", "_")
        files[f"/etc/volcano/{key}.host"] = "\n".join(hosts)
        variables |= {f"VC_{key.upper()}_HOSTS": ",".join(hosts), f"VC_{key.upper()}_NUM": str(party.replicas)}
    files |= {f"/etc/volcano/{name}": value for name, value in variables.items()}
    return Setup(variables if options["variables"] == "true" else {}, files)


def pytorch(wiring: Wiring, options: dict[str, str]) -> Setup:
    master, worker = options["master"], options["worker"]
    host, port = address_of(wiring, master)
    variables = {"MASTER_ADDR": host, "MASTER_PORT": port, "WORLD_SIZE": str(size_of(wiring, master, worker))}
    ranks = {master: 0, worker: wiring.index + 1}
    if own_role(wiring) in ranks:
        variables["RANK"] = str(ranks[own_role(wiring)])
    return Setup(variables)


def tensorflow(wiring: Wiring, options: dict[str, str]) -> Setup:
    """`options` maps each of TensorFlow's task types to the role that plays it."""
    if sum(party.replicas for party in wiring.task.parties) == 1:
        return Setup()
    cluster = {kind: endpoints_of(wiring, role) for kind, role in options.items() if size_of(wiring, role)}
    own = next((kind for kind, role in options.items() if role == own_role(wiring)), own_role(wiring))
    config = {"cluster": cluster, "task": {"type": own, "index": wiring.index}}
    return Setup({"TF_CONFIG": json.dumps(config, separators=(",", ":"))})
