"""What a replica is told of its task, before a dialect spells it as variables and files."""

from hanse.model.jobs import Task
from hanse.model.record import Record


class ReplicaAddress(Record, frozen=True):
    """One replica of the task, as the replica being started reaches it."""

    host: str
    ports: dict[str, int]  # only those that it may reach


Addresses = tuple[dict[int, ReplicaAddress], ...]  # by party, then index


class Wiring(Record, frozen=True):
    job: str
    namespace: str
    task: Task
    party: int
    index: int
    ports: dict[str, int]  # its own
    addresses: Addresses  # its own included, those of unplaced replicas left out
    env: dict[str, str]  # the program's own and the agent's HANSE_* variables
    values: dict[str, str] = {}  # for templates alone: secrets and the domain's configs


class Setup(Record, frozen=True):
    env: dict[str, str] = {}  # the program's own variables win over these
    files: dict[str, str] = {}  # path as the app knows it -> content
