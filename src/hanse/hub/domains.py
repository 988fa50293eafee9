"""The domains that the hub knows, and how each comes to be trusted."""

import time
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from hanse.model.errors import HanseError, Problem
from hanse.model.record import Record
from hanse.net.keys import fingerprint, owner_of, token_matches
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf

ROOT_CHARS = 4096  # a peer that is shown a longer one takes nothing from this hub


class _Domain(Record, frozen=True):
    token_hash: str  # of its enrolment token
    root: str = ""  # set by enrolment, which uses the token up
    expires_at: float | None = None  # of the token
    revoked: tuple[str, ...] = ()  # the fingerprints of its former keys, oldest first
    barred: tuple[str, ...] = ()  # the memberships of its revoked agents
    removed: bool = False


class Domains:
    def __init__(self, store: HubStore) -> None:
        self._shelf: Shelf[_Domain] = Shelf(store, "domains", _Domain)
        self._ever = dict(self._shelf.items())
        self._domains = {name: domain for name, domain in self._ever.items() if not domain.removed}
        self.names = self._domains.keys()
        self.on_change: list[Callable[[], object]] = []

    def invite(self, token_hashes: Mapping[str, str]) -> None:
        """For `hanse up`, whose tokens never expire. A domain that has enrolled stays as it is."""
        for name, token_hash in token_hashes.items():
            if not self.root(name):
                self.admit(name, token_hash, None)

    def admit(self, name: str, token_hash: str, expires_at: float | None) -> None:
        self._put(name, _Domain(token_hash, expires_at=expires_at, revoked=self.revoked(name)))

    def require(self, name: str) -> None:
        if name not in self._domains:
            raise HanseError(Problem.NOT_FOUND, f"there is no domain {name[:63]!r}")

    def root(self, name: str) -> str:
        """Empty if it has not enrolled."""
        return self._domains[name].root if name in self._domains else ""

    def enrol(self, name: str, token: str, root: str) -> None:
        domain = self._domains.get(name)
        if domain is None or not token_matches(token, domain.token_hash):
            raise _refused(f"the enrolment token of {name[:63]} is not valid; it may have been replaced or revoked")
        if domain.root == root:
            return  # the answer was lost, and it asks again
        if domain.root:
            raise _refused(f"the enrolment token of {name} has been used, by another key")
        if domain.expires_at is not None and time.time() > domain.expires_at:
            raise _refused(f"the enrolment token of {name} has expired; `hanse domain invite {name}` gives a new one")
        if len(root) > ROOT_CHARS or root.count("-----BEGIN") != 1:
            raise _refused(f"a root is one certificate of at most {ROOT_CHARS} characters")
        if owner_of(root) != name:
            raise _refused(f"that root certificate is not for {name}")
        if fingerprint(root) in domain.revoked:
            raise _refused(f"that key of {name} was revoked; move its root.pem away, and a new one is made")
        self._put(name, replace(domain, root=root))

    def revoke(self, name: str, *, removed: bool) -> None:
        root = self.root(name)
        revoked = (*self.revoked(name), *([fingerprint(root)] if root else []))
        self._put(name, _Domain("", revoked=revoked, removed=removed))

    def revoked(self, name: str) -> tuple[str, ...]:
        return self._ever[name].revoked if name in self._ever else ()

    def was_removed(self, name: str) -> bool:
        return name in self._ever and name not in self._domains

    def with_revoked_keys(self) -> list[str]:
        return [name for name, domain in self._ever.items() if domain.revoked or domain.removed]

    def state(self, name: str) -> str:
        domain = self._domains[name]
        if domain.root:
            return "Joined"
        if not domain.token_hash:
            return "Revoked"
        return "Expired" if domain.expires_at is not None and time.time() > domain.expires_at else "Invited"

    def bar(self, name: str, memberships: Iterable[str]) -> None:
        domain = self._domains[name]
        self._put(name, replace(domain, barred=tuple(sorted({*domain.barred, *memberships}))))

    def is_barred(self, name: str, membership: str) -> bool:
        return not self.root(name) or membership in self._domains[name].barred

    def _put(self, name: str, domain: _Domain) -> None:
        if self._ever.get(name) != domain:
            self._shelf.put(name, domain)
        self._ever[name] = self._domains[name] = domain
        if domain.removed:
            del self._domains[name]
        for listener in self.on_change:
            listener()


def _refused(message: str) -> HanseError:
    return HanseError(Problem.UNAUTHENTICATED, message)
