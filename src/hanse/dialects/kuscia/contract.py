"""What Kuscia promises an app: its variables, and its config templates filled in."""

import json
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from hanse.dialects.kubernetes.contracts import endpoint
from hanse.dialects.kuscia.endpoints import endpoint_name, served_ports
from hanse.dialects.kuscia.templates import render
from hanse.model.apps import Port
from hanse.model.jobs import Contract, Party, Task
from hanse.model.wiring import Setup, Wiring

NAME = "kuscia"
KUSCIA_CONTRACT = Contract(NAME)
SERVING = "serving"  # the option that holds a service's name

# What an app calls its id, its config and the list of parties.
_TASK_VARIABLES = ("TASK_ID", "TASK_INPUT_CONFIG", "TASK_CLUSTER_DEFINE")
_SERVICE_VARIABLES = ("SERVING_ID", "INPUT_CONFIG", "CLUSTER_DEFINE")
_SUPPLIED = (
    *("CLIENT_CERT_FILE", "CLIENT_PRIVATE_KEY_FILE", "SERVER_CERT_FILE", "SERVER_PRIVATE_KEY_FILE", "TRUSTED_CA_FILE"),
    *("KUSCIA_API_PROTOCOL", "KUSCIA_API_TOKEN", "KUSCIA_DOMAIN_KEY_DATA"),
)  # by the agent, with the attempt's DataMesh
# A system refuses to start a program whose environment is too large. Templates take values of any size.
_LONGEST_IN_ENVIRONMENT = 64 * 1024


def has_kuscia_contract(task: Task) -> bool:
    return any(contract.name == NAME for contract in task.contracts)


def with_kuscia_contract(task: Task) -> Task:
    """Every task that runs an app needs it, since this is what fills in the app's config templates."""
    return task if has_kuscia_contract(task) else replace(task, contracts=(*task.contracts, KUSCIA_CONTRACT))


def set_up(wiring: Wiring, options: Mapping[str, str]) -> Setup:
    party = wiring.task.parties[wiring.party]
    ports = party.program.ports
    names = _SERVICE_VARIABLES if SERVING in options else _TASK_VARIABLES
    own = (options.get(SERVING, wiring.task.public_id), wiring.task.config, _compact(_cluster_define(wiring)))
    given = {
        **dict(zip(names, own, strict=True)),
        "ALLOCATED_PORTS": _compact({"ports": [_allocated(port, wiring.ports[port.name]) for port in ports]}),
        "KUSCIA_DOMAIN_ID": party.domain,
        **{port_variable(port): str(wiring.ports[port.name]) for port in ports},
    }
    values = wiring.values | {name.upper(): value for name, value in wiring.env.items()} | given
    return Setup(
        env={name: value for name, value in given.items() if _fits_environment(value)},
        files={config.path: render(config.template, values) for config in party.program.configs},
    )


def given_variables(ports: Iterable[Port], env: Iterable[str]) -> set[str]:
    """The names that `set_up` has a value for, besides the agent's HANSE_* variables."""
    return {
        *_TASK_VARIABLES,
        *_SERVICE_VARIABLES,
        "ALLOCATED_PORTS",
        "KUSCIA_DOMAIN_ID",
        *_SUPPLIED,
        *map(port_variable, ports),
        *(name.upper() for name in env),
    }


def port_variable(port: Port) -> str:
    return f"KUSCIA_PORT_{port.name.upper().replace('-', '_')}_NUMBER"


def _cluster_define(wiring: Wiring) -> dict[str, object]:
    parties = [
        {
            "name": party.domain,
            "role": party.role,
            "services": [
                {
                    "portName": port.name,
                    "endpoints": [_endpoint(wiring, position, index, port) for index in _indexes(wiring, party)],
                }
                for port in served_ports(party)
            ],
        }
        for position, party in enumerate(wiring.task.parties)
    ]
    return {
        "parties": parties,
        "selfPartyIdx": wiring.party,
        "selfEndpointIdx": 0 if wiring.task.serves else wiring.index,
    }


def _indexes(wiring: Wiring, party: Party) -> Iterable[int]:
    """A service's app expects one address for each party, and gets that of a replica in its own group."""
    return [wiring.index % party.indexes] if party.serves_as else range(party.indexes)


def _endpoint(wiring: Wiring, party: int, index: int, port: Port) -> str:
    address = wiring.addresses[party].get(index)
    if address and port.name in address.ports:
        return endpoint(address.host, str(address.ports[port.name]))
    # Apps pick services and endpoints by position, so one that is out of reach keeps its place, as in Kuscia.
    return endpoint_name(wiring.task.public_id, wiring.task.parties[party], index, port, 0)


def _allocated(port: Port, number: int) -> dict[str, object]:
    return {"name": port.name, "port": number, "scope": port.scope.value, "protocol": port.protocol}


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _fits_environment(value: str) -> bool:
    return "\0" not in value and len(value.encode()) <= _LONGEST_IN_ENVIRONMENT
