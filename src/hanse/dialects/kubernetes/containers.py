"""Reads one container of a pod template."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from hanse.dialects.fields import Fields, suggestion
from hanse.dialects.kubernetes import shapes
from hanse.dialects.kubernetes.quantities import read_amounts
from hanse.dialects.kubernetes.security import check_security
from hanse.dialects.kubernetes.shapes import shape
from hanse.model.apps import Probe
from hanse.model.names import check_name
from hanse.model.resources import CPU, MEMORY, Resources


@dataclass(frozen=True)
class Container:
    fields: Fields
    name: str
    image: str
    command: tuple[str, ...]
    args: tuple[str, ...]
    working_dir: str
    resources: Resources
    ports: dict[str, int]  # by name, or by number if it has none


def read_container(container: Fields, volumes: Mapping[str, Fields]) -> Container:
    """All but its variables, its readiness and its restartPolicy, which depend on the rest of the pod."""
    container.require("name")
    with container.about("name"):
        name = check_name("the name", container.text("name"), 63)
    check_security(container)
    _check_mounts(container, volumes)
    container.choice("imagePullPolicy", ("Always", "IfNotPresent", "Never"))
    container.warn("imagePullPolicy", "no image is pulled", unless=["IfNotPresent", "Never"])
    container.warn("livenessProbe", "a replica is restarted only when it exits", shape=shapes.PROBE)
    container.warn("lifecycle", "hooks do not run, and a replica is stopped with SIGTERM", shape=shapes.LIFECYCLE)
    container.warn("terminationMessagePath", "write to $HANSE_TERMINATION_LOG", unless=["/dev/termination-log"])
    container.choice("terminationMessagePolicy", ("File", "FallbackToLogsOnError"))
    container.warn("resizePolicy", "a job's spec never changes", shape=shape("resourceName restartPolicy"))
    rules = shape("action", exitCodes=shape("operator values"))
    container.warn("restartPolicyRules", "the job's policy decides on restarts", shape=rules)
    for key in ("stdin", "stdinOnce", "tty"):
        container.warn(key, "a replica has no terminal and no input", unless=[False])
    container.require("image")
    return Container(
        container,
        name,
        container.text("image"),
        container.texts("command"),
        container.texts("args"),
        container.text("workingDir"),
        read_resources(container, capped=True),
        _read_ports(container),
    )


def read_limits(owner: Fields) -> Resources:
    """Those that cgroups enforce."""
    limits = read_amounts(owner.section("resources"), "limits")
    return {name: limits[name] for name in (CPU, MEMORY) if limits.get(name)}


def read_resources(owner: Fields, *, capped: bool = False) -> Resources:
    """What to reserve: the requests, each of which defaults to its limit. `capped`: the caller uses `read_limits`."""
    section = owner.section("resources")
    requests, limits = read_amounts(section, "requests"), read_amounts(section, "limits")
    section.warn("claims", "ask for devices as resources, such as nvidia.com/gpu", shape=shape("name request"))
    standard = (CPU, MEMORY, "ephemeral-storage")
    for key, amounts in (("requests", requests), ("limits", limits)):
        for name in amounts:
            if name not in standard and "/" not in name and not name.startswith("hugepages-"):
                advice = suggestion(name, (*standard, "nvidia.com/gpu"))
                if advice.startswith("did"):
                    raise section.section(key).error(name, f"unknown resource; {advice}")
    for name, limit in limits.items():
        if requests.get(name, 0) > limit:
            raise section.section("requests").error(
                name, f"is more than its limit of {section.section('limits').text(name)}"
            )
    if loose := [name for name in standard if name in limits and not (capped and name in (CPU, MEMORY))]:
        section.note(
            "limits", f"not enforced for {' and '.join(loose)}: the request is reserved, and a replica can use more"
        )
    return {name: amount for name, amount in (limits | requests).items() if amount}


def read_probe(probe: Fields, ports: Mapping[str, str], *, lasting: bool = False, period: int = 1) -> Probe | None:
    """`ports` maps each name or number that the container declares to what hanse calls that port.

    `lasting`: it may be a service's, and so be tried for as long as the replica runs.
    """
    if not probe.given:
        return None
    ways = [key for key in ("exec", "httpGet", "tcpSocket", "grpc") if probe.section(key).given]
    if len(ways) != 1:
        raise probe.error("", "needs exactly one of exec, httpGet, tcpSocket and grpc")
    way = probe.section(ways[0])
    base = Probe(delay=probe.integer("initialDelaySeconds", 0), period=probe.integer("periodSeconds") or period)
    probe.warn("successThreshold", "the first success counts", unless=[1])
    if lasting:
        failures, timeout = probe.integer("failureThreshold"), probe.integer("timeoutSeconds")
        base = replace(base, failures=failures or base.failures, timeout=timeout or base.timeout)
        probe.warn("terminationGracePeriodSeconds", "a service's replica has 30 s to end", unless=[30])
    else:
        probe.warn("failureThreshold", "the probe is tried until it passes, and never again", unless=[3])
        probe.warn("timeoutSeconds", "the agent has its own time limit for a probe", unless=[1])
        probe.warn("terminationGracePeriodSeconds", "a probe never stops a replica")
    if ways[0] == "exec":
        way.require("command")
        return replace(base, command=way.texts("command"))
    way.require("port")
    port = str(way.raw("port"))
    if port not in ports and not (port.isdecimal() and len(port) < 6 and 0 < int(port) < 65_536):
        raise way.error("port", f'"{port[:40]}" is neither a port number nor the name of one of the container\'s ports')
    path = ""
    if ways[0] == "grpc":
        way.accept("service")
        way.note("", "only checks that the port accepts connections")
    else:
        way.warn("host", "the replica itself is probed", unless=["localhost", "127.0.0.1"])
    if ways[0] == "httpGet":
        path = "/" + way.text("path").removeprefix("/")
        way.warn("httpHeaders", "the probe sends no headers of its own", shape=shape("name value"))
        if way.choice("scheme", ("HTTP", "HTTPS")) == "HTTPS":
            path = ""
            way.note("scheme", "only checks that the port accepts connections")
    return replace(base, port=ports.get(port, port), http_path=path)


def _read_ports(container: Fields) -> dict[str, int]:
    ports = {}
    for port in container.sections("ports"):
        port.require("containerPort")
        number = port.integer("containerPort", 0, least=1, most=65_535)
        port.choice("protocol", ("TCP", "UDP", "SCTP"))
        port.warn("hostPort", "a replica listens on the host's network itself", unless=[number, 0])
        port.refuse("hostIP", "the program chooses the address on which it listens", unless=["0.0.0.0", "::"])
        ports[port.text("name") or str(number)] = number
    return ports


def _check_mounts(container: Fields, volumes: Mapping[str, Fields]) -> None:
    container.warn("volumeDevices", "nothing is mounted", shape=shape("name devicePath"))
    for mount in container.sections("volumeMounts"):
        mount.require("name", "mountPath")
        mount.accept("mountPropagation", "recursiveReadOnly", "subPath", "subPathExpr")
        name, read_only = mount.text("name"), mount.flag("readOnly")
        if name not in volumes:
            raise mount.error("name", f'the pod has no volume "{name}"')
        host_path = volumes[name].section("hostPath").text("path")
        if host_path and read_only:
            mount.refuse("readOnly", f"a replica runs on the host, where nothing keeps it from writing to {host_path}")
        if host_path != mount.text("mountPath") or mount.has("subPath") or mount.has("subPathExpr"):
            mount.note("", "ignored: nothing is mounted; a replica sees the host's files, and $HANSE_JOB_DIR is shared")
