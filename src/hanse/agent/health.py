"""Probes a service's replica for as long as it runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from hanse.model.apps import Probe, Program, Scope

Check = Callable[[Probe], Awaitable[bool]]  # one try

_SHORTEST_PAUSE = 0.05


def readiness_of(program: Program) -> Probe | None:
    """Without a probe of its own, a replica is ready once its first served port accepts connections."""
    port = next((port.name for port in program.ports if port.scope is not Scope.LOCAL), "")
    return program.readiness or (Probe(port=port, period=10) if port else None)


async def watch(program: Program, started_at: float, check: Check, on_ready: Callable[[bool], None]) -> str:
    """Returns why the replica must be ended."""
    if program.startup and not await _turns(program.startup, started_at, check, until=True):
        return f"it did not pass its startup probe in {program.startup.failures} tries"
    readiness = asyncio.create_task(_follow(readiness_of(program), started_at, check, on_ready))
    try:
        if program.liveness is None:
            await readiness
        assert program.liveness is not None
        await _turns(program.liveness, started_at, check, until=False)
    finally:
        readiness.cancel()
    on_ready(False)
    times = program.liveness.failures
    return f"it failed its liveness probe{f' {times} times in a row' * (times > 1)}"


async def _turns(probe: Probe, started_at: float, check: Check, *, until: bool) -> bool:
    """False after too many failures in a row. With `until`, True at the first success."""
    await asyncio.sleep(started_at + probe.delay - time.time())
    failures = 0
    while True:
        failures = 0 if await check(probe) else failures + 1
        if failures >= probe.failures or (until and not failures):
            return not failures
        await asyncio.sleep(probe.period)


async def _follow(probe: Probe | None, started_at: float, check: Check, on_ready: Callable[[bool], None]) -> NoReturn:
    if probe is None:
        on_ready(True)
        await asyncio.Future()
    assert probe is not None
    await asyncio.sleep(started_at + probe.delay - time.time())
    pause, failures, told = _SHORTEST_PAUSE, 0, None
    while True:
        failures = 0 if await check(probe) else failures + 1
        # An agent that takes a replica over does not know what the hub was last told, so it says either.
        if (not failures or failures >= probe.failures) and told is not (ready := not failures):
            on_ready(told := ready)
        pause = probe.period if told else min(pause * 2, probe.period, 1)
        await asyncio.sleep(pause)
