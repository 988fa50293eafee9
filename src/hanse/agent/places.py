"""An attempt's places on this node, each with the ports that it keeps through its replica's restarts."""

from collections.abc import Iterator

from msgspec.structs import replace

from hanse.agent.ledger import Reserved
from hanse.agent.ports import Ports
from hanse.model.orders import Place, Start, Work


class Places:
    def __init__(self, attempt: str, node: str, ports: Ports) -> None:
        self._attempt = attempt
        self._node = node
        self._ports = ports
        self._places: dict[tuple[int, int], Place] = {}

    def __iter__(self) -> Iterator[Place]:
        return iter(self._places.values())

    def get(self, party: int, index: int) -> Place | None:
        return self._places.get((party, index))

    def ports_of(self, start: Start) -> dict[str, int]:
        return self._places[start.party, start.index].ports

    def among_all(self, work: Work) -> Iterator[Place]:
        """Every place of the work. Those here have their real ports, whatever the hub says."""
        return (self._places[p.party, p.index] if p.node == self._node else p for p in work.places)

    def reserve(self, work: Work) -> Iterator[Reserved]:
        """Gives ports to those that are new. Raises HanseError."""
        for place in work.places:
            if place.node == self._node and (place.party, place.index) not in self._places:
                numbers: dict[str, int] = {}
                # Listed first, so that `free_all` frees what was taken even if the next one fails.
                self._places[place.party, place.index] = reserved = replace(place, ports=numbers)
                for port in work.task.parties[place.party].program.ports:
                    numbers[port.name] = self._ports.reserve(self._attempt, place.ports.get(port.name))
                yield Reserved(reserved)

    def adopt(self, place: Place) -> None:
        """One that the previous agent reserved."""
        self._places[place.party, place.index] = place
        for port in place.ports.values():
            self._ports.hold(port, self._attempt)

    def free(self, ports: dict[str, int]) -> None:
        for port in ports.values():
            self._ports.free(port, self._attempt)

    def free_all(self) -> None:
        for place in self._places.values():
            self.free(place.ports)
