"""The objects that stand for a replica: its pod and Secret, and its attempt's Service and NetworkPolicy."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from hanse.agent.contained import sidecar
from hanse.agent.contained.command import JOB, LAST_WORDS, RUN, WORK, ImageCommand, label, short_digest
from hanse.agent.runtimes.kubernetes.api import Json
from hanse.model.apps import Probe
from hanse.model.resources import CPU, MEMORY, parse_quantity

AGENT, ATTEMPT = "hanse/agent", "hanse/attempt"
PREPARE, SIDECAR = "hanse-prepare", "hanse-sidecar"

_SIDECAR_RIGHTS = {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}  # `reporter` has port 80
_PLAN = "/hanse/sidecar"
_WAIT_FOR_SIDECAR = (
    f"import os,time\nfor _ in range(6000): os.path.exists('{RUN}/ready') and os._exit(0); time.sleep(.01)"
)


@dataclass(frozen=True)
class PodDefaults:
    """What all pods of a node share."""

    agent: str  # marks them as this node's
    image: str  # hanse's own
    template: Json  # the node's, merged into each
    own_labels: Collection[str]  # of the hanse node, which the cluster's machines do not have


def pod_name(agent: str, command: ImageCommand) -> str:
    return f"{command.hostname[-50:].strip('-')}-{short_digest(agent, command.key)}"


def secret_name(agent: str, key: str) -> str:
    return f"hanse-{short_digest(agent, key)}"


def group_name(agent: str, command: ImageCommand) -> str:
    return command.subdomain or f"hanse-{short_digest(agent, command.attempt)}"


def _labels(agent: str, command: ImageCommand) -> dict[str, str]:
    return {AGENT: agent, ATTEMPT: short_digest(command.attempt)}


def group_objects(agent: str, command: ImageCommand, guarded: bool) -> dict[str, Json]:
    """By resource."""
    own = _labels(agent, command)
    metadata, found = {"name": group_name(agent, command), "labels": own}, {}
    if command.is_private and guarded:
        selector = {"matchLabels": own}
        rules = {
            "podSelector": selector,
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"podSelector": selector}]}],
        }
        head = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
        found["networkpolicies"] = head | {"metadata": metadata, "spec": rules}
    if command.subdomain:
        service = {"clusterIP": "None", "selector": own, "publishNotReadyAddresses": True}
        found["services"] = {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}
    return found


def secret(defaults: PodDefaults, command: ImageCommand, plan: str) -> Json:
    """Configs and variables may hold what those who can read pods should not."""
    data = {f"env-{n}": value for n, value in enumerate(_literals(command).values())}
    data |= {f"file-{n}": text for n, text in enumerate(command.files.values())}
    if command.sidecar:
        data |= {"plan.json": plan, "sidecar.py": _sidecar_source()}
    metadata = {"name": secret_name(defaults.agent, command.key), "labels": _labels(defaults.agent, command)}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}


@cache
def _sidecar_source() -> str:
    return Path(sidecar.__file__).read_text()


def _literals(command: ImageCommand) -> dict[str, str]:
    program = command.program
    own = {} if program.pod or program.expands else program.env
    return command.env | {name: value for name, value in own.items() if not name.startswith("HANSE_")}


def pod(defaults: PodDefaults, command: ImageCommand, limited: Collection[str]) -> Json:
    """`limited` names the resources for which a quota demands a limit."""
    program, name = command.program, secret_name(defaults.agent, command.key)
    template = json.loads(program.pod) if program.pod else _plain_template(command)
    spec: Json = template["spec"]
    main = spec["containers"][0]
    main.setdefault("image", program.image)
    if program.working_dir:
        main.setdefault("workingDir", program.working_dir)
    if "resources" not in spec:
        _ask_for_all(command, spec)
    _set_probes(command, main)

    given = [
        {"name": variable, "valueFrom": {"secretKeyRef": {"name": name, "key": f"env-{n}"}}}
        for n, variable in enumerate(_literals(command))
    ]
    volumes, mounts = _volumes(command, name)
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        own = [each for each in container.get("env", ()) if not _is_ours(each["name"], command)]
        container["env"] = [*given, *own]
        taken = {mount["mountPath"] for mount in container.get("volumeMounts", ())}
        container.setdefault("volumeMounts", []).extend(each for each in mounts if each["mountPath"] not in taken)
        if (path := container.get("terminationMessagePath", LAST_WORDS)) != LAST_WORDS:
            container["env"].append({"name": "HANSE_TERMINATION_LOG", "value": path})
    spec["volumes"] = [*spec.get("volumes", ()), *volumes]
    if command.sidecar:
        _add_sidecar(defaults, command, spec)
    _leave_out_own_labels(spec, defaults.own_labels)

    built = _merged(defaults.template, template)
    spec, metadata = built["spec"], built["metadata"]
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        _complete_limits(container, limited)
    spec["restartPolicy"] = "Never"
    spec.setdefault("hostname", command.hostname)
    spec.setdefault("enableServiceLinks", False)
    spec.setdefault("automountServiceAccountToken", "serviceAccountName" in spec or "serviceAccount" in spec)
    if command.subdomain:
        spec["subdomain"] = command.subdomain
    metadata["name"] = pod_name(defaults.agent, command)
    ours = {"app.kubernetes.io/managed-by": "hanse", "hanse/job": label(command.job)} | _labels(defaults.agent, command)
    metadata["labels"] = metadata.get("labels", {}) | ours
    metadata.setdefault("annotations", {})["kubectl.kubernetes.io/default-container"] = main["name"]
    return {"apiVersion": "v1", "kind": "Pod", **built}


def _is_ours(variable: str, command: ImageCommand) -> bool:
    return variable.startswith("HANSE_") and variable in command.env


def _plain_template(command: ImageCommand) -> Json:
    placement, spec = command.placement, {}
    if terms := [{"matchExpressions": msgspec.to_builtins(group)} for group in placement.selector]:
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec["affinity"] = {"nodeAffinity": required}
    tolerations = [
        {"key": each.key, "effect": each.effect or ""}
        | ({"operator": "Exists"} if each.value is None else {"value": each.value})
        for each in placement.tolerations
    ]
    return {"metadata": {}, "spec": {"containers": [_plain(command)], "tolerations": tolerations, **spec}}


def _plain(command: ImageCommand) -> Json:
    program = command.program
    spell = (lambda word: word) if program.expands else (lambda word: word.replace("$", "$$"))
    container: Json = {"name": "main"}
    for key, words in (("command", program.command), ("args", program.args)):
        if words:
            container[key] = list(map(spell, words))
    if program.expands:
        container["env"] = [{"name": name, "value": value} for name, value in program.env.items()]
    if limits := {name: _quantity(name, amount) for name, amount in program.limits.items()}:
        container["resources"] = {"limits": limits}
    return container


def _quantity(resource: str, amount: int) -> str:
    return f"{amount}m" if resource == CPU else str(amount)


def _ask_for_all(command: ImageCommand, spec: Json) -> None:
    """A job can give an app other resources than its template does."""
    main, *others = spec["containers"]
    if others or spec.get("initContainers"):
        return
    resources = main.setdefault("resources", {})
    for name, amount in command.resources.items():
        resources.setdefault("requests", {})[name] = _quantity(name, amount)
        if (limit := resources.get("limits", {}).get(name)) is not None and parse_quantity(name, limit) < amount:
            resources["limits"][name] = _quantity(name, amount)


def _complete_limits(container: Json, limited: Collection[str]) -> None:
    resources = container.get("resources", {})
    for name, amount in resources.get("requests", {}).items():
        if name in limited or name not in (CPU, MEMORY, "ephemeral-storage"):  # devices cannot be overcommitted
            resources.setdefault("limits", {}).setdefault(name, amount)


def _set_probes(command: ImageCommand, main: Json) -> None:
    probe = command.program.readiness
    if probe and (probe.port in command.ports or not {"readinessProbe", "startupProbe"} & main.keys()):
        main["readinessProbe"] = _probe(probe, command.ports)
    for key in ("livenessProbe", "startupProbe"):
        for way in main.get(key, {}).values():
            if isinstance(way, dict) and way.get("port") in command.ports:
                way["port"] = command.ports[way["port"]]


def _probe(probe: Probe, ports: dict[str, int]) -> Json:
    timing = {"initialDelaySeconds": math.ceil(probe.delay), "periodSeconds": math.ceil(probe.period)}
    timing |= {"failureThreshold": probe.failures} if probe.failures != Probe().failures else {}
    timing |= {"timeoutSeconds": math.ceil(probe.timeout)} if probe.command or probe.timeout != Probe().timeout else {}
    if probe.command:
        return {"exec": {"command": list(probe.command)}, **timing}
    port = ports.get(probe.port) or int(probe.port)
    way = {"httpGet": {"port": port, "path": probe.http_path}} if probe.http_path else {"tcpSocket": {"port": port}}
    return {**way, **timing}


def _volumes(command: ImageCommand, secret: str) -> tuple[list[Json], list[Json]]:
    """And the mounts of each of its own containers."""
    volumes: list[Json] = [{"name": "hanse-scratch", "emptyDir": {}}]
    mounts: list[Json] = [{"name": "hanse-scratch", "mountPath": JOB, "subPath": "job"}]
    if command.program.working_dir == WORK:
        mounts.append({"name": "hanse-scratch", "mountPath": WORK, "subPath": "work"})
    if command.files:
        keys = [f"file-{n}" for n in range(len(command.files))]
        items = [{"key": key, "path": key} for key in keys]
        volumes.append({"name": "hanse-files", "secret": {"secretName": secret, "items": items}})
        mounts += (
            {"name": "hanse-files", "mountPath": path, "subPath": key, "readOnly": True}
            for key, path in zip(keys, command.files, strict=True)
        )
    if command.sidecar:
        items = [{"key": key, "path": key} for key in ("plan.json", "sidecar.py")]
        volumes.append({"name": "hanse-run", "emptyDir": {}})
        volumes.append({"name": "hanse-sidecar", "secret": {"secretName": secret, "items": items}})
        mounts.append({"name": "hanse-run", "mountPath": RUN})
        if command.subdomain:
            mounts.append({"name": "hanse-run", "mountPath": "/etc/hosts", "subPath": "hosts"})
    return volumes, mounts


def _add_sidecar(defaults: PodDefaults, command: ImageCommand, spec: Json) -> None:
    assert command.sidecar
    own = spec["containers"][0].get("securityContext", {})
    # The same user as the replica, where that is known, so that it can read any output.
    security = {key: own[key] for key in ("runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile") if key in own}
    security |= {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": _SIDECAR_RIGHTS}

    def container(name: str, step: str) -> Json:
        return {
            "name": name,
            "image": defaults.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["python3", "-I", "-S", f"{_PLAN}/sidecar.py", step, f"{_PLAN}/plan.json"],
            "env": [{"name": "HANSE_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
            # Requests of zero keep the pod the size that hanse scheduled.
            "resources": {"requests": {CPU: "0", MEMORY: "0"}, "limits": {CPU: "1", MEMORY: "256Mi"}},
            "securityContext": security,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [{"name": "hanse-run", "mountPath": RUN}, {"name": "hanse-sidecar", "mountPath": _PLAN}],
        }

    serving = container(SIDECAR, "serve")
    if command.sidecar.exits:  # a kubelet starts containers in order, and waits for this hook
        serving["lifecycle"] = {"postStart": {"exec": {"command": ["python3", "-I", "-S", "-c", _WAIT_FOR_SIDECAR]}}}
    spec["initContainers"] = [container(PREPARE, "prepare"), *spec.get("initContainers", ())]
    spec["containers"].insert(0, serving)
    if aliases := [{"ip": each.address, "hostnames": list(each.names)} for each in command.sidecar.exits if each.names]:
        spec["hostAliases"] = [*spec.get("hostAliases", ()), *aliases]


def _leave_out_own_labels(spec: Json, own: Collection[str]) -> None:
    """hanse has tested these already."""
    if "nodeSelector" in spec:
        spec["nodeSelector"] = {key: value for key, value in spec["nodeSelector"].items() if key not in own}
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", ())
    for term in terms:
        term["matchExpressions"] = [each for each in term.get("matchExpressions", ()) if each["key"] not in own]
    if not all(term["matchExpressions"] or term.get("matchFields") for term in terms):
        del affinity["requiredDuringSchedulingIgnoredDuringExecution"]


def _merged(node: Json, job: Json) -> Json:
    """Lists are joined, and where both set a value the node's wins. Its one container stands for every container."""
    shared: Json = next(iter(node.get("spec", {}).get("containers", ())), {})
    shared = {key: value for key, value in shared.items() if key not in ("name", "image")}
    spec = {key: value for key, value in node.get("spec", {}).items() if key != "containers"}
    built: Json = _over({"metadata": node.get("metadata", {}), "spec": spec}, job)
    for key in ("initContainers", "containers"):
        if key in built["spec"]:
            built["spec"][key] = [_over(shared, container) for container in built["spec"][key]]
            for container in built["spec"][key]:  # so that a node can put a lasting volume at $HANSE_JOB_DIR
                mounts = {mount.get("mountPath"): mount for mount in container.get("volumeMounts", ())}
                container["volumeMounts"] = list(mounts.values())
    return built


def _over(top: Any, under: Any) -> Any:
    if isinstance(top, dict):
        under = under if isinstance(under, dict) else {}
        return under | {key: _over(value, under.get(key)) for key, value in top.items()}
    if isinstance(top, list):
        under = under if isinstance(under, list) else []
        return under + [_over(each, None) for each in top if each not in under]
    return top
