"""What an agent starts a built-in app with: its config file as Kuscia's contract renders it, and its tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hanse.apps.failures import Failure
from hanse.model.record import Record
from hanse.model.tables import TaskTables

Address = tuple[str, int]


@dataclass(frozen=True)
class Ports:
    own: int
    others: Mapping[str, Address]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One party among the others. Each app adds what the party is to do."""

    me: str
    parties: tuple[str, ...]  # in an order that all agree on
    control: Ports  # for the mesh
    spu: Ports
    engines: Path  # the folder in which spu may be installed


class _Config(Record, frozen=True):
    """Each field is JSON in a string."""

    task_input_config: str
    task_cluster_def: str
    allocated_ports: str


class _Service(Record, frozen=True, rename="camel"):
    port_name: str
    endpoints: tuple[str, ...]


class _Party(Record, frozen=True):
    name: str
    services: tuple[_Service, ...] = ()


class _Cluster(Record, frozen=True, rename="camel"):
    parties: tuple[_Party, ...]
    self_party_idx: int = 0


class _Port(Record, frozen=True):
    name: str
    port: int


class _Allocated(Record, frozen=True):
    ports: tuple[_Port, ...]


class Start:
    def __init__(self, config_file: Path, tables_file: Path, engines: Path) -> None:
        try:
            config = msgspec.json.decode(config_file.read_bytes(), type=_Config)
            self._cluster = msgspec.json.decode(config.task_cluster_def, type=_Cluster)
            self._allocated = msgspec.json.decode(config.allocated_ports, type=_Allocated)
            self.tables = msgspec.json.decode(tables_file.read_bytes(), type=TaskTables)
        except msgspec.DecodeError as error:
            raise Failure(f"the app cannot read what it was started with: {error}") from None
        self.engines = engines
        self.config = config.task_input_config
        self.domains = [party.name for party in self._cluster.parties]
        self.outputs = {output.name: Path(output.path) for output in self.tables.outputs}

    @property
    def me(self) -> str:
        return self.domains[self._cluster.self_party_idx]

    def ports(self, name: str) -> Ports:
        own = [port.port for port in self._allocated.ports if port.name == name]
        if not own:
            raise Failure(f'the app needs a port "{name}" of scope Cluster')
        others = (party for party in self._cluster.parties if party.name != self.me)
        return Ports(own[0], {party.name: _address(party, name) for party in others})


def _address(party: _Party, port_name: str) -> Address:
    for service in party.services:
        if service.port_name == port_name and service.endpoints:
            host, _, port = service.endpoints[0].rpartition(":")
            if port.isdigit():
                return host.strip("[]"), int(port)
    raise Failure(f'the app was given no address for the port "{port_name}" of {party.name}')
