"""Nodes, and which replicas may be placed on them."""

from typing import Literal

from hanse.model.record import Record
from hanse.model.resources import Resources

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
RuntimeName = Literal["process", "container", "kubernetes"]

RUNTIME_LABEL = "hanse/runtime"  # on the nodes that do not run processes


class Taint(Record, frozen=True):
    key: str
    value: str = ""
    effect: Effect = "NoSchedule"


class Toleration(Record, frozen=True):
    key: str = ""  # empty: every key
    value: str | None = None  # None: any value
    effect: Effect | None = None  # None: every effect


class Requirement(Record, frozen=True):
    """A test on one label."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class Placement(Record, frozen=True):
    selector: tuple[tuple[Requirement, ...], ...] = ()  # a node meets all of any one group; empty: any node
    tolerations: tuple[Toleration, ...] = ()
    spread: bool | None = None  # None: as the queue says
    on_host: bool = False  # it needs a folder of the agent's machine


class Node(Record, frozen=True):
    """What an agent declares."""

    domain: str
    name: str
    capacity: Resources
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    devices: dict[str, tuple[str, ...]] = {}  # resource -> ids, for those that are handed out by id
    host: str = "127.0.0.1"  # where the domain's other nodes reach its replicas
    gateway: str = ""  # the URL at which other domains' agents open tunnels
    version: str = ""
    runtime: RuntimeName = "process"
    options: dict[str, str] = {}  # the runtime's settings, which the agent keeps from the hub
    sources: dict[str, str] = {}  # resource -> what sets its capacity, where that is not the machine itself

    @property
    def id(self) -> str:
        return f"{self.domain}/{self.name}"


def domain_of(node_id: str) -> str:
    return node_id.partition("/")[0]


class Seat(Record, frozen=True):
    """One allocation: room on a node, and quota in a queue, for one replica at a time."""

    number: int  # unique among the seats that its task holds
    party: int  # index into the task's parties
    node: str  # Node.id
    devices: dict[str, tuple[str, ...]] = {}
    flavors: dict[str, str] = {}  # resource -> the flavor whose quota it counts against
    extra: bool = False  # beyond the gang's minimum, so it can be taken back alone
