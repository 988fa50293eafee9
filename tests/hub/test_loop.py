"""The hub's writer and its job calls, when something goes wrong in the middle."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from hanse.core import reports
from hanse.core.events import Linked, Reported
from hanse.hub import wall_clock
from hanse.hub.domains import Domains
from hanse.hub.job_calls import JobCalls
from hanse.hub.ledger import Ledger, Timing
from hanse.hub.loop import Loop
from hanse.model.calls import ActOnJob, Caller, Verb, Verdict
from hanse.model.errors import HanseError
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.nodes import Node
from hanse.model.orders import Exited
from hanse.model.reasons import Code
from hanse.model.views import Approval
from hanse.store.hub import HubStore

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def hub_with(**jobs):
    loop = Loop(Ledger(HubStore(None), Timing(), time.time()), ())

    def set_up(now):
        loop.ledger.ensure_default_queues(["alice", "bob"], now)
        loop.ledger.apply(Linked(Node("alice", "n", {})), now)
        for name, domains in jobs.items():
            spec = JobSpec(name, "alice", (Task("main", tuple(map(Party, domains))),))
            loop.ledger.submit(name, spec, dict.fromkeys(domains, Approval.APPROVED), "", now)

    await loop.change(set_up)
    return loop


async def test_a_job_that_keeps_breaking_the_core_is_given_up_and_the_others_go_on(monkeypatch):
    loop, take = await hub_with(bad=["alice"], worse=["alice"], good=["alice"]), reports.take
    monkeypatch.setattr(
        reports, "take", lambda w, task, *rest: take(w, task, *rest) if task.job.id == "good" else 1 / 0
    )

    def repeat_the_reports(now):
        for name in ("good", "bad", "worse"):
            loop.ledger.apply(Reported("alice/n", Exited(f"{name}-0-1", 1, now, now, 0)), now)

    for _ in range(6):
        with pytest.raises(HanseError, match="internal error"):
            await loop.change(repeat_the_reports)
    await loop.change(repeat_the_reports)
    stored = {name: loop.ledger.store.job(name).state.run.outcome for name in ("good", "bad", "worse")}
    assert type(stored["good"]).__name__ == "Succeeded"
    assert stored["bad"].reason.code is stored["worse"].reason.code is Code.INTERNAL
    assert not loop.ledger.world.scheduler.seats()


async def test_a_restarted_job_is_delivered_though_its_caller_has_gone():
    loop, asked = await hub_with(joint=["alice", "bob"]), asyncio.Event()

    async def review(call):
        asked.set()
        return Verdict(approved=True)

    links = SimpleNamespace(sites={"bob"}, site=lambda domain: SimpleNamespace(call=review))
    calls = JobCalls(loop, links, Domains(loop.ledger.store), SimpleNamespace(echo=lambda job: asyncio.sleep(0)))
    await calls.act(Caller("alice"), ActOnJob("joint", Verb.STOP))
    restarting = asyncio.create_task(calls.act(Caller("alice"), ActOnJob("joint", Verb.RESTART)))
    await asyncio.sleep(0)
    restarting.cancel()
    await asyncio.wait_for(asked.wait(), 10)


def set_clock(monkeypatch, seconds):
    monkeypatch.setattr(wall_clock, "time", SimpleNamespace(**vars(time) | {"time": lambda: time.time() + seconds}))


async def test_a_clock_that_is_set_back_takes_the_stored_timers_with_it(monkeypatch):
    loop, reloads = await hub_with(waiting=["bob"]), []
    loop.on_reload.append(lambda: reloads.append(True))
    since = loop.ledger.store.job("waiting").state.tasks[0].status.since
    set_clock(monkeypatch, -3600)
    for _ in range(2):
        await loop.change(lambda now: None)
    assert loop.ledger.store.job("waiting").state.tasks[0].status.since == pytest.approx(since - 3600, abs=60)
    assert loop.ledger.world.now < since
    assert len(reloads) == 1


async def test_a_clock_that_is_put_right_takes_them_forward_again_and_no_further(monkeypatch):
    loop, reloads = await hub_with(waiting=["bob"]), []
    loop.on_reload.append(lambda: reloads.append(True))
    since = loop.ledger.store.job("waiting").state.tasks[0].status.since
    for seconds in (-3600, 1000, 2000):
        set_clock(monkeypatch, seconds)
        await loop.change(lambda now: None)
    assert loop.ledger.store.job("waiting").state.tasks[0].status.since == pytest.approx(since, abs=0.01)
    assert len(reloads) == 2
