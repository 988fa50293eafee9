"""Reads a Volcano job's plugins and their arguments."""

from collections.abc import Collection
from dataclasses import dataclass, field

from hanse.dialects.fields import Fields, suggestion
from hanse.dialects.kubernetes.pods import Framework
from hanse.model.jobs import Contract

_UNSUPPORTED = {
    "ssh": "replicas get no SSH keys, and cannot log in to each other",
    "mpi": "there is no SSH between replicas, so mpirun cannot reach the workers",
    "ray": "no Ray cluster is started",
    "hcclrank": "no ranks are given to HCCL",
}
_TF_TYPES = ("ps", "worker", "chief", "evaluator")


@dataclass
class Plugins:
    contracts: list[Contract] = field(default_factory=list)
    frameworks: dict[str, Framework] = field(default_factory=dict)  # by task: those that meet at a port
    waits: dict[str, str] = field(default_factory=dict)  # task -> the task that must be running first


def read_plugins(spec: Fields, tasks: Collection[str]) -> Plugins:
    section, plugins = spec.section("plugins"), Plugins()
    wanted = set(section.names())  # `env:` with no value counts too
    for name, why in _UNSUPPORTED.items():
        section.texts(name)
        if name in wanted:
            section.note(name, f"ignored: {why}")

    _flags(section, "env", {})
    if "env" in wanted:
        plugins.contracts.append(Contract("volcano-env"))

    svc = _flags(
        section,
        "svc",
        {"inject-hosts-env": "true", "publish-not-ready-addresses": "false", "disable-network-policy": "false"},
    )
    if wanted & {"svc", "pytorch", "tensorflow", "mpi", "ray"}:
        plugins.contracts.append(Contract("volcano-svc", {"variables": svc["inject-hosts-env"]}))
    if "svc" in wanted and svc["disable-network-policy"] == "false" and not spec.for_pods:
        section.note("svc", "there is no network policy: replicas share their node's network")

    torch = _flags(
        section,
        "pytorch",
        {"master": "master", "worker": "worker", "port": "23456", "wait-master-enabled": "false"}
        | {"wait-master-timeout": "", "wait-master-image": ""},
    )
    if "pytorch" in wanted:
        if torch["master"] not in tasks:
            raise section.error("pytorch", f'the job has no task "{torch["master"]}"; name it with --master=NAME')
        roles = {key: torch[key] for key in ("master", "worker")}
        plugins.contracts.append(Contract("volcano-pytorch", roles))
        plugins.frameworks |= dict.fromkeys(roles.values(), Framework(("pytorchjob-port", torch["port"])))
        if torch["wait-master-enabled"] == "true":
            plugins.waits[torch["worker"]] = torch["master"]
            section.note("pytorch", "workers wait until the master is running, with no time limit, not for its port")

    flow = _flags(section, "tensorflow", {kind: kind for kind in _TF_TYPES} | {"port": "2222"})
    if "tensorflow" in wanted:
        roles = {kind: flow[kind] for kind in _TF_TYPES}
        plugins.contracts.append(Contract("volcano-tensorflow", roles))
        plugins.frameworks |= dict.fromkeys(roles.values(), Framework(("tfjob-port", flow["port"])))
    return plugins


def _flags(section: Fields, plugin: str, defaults: dict[str, str]) -> dict[str, str]:
    """As Go reads them: one dash or two; `name=value`, or `name value` unless it is a switch."""
    values = dict(defaults)
    words = iter(enumerate(section.texts(plugin)))
    for n, word in words:
        name, equals, value = word.lstrip("-").partition("=")
        where = f"{plugin}[{n}]"
        if not word:
            continue
        if name not in defaults or not word.startswith("-"):
            raise section.error(where, f"unknown argument; {suggestion(f'--{name}', [f'--{key}' for key in defaults])}")
        if defaults[name] in ("true", "false"):
            if equals and value.lower() not in ("true", "t", "1", "false", "f", "0"):
                raise section.error(where, f"--{name} is true or false")
            value = "false" if value.lower() in ("false", "f", "0") else "true"
        elif not (value := value if equals else next(words, (n, ""))[1]):
            raise section.error(where, f"--{name} needs a value")
        values[name] = value
    return values
