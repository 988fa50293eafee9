"""The hubs that this one peers with, and which domains are whose."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from hanse.core.state import Span
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec
from hanse.model.record import Record
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf


class Peer(Record, frozen=True):
    name: str
    root: str  # the hub's own, pinned
    since: float
    domains: dict[str, str] = {}  # name -> its root, as that hub says; empty until it has enrolled
    url: str = ""  # empty: it dials this hub


class Directory:
    def __init__(self, store: HubStore) -> None:
        self._shelf: Shelf[Peer] = Shelf(store, "peers", Peer)
        self._own: Shelf[str] = Shelf(store, "peering", str)
        self._peers = dict(self._shelf.items())
        self.names = self._peers.keys()
        self.own_name = self._own.get("name") or ""

    def take_name(self, domains: Collection[str]) -> str:
        """A hub is known by its first domain. All hubs sort by these names, so one is kept while it has peers."""
        if not self.own_name or (not self._peers and self.own_name not in domains):
            if not domains:
                raise HanseError(Problem.CONFLICT, "this hub has no domain yet; create one before it peers")
            self._own.put("name", min(domains))
            self.own_name = min(domains)
        return self.own_name

    def get(self, name: str) -> Peer | None:
        return self._peers.get(name)

    def all(self) -> list[Peer]:
        return [self._peers[name] for name in sorted(self._peers)]

    def home_of(self, domain: str) -> Peer | None:
        return next((peer for peer in self._peers.values() if domain in peer.domains), None)

    @property
    def domains(self) -> dict[str, str]:
        return {domain: root for peer in self._peers.values() for domain, root in peer.domains.items()}

    def require_new(self, name: str, domains: Collection[str], own: Collection[str]) -> None:
        if name in self._peers:
            raise HanseError(Problem.EXISTS, f'{self.own_name} has a peer "{name}" already; remove that one first')
        for taken in sorted({name, *domains} & {self.own_name, *own, *self._peers, *self.domains}):
            raise HanseError(Problem.EXISTS, f'both hubs know a domain "{taken}"; among peers a name is used once')

    def put(self, peer: Peer) -> None:
        self._shelf.put(peer.name, peer)
        self._peers[peer.name] = peer

    def learn(self, name: str, domains: Mapping[str, str], own: Collection[str]) -> list[str]:
        """Takes a peer's word for its domains. Returns those that it cannot have, as they are another hub's."""
        peer = self._peers[name]
        taken = [d for d in domains if d in own or (self.home_of(d) or peer) is not peer]
        if (known := {domain: root for domain, root in domains.items() if domain not in taken}) != peer.domains:
            self.put(replace(peer, domains=known))
        return taken

    def remove(self, name: str) -> None:
        self._shelf.delete(name)
        del self._peers[name]

    def homes(self, spec: JobSpec) -> dict[str, str]:
        return {domain: peer.name if (peer := self.home_of(domain)) else self.own_name for domain in spec.domains}

    def span_of(self, spec: JobSpec) -> Span | None:
        """For a job that is submitted here. None if it stays here."""
        if not self._peers or set((homes := self.homes(spec)).values()) == {self.own_name}:
            return None
        if homes[spec.initiator] != self.own_name:
            raise invalid(f"{spec.initiator} is another hub's domain, so the job must be submitted there")
        return Span(self.own_name, self.own_name, homes)
