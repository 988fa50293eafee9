"""How a pod reaches the other replicas: those in the cluster by name, and the rest through its sidecar."""

from msgspec.structs import replace

from hanse.agent.contained.command import (
    LOOPBACK,
    Exit,
    ImageLauncher,
    Network,
    SidecarSpec,
    Tables,
    hostname_of,
    is_gang,
    short_digest,
    tables_inside,
)
from hanse.agent.refusals import Refusal
from hanse.agent.staging import has_tables
from hanse.model.apps import Program, Scope
from hanse.model.orders import Start, Work
from hanse.model.reasons import Code
from hanse.model.wiring import Addresses


class PodLauncher(ImageLauncher):
    progress_url = ""

    def check(self, program: Program) -> None:
        if program.host_dir:
            message = f'it is to run in the folder "{program.host_dir}", which a pod cannot see'
            raise Refusal(Code.START_FAILED, message, "give it an image, with `hanse run --image`")
        super().check(program)

    def _inside(self, work: Work, start: Start, key: str, ports: dict[str, int]) -> dict[str, str]:
        url = f"{self.progress_url}/{key}/{self._progress.token(key)}"
        return super()._inside(work, start, key, ports) | {"HANSE_PROGRESS_URL": url}

    def _network(self, work: Work, start: Start, ports: dict[str, int], addresses: Addresses) -> Network:
        here, exits = self._here(work), list[Exit]()
        meets = is_gang(work, start.party) and len(here) > 1
        subdomain = f"hanse-{short_digest(self._node.id, work.attempt)}" * meets
        seen: Addresses = tuple(dict(placed) for placed in addresses)
        for party, placed in enumerate(addresses):
            for index, address in placed.items():
                if (party, index) in here:
                    host = f"{hostname_of(work, party, index)}.{subdomain}" if meets else LOOPBACK
                    seen[party][index] = replace(address, host=host)
                elif address.host == LOOPBACK:
                    exits += (Exit(LOOPBACK, port, port) for port in address.ports.values())
        declared = work.task.parties[start.party].program.ports
        entrances = tuple(ports[port.name] for port in declared if port.scope is not Scope.LOCAL)
        if exits or has_tables(work.task) or (entrances and len(here) < len(work.places)):
            self._require_own_image("it needs a sidecar to reach the other replicas and its tables")
        elif entrances and work.task.serves:
            self._require_own_image("it needs a sidecar for the ingress to reach it")
        elif not (self._own_image and (entrances or meets)):
            return Network(seen, None, subdomain)
        tables = tables_inside(self._folders.tables(work.attempt)) if has_tables(work.task) else Tables()
        sidecar = SidecarSpec((*exits, *self._named_exits(work)), entrances, self._listening_at(work), tables)
        return Network(seen, sidecar, subdomain)
