"""The domains that the hub knows, and how each comes to be trusted."""

from collections.abc import Mapping

from hanse.model.errors import HanseError, Problem
from hanse.model.record import Record
from hanse.net.keys import owner_of, token_matches
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf


class _Domain(Record, frozen=True):
    token_hash: str  # of its enrolment token
    root: str = ""  # set by enrolment, which uses the token up


class Domains:
    def __init__(self, store: HubStore) -> None:
        self._shelf: Shelf[_Domain] = Shelf(store, "domains", _Domain)
        self._domains = dict(self._shelf.items())
        self.names = self._domains.keys()

    def invite(self, token_hashes: Mapping[str, str]) -> None:
        """A domain that has enrolled stays as it is."""
        for name, token_hash in token_hashes.items():
            if not self.root(name) and self._domains.get(name) != _Domain(token_hash):
                self._put(name, _Domain(token_hash))

    def root(self, name: str) -> str:
        """Empty if it has not enrolled."""
        return self._domains[name].root if name in self._domains else ""

    def enrol(self, name: str, token: str, root: str) -> None:
        domain = self._domains.get(name)
        if domain is None or not token_matches(token, domain.token_hash):
            raise HanseError(Problem.UNAUTHENTICATED, f"the enrolment token of {name[:63]} is not valid")
        if domain.root == root:
            return  # the answer was lost, and it asks again
        if domain.root:
            raise HanseError(Problem.UNAUTHENTICATED, f"the enrolment token of {name} has been used, by another key")
        if owner_of(root) != name:
            raise HanseError(Problem.UNAUTHENTICATED, f"that root certificate is not for {name}")
        self._put(name, _Domain(domain.token_hash, root))

    def _put(self, name: str, domain: _Domain) -> None:
        self._shelf.put(name, domain)
        self._domains[name] = domain
