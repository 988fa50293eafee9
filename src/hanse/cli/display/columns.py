"""The columns that `hanse get` shows for each kind, from the API's JSON."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from hanse.model.names import qualified
from hanse.model.resources import CPU, describe, describe_amount, describe_duration

Json = Mapping[str, Any]
Columns = Mapping[str, Callable[[Json], object]]

_REASON_CHARS = 80


def _name(view: Json) -> str:
    return qualified(view["namespace"], view["name"]) if "namespace" in view else str(view["name"])


def _age(moment: str | None) -> str:
    if moment is None:
        return ""
    seconds = (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    return describe_duration(max(seconds, 0) // 1)


def _units(resource: str, number: float) -> int:
    return round(number * 1000 if resource == CPU else number)


def _amounts(amounts: Mapping[str, float], *, zeros: bool = True) -> str:
    return ", ".join(describe(name, _units(name, number)) for name, number in amounts.items() if number or zeros)


def _share(node: Json, resource: str) -> str:
    used, capacity = (_units(resource, node[side].get(resource, 0)) for side in ("used", "capacity"))
    return f"{describe_amount(resource, used) if used else 0}/{describe_amount(resource, capacity)}"


def _other_shares(node: Json) -> str:
    return ", ".join(f"{_share(node, name)} {name}" for name in node["capacity"] if name not in ("cpu", "memory"))


def _labels(view: Json) -> str:
    return ",".join(f"{key}={value}" for key, value in view["labels"].items())


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"


def _reason(job: Json) -> str:
    message = str((job["stopping"] or job["reason"] or {"message": ""})["message"])
    return message if len(message) <= _REASON_CHARS else message[: _REASON_CHARS - 1] + "…"


COLUMNS: dict[str, Columns] = {
    "job": {
        "NAME": _name,
        "PHASE": lambda job: job["phase"],
        "DOMAINS": lambda job: ",".join(job["approvals"]),
        "QUEUE": lambda job: job["queue"],
        "AGE": lambda job: _age(job["created_at"]),
        "RAN": lambda job: describe_duration(job["running_seconds"]) if job["started_at"] else "",
        "REASON": _reason,
    },
    "service": {
        "NAME": _name,
        "STATE": lambda service: service["state"],
        "READY": lambda service: ",".join(f"{p['domain']}={p['ready']}/{p['replicas']}" for p in service["parties"]),
        "REVISION": lambda service: service["revision"],
        "AGE": lambda service: _age(service["created_at"]),
        "REASON": lambda service: service["reason"]["message"] if service["reason"] else "",
    },
    "queue": {
        "NAME": _name,
        "PARENT": lambda queue: queue["parent"],
        "STATE": lambda queue: queue["state"],
        "RUNNING": lambda queue: queue["running"],
        "WAITING": lambda queue: queue["waiting"],
        "USED": lambda queue: _amounts(queue["used"], zeros=False),
        "GUARANTEED": lambda queue: _amounts(queue["guaranteed"]),
        "BORROWED": lambda queue: _amounts(queue["borrowed"], zeros=False),
        "LIMIT": lambda queue: _amounts(queue["limit"]),
    },
    "queuealias": {
        "NAME": _name,
        "QUEUE": lambda alias: alias["queue"],
        "STATE": lambda alias: alias["state"],
        "AGE": lambda alias: _age(alias["created_at"]),
    },
    "node": {
        "NAME": _name,
        "STATE": lambda node: node["state"] + (",Drained" if node["drained"] else ""),
        "CPU": lambda node: _share(node, "cpu"),
        "MEMORY": lambda node: _share(node, "memory"),
        "OTHER": _other_shares,
        "TAINTS": lambda node: ",".join(node["taints"]),
        "LABELS": _labels,
    },
    "domain": {
        "NAME": _name,
        "CONNECTED": lambda domain: _yes(domain["connected"]),
        "STATE": lambda domain: domain["state"],
    },
    "table": {
        "NAME": _name,
        "SOURCE": lambda table: table["source"],
        "URI": lambda table: table["uri"],
        "WRITTEN BY": lambda table: table["written_by"] or "",
    },
    "app": {
        "NAME": _name,
        "OWNER": lambda app: app["owner"].removeprefix("@"),
        "ROLES": lambda app: ",".join(app["roles"]),
        "IMAGES": lambda app: ",".join(app["images"]),
    },
    "flavor": {"NAME": _name, "LABELS": _labels, "TAINTS": lambda flavor: ",".join(flavor["taints"])},
    "priorityclass": {
        "NAME": _name,
        "VALUE": lambda rank: rank["value"],
        "DEFAULT": lambda rank: _yes(rank["default"]),
        "PREEMPTS": lambda rank: _yes(rank["preempts"]),
    },
    "template": {"NAME": _name, "AGE": lambda template: _age(template["created_at"])},
    "schedule": {
        "NAME": _name,
        "CRON": lambda schedule: schedule["cron"],
        "TIME ZONE": lambda schedule: schedule["time_zone"],
        "SUSPENDED": lambda schedule: _yes(schedule["suspended"]),
        "ACTIVE": lambda schedule: len(schedule["active"]),
        "LAST RUN": lambda schedule: f"{_age(schedule['last_run_at'])} ago" if schedule["last_run_at"] else "",
        "PROBLEM": lambda schedule: schedule["problem"],
    },
}

# For a job that is asked for by name: a row for each party of each task.
PARTY_COLUMNS: Columns = {
    "TASK": lambda party: party["task"]["name"],
    "DOMAIN": lambda party: party["domain"],
    "ROLE": lambda party: party["role"],
    "PHASE": lambda party: party["phase"],
    "ACTIVE": lambda party: party["active"],
    "SUCCEEDED": lambda party: party["succeeded"],
    "FAILED": lambda party: party["failed"],
    "NODES": lambda party: ",".join(dict.fromkeys(replica["node"] for replica in party["replicas"])),
}
