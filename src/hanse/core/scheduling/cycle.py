"""One round of decisions: the whole policy, step by step."""

from hanse.core.scheduling import explanations, gates, preemption, reservation
from hanse.core.scheduling.admission import Behind, Reserved, Short, consider
from hanse.core.scheduling.asks import stopped_by
from hanse.core.scheduling.claims import Admit, Claim, Decision, Evict
from hanse.core.scheduling.domain import Berth, Domain, Holding
from hanse.core.scheduling.growth import Growth, grow, grow_ahead_of
from hanse.core.scheduling.preemption import Clearance
from hanse.core.scheduling.state import State
from hanse.core.scheduling.turns import Turns
from hanse.core.scheduling.victims import Victim
from hanse.core.scheduling.waiting import Group, Line, Parking, Promise
from hanse.model.nodes import Seat
from hanse.model.queues import QueueState
from hanse.model.reasons import Code, Reason


class Cycle:
    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._waiting = state.waiting
        self._now = now
        self._decisions: list[Decision] = []
        self._turns = Turns(state)

    def run(self) -> list[Decision]:
        state, turns = self._state, self._turns
        state.feuds.forget_departed(state.knows)
        if state.changed:
            state.refresh()
            for domain in state.changed:
                self._empty_draining_queues(domain)
                self._renew_promises(domain)
            state.changed.clear()
        if state.reservations:
            reservation.lapse(state, self._now)
        while turns.pending or state.roomier:
            while group := turns.next():
                match answer := consider(state, group, self._now):
                    case list() if self._extras_go_first(group):
                        pass  # it has another turn, for what they have left
                    case list():
                        self._admit(group, answer)
                    case Short():
                        self._preempt_or_reserve(group, answer)
                    case Reserved():
                        turns.park(group, gates.among_others(state, group, answer.lack))
                    case Promise():
                        turns.park(group, Parking(group, [line.domain for line in group.lines]))
                    case Behind():
                        turns.park(group, Parking(group, [answer.line]))
                    case Reason():  # only a new definition or node can help, and that wakes everyone
                        turns.park(group, Parking(None, []))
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
        for group in sorted(self._state.groups_in(domain), key=self._turns.rank) if domain.leaving else ():
            while group.claims and group.head.preempts and not group.promise:
                answer = consider(self._state, group, self._now)
                room = preemption.awaited_victims(group.head, answer.parts) if isinstance(answer, Short) else None
                if room is None:
                    break
                self._promise(group, room)

    def _admit(self, group: Group, berths: list[Berth]) -> None:
        state = self._state
        parts = state.parts(group)
        claim = state.dequeue(group.head.id)
        holding = state.hold(claim, self._now)
        self._decisions.append(Admit(claim.id, tuple([state.new_seat(holding, berth, False) for berth in berths])))
        for part in parts if isinstance(parts, list) else ():
            part.domain.last_admitted = (self._now, part.wants)
        if self._waiting.listeners:
            for line in group.lines:
                reservation.invite(state, line.domain, self._now)
                self._offer_as_victim(claim, line)

    def _offer_as_victim(self, claim: Claim, line: Line) -> None:
        self._waiting.signal(line.domain.ledger.account(line.queue).top)
        place = (-claim.priority, claim.order)
        if line.places and line.places[0][:2] < place:
            for other in line.groups:
                if other.place < place and other.head.preempts and not other.hopeless:
                    self._waiting.wake(other)

    def _preempt_or_reserve(self, group: Group, short: Short) -> None:
        claim = group.head
        has_rights = preemption.has_rights(claim, short.obstacle.part)
        if has_rights and (room := preemption.find_victims(claim, short.parts, self._state.feuds.spared_by(claim.id))):
            self._evict([(victim, claim) for victim in room.victims])
            self._promise(group, room)
        else:
            reservation.try_to_reserve(self._state, claim, short.parts, self._now)
            lack = gates.lack(short.obstacle)
            parking = gates.as_preemptor(group, lack) if has_rights else gates.among_others(self._state, group, lack)
            self._turns.park(group, parking)

    def _evict(self, victims: list[tuple[Victim, Claim]]) -> None:
        """One decision for each claim: all of it, or some of its extras."""
        by_holding: dict[Holding, list[tuple[Victim, Claim]]] = {}
        for pair in victims:
            by_holding.setdefault(pair[0].holding, []).append(pair)
        for holding, theirs in by_holding.items():
            whole = [pair for pair in theirs if pair[0].seat is None]
            seats = None if whole else tuple(sorted(victim.seat for victim, _ in theirs if victim.seat is not None))
            self._state.mark_leaving(holding, seats)
            victim, by = (whole or theirs)[0]
            if whole:
                self._state.feuds.record(by.id, holding.claim.id)
            self._decisions.append(Evict(holding.claim.id, explanations.why_evicted(victim, by), seats, by.id))

    def _promise(self, group: Group, room: Clearance) -> None:
        victims: dict[Domain, dict[str, None]] = {}
        for victim in room.victims:
            victims.setdefault(victim.domain, {})[victim.holding.claim.job] = None
        claim = self._state.dequeue(group.head.id)
        self._state.enqueue(claim, Promise(room.berths, {domain: list(jobs) for domain, jobs in victims.items()}))

    def _extras_go_first(self, group: Group) -> bool:
        parts = self._state.parts(group)
        for part in parts if isinstance(parts, list) and not group.promise else ():
            if part.domain.elastic and (growth := grow_ahead_of(self._state, group.head, part)).seats:
                self._announce(part.domain, growth)
                return True
        return False

    def _hand_out_extras(self) -> None:
        domains, self._state.roomier = self._state.roomier, {}
        victims = []
        for domain in domains:
            if domain.elastic:
                growth = grow(self._state, domain)
                victims += growth.victims
                self._announce(domain, growth)
        self._evict(victims)

    def _announce(self, domain: Domain, growth: Growth) -> None:
        """A claim gets one Admit in a cycle, with all its new seats."""
        if not growth.seats:
            return
        for group in self._state.groups_in(domain):  # they may take these back
            if group.gate and group.gate.signals:
                self._waiting.wake(group)
        extras: dict[str, list[Seat]] = {}
        for holding, seat in growth.seats:
            extras.setdefault(holding.claim.id, []).append(seat)
        for index, decision in enumerate(self._decisions):
            if isinstance(decision, Admit) and decision.claim in extras:
                self._decisions[index] = Admit(decision.claim, (*decision.seats, *extras.pop(decision.claim)))
        self._decisions += [Admit(claim_id, tuple(seats)) for claim_id, seats in extras.items()]
