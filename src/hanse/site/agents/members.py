"""The agents on other machines that a site has invited, certified or revoked."""

import secrets
import time
from collections.abc import Collection

from msgspec.structs import replace

from hanse.model.errors import HanseError, Problem
from hanse.model.names import check_name
from hanse.model.record import Record
from hanse.net.keys import Root, fingerprint, read_public_key, token_matches
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore


class _Member(Record, frozen=True):
    token_hash: str = ""
    expires_at: float = 0  # of the token
    # Set by joining, which uses the token up:
    membership: str = ""
    first_key: bytes = b""
    root: str = ""  # the fingerprint of the key that certified it
    revoked: tuple[str, ...] = ()  # its earlier memberships


class Members:
    def __init__(self, root: Root, store: SiteStore, own_nodes: Collection[str]) -> None:
        self._root = root
        self._fingerprint = fingerprint(root.certificate)
        self._own_nodes = own_nodes
        self._shelf: Shelf[_Member] = store.shelf("members", _Member)
        self._members = dict(self._shelf.items())
        for node in filter(self.has_joined, own_nodes):
            message = f"node {node} is an agent on another machine; give --node another name, or revoke that agent"
            raise HanseError(Problem.CONFLICT, message)

    def membership(self, node: str) -> str:
        """Empty unless it has joined under the domain's present key, and is not revoked."""
        member = self._members.get(node)
        return member.membership if member and member.root == self._fingerprint else ""

    def has_joined(self, node: str) -> bool:
        return bool(self.membership(node))

    def knows(self, node: str) -> bool:
        return node in self._members

    def revoked(self) -> tuple[str, ...]:
        return tuple(membership for member in self._members.values() for membership in member.revoked)

    def invite(self, node: str, token_hash: str, expires_at: float) -> None:
        self._require_remote(check_name("the node's name", node, 63))
        if self.has_joined(node):
            raise HanseError(Problem.CONFLICT, f"node {node} has joined; `hanse node revoke {node}` frees its name")
        self._put(node, _Member(token_hash, expires_at, revoked=self._members.get(node, _Member()).revoked))

    def certify(self, node: str, token: str, key: bytes) -> bytes:
        member = self._members.get(node)
        if member is None or not token_matches(token, member.token_hash) or node in self._own_nodes:
            raise _refused(f"the token of node {node[:63]} is not valid; it may have been replaced or revoked")
        if member.membership and member.first_key != key:
            raise _refused(f"the token of node {node} has been used, by another key")
        if not member.membership:  # else the answer was lost, and it asks again
            if time.time() > member.expires_at:
                raise _refused(f"the token of node {node} has expired; `hanse node invite {node}` gives a new one")
            read_public_key(key)
            self._put(node, replace(member, membership=secrets.token_hex(8), first_key=key, root=self._fingerprint))
        return self.renew(node, key)

    def renew(self, node: str, key: bytes) -> bytes:
        if not (membership := self.membership(node)):
            raise _refused(f"node {node} was revoked")
        return self._root.certify(node, read_public_key(key), membership=membership)

    def revoke(self, node: str) -> None:
        self._require_remote(node)
        if (member := self._members.get(node)) is None:
            raise HanseError(Problem.NOT_FOUND, f"no agent was invited as node {node[:63]!r}")
        self._put(node, _Member(revoked=(*member.revoked, *filter(None, [member.membership]))))

    def _require_remote(self, node: str) -> None:
        if node in self._own_nodes:
            raise HanseError(Problem.CONFLICT, f"node {node} is part of the site's own process")

    def _put(self, node: str, member: _Member) -> None:
        self._shelf.put(node, member)
        self._members[node] = member


def _refused(message: str) -> HanseError:
    return HanseError(Problem.UNAUTHENTICATED, message)
