"""Everything that the scheduler knows, and the few ways in which seats and claims change."""

from collections.abc import Iterable
from dataclasses import dataclass

from hanse.core.scheduling.asks import amounts_of, resolve
from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Berth, Domain, Holding
from hanse.core.scheduling.feuds import Feuds
from hanse.core.scheduling.ledger import Account, Cell
from hanse.core.scheduling.planning import Part
from hanse.core.scheduling.waiting import Group, Promise, Waiting
from hanse.model.nodes import Seat
from hanse.model.reasons import Reason


@dataclass(slots=True, eq=False)
class Reservation:
    """Room that is being kept for a claim which smaller ones have overtaken."""

    claim: Claim
    berths: list[Berth]  # they count only while another claim is checked against them
    awaited: list[Berth]
    expected: float  # it cannot start before this, as far as durations were stated
    lapses: float


@dataclass(slots=True)
class Patience:
    """What a claim has learnt from trying to reserve."""

    overtaken_since: float
    next_try: float


class State:
    def __init__(self) -> None:
        self.domains: dict[str, Domain] = {}
        self.holdings: dict[str, Holding] = {}
        self.waiting = Waiting()
        self.reservations: dict[Domain, Reservation] = {}
        self.patience: dict[str, Patience] = {}
        self.feuds = Feuds()
        self.changed: dict[Domain, None] = {}  # a definition or a node, since the last cycle
        self.roomier: dict[Domain, None] = {}  # elastic claims may be able to grow there
        self.version = 0  # of everything; explanations are kept for as long as it stays

    def domain(self, name: str) -> Domain:
        if name not in self.domains:
            self.domains[name] = Domain(name)
        return self.domains[name]

    def knows(self, claim_id: str) -> bool:
        return claim_id in self.holdings or claim_id in self.waiting.claims

    def queues_of(self, claim: Claim) -> Iterable[tuple[Domain, str]]:
        if len(claim.needs) == 1:
            return ((self.domain(claim.needs[0].domain), claim.needs[0].queue),)
        return dict.fromkeys((self.domain(need.domain), need.queue) for need in claim.needs)

    def mark_changed(self, domain: Domain) -> None:
        domain.changed = True
        self.changed[domain] = self.roomier[domain] = None
        self.version += 1

    def refresh(self) -> None:
        """Forgets all that was worked out from definitions and nodes which have changed since."""
        for domain in self.changed:
            if not domain.changed:
                continue
            domain.changed = False
            self.end_reservation(domain)
            for group in self.groups_in(domain):
                if group.promise:
                    claim = self.dequeue(group.head.id)
                    group = self.enqueue(claim)
                group.parts, group.judged, group.hopeless = None, False, None
                self.waiting.wake(group)
                for line in group.lines:  # it may now be hopeless, and so block nobody in its other domains
                    self.waiting.signal(line)
            domain.asks.clear()
            if domain.redefined:
                domain.rebuild_ledger()
            domain.ledger.follow_capacity()

    def groups_in(self, domain: Domain) -> list[Group]:
        return list({group: None for line in self.waiting.lines.get(domain, {}).values() for group in line.groups})

    def parts(self, group: Group) -> list[Part] | Reason:
        if group.parts is None:
            group.parts = self._resolve(group.head)
        return group.parts

    def _resolve(self, claim: Claim) -> list[Part] | Reason:
        counts = [need.minimum for need in claim.needs]
        if not any(counts):  # a task starts with one replica at least
            counts[next((party for party, need in enumerate(claim.needs) if need.maximum), 0)] = 1
        parts: dict[str, Part] = {}
        for party, need in enumerate(claim.needs):
            domain = self.domains[need.domain]
            ask = resolve(domain, need, claim.namespace)
            if isinstance(ask, Reason):
                return ask
            if counts[party]:
                parts.setdefault(need.domain, Part(domain, [])).wants.append((party, ask, counts[party]))
        return list(parts.values())

    def count_claim(self, claim: Claim, step: int) -> None:
        """Shares by weight are divided among the queues that have claims."""
        for domain, queue in self.queues_of(claim):
            count = domain.claims[queue] = domain.claims.get(queue, 0) + step
            if not count:
                del domain.claims[queue]
            if not domain.redefined and domain.ledger.account(queue).count_claim(step):
                if step < 0:
                    self._relieve(domain, domain.ledger.root)
                self.waiting.signal(domain.ledger.root)

    def enqueue(self, claim: Claim, promise: Promise | None = None) -> Group:
        self.version += 1
        needs = [
            (n.domain, n.queue, n.alias, amounts_of(n), n.minimum, not n.maximum, n.placement) for n in claim.needs
        ]
        key = claim.id if promise else (claim.priority, claim.preempts, claim.namespace, claim.longest, *needs)
        group = self.waiting.add(claim, key, self.queues_of(claim))
        if promise:
            group.promise = promise
            for berth in promise.berths:
                berth.count(0, 1)
        return group

    def dequeue(self, claim_id: str) -> Claim:
        self.version += 1
        claim, group = self.waiting.remove(claim_id)
        if group.promise:
            self.give_up(group.promise.berths, 0)
        if self.patience.pop(claim_id, None):
            for line in group.lines:
                if (reservation := self.reservations.get(line.domain)) and reservation.claim is claim:
                    self.end_reservation(line.domain)
        return claim

    def end_reservation(self, domain: Domain) -> None:
        if reservation := self.reservations.get(domain):
            self.version += 1
            for other in [d for d, r in self.reservations.items() if r is reservation]:
                del self.reservations[other]
                self.roomier[other] = None
                self.waiting.signal(other.reserving)
            if waiter := self.waiting.claims.get(reservation.claim.id):
                self.waiting.wake(waiter[1])

    def hold(self, claim: Claim, admitted_at: float) -> Holding:
        holding = Holding(claim, admitted_at, tuple([need.maximum for need in claim.needs]), [0] * len(claim.needs))
        self.holdings[claim.id] = holding
        for domain, queue in self.queues_of(claim):
            domain.holdings.setdefault(queue, {})[claim.id] = holding
            priorities = domain.priorities.setdefault(queue, {})
            priorities[claim.priority] = priorities.get(claim.priority, 0) + 1
        for need in claim.needs:
            if need.maximum > need.minimum:
                domain = self.domains[need.domain]
                domain.elastic[claim.id] = holding
                self.roomier[domain] = None
        return holding

    def forget(self, holding: Holding) -> None:
        claim = holding.claim
        self.unseat(holding, list(holding.seats))
        del self.holdings[claim.id]
        for domain, queue in self.queues_of(claim):
            del domain.holdings[queue][claim.id]
            domain.elastic.pop(claim.id, None)
            priorities = domain.priorities[queue]
            priorities[claim.priority] -= 1
            if not priorities[claim.priority]:
                del priorities[claim.priority]
            if not priorities:
                del domain.holdings[queue], domain.priorities[queue]

    def new_seat(self, holding: Holding, berth: Berth, extra: bool) -> Seat:
        devices = berth.host.pick_devices(berth.amounts) if berth.host.node.devices else {}
        seat = Seat(holding.next_number, berth.party, berth.host.id, devices, berth.flavors, extra)
        self.seat(holding, seat, berth)
        return seat

    def seat(self, holding: Holding, seat: Seat, berth: Berth) -> None:
        self.version += 1
        holding.seats[seat.number], holding.berths[seat.number] = seat, berth
        holding.next_number = max(holding.next_number, seat.number + 1)
        holding.counts[seat.party] += 1
        berth.host.tenants[holding.claim.id, seat.number] = (holding.claim.job, berth.amounts)
        for resource, ids in seat.devices.items():
            berth.host.busy_devices.update((resource, device) for device in ids)
        berth.count(1, 1)

    def unseat(self, holding: Holding, numbers: Iterable[int]) -> None:
        berths = []
        for number in numbers:
            if seat := holding.seats.pop(number, None):
                berths.append(berth := holding.berths.pop(number))
                holding.counts[seat.party] -= 1
                del berth.host.tenants[holding.claim.id, number]
                for resource, ids in seat.devices.items():
                    berth.host.busy_devices.difference_update((resource, device) for device in ids)
                berth.domain.leaving.pop(berth, None)
                berth.domain.fleet.drop_if_gone(berth.host)
        self.give_up(berths, 0)

    def mark_leaving(self, holding: Holding, numbers: Iterable[int] | None) -> None:
        holding.leaving |= numbers is None
        berths = [holding.berths[n] for n in (holding.berths if numbers is None else numbers) if n in holding.berths]
        for berth in berths:
            berth.domain.leaving[berth] = holding
        self.give_up(berths, 1)

    def give_up(self, berths: list[Berth], now: int) -> None:
        """The berths no longer count later, and count now as given. Wakes whoever that may help."""
        self.version += 1
        for berth in berths:
            berth.count(now, 0)
            self.roomier[berth.domain] = None
        waiting = self.waiting
        if not waiting.listeners:
            return
        for berth in berths:
            for first, _ in berth.charges:
                cell: Cell | None = first
                while cell:
                    waiting.signal(cell)
                    cell = cell.parent
        for domain, queue in {(berth.domain, berth.queue): None for berth in berths}:
            waiting.signal(domain)
            if not domain.redefined:
                # Its own and its relatives' rank has improved, and perhaps their right to reclaim.
                account = domain.ledger.account(queue)
                self._relieve(domain, account.line[0])
                waiting.signal(account.top)

    def _relieve(self, domain: Domain, top: Account) -> None:
        if lines := self.waiting.lines.get(domain):
            for account in top.downwards():
                if line := lines.get(account.queue.name):
                    self.waiting.relieved[line] = None
