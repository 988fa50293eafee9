"""The AppImage manifest."""

import posixpath

from msgspec.structs import replace

from hanse.dialects.fields import Fields, suggestion
from hanse.dialects.kinds import Manifest
from hanse.dialects.kubernetes.containers import read_limits, read_probe, read_resources
from hanse.dialects.kubernetes.security import check_security
from hanse.dialects.kubernetes.templates import kept_template
from hanse.dialects.kuscia import scql
from hanse.dialects.kuscia.contract import given_variables, port_variable
from hanse.dialects.kuscia.manifests.kusciajob import BANDWIDTH, without_bandwidth
from hanse.dialects.kuscia.templates import variables
from hanse.model import limits
from hanse.model.apps import App, ConfigFile, Port, Program, Role, Scope
from hanse.model.names import check_loose_name

_STAND_INS = {
    "KUSCIA_API_TOKEN": "is the task's own, and lets it read the descriptions of its tables and no more",
    "KUSCIA_DOMAIN_KEY_DATA": "is a key made for the task: the domain's key never goes to an app",
}
_FATE_ADAPTER = "fate-adapter"
_POD_FIELDS = (
    *("command", "args", "env", "envFrom", "resources", "securityContext", "imagePullPolicy"),
    *("livenessProbe", "startupProbe"),
)


class _Templates:
    """`spec.configTemplates`, and which of them are mounted."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self.texts = {name: fields.text(name) for name in fields.names()}
        self._variables: dict[str, list[str]] = {}

    def mount(self, name: str, path: str, given: set[str]) -> ConfigFile:
        if name not in self._variables:
            with self._fields.about(name):
                self._variables[name] = variables(self.texts[name])
        used = self._variables[name]
        for variable in filter(_STAND_INS.__contains__, used):
            self._fields.note(name, f"{variable} {_STAND_INS[variable]}")
        if missing := [variable for variable in used if variable not in given and not variable.startswith("HANSE_")]:
            unless = "unless the domain has a config of that name, which its policy lets this app read"
            self._fields.note(name, f"{', '.join(missing)} will be empty, {unless}")
        return ConfigFile(path, self.texts[name])

    def warn_of_unmounted(self) -> None:
        for name in self.texts.keys() - self._variables.keys():
            self._fields.note(name, "ignored: no container mounts it")


def translate(manifest: Manifest) -> App:
    spec = manifest.spec
    spec.require("image", "deployTemplates")
    image = _image(spec.section("image"))
    if scql.is_scql(image):
        spec.section("image").note("name", f"this is SCQL, and {scql.NOTE}")
    templates = _Templates(spec.section("configTemplates"))
    roles = tuple(_role(fields, image, templates) for fields in spec.sections("deployTemplates"))
    templates.warn_of_unmounted()
    return App(manifest.name, roles)


def _image(fields: Fields) -> str:
    fields.require("name")
    if fields.text("name").rpartition("/")[2] == _FATE_ADAPTER:
        raise fields.error("name", "is Kuscia's adapter for FATE, and FATE interconnection is not supported")
    for key in ("id", "sign"):
        if fields.text(key):
            fields.note(key, "ignored: an image is known by its name and tag, and is not verified")
    return ":".join(filter(None, (fields.text("name"), fields.text("tag"))))


def _role(fields: Fields, image: str, templates: _Templates) -> Role:
    fields.text("name")  # nothing refers to it
    fields.require("spec")
    pod = fields.section("spec")
    pod.require("containers")
    container, *others = pod.sections("containers")
    if others:
        raise pod.error("containers", f"has {len(others) + 1} containers, and a replica runs one program")
    restart = pod.choice("restartPolicy", ("Never", "OnFailure", "Always"), "Never")
    if restart == "Always":
        pod.note("restartPolicy", "taken as OnFailure: a replica that succeeds is not started again")
    with pod.left_to_pod() as left:
        pod.warn("affinity", "an app's replicas may run on any node of their domain")
        resources = read_resources(container, capped=True)
        _check_container(container)
        env = _env(container)
    program = _program(container, image, templates, env)
    if pod.for_pods:
        # One app may serve several domains, so only what must not be dropped binds it to pods.
        program = replace(program, pod=_pod_template(pod, container), needs_pod=bool(left.demands))
        if left.wishes and not left.demands:
            pod.note("", "some of its fields hold only in a pod; `hanse apply --dry-run` lists what a process ignores")
    return Role(
        names=tuple(filter(None, (name.strip() for name in fields.text("role").split(",")))),
        program=replace(program, ports=_restrict(program.ports, fields.section("networkPolicy"))),
        replicas=fields.integer("replicas", 1, least=1, most=limits.REPLICAS),
        resources=without_bandwidth(resources, container),
        restarts_on_failure=restart != "Never",
    )


def _pod_template(pod: Fields, container: Fields) -> str:
    own = {key: container.raw(key) for key in _POD_FIELDS if container.has(key)}
    for amounts in own.get("resources", {}).values():
        if isinstance(amounts, dict):
            amounts.pop(BANDWIDTH, None)
    spec = {"containers": [{"name": "main", **own}], "affinity": pod.raw("affinity")}
    return kept_template({"spec": spec}, "main")


def _check_container(container: Fields) -> None:
    container.text("name")
    check_security(container)
    container.warn("envFrom", "hanse has no ConfigMaps or Secrets; use env")
    for key in ("livenessProbe", "startupProbe"):
        if container.has(key) and not container.for_pods:
            container.note(key, "holds only in a KusciaDeployment: no probe ends a job's replica")
    container.warn("imagePullPolicy", "no image is pulled", unless=["Never", "IfNotPresent"])
    if not container.texts("command"):
        container.note("command", "is missing, and a process of the host has no image's entry point to fall back on")


def _program(container: Fields, image: str, templates: _Templates, env: dict[str, str]) -> Program:
    container.warn("metricProbe", "hanse does not collect an app's metrics")
    ports, spellings = _ports(container)
    return Program(
        command=container.texts("command"),
        args=container.texts("args"),
        image=image,
        env=env,
        expands=True,
        working_dir=container.text("workingDir"),
        ports=ports,
        configs=_configs(container, templates, given_variables(ports, env)),
        readiness=read_probe(container.section("readinessProbe"), spellings, lasting=True),
        startup=read_probe(container.section("startupProbe"), spellings, lasting=True, period=10),
        liveness=read_probe(container.section("livenessProbe"), spellings, lasting=True, period=10),
        limits=read_limits(container),
    )


def _ports(container: Fields) -> tuple[tuple[Port, ...], dict[str, str]]:
    """The ports, and the names and numbers by which a probe may refer to each."""
    ports: dict[str, Port] = {}
    spellings: dict[str, str] = {}
    for fields in container.sections("ports"):
        fields.require("name")
        with fields.about("name"):
            name = check_loose_name("the port's name", fields.text("name"))
        scope = Scope(fields.choice("scope", [scope.value for scope in Scope], Scope.LOCAL))
        port = Port(name, scope, fields.choice("protocol", ("HTTP", "GRPC", "TCP"), "HTTP"))
        variable = port_variable(port)
        if ports.setdefault(variable, port) is not port:
            raise fields.error("name", f'"{name}" and the earlier "{ports[variable].name}" would share {variable}')
        spellings[name] = name
        if number := fields.integer("port", most=65_535):
            spellings[str(number)] = name
            fields.note("port", f"ignored, as in Kuscia: the app finds its number in {variable}")
    return tuple(ports.values()), spellings


def _restrict(ports: tuple[Port, ...], policy: Fields) -> tuple[Port, ...]:
    """A port that no ingress names stays open to every party in its scope, as in Kuscia."""
    names = [port.name for port in ports]
    allowed: dict[str, tuple[str, ...]] = {}
    for ingress in policy.sections("ingresses"):
        ingress.require("from", "ports")
        roles = ingress.section("from").texts("roles")
        for entry in ingress.sections("ports"):
            name = entry.text("port")
            if name not in names:
                raise entry.error("port", f'the container has no port "{name}"; {suggestion(name, names)}')
            allowed[name] = tuple(dict.fromkeys((*allowed.get(name, ()), *roles)))
    return tuple(replace(port, from_roles=allowed.get(port.name)) for port in ports)


def _env(container: Fields) -> dict[str, str]:
    env = {}
    for entry in container.sections("env"):
        entry.require("name")
        name, value = entry.text("name"), entry.text("value")
        if "=" in name:
            raise entry.error("name", 'a variable\'s name cannot hold "="')
        if entry.asks("valueFrom"):
            entry.note("valueFrom", f"ignored, so {name} is not set: an app's variables are given by value")
        else:
            env[name] = value
    return env


def _configs(container: Fields, templates: _Templates, given: set[str]) -> tuple[ConfigFile, ...]:
    files: dict[str, ConfigFile] = {}
    for mount in container.sections("configVolumeMounts"):
        mount.require("mountPath")
        place, wanted = mount.text("mountPath"), mount.text("subPath")
        if wanted and wanted not in templates.texts:
            raise mount.error("subPath", f'there is no template "{wanted}"; {suggestion(wanted, templates.texts)}')
        # Without a subPath, Kubernetes mounts a folder that holds every template.
        paths = {wanted: place} if wanted else {name: posixpath.join(place, name) for name in templates.texts}
        for name, path in paths.items():
            if ".." in path.split("/"):
                raise mount.error("mountPath", f'"{path}" must not hold ".."')
            if posixpath.normpath(path) in files:
                raise mount.error("mountPath", f'another template is mounted at "{path}"')
            files[posixpath.normpath(path)] = templates.mount(name, path, given)
    return tuple(files.values())
