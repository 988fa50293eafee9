"""Translates a pod template, which every dialect's jobs are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from hanse.dialects.fields import Fields
from hanse.dialects.kinds import Manifest
from hanse.dialects.kubernetes import shapes
from hanse.dialects.kubernetes.combine import Command, combine, with_variables
from hanse.dialects.kubernetes.containers import Container, read_container, read_limits, read_probe, read_resources
from hanse.dialects.kubernetes.contracts import RENDEZVOUS_PORT
from hanse.dialects.kubernetes.placement import read_placement
from hanse.dialects.kubernetes.quantities import read_amounts
from hanse.dialects.kubernetes.security import check_pod_security
from hanse.dialects.kubernetes.shapes import shape
from hanse.dialects.kubernetes.templates import kept_template
from hanse.dialects.kubernetes.variables import PodFacts, read_variables
from hanse.dialects.metadata import read_metadata
from hanse.model import limits
from hanse.model.apps import Port, Probe, Program, Scope
from hanse.model.jobs import Contract
from hanse.model.nodes import Placement
from hanse.model.resources import Resources

_CONTAINERS = 32  # of each sort, in a pod


@dataclass(frozen=True)
class Pod:
    metadata: Fields
    spec: Fields
    role: str
    program: Program
    resources: Resources
    placement: Placement
    restart_policy: str  # empty if it is left out
    grace: int
    late_variables: dict[str, str]  # for the `pod` contract


@dataclass(frozen=True)
class Framework:
    """A distributed framework whose replicas listen where its contract tells them to."""

    port_names: tuple[str, ...]  # the names or numbers by which a template may declare that port
    container: str = ""  # the name that the main container must have


def read_pod(manifest: Manifest, owner: Fields, role: str, replicas: int, framework: Framework | None = None) -> Pod:
    """Reads `owner.template`. `replicas` is how many of it can run at once."""
    owner.require("template")
    with owner.left_to_pod() as left:
        pod, main = _read_pod(manifest, owner, role, replicas, framework)
    _warn_of_scheduling(pod.spec)
    if not owner.for_pods:
        return pod
    kept, needs_pod = kept_template(owner.raw("template"), main), bool(left.wishes or left.demands)
    return replace(pod, program=structs.replace(pod.program, pod=kept, needs_pod=needs_pod))


def _read_pod(
    manifest: Manifest, owner: Fields, role: str, replicas: int, framework: Framework | None
) -> tuple[Pod, str]:
    """With the name of its main container."""
    metadata, spec = owner.section("template").section("metadata"), owner.section("template").section("spec")
    labels, annotations = read_metadata(metadata)
    owner.section("template").require("spec")
    spec.require("containers")
    check_pod_security(metadata, spec)
    _warn_of_the_rest(spec)

    volumes = {volume.text("name"): volume for volume in spec.sections("volumes")}
    spec.accept("volumes", shape=shapes.VOLUME)
    inits = [read_container(each, volumes) for each in spec.sections("initContainers", _CONTAINERS)]
    mains = [read_container(each, volumes) for each in spec.sections("containers", _CONTAINERS)]
    by_name: dict[str, Container] = {}
    for container in (*inits, *mains):
        if by_name.setdefault(container.name, container) is not container:
            raise container.fields.error("name", f'two containers are named "{container.name}"')
    main = next((each for each in mains if not framework or framework.container in ("", each.name)), None)
    if main is None:
        raise spec.error("containers", f'one of them must be named "{framework and framework.container}"')
    sidecars = {each.name for each in inits if each.fields.choice("restartPolicy", ("Always",))}
    for container in mains:
        container.fields.warn("restartPolicy", "the pod's containers restart together")

    account = spec.text("serviceAccountName") or "default"
    own = {"metadata.namespace": manifest.namespace, "spec.serviceAccountName": account}
    facts = PodFacts(own, labels, annotations, by_name)
    variables = {name: read_variables(container, facts) for name, container in by_name.items()}
    commands = {
        name: _other_command(container, main, variables[name][0], name in sidecars)
        for name, container in by_name.items()
        if container is not main
    }
    first = [(commands[each.name], each.name in sidecars) for each in inits if commands[each.name]]
    beside = [commands[each.name] for each in mains if commands.get(each.name)]
    command, args = main.command, main.args
    if first or beside:
        command, args = combine(first, [main.command + main.args, *beside]), ()
    if not main.command:
        main.fields.note("", "has no command, and the process runtime cannot run an image's own entry point")

    program = Program(
        command=command,
        args=args,
        image=main.image,
        env=variables[main.name][0],
        expands=True,
        working_dir=main.working_dir,
        ports=(Port(RENDEZVOUS_PORT, Scope.DOMAIN, "TCP"),) if framework else (),
        readiness=_readiness(main, framework, replicas),
        limits=_limits(spec, list(by_name.values())),
    )
    pod = Pod(
        metadata,
        spec,
        role,
        program,
        _total(spec, inits, sidecars, mains),
        read_placement(spec),
        spec.choice("restartPolicy", ("Always", "OnFailure", "Never")),
        spec.integer("terminationGracePeriodSeconds", 30, most=limits.SECONDS),
        {name: source for _, late in variables.values() for name, source in late.items()} | variables[main.name][1],
    )
    return pod, main.name


def pod_contract(pods: Sequence[Pod]) -> Contract:
    return Contract("pod", {f"{p.role}/{name}": source for p in pods for name, source in p.late_variables.items()})


def _other_command(container: Container, main: Container, variables: dict[str, str], sidecar: bool) -> Command:
    """Empty if it cannot run."""
    fields = container.fields
    for key in ("readinessProbe", "startupProbe"):
        fields.warn(key, f'only the container "{main.name}" is probed', shape=shapes.PROBE)
    if not (container.command and main.command):
        if main.command and not sidecar:
            fields.reject("command", "is required, since the process runtime cannot run an image's entry point")
        fields.note("", "ignored: the process runtime cannot run an image's own entry point")
        return ()
    fields.warn("image", f'it runs in the environment of the container "{main.name}"', unless=[main.image])
    fields.warn("workingDir", f'it runs in the folder of the container "{main.name}"', unless=[main.working_dir])
    if sidecar:
        fields.note("restartPolicy", "the sidecar runs until the pod ends, but is not restarted if it exits")
    with fields.about("env"):
        return with_variables(container.command + container.args, variables)


def _readiness(main: Container, framework: Framework | None, replicas: int) -> Probe | None:
    ports = dict.fromkeys(framework.port_names, RENDEZVOUS_PORT) if framework else {}
    for name, number in main.ports.items():
        is_rendezvous = name in ports or str(number) in ports
        ports |= dict.fromkeys((name, str(number)), RENDEZVOUS_PORT if is_rendezvous else str(number))
        if not is_rendezvous and replicas > 1:
            main.fields.note("ports", f"replicas on one node share its network, so only one can listen on {number}")
    ready = read_probe(main.fields.section("readinessProbe"), ports)
    if ready:
        main.fields.warn("startupProbe", "the readiness probe alone decides", shape=shapes.PROBE)
        return ready
    return read_probe(main.fields.section("startupProbe"), ports)


def _limits(spec: Fields, containers: list[Container]) -> Resources:
    """Its containers are one process tree here, so they share the sum of their limits."""
    own = [read_limits(container.fields) for container in containers]
    limits = {name: sum(each[name] for each in own) for name in own[0] if all(name in each for each in own)}
    limits |= read_limits(spec)
    for container, each in zip(containers, own, strict=True):
        if loose := " and ".join(name for name in each if name not in limits):
            container.fields.section("resources").note(
                "limits", f"not enforced for {loose}: another container has none"
            )
    return limits


def _total(spec: Fields, inits: list[Container], sidecars: set[str], mains: list[Container]) -> Resources:
    """The most that its containers ask for at any one time, unless the pod gives a figure of its own."""

    def plus(*parts: Resources) -> Resources:
        return {name: sum(part.get(name, 0) for part in parts) for some in parts for name in some}

    running: Resources = {}
    stages = []
    for container in inits:
        stages.append(plus(running, container.resources))
        if container.name in sidecars:
            running = stages[-1]
    stages.append(plus(running, *(container.resources for container in mains)))
    peak = {name: max(stage.get(name, 0) for stage in stages) for some in stages for name in some}
    return plus(peak | read_resources(spec, capped=True), read_amounts(spec, "overhead"))


def _warn_of_the_rest(spec: Fields) -> None:
    names = "a replica uses the host's name and resolver"
    for key in ("hostname", "hostnameOverride", "subdomain", "setHostnameAsFQDN"):
        spec.warn(key, names, unless=[False])
    spec.warn("dnsPolicy", names, unless=["ClusterFirst", "ClusterFirstWithHostNet", "Default"])
    spec.warn("dnsConfig", names, shape=shape("nameservers searches", options=shape("name value")))
    spec.warn("hostAliases", names, shape=shape("hostnames ip"))
    spec.flag("enableServiceLinks")
    spec.warn("imagePullSecrets", "no image is pulled", shape=shape("name"))
    spec.warn("activeDeadlineSeconds", "only the job as a whole can have a deadline")
    spec.warn("os", "select on the label kubernetes.io/os", [{"name": "linux"}], shape("name"))
    spec.warn("readinessGates", "only probes decide readiness", shape=shape("conditionType"))
    claims = shape("name resourceClaimName resourceClaimTemplateName")
    spec.warn("resourceClaims", "ask for devices as resources, such as nvidia.com/gpu", shape=claims)
    spec.refuse("schedulingGates", "nothing would lift the gate; suspend the job instead", shape=shape("name"))


def _warn_of_scheduling(spec: Fields) -> None:
    """What no runtime honours."""
    for key in ("schedulingGroup", "workloadRef"):
        spec.warn(key, "a job's replicas are its gang")
    for key, usual in (("priority", 0), ("preemptionPolicy", "PreemptLowerPriority")):
        spec.warn(key, "it comes from the priority class", unless=[usual])
    warn_of_scheduler(spec)
    spec.text("priorityClassName")
    spec.refuse("ephemeralContainers", "a template cannot have them")


def warn_of_scheduler(spec: Fields) -> None:
    spec.warn("schedulerName", "hanse schedules every job itself", unless=["volcano", "default-scheduler"])
