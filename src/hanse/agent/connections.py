"""An attempt's connections on this node: who may reach its replicas, and what the hub is told of a broken link."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from hanse.agent.addresses import is_open_to_domain, rate_to
from hanse.agent.context import NodeContext
from hanse.agent.ledger import Forwarded, InUse, Ledger, Target
from hanse.agent.places import Places
from hanse.agent.replicas import Replicas
from hanse.agent.runtimes.runtime import State
from hanse.agent.sandbox.sandbox import Sandbox
from hanse.agent.sockets import connect
from hanse.agent.tunnels.tunnels import Tunnels
from hanse.model.nodes import domain_of
from hanse.model.orders import LinkBroken, Report, Work
from hanse.model.reasons import Code, Reason
from hanse.model.routes import Way
from hanse.model.services import Backend, served
from hanse.net.secure import Broken, Wire, secure

_ONE_CUT = 0.5  # seconds, within which further tunnels that break count as the same cut


class Connections:
    def __init__(
        self,
        attempt: str,
        context: NodeContext,
        ledger: Ledger,
        places: Places,
        replicas: Replicas,
        report: Callable[[Report], None],
    ) -> None:
        self.tunnels: Tunnels | None = None  # if it spans domains
        self.broken: LinkBroken | None = None  # the latest
        self._attempt = attempt
        self._context = context
        self._ledger = ledger
        self._places = places
        self._replicas = replicas
        self._report = report
        self._work: Work | None = None
        self._sandbox: Sandbox | None = None
        self._roots: dict[str, str] = {}  # of the other domains

    def open(self, work: Work, sandbox: Sandbox | None) -> None:
        """Again whenever the work's routes change."""
        context, node = self._context, self._context.node
        self._work, self._sandbox = work, sandbox
        self._roots = {domain_of(other): route.root for other, route in work.routes.items()}
        self._roots.pop(node.domain, None)
        if self.tunnels is None and len(work.task.domains) > 1:
            self.tunnels = Tunnels(
                self._attempt,
                self,
                context.identity,
                node.host,
                context.ports,
                self._ledger,
                context.patience,
                context.ways,
            )
            if sandbox:
                self.tunnels.keep_off_the_host(sandbox.dial)

    def adopt(
        self, forwarders: Sequence[Forwarded], in_use: Sequence[str], states: Sequence[State], died_at: float
    ) -> None:
        """The previous agent went at `died_at`, and so cut the tunnels that it had to the domains `in_use`."""
        if self.tunnels:
            for forwarded in forwarders:
                self.tunnels.reopen(forwarded)
        if not in_use:
            return
        if any(state.started_at and (state.ended_at or died_at) >= died_at for state in states):
            domain = self._context.node.domain
            message = f"the link between {domain} and {', '.join(in_use)} was cut: the agent of {domain} was restarted"
            self._report_break(domain, message, died_at)
        self._ledger.note(InUse(()))

    # Callers

    def is_shared_with(self, domain: str) -> bool:
        return self.tunnels is not None and domain in self._roots

    async def serve_partner(self, wire: Wire, domain: str, way: Way) -> None:
        """`domain` only says which root to demand. What the caller is, its key proves."""
        if (root := self._roots.get(domain)) is None:
            return
        with suppress(Broken):
            stream = await secure(wire, self._context.identity, root, server=True)
            try:
                # A partner's revoked agent keeps a good certificate for a while, but is given no work.
                placed = not stream.membership or (self._work and "/".join(stream.peer) in self._work.routes)
                if stream.peer.domain == domain and placed and self.tunnels:
                    await self.tunnels.serve(stream, way)
            finally:
                await stream.close()

    async def dial_service(self, backend: Backend) -> socket.socket | None:
        """For the site's ingress, which reaches only what a running service has declared, whatever the hub says."""
        place = self._places.get(backend.party, backend.index)
        if place is None or self._work is None or self.has_ended(backend.party, backend.index):
            return None
        party = self._work.task.parties[backend.party]
        is_served = party.serves_as and any(port.name == backend.port for port in served(party).values())
        if not (is_served and (port := place.ports.get(backend.port))):
            return None
        return await (self._sandbox.dial(port) if self._sandbox else connect("127.0.0.1", port))

    def leave_sandbox(self, port: int, local: socket.socket) -> None:
        """Takes over a connection that a sandboxed replica has opened to a forwarder."""
        assert self.tunnels
        self.tunnels.take(port, local)

    # For its tunnels

    def port_for(self, domain: str, target: Target) -> int | None:
        place = self._places.get(target.party, target.index)
        if place and self._work and is_open_to_domain(self._work.task, target, domain):
            return place.ports.get(target.port)
        return None

    def rate_to(self, domain: str) -> float | None:
        return rate_to(domain, self._work, self._context.node) if self._work else None

    def has_ended(self, party: int, index: int) -> bool:
        return self._replicas.has_ended(party, index)

    def link_broke(self, domain: str, message: str) -> None:
        now = time.time()
        # With no replica left here, only the other end can have lost anything.
        if self._replicas.live and not (self.broken and now - self.broken.at < _ONE_CUT):
            self._report_break(domain, message, now)

    def _report_break(self, domain: str, message: str, at: float) -> None:
        self.broken = LinkBroken(self._attempt, at, Reason(Code.LINK_BROKEN, message, domain))
        self._ledger.try_append(self.broken)
        self._report(self.broken)
