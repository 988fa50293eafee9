"""What the scheduler alone costs, in CPU time: `python benchmarks/scheduling.py [WORD]`."""

import sys
from collections import deque
from collections.abc import Callable
from itertools import count
from time import process_time

from hanse.core.scheduling.claims import Admit, Claim, Need
from hanse.core.scheduling.scheduler import Scheduler
from hanse.model.nodes import Node
from hanse.model.queues import Queue, Quota

GIB = 2**30
_numbers = count()


def claim(queue: str = "default", cpu: int = 1000, memory: int = GIB, priority: int = 0, seats: int = 1) -> Claim:
    number = next(_numbers)
    need = Need("alice", queue, {"cpu": cpu, "memory": memory}, seats, seats)
    return Claim(str(number), f"job-{number}", (need,), (number, 0), 0.0, priority=priority)


def cluster(nodes: int, cpu: int, *queues: Queue) -> Scheduler:
    scheduler = Scheduler()
    for queue in (Queue("alice", "default"), *queues):
        scheduler.define(queue)
    for number in range(nodes):
        scheduler.set_node(Node("alice", f"n{number}", {"cpu": cpu * 1000, "memory": cpu * 4 * GIB}), True)
    scheduler.decide(0)
    return scheduler


def each(times: int, step: Callable[[], object]) -> str:
    began = process_time()
    for _ in range(times):
        step()
    return f"{(process_time() - began) / times * 1e6:,.0f} µs"


def one_job() -> str:
    scheduler = cluster(1, 8)

    def step() -> None:
        scheduler.submit(one := claim())
        assert scheduler.decide(0)
        scheduler.withdraw(one.id)
        scheduler.decide(0)

    return each(20_000, step)


def placing() -> str:
    scheduler = cluster(1000, 5)

    def step() -> None:
        scheduler.submit(claim())
        assert scheduler.decide(0)

    return each(5000, step)


def preempting() -> str:
    scheduler = cluster(1000, 5)
    for _ in range(5000):
        scheduler.submit(claim())
    scheduler.decide(0)

    def step() -> None:
        scheduler.submit(claim(cpu=3000, priority=1))
        for evict in scheduler.decide(0):
            scheduler.withdraw(evict.claim)
        assert scheduler.decide(0)

    return each(20, step)


def backlog(jobs: int, pooled: bool, sizes: int) -> tuple[Scheduler, list[Claim], deque[str]]:
    """1,000 queues on a full cluster, short of nodes or (pooled, in cohorts of ten) of quota."""
    share = (Quota(guaranteed={"cpu": 1000, "memory": 4 * GIB}),) if pooled else ()
    queues = [Queue("alice", f"q{n}", f"c{n // 10}" * pooled, quotas=share, pooled=pooled) for n in range(1000)]
    scheduler = cluster(100, 20 if pooled else 8, *queues)
    claims = [claim(f"q{n % 1000}", memory=GIB + n // 1000 % sizes * 2**20) for n in range(jobs)]
    for one in claims:
        scheduler.submit(one)
    return scheduler, claims, deque(decision.claim for decision in scheduler.decide(0))


def turnover(jobs: int, pooled: bool, sizes: int = 1) -> str:
    scheduler, claims, running = backlog(jobs, pooled, sizes)
    needs = {one.id: one.needs[0] for one in claims}
    clock = count()

    def step() -> None:
        scheduler.withdraw(ended := running.popleft())
        scheduler.submit(again := claim(needs[ended].queue, memory=needs[ended].resources["memory"]))
        needs[again.id] = again.needs[0]
        running.extend(d.claim for d in scheduler.decide(60 + next(clock) / 1000) if isinstance(d, Admit))

    return each(1000, step)


def listing() -> str:
    scheduler, claims, running = backlog(100_000, False, 1)
    started = set(running)
    waiting = iter([one.id for one in claims if one.id not in started])
    return each(50_000, lambda: scheduler.standing(next(waiting)))


CASES: dict[str, Callable[[], str]] = {
    "one job on an idle node: submit, admit, withdraw": one_job,
    "placing each of 5,000 jobs on 1,000 nodes": placing,
    "preempting for one job among 5,000 on 1,000 nodes": preempting,
    "a job ends, one comes, one starts; short of nodes; 10,000 wait": lambda: turnover(10_000, False),
    "a job ends, one comes, one starts; short of nodes; 100,000 wait": lambda: turnover(100_000, False),
    "the same, short of quota; 10,000 wait": lambda: turnover(10_000, True),
    "the same, short of quota; 100,000 wait": lambda: turnover(100_000, True),
    "the same, short of nodes, 10 sizes in each queue; 10,000 wait": lambda: turnover(10_000, False, 10),
    "the same, short of nodes, 10 sizes in each queue; 100,000 wait": lambda: turnover(100_000, False, 10),
    "the same, short of nodes, 100 sizes in each queue; 100,000 wait": lambda: turnover(100_000, False, 100),
    "explaining each of 100,000 waiting jobs": listing,
}

if __name__ == "__main__":
    for title, case in CASES.items():
        if "".join(sys.argv[1:]) in title:
            began = process_time()
            print(f"{title:<66}{case():>12}   ({process_time() - began:.1f} s with its set-up)", flush=True)
