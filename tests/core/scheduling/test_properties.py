"""Random clusters and histories, judged by an independent oracle. HANSE_SEEDS=N runs more of them."""

import copy
import os
from collections import Counter
from random import Random

import pytest

from hanse.core.scheduling.claims import Admit, Evict
from hanse.model.queues import Flavor, Queue, QueueState, Victims
from hanse.model.reasons import Code
from tests.core.scheduling.builders import Bench, job, node, queue, quota
from tests.core.scheduling.oracle import Held, Oracle

DOMAINS = ("alice", "bob")
LEAVES = ("a", "b", "c", "d")
SEEDS = int(os.environ.get("HANSE_SEEDS", "60"))


def some_queue(random: Random, domain: str, name: str, pooled: bool, flavors: list[str]) -> Queue:
    quotas = []
    for flavor in flavors if name in LEAVES or random.random() < 0.5 else ():
        own = {"cpu": random.randint(0, 5), "gpu": random.randint(0, 2)}
        limit = {r: n + random.randint(0, 5) for r, n in own.items() if name != "top" and random.random() < 0.3}
        lends = {r: random.randint(0, n) for r, n in own.items() if pooled and name != "top" and random.random() < 0.2}
        quotas.append(quota(flavor, limit, lends, **(own if pooled or random.random() < 0.6 else {})))
    return queue(
        name,
        *quotas,
        domain=domain,
        parent={"top": "", "left": "top", "a": "left", "b": "left"}.get(name, "top"),
        pooled=pooled,
        cohort=name not in LEAVES,
        weight=random.choice([1, 1, 3]),
        priority=random.choice([0, 0, 0, 1]),
        state=QueueState.HELD if random.random() < 0.01 else QueueState.OPEN,
        strict_order=random.random() < 0.15,
        preempts=random.choice([Victims.LOWER, Victims.LOWER, Victims.LOWER_OR_NEWER, Victims.NEVER]),
        reclaims=random.choice([Victims.ANY, Victims.ANY, Victims.LOWER, Victims.NEVER]),
        preempts_to_borrow=random.random() < 0.15,
        spread=random.random() < 0.3,
    )


class History:
    def __init__(self, seed: int) -> None:
        random = self.random = Random(seed)
        self.kinds = {d: random.choice([(False, [""]), (True, [""]), (True, ["x", "y"])]) for d in DOMAINS}
        nodes = [
            node(f"n{n}", domain, {"kind": "xy"[n % 2]}, cpu=random.randint(4, 10), gpu=random.randint(1, 3))
            for domain in DOMAINS
            for n in range(random.choice([1, 2, 2, 3]))
        ]
        flavors = [Flavor(domain, name, {"kind": name}) for domain in DOMAINS for name in "xy"]
        queues = [some_queue(random, d, name, *self.kinds[d]) for d in DOMAINS for name in ("top", "left", *LEAVES)]
        self.oracle = Oracle(nodes, queues, flavors)
        self.bench = Bench(*nodes, *flavors, *queues)
        self.timeless = random.random() < 0.7  # so nothing is reserved
        self.seen = Counter()

    def some_job(self, name: str):
        random, one = self.random, job(name)
        for _ in range(random.choice([1, 1, 1, 2])):
            least = random.choice([1, 1, 1, 2, 3])
            most = least + random.choice([0, 0, 0, 0, 2])
            sizes = {"cpu": random.choice([1, 1, 2, 3]), "gpu": random.choice([0, 0, 0, 1])}
            one = one.needs(most, least, random.choice([*DOMAINS, "alice"]), **sizes).in_queue(random.choice(LEAVES))
            if random.random() < 0.1:
                one = one.on(kind=random.choice("xy"))
        return one.having(
            priority=random.randint(0, 2), preempts=random.random() < 0.9, yields_extras=random.random() < 0.6
        )

    def held(self, seats=None, without=()) -> Held:
        gone = {(evict.claim, number) for evict in without for number in evict.seats or [None]}
        return [
            (self.bench.claims[name].needs[seat.party], seat.node, seat.flavors.get("cpu", ""))
            for name, theirs in (self.bench.scheduler.seats() if seats is None else seats).items()
            for seat in theirs
            if not gone & {(name, None), (name, seat.number)}
        ]

    def step(self, number: int) -> None:
        random, bench = self.random, self.bench
        before, was_calm = bench.scheduler.seats(), not bench.leaving
        roll = random.random()
        if not self.timeless:
            bench.now += random.choice([0, 1, 5, 40])
        if roll < 0.5 or not bench.claims:
            decisions = bench.submit(self.some_job(f"j{number}"))
            if was_calm and self.timeless:
                self.check_victims(f"j{number}", decisions, before)
        elif roll < 0.72:
            name = random.choice(sorted(bench.claims))
            bench.leaving = [evict for evict in bench.leaving if evict.claim != name]
            decisions = bench.finish(name)
        elif roll < 0.76:
            domain = random.choice(DOMAINS)
            edited = some_queue(random, domain, random.choice(["left", *LEAVES]), *self.kinds[domain])
            self.oracle.queues[domain, edited.name] = edited
            decisions = bench.apply(edited)
        elif roll < 0.8:
            decisions = bench.restart()
        else:
            decisions = bench.victims_leave(*[evict.claim for evict in bench.leaving[: random.randint(0, 2)]])
        self.check_admissions(decisions)
        self.seen.update(type(decision).__name__ for decision in decisions)
        self.seen.update(bench.why(name).code for name in bench.claims.keys() - bench.running)
        if not bench.leaving and bench.scheduler.next_wake() is None:
            self.check_nothing_is_overlooked()

    def check_admissions(self, decisions) -> None:
        """Each gang is whole, and had quota and nodes on top of all that was held before it."""
        seats = {name: list(theirs) for name, theirs in self.bench.scheduler.seats().items()}
        assert not self.oracle.overfull(self.held())
        new = [(d.claim, seat) for d in decisions if isinstance(d, Admit) for seat in d.seats]
        for name, seat in new:
            seats[name].remove(seat)
            need, flavor = self.bench.claims[name].needs[seat.party], seat.flavors.get("cpu", "")
            assert self.oracle.has_quota(need, flavor, 1, self.held(seats)), f"{name} is over quota"
            assert seat.node in self.oracle.nodes_for(need, flavor)
        for name, theirs in self.bench.scheduler.seats().items():
            for party, need in enumerate(self.bench.claims[name].needs):
                assert sum(seat.party == party and not seat.extra for seat in theirs) == need.minimum
                assert sum(seat.party == party for seat in theirs) <= need.maximum

    def check_victims(self, name: str, decisions, before) -> None:
        """With them gone it fits, and with any one of them spared it would not."""
        only_preemptor = [
            n for n in self.bench.claims.keys() - self.bench.running if self.bench.why(n).code is Code.PREEMPTING
        ]
        if only_preemptor != [name] or not all(isinstance(decision, Evict) for decision in decisions):
            return
        claim = self.bench.claims[name]
        assert self.oracle.fits(claim, self.held(before, without=decisions))
        # A queue that reclaims must stay within its guarantee, so its own jobs may have to go as well.
        reclaims = any("took its own back" in evict.reason.message for evict in decisions)
        for spared in decisions:
            if not reclaims or "took its own back" in spared.reason.message:
                others = [evict for evict in decisions if evict is not spared]
                assert not self.oracle.fits(claim, self.held(before, without=others)), f"{spared.claim} was needless"
                self.seen["victims checked"] += 1

    def check_nothing_is_overlooked(self) -> None:
        bench, held = self.bench, self.held()
        for name in sorted(bench.claims.keys() - bench.running):
            claim, code = bench.claims[name], bench.why(name).code
            assert code is Code.BEHIND or not self.oracle.fits(claim, held), f"{name} fits and waits"
            hopeless = code in (Code.NEVER_FITS, Code.NO_MATCHING_NODE, Code.QUEUE_HELD)
            assert hopeless != self.oracle.fits(claim, []), f"{name} is told {code}"
        # A new scheduler looks at every claim, so it finds whatever a missed wake-up has left undone.
        fresh = copy.copy(bench)
        fresh.started, fresh.evictions, fresh.leaving = dict(bench.started), [], []
        assert fresh.restart() == []


def test_no_history_overdraws_wastes_evicts_needlessly_or_loops():
    seen = Counter()
    for seed in range(SEEDS):
        history = History(seed)
        try:
            for number in range(50):
                history.step(number)
            history.bench.settle()
            history.bench.finish(*list(history.bench.claims))
            assert not any(any(view.used.values()) for view in history.bench.scheduler.queue_views(None))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seen += history.seen
    rare = ("Admit", "Evict", "victims checked", Code.QUOTA, Code.BEHIND, Code.PREEMPTING, Code.NEVER_FITS)
    assert min(seen[kind] for kind in rare) >= 20, seen


@pytest.mark.parametrize("seed", range(3))
def test_the_same_history_gives_the_same_decisions(seed):
    first, second = History(seed), History(seed)
    for number in range(50):
        first.step(number)
        second.step(number)
        assert first.bench.scheduler.seats() == second.bench.scheduler.seats()
    assert first.bench.evictions == second.bench.evictions
