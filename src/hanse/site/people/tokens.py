"""Who holds a token of this site. Only hashes are kept."""

import hmac
import time
from datetime import UTC, datetime

from hanse.api.admin_token import AdminToken
from hanse.model.calls import Caller
from hanse.model.errors import HanseError, Problem
from hanse.model.names import check_loose_name
from hanse.model.people import ADMIN, IssuedToken, PersonView, Role
from hanse.model.record import Record
from hanse.net.keys import hash_token, new_token
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore


class _Holder(Record, frozen=True):
    name: str
    role: Role
    created_at: float
    expires_at: float | None = None


class Tokens:
    def __init__(self, domain: str, store: SiteStore, admin: AdminToken) -> None:
        self._domain = domain
        self._admin = admin
        self._shelf: Shelf[_Holder] = store.shelf("people", _Holder)  # by the token's hash
        self._holders = dict(self._shelf.items())

    def caller(self, token_hash: str) -> Caller:
        if hmac.compare_digest(token_hash, self._admin.hash):
            return Caller(self._domain, person=ADMIN)
        if (holder := self._holders.get(token_hash)) is None:
            raise HanseError(Problem.UNAUTHENTICATED, f"the token is not one of {self._domain}'s, or it was revoked")
        if holder.expires_at is not None and holder.expires_at <= time.time():
            raise HanseError(Problem.UNAUTHENTICATED, f"the token of {holder.name} has expired")
        return Caller(self._domain, person=holder.name, role=holder.role)

    def all(self) -> list[PersonView]:
        return [PersonView(*_shown(holder)) for holder in sorted(self._holders.values(), key=lambda h: h.name)]

    def issue(self, name: str, role: Role, seconds: float | None, replace: bool) -> IssuedToken:
        """A person has one token, so a new one revokes the old."""
        check_loose_name("a person's name", name, 63)
        if name == ADMIN:
            message = f'"{ADMIN}" holds the site\'s own token, which `hanse token reset` replaces'
            raise HanseError(Problem.CONFLICT, message)
        if (old := self._hashes_of(name)) and not replace:
            raise HanseError(Problem.EXISTS, f"{name} already has a token; pass --replace to revoke it for a new one")
        token, now = new_token(), time.time()
        holder = _Holder(name, role, now, None if seconds is None else now + seconds)
        self._change({**dict.fromkeys(old), hash_token(token): holder})
        return IssuedToken(*_shown(holder), token)

    def revoke(self, name: str) -> None:
        if not (hashes := self._hashes_of(name)):
            hint = "; `hanse token reset` replaces the site's own" * (name == ADMIN)
            raise HanseError(Problem.NOT_FOUND, f"{self._domain} has issued no token to {name[:63]!r}{hint}")
        self._change(dict.fromkeys(hashes))

    def _hashes_of(self, name: str) -> list[str]:
        return [hashed for hashed, holder in self._holders.items() if holder.name == name]

    def _change(self, changes: dict[str, _Holder | None]) -> None:
        self._shelf.update(changes)
        self._holders = {hashed: holder for hashed, holder in (self._holders | changes).items() if holder}


def _shown(holder: _Holder) -> tuple[str, Role, datetime, datetime | None]:
    expires_at = None if holder.expires_at is None else datetime.fromtimestamp(holder.expires_at, UTC)
    return holder.name, holder.role, datetime.fromtimestamp(holder.created_at, UTC), expires_at
