"""One round of decisions: the whole policy, step by step."""

from collections.abc import Hashable
from heapq import heappop, heappush

from hanse.core.scheduling import explanations, preemption, reservation
from hanse.core.scheduling.admission import Behind, Reserved, Short, consider
from hanse.core.scheduling.asks import stopped_by
from hanse.core.scheduling.claims import Admit, Decision, Evict
from hanse.core.scheduling.domain import Berth, Domain
from hanse.core.scheduling.growth import grow
from hanse.core.scheduling.ordering import rank
from hanse.core.scheduling.planning import Obstacle, QuotaShortage
from hanse.core.scheduling.preemption import Clearance
from hanse.core.scheduling.state import State
from hanse.core.scheduling.waiting import Group, Promise, Rank
from hanse.model.nodes import Seat
from hanse.model.queues import QueueState
from hanse.model.reasons import Code, Reason


class Cycle:
    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._waiting = state.waiting
        self._now = now
        self._decisions: list[Decision] = []
        self._turns: list[tuple[Rank, int, Group]] = []
        self._pushed = 0

    def run(self) -> list[Decision]:
        state = self._state
        if state.changed:
            state.refresh()
            for domain in state.changed:
                self._empty_draining_queues(domain)
                self._renew_promises(domain)
            state.changed.clear()
        if state.reservations:
            reservation.lapse(state, self._now)
        while group := self._next_in_fair_order():
            match answer := consider(state, group, self._now):
                case list():
                    self._admit(group, answer)
                case Short():
                    self._preempt_or_reserve(group, answer)
                case Reserved():
                    key, signals = _gate(answer.obstacle)
                    self._park(group, (key, *answer.reservations), [*signals, *answer.reservations])
                case Promise():
                    self._park(group, group, [line.domain for line in group.lines])
                case Behind():
                    self._park(group, group, [answer.line])
                case Reason():
                    self._park(group, None, [])
            self._waiting.pass_on(group)
        self._hand_out_extras()
        return self._decisions

    def _empty_draining_queues(self, domain: Domain) -> None:
        states = [queue.state for queue in domain.queues.values()] + [alias.state for alias in domain.aliases.values()]
        if QueueState.DRAINING not in states:
            return
        for holding in domain.all_holdings():
            for need in holding.claim.needs:
                if need.domain != domain.name or holding.leaving:
                    continue
                if message := stopped_by(domain, need, holding.claim.namespace, (QueueState.DRAINING,)):
                    self._state.mark_leaving(holding, None)
                    reason = Reason(Code.PREEMPTED, message, domain.name, "it starts again when the queue is opened")
                    self._decisions.append(Evict(holding.claim.id, reason))

    def _renew_promises(self, domain: Domain) -> None:
        """A restart or a new definition ends all promises. Preemptors get theirs back before anyone is served."""
        for group in sorted(self._state.groups_in(domain), key=self._rank) if domain.leaving else ():
            while group.claims and group.head.preempts and not group.promise:
                answer = consider(self._state, group, self._now)
                room = preemption.awaited_victims(group.head, answer.parts) if isinstance(answer, Short) else None
                if room is None:
                    break
                self._promise(group, room)

    def _next_in_fair_order(self) -> Group | None:
        waiting, turns = self._waiting, self._turns
        while True:
            if waiting.raised:
                waiting.open_gates()
            if len(waiting.awake) <= 1:
                waiting.woken.clear()
                turns.clear()
                waiting.woken += waiting.awake  # it may stay awake, and then have company
                return next(iter(waiting.awake), None)
            for group in dict.fromkeys(waiting.woken):
                if group in waiting.awake:
                    self._push(group, self._rank(group))
            waiting.woken.clear()
            was, _, group = heappop(turns)
            if group not in waiting.awake:
                continue
            if (is_now := self._rank(group)) > was:  # its queue has been served since
                self._push(group, is_now)
                continue
            waiting.woken.append(group)
            return self._first_in_its_lines(group)

    def _first_in_its_lines(self, group: Group) -> Group:
        """A turn that is due to one queue must not take a joint claim past those ahead of it in another."""
        awake = self._waiting.awake
        while ahead := [
            o for line in group.lines if line.joint for o in line.groups if o in awake and o.place < group.place
        ]:
            group = min(ahead, key=lambda other: other.place)
        return group

    def _rank(self, group: Group) -> Rank:
        for line in group.lines:
            self._state.parts(line.places[0][2])
        return rank(group)

    def _push(self, group: Group, turn: Rank) -> None:
        self._pushed += 1
        heappush(self._turns, (turn, self._pushed, group))

    def _park(self, group: Group, key: Hashable, signals: list[Hashable]) -> None:
        self._waiting.park(group, self._rank(group), key, signals)

    def _admit(self, group: Group, berths: list[Berth]) -> None:
        state = self._state
        parts = state.parts(group)
        claim = state.dequeue(group.head.id)
        holding = state.hold(claim, self._now)
        self._decisions.append(Admit(claim.id, tuple([state.new_seat(holding, berth, False) for berth in berths])))
        for part in parts if isinstance(parts, list) else ():
            part.domain.last_admitted = (self._now, part.wants)
        if self._waiting.listeners:  # it is a possible victim now
            for line in group.lines:
                self._waiting.signal(line.domain.ledger.account(line.queue).top)
                for other in line.groups:
                    if other.place < (-claim.priority, claim.order) and other.head.preempts and not other.hopeless:
                        self._waiting.wake(other)

    def _preempt_or_reserve(self, group: Group, short: Short) -> None:
        claim = group.head
        key, signals = _gate(short.obstacle)
        if preemption.has_rights(claim, short.obstacle.part):
            if room := preemption.find_victims(claim, short.parts):
                self._evict(group, room)
                self._promise(group, room)
                return
            key = group
            for line in group.lines:
                top = line.domain.ledger.account(line.queue).top
                signals += [top, line.domain]
        reservation.try_to_reserve(self._state, claim, short.parts, self._now)
        self._park(group, (key, claim.preempts), signals)

    def _evict(self, group: Group, room: Clearance) -> None:
        whole = {victim.holding for victim in room.victims if victim.seat is None}
        seats: dict[str, list[int]] = {}
        for victim in room.victims:
            if victim.seat is not None and victim.holding not in whole:
                seats.setdefault(victim.holding.claim.id, []).append(victim.seat)
        for victim in room.victims:
            claim_id = victim.holding.claim.id
            numbers = tuple(sorted(seats.pop(claim_id, ()))) or None
            if numbers or victim.seat is None:
                queue = next(line.queue for line in group.lines if line.domain is victim.domain)
                self._state.mark_leaving(victim.holding, numbers)
                self._decisions.append(Evict(claim_id, explanations.why_evicted(victim, group.head, queue), numbers))

    def _promise(self, group: Group, room: Clearance) -> None:
        victims: dict[Domain, dict[str, None]] = {}
        for victim in room.victims:
            victims.setdefault(victim.domain, {})[victim.holding.claim.job] = None
        claim = self._state.dequeue(group.head.id)
        self._state.enqueue(claim, Promise(room.berths, {domain: list(jobs) for domain, jobs in victims.items()}))

    def _hand_out_extras(self) -> None:
        extras: dict[str, list[Seat]] = {}
        for domain in self._state.roomier:
            for holding, seat in grow(self._state, domain) if domain.elastic else ():
                extras.setdefault(holding.claim.id, []).append(seat)
        self._state.roomier.clear()
        if extras:
            for index, decision in enumerate(self._decisions):
                if isinstance(decision, Admit) and decision.claim in extras:
                    self._decisions[index] = Admit(decision.claim, (*decision.seats, *extras.pop(decision.claim)))
            self._decisions += [Admit(claim_id, tuple(seats)) for claim_id, seats in extras.items()]


def _gate(obstacle: Obstacle) -> tuple[Hashable, list[Hashable]]:
    """What exactly is lacking, in terms that hold for any queue, and whose giving up room could change that."""
    part = obstacle.part
    keys: list[Hashable] = []
    signals: list[Hashable] = []
    for batches, shortage in zip(part.choices(), obstacle.shortages, strict=True):
        if isinstance(shortage, QuotaShortage):
            keys.append((shortage.blocker, shortage.reaching, shortage.cell if len(batches) > 1 else None))
            signals.append(shortage.blocker)
        else:
            keys.append(tuple([(b.ask.amounts, b.count, b.option.pool, b.ask.spread) for b in batches]))
            signals.append(part.domain)
    return tuple(keys), signals
