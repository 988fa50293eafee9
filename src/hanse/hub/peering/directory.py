"""The hubs that this one peers with, and which domains are whose."""

import time
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from hanse.core.state import Span
from hanse.hub.domains import ROOT_CHARS
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec
from hanse.model.membership import DropPartner
from hanse.model.names import check_name
from hanse.model.record import Record
from hanse.net.keys import fingerprint, owner_of
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf

_MOST_DOMAINS = 500
_KEYS_KEPT = 16


class Peer(Record, frozen=True):
    name: str
    root: str  # the hub's own, pinned
    since: float
    domains: dict[str, str] = {}  # name -> its root, as that hub says; empty until it has enrolled
    urls: tuple[str, ...] = ()  # empty: it dials this hub


class Directory:
    def __init__(self, store: HubStore) -> None:
        self._shelf: Shelf[Peer] = Shelf(store, "peers", Peer)
        self._store = store
        self._dropped: Shelf[DropPartner] = Shelf(store, "peers-dropped", DropPartner)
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

    def require_room(self, name: str, key: str, domains: Collection[str], own: Collection[str]) -> None:
        """A hub that is a peer already may be met again, by the same key, to learn a new address."""
        if name in self._peers and fingerprint(self._peers[name].root) != key:
            message = f'{self.own_name} has a peer "{name}" with another key; `hanse peer remove {name}` comes first'
            raise HanseError(Problem.EXISTS, message)
        others = (known for peer in self._peers.values() if peer.name != name for known in (peer.name, *peer.domains))
        for taken in sorted({name, *domains} & {self.own_name, *own, *others}):
            raise HanseError(
                Problem.EXISTS, f'each hub knows another domain "{taken}"; among peers a name is used once'
            )

    def put(self, peer: Peer) -> None:
        self._change(peer.name, peer)

    def learn(self, name: str, domains: Mapping[str, str], own: Collection[str]) -> tuple[list[str], list[str]]:
        """Takes a peer's word for its domains.

        Returns those that it cannot have, as they are another hub's, and those that have gone or lost their key.
        """
        check_domains(domains)
        peer = self._peers[name]
        taken = [d for d in domains if d in own or (self.home_of(d) or self.get(d) or peer) is not peer]
        known = {domain: root for domain, root in domains.items() if domain not in taken}
        for domain, root in known.items():
            if root and (len(root) > ROOT_CHARS or owner_of(root) != domain):
                raise invalid(f"what it shows as the root of {domain} is not a certificate of that domain")
        return taken, self._change(name, replace(peer, domains=known)) if known != peer.domains else []

    def remove(self, name: str) -> None:
        self._change(name, None)

    def dropped(self) -> list[DropPartner]:
        """What this hub's sites must no longer trust."""
        return [news for _, news in self._dropped.items()]

    def _change(self, name: str, peer: Peer | None) -> list[str]:
        before, after = self._peers[name].domains if name in self._peers else {}, peer.domains if peer else {}
        lost = [domain for domain, root in before.items() if domain not in after or root not in ("", after[domain])]
        dropped: dict[str, DropPartner | None] = {d: None for d in after if d not in before}
        for domain in lost:
            earlier = news.fingerprints if (news := self._dropped.get(domain)) else ()
            keys = (*earlier, *([fingerprint(before[domain])] if before[domain] else []))
            dropped[domain] = DropPartner(domain, keys[-_KEYS_KEPT:], domain not in after, time.time())
        with self._store.transaction() as connection:
            self._shelf.write(connection, {name: peer})
            self._dropped.write(connection, dropped)
        if peer:
            self._peers[name] = peer
        else:
            del self._peers[name]
        return lost

    def homes(self, spec: JobSpec) -> dict[str, str]:
        return {domain: peer.name if (peer := self.home_of(domain)) else self.own_name for domain in spec.domains}

    def span_of(self, spec: JobSpec) -> Span | None:
        """For a job that is submitted here. None if it stays here."""
        if not self._peers or set((homes := self.homes(spec)).values()) == {self.own_name}:
            return None
        if homes[spec.initiator] != self.own_name:
            raise invalid(f"{spec.initiator} is another hub's domain, so the job must be submitted there")
        return Span(self.own_name, self.own_name, homes)


def check_domains(names: Collection[str]) -> None:
    if len(names) > _MOST_DOMAINS:
        raise HanseError(Problem.TOO_LARGE, f"a hub that peers has at most {_MOST_DOMAINS} domains")
    for name in names:
        check_name("a peer's domain", name, 63)
