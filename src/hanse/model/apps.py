"""Apps, and the program that one replica runs."""

from enum import StrEnum

from hanse.model.errors import invalid
from hanse.model.record import Origin, Record
from hanse.model.resources import Resources

# Owners of an app besides the domains. No domain can have these names.
OPERATOR = "@operator"
BUILT_IN = "@built-in"


class Scope(StrEnum):
    CLUSTER = "Cluster"  # every party of the task
    DOMAIN = "Domain"  # the task's replicas in the same domain
    LOCAL = "Local"  # the replica alone


class Port(Record, frozen=True):
    """The agent picks the number."""

    name: str
    scope: Scope = Scope.LOCAL
    protocol: str = "HTTP"
    from_roles: tuple[str, ...] | None = None  # who else may connect; None is every party in scope


class ConfigFile(Record, frozen=True):
    path: str  # as the app declared it: absolute, or relative to its working directory
    template: str


class Probe(Record, frozen=True):
    """When a replica counts as ready: the command succeeds, the path answers, or the port accepts."""

    command: tuple[str, ...] = ()
    port: str = ""  # the name of a declared port, or a number
    http_path: str = ""
    delay: float = 0
    period: float = 1
    failures: int = 3  # in a row, that turn a service's replica unready or end it
    timeout: float = 10


class Program(Record, frozen=True):
    command: tuple[str, ...] = ()  # empty: the image's entry point, which only a container has
    args: tuple[str, ...] = ()
    image: str = ""
    env: dict[str, str] = {}
    expands: bool = False  # whether `$(NAME)` in command, args and env is replaced, as Kubernetes does
    working_dir: str = ""  # inside the image; on the process runtime the replica's folder stands for it
    host_dir: str = ""  # a folder of the host to run in instead
    ports: tuple[Port, ...] = ()
    configs: tuple[ConfigFile, ...] = ()
    readiness: Probe | None = None
    # Only a service's replicas have these:
    startup: Probe | None = None
    liveness: Probe | None = None
    limits: Resources = {}  # the most cpu and memory that it may use
    pod: str = ""  # the template that it came from, as JSON, for the Kubernetes runtime; its main container is first
    needs_pod: bool = False  # no other runtime can honour that template


class Role(Record, frozen=True):
    names: tuple[str, ...]  # empty: any role
    program: Program
    replicas: int = 1
    resources: Resources = {}  # of each replica
    restarts_on_failure: bool = False


class App(Record, frozen=True, tag=True):
    name: str
    roles: tuple[Role, ...]
    owner: str = ""  # a domain, OPERATOR or BUILT_IN; set from the caller
    origin: Origin | None = None

    def role(self, name: str) -> Role:
        for role in self.roles:
            if name in role.names:
                return role
        if general := [role for role in self.roles if not role.names]:
            return general[-1]
        if not name:
            return self.roles[0]
        known = ", ".join(known for role in self.roles for known in role.names)
        raise invalid(f'app "{self.name}" has no role "{name}" (it has: {known})')


class AppRef(Record, frozen=True):
    """A translator gives the name. The hub adds which app that was at submission."""

    name: str
    owner: str = ""
    digest: str = ""
