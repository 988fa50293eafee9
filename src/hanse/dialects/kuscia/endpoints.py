"""The names that Kuscia gives to the ports of a task's replicas, and to their callers."""

import hashlib

from hanse.model.apps import Port, Scope
from hanse.model.jobs import Party

SOURCE_HEADER = b"kuscia-source"  # tells an app which domain calls it

_LONGEST_LABEL = 63


def served_ports(party: Party) -> list[Port]:
    """Those that another replica can reach."""
    return [port for port in party.program.ports if port.scope is not Scope.LOCAL]


def endpoint_name(task_id: str, party: Party, index: int, port: Port, number: int) -> str:
    """`<task>-<role>-<index>-<port>.<domain>.svc`, and the port's number if its scope is the domain."""
    replica = "-".join(filter(None, (task_id, party.role, str(index))))
    label = f"{replica}-{port.name}"
    if label[0].isdigit():
        label = f"svc-{label}"
    if len(label) > _LONGEST_LABEL:
        ending = f"-{hashlib.sha256(replica.encode()).hexdigest()[:16]}-{port.name}"
        label = f"svc-{replica}"[: max(_LONGEST_LABEL - len(ending), 4)] + ending
    host = f"{label}.{party.domain}.svc"
    return f"{host}:{number}" if port.scope is Scope.DOMAIN else host
