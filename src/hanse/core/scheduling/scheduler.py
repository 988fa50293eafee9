"""The scheduler's interface. It stores nothing: it is rebuilt from nodes, definitions and claims."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from hanse.core.scheduling import invariants
from hanse.core.scheduling.admission import consider, explain
from hanse.core.scheduling.asks import amounts_of
from hanse.core.scheduling.claims import Claim, Decision, Standing
from hanse.core.scheduling.cycle import Cycle
from hanse.core.scheduling.domain import Berth
from hanse.core.scheduling.ledger import check_tree
from hanse.core.scheduling.state import State
from hanse.core.scheduling.views import queue_views
from hanse.model.nodes import Node, Seat
from hanse.model.queues import Flavor, Queue, QueueAlias
from hanse.model.resources import Resources
from hanse.model.views import QueueView


class Scheduler:
    """Calls about a claim or a seat that it does not know do nothing, so repeats and late reports are harmless."""

    def __init__(self) -> None:
        self._state = State()
        self._now = 0.0

    def set_node(self, node: Node, usable: bool, why_not: str = "") -> None:
        """An unusable node ("offline", "lost" or "drained") keeps its seats and gets no new ones."""
        domain = self._state.domain(node.domain)
        host = domain.fleet.host(node.id)
        if (host.node, host.declared, host.usable, host.why_not) != (node, True, usable, why_not):
            domain.fleet.update(host, node, True, usable, why_not)
            self._state.mark_changed(domain)

    def remove_node(self, node_id: str) -> None:
        domain = self._state.domains.get(node_id.partition("/")[0])
        if domain and (host := domain.fleet.hosts.get(node_id)):
            domain.fleet.update(host, host.node, False, False, "")
            domain.fleet.drop_if_gone(host)
            self._state.mark_changed(domain)

    def check_definition(self, queue: Queue) -> None:
        domain = self._state.domains.get(queue.domain)
        check_tree(queue, domain.queues if domain else {})

    def define(self, definition: Queue | QueueAlias | Flavor) -> None:
        self._redefine(definition, keep=True)

    def undefine(self, definition: Queue | QueueAlias | Flavor) -> None:
        self._redefine(definition, keep=False)

    def _redefine(self, definition: Queue | QueueAlias | Flavor, keep: bool) -> None:
        domain = self._state.domain(definition.domain)
        match definition:
            case Queue():
                domain.queues[definition.name] = definition
                if not keep:
                    del domain.queues[definition.name]
                domain.redefined = True
            case QueueAlias():
                domain.aliases[definition.namespace, definition.name] = definition
                if not keep:
                    del domain.aliases[definition.namespace, definition.name]
            case Flavor():
                domain.flavors[definition.name] = definition
                if not keep:
                    del domain.flavors[definition.name]
                domain.fleet.forget_pools()
        self._state.mark_changed(domain)

    def submit(self, claim: Claim) -> None:
        """Takes the place of any claim with the same id."""
        self.withdraw(claim.id)
        self._state.count_claim(claim, 1)
        self._state.enqueue(claim)

    def restore(self, claim: Claim, seats: Sequence[Seat], admitted_at: float) -> None:
        """Seats that were given before a restart count, whether or not they would be given now."""
        state = self._state
        self.withdraw(claim.id)
        state.count_claim(claim, 1)
        holding = state.hold(claim, admitted_at)
        for seat in seats:
            need = claim.needs[seat.party]
            domain, amounts = state.domain(need.domain), amounts_of(need)
            host = domain.fleet.host(seat.node)
            host.overfull_by_others = True
            charges = domain.charges(need.queue, amounts, seat.flavors)
            state.seat(holding, seat, Berth(domain, seat.party, need.queue, host, amounts, seat.flavors, charges))
            state.mark_changed(domain)

    def resize(self, claim_id: str, maxima: tuple[int, ...]) -> None:
        """How many seats each party can still use. It takes none away."""
        if (holding := self._state.holdings.get(claim_id)) and holding.maxima != maxima:
            holding.maxima = maxima
            self._state.roomier.update((domain, None) for domain, _ in self._state.queues_of(holding.claim))

    def leaving(self, claim_id: str, seats: tuple[int, ...] | None = None) -> None:
        """These seats, or all, are being stopped: their room is on its way, and they are not evicted again."""
        if holding := self._state.holdings.get(claim_id):
            self._state.mark_leaving(holding, seats)

    def release(self, claim_id: str, seat_numbers: Iterable[int]) -> None:
        if holding := self._state.holdings.get(claim_id):
            self._state.unseat(holding, seat_numbers)

    def withdraw(self, claim_id: str) -> None:
        """Frees all that the claim holds or was promised, and forgets it."""
        state = self._state
        state.feuds.withdrawn(claim_id)
        if holding := state.holdings.get(claim_id):
            state.forget(holding)
            state.count_claim(holding.claim, -1)
        elif claim_id in state.waiting.claims:
            state.count_claim(state.dequeue(claim_id), -1)

    def decide(self, now: float) -> list[Decision]:
        """The decisions are already applied here."""
        self._now = now
        return Cycle(self._state, now).run()

    def next_wake(self) -> float | None:
        """When `decide` must be called even if nothing has happened."""
        return min((reservation.lapses for reservation in self._state.reservations.values()), default=None)

    def is_waiting(self, claim_id: str) -> bool:
        return claim_id in self._state.waiting.claims

    def standing(self, claim_id: str) -> Standing:
        state = self._state
        state.refresh()
        claim, group = state.waiting.claims[claim_id]
        if group.explained is None or group.explained[0] != state.version:
            group.explained = (state.version, explain(consider(state, group, self._now)))
        reason = group.explained[1]
        line = next((line for line in group.lines if line.domain.name == reason.party), group.lines[0])
        return Standing(
            reason, line.queue, bisect_left(line.places, (-claim.priority, claim.order)) + 1, len(line.places)
        )

    def queue_views(self, domain: str | None) -> list[QueueView]:
        state = self._state
        state.refresh()
        names = [name for name in sorted(state.domains) if domain in (None, name)]
        return [view for name in names for view in queue_views(state.domains[name], state.waiting)]

    def node_used(self, node_id: str) -> Resources:
        domain = self._state.domains.get(node_id.partition("/")[0])
        host = domain.fleet.hosts.get(node_id) if domain else None
        return {resource: amount for resource, amount in host.now.items() if amount} if host else {}

    def seats(self) -> dict[str, tuple[Seat, ...]]:
        return {claim_id: tuple(holding.seats.values()) for claim_id, holding in self._state.holdings.items()}

    def check(self) -> None:
        self._state.refresh()
        invariants.check(self._state)
