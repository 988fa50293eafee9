"""What one domain has: nodes, definitions, and the seats that claims hold or are promised there."""

from dataclasses import dataclass, field
from math import inf

from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.hosts import Amounts, Fleet, Host, Pool
from hanse.core.scheduling.ledger import Account, Cell, Ledger
from hanse.core.scheduling.outlook import FREE
from hanse.model.nodes import Placement, Seat
from hanse.model.queues import Flavor, Queue, QueueAlias

PODS = "pods"  # in a quota: a number of seats

Charges = tuple[tuple[Cell, int], ...]


@dataclass(slots=True, eq=False)
class Option:
    """One choice of flavors for a need."""

    flavors: dict[str, str]
    charges: Charges  # of each seat
    pool: Pool


@dataclass(slots=True, eq=False)
class Ask:
    """A need, resolved against its domain's present definitions and nodes."""

    domain: "Domain"
    account: Account
    amounts: Amounts
    placement: Placement
    spread: bool
    lead: tuple[str, int]  # its largest resource for these nodes, by which they are searched
    size: float  # the fraction of the domain that this resource is
    options: list[Option] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Berth:
    """Room for one replica, and whether it counts now, later or both."""

    domain: "Domain"
    party: int
    queue: str
    host: Host
    amounts: Amounts
    flavors: dict[str, str]
    charges: Charges
    now: int = 0
    later: int = 0

    def count(self, now: int, later: int) -> None:
        """The one writer of every sum."""
        more_now, more_later = now - self.now, later - self.later
        self.now, self.later = now, later
        self.domain.fleet.charge(self.host, self.amounts, more_now, more_later)
        for cell, amount in self.charges:
            cell.charge(more_now * amount, more_later * amount)

    def copy(self) -> "Berth":
        """One that does not count yet."""
        return Berth(self.domain, self.party, self.queue, self.host, self.amounts, self.flavors, self.charges)

    def is_within_bounds(self) -> bool:
        """While it counts: neither its node nor its quota is overdrawn."""
        on_node = all(self.host.free(resource, FREE) >= 0 for resource, _ in self.amounts)
        return on_node and not any(cell.is_overdrawn() for cell, _ in self.charges)


@dataclass(slots=True, eq=False)
class Holding:
    """An admitted claim."""

    claim: Claim
    admitted_at: float
    maxima: tuple[int, ...]
    counts: list[int]  # of seats, by party
    seats: dict[int, Seat] = field(default_factory=dict)
    berths: dict[int, Berth] = field(default_factory=dict)
    next_number: int = 0
    leaving: bool = False


class Domain:
    def __init__(self, name: str) -> None:
        self.name = name
        self.fleet = Fleet()
        self.queues: dict[str, Queue] = {}
        self.aliases: dict[tuple[str, str], QueueAlias] = {}
        self.flavors: dict[str, Flavor] = {}
        self.ledger = Ledger(name, self.queues, self.fleet.capacity)
        self.holdings: dict[str, dict[str, Holding]] = {}  # by queue, then claim
        self.claims: dict[str, int] = {}  # how many wait or run, by queue
        self.elastic: dict[str, Holding] = {}  # those that may have or want extra seats
        self.leaving: dict[Berth, Holding] = {}
        self.asks: dict[object, Ask] = {}
        self.redefined = False  # the ledger is out of date
        self.changed = False  # a definition or a node has, since waiting claims were last resolved
        self.priorities: dict[str, dict[int, int]] = {}  # by queue: how many holdings have each
        self.reserving = (name, "reserving")  # the signal that a reservation has ended, or that one may be due
        self.next_knock = -inf
        self.last_admitted: tuple[float, list[tuple[int, Ask, int]]] = (-inf, [])

    def charges(self, queue: str, amounts: Amounts, flavors: dict[str, str]) -> Charges:
        account = self.ledger.account(queue)
        counted = (*amounts, (PODS, 1)) if PODS in flavors else amounts
        return tuple((self.ledger.cell(account, flavors.get(name, ""), name), amount) for name, amount in counted)

    def all_holdings(self) -> list[Holding]:
        return list({name: held for queue in self.holdings.values() for name, held in queue.items()}.values())

    def rebuild_ledger(self) -> None:
        """Seats keep the flavors that they were given, so usage counts whatever the definitions now say."""
        self.redefined = False
        self.ledger = Ledger(self.name, self.queues, self.fleet.capacity)
        for queue, count in self.claims.items():
            account = self.ledger.account(queue)
            for _ in range(count):
                account.count_claim(1)
        for holding in self.all_holdings():
            for berth in holding.berths.values():
                if berth.domain is self:
                    berth.charges = self.charges(berth.queue, berth.amounts, berth.flavors)
                    for cell, amount in berth.charges:
                        cell.charge(berth.now * amount, berth.later * amount)
