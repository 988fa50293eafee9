"""How two hubs come to pin each other's root, by one invitation."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping

import msgspec
from msgspec.structs import replace
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hanse.core.views import when
from hanse.hub.peering.directory import Directory, Peer, check_domains
from hanse.hub.peering.links import PEERING_PATH
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.membership import Invitation
from hanse.model.names import check_name
from hanse.model.reasons import one_line
from hanse.model.record import Record
from hanse.net.addresses import socket_url
from hanse.net.joining import Join, expiry, trusted_root
from hanse.net.keys import HUB, Identity, fingerprint, hash_token, new_token, owner_of, token_matches
from hanse.net.secure import Broken, accept, connect
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf

_PATH = PEERING_PATH + "/enrol"
_SECONDS = 20


class Invited(Record, frozen=True):
    token_hash: str
    expires_at: float
    used_by: str = ""  # a root, which may ask again if the answer was lost


def _was_used_by(invited: Invited, peer: Peer) -> bool:
    return bool(invited.used_by) and fingerprint(invited.used_by) == fingerprint(peer.root)


class _Card(Record, frozen=True):
    """How a hub presents itself. Its domains' roots follow on the link, as a stranger's message must be short."""

    name: str = ""
    root: str = ""
    domains: tuple[str, ...] = ()
    token: str = ""
    refusal: str = ""


class Invitations:
    def __init__(
        self,
        store: HubStore,
        directory: Directory,
        identity: Identity,
        root: str,
        own: Callable[[], Mapping[str, str]],
        on_peer: Callable[[str], None],
    ) -> None:
        self.routes = [WebSocketRoute(_PATH, self._arrive)]
        self._shelf: Shelf[Invited] = Shelf(store, "peer-invitations", Invited)
        self._directory = directory
        self._identity = identity
        self._root = root
        self._own = own
        self._on_peer = on_peer

    def unused(self) -> list[tuple[str, Invited]]:
        return [(domain, invited) for domain, invited in self._shelf.items() if not invited.used_by]

    def void(self, domain: str) -> bool:
        return self._shelf.delete(domain)

    def void_for(self, peer: Peer) -> None:
        """The one that it used too, or it could come back by that: the domain named there may have gone since."""
        void = (name for name, each in self._shelf.items() if name in peer.domains or _was_used_by(each, peer))
        self._shelf.update(dict.fromkeys(void))

    def issue(self, domain: str, lifetime: float, urls: tuple[str, ...]) -> Invitation:
        check_name("the peer's domain", domain, 63)
        if domain in self._own():
            raise invalid(f"{domain} is a domain of this hub; name one of the other hub's")
        name, token, expires_at = self._directory.take_name(self._own()), new_token(), expiry(lifetime)
        self._shelf.put(domain, Invited(hash_token(token), expires_at))
        return Invitation(
            domain, Join("peer", urls, fingerprint(self._root), name, token).text(), token, when(expires_at)
        )

    async def accept(self, text: str) -> str:
        """Returns the new peer's name."""
        join = Join.parse(text)
        if join.role != "peer":
            raise invalid(f"that is a join string for `hanse {join.role}`; `hanse peer invite` makes one for a hub")
        if join.fingerprint == fingerprint(self._root):
            raise invalid("this hub made that invitation; it is for the other hub's operator to accept")
        self._directory.take_name(self._own())
        self._directory.require_room(join.domain, join.fingerprint, (), self._own())
        faults = []
        for url in join.urls:
            try:
                async with asyncio.timeout(_SECONDS):
                    root = await trusted_root(url, join.fingerprint)
                    card = await self._apply(url, root, join.token)
            except (Broken, TimeoutError, msgspec.DecodeError) as error:
                faults.append(f"{url}: {str(error) or 'it did not answer in time'}")
                continue
            if card.refusal:
                raise HanseError(Problem.FORBIDDEN, f"the hub of {join.domain} refuses: {one_line(card.refusal)}")
            self._keep(_Card(join.domain, root, card.domains), join.urls)
            return join.domain
        message = f"the hub of {join.domain} cannot be reached ({one_line('; '.join(faults))})"
        raise HanseError(Problem.UNAVAILABLE, f"{message}; if it accepts no connections, invite it from here instead")

    async def _apply(self, url: str, root: str, token: str) -> _Card:
        stream = await connect(socket_url(url, _PATH), self._identity, root)
        try:
            await stream.send(msgspec.json.encode(replace(self._card(), token=token)))
            return msgspec.json.decode(await stream.receive(), type=_Card)
        finally:
            await stream.close()

    def _card(self) -> _Card:
        return _Card(self._directory.own_name, self._root, tuple(self._own()))

    async def _arrive(self, websocket: WebSocket) -> None:
        with contextlib.suppress(Broken, TimeoutError, msgspec.DecodeError, UnicodeError):
            async with asyncio.timeout(_SECONDS):
                stream = await accept(websocket, self._identity, None)
                card = msgspec.json.decode(await stream.receive(), type=_Card)
                try:
                    self._admit(card)
                    answer = self._card()
                except HanseError as error:
                    answer = _Card(refusal=error.message)
                await stream.send(msgspec.json.encode(answer))
                await stream.close()

    def _admit(self, card: _Card) -> None:
        matches = (item for item in self._shelf.items() if token_matches(card.token, item[1].token_hash))
        domain, invited = next(matches, ("", None))
        if invited is None:
            raise invalid("the invitation is not valid; it may have been replaced or withdrawn")
        if invited.used_by not in ("", card.root):
            raise invalid("the invitation has been used, by another hub")
        if not invited.used_by and time.time() > invited.expires_at:
            raise invalid(f"the invitation has expired; `hanse peer invite {domain}` gives a new one")
        if domain not in card.domains:
            raise invalid(f"the invitation is for the hub that has the domain {domain}")
        self._keep(card, (), lambda: self._shelf.put(domain, replace(invited, used_by=card.root)))

    def _keep(self, card: _Card, urls: tuple[str, ...], first: Callable[[], None] = lambda: None) -> None:
        check_name("the hub's name", card.name, 63)
        check_domains(card.domains)
        if card.root.count("-----BEGIN") != 1 or owner_of(card.root) != HUB:
            raise invalid("that is not the root certificate of a hub")
        self._directory.require_room(card.name, fingerprint(card.root), card.domains, self._own())
        first()
        known = self._directory.get(card.name) or Peer(card.name, card.root, time.time())
        self._directory.put(replace(known, domains=dict.fromkeys(card.domains, "") | known.domains, urls=urls))
        self._on_peer(card.name)
