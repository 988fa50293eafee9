"""Which routes an agent takes for open while its site comes and goes."""

import asyncio

import pytest

from hanse.agent.remote import authority
from hanse.model.errors import HanseError, Problem
from hanse.model.routes import DomainRoute

pytestmark = pytest.mark.anyio

ROUTE = DomainRoute("alice", "bob")


class ScriptedLink:
    """Gives each call the next answer. None is silence."""

    is_open = True

    def __init__(self, *answers):
        self._answers = list(answers)

    async def persist(self, errand, patience):
        if isinstance(answer := self._answers.pop(0), HanseError):
            raise answer
        return answer or await asyncio.Future()


async def test_the_last_answer_stands_when_the_site_falls_silent(monkeypatch):
    monkeypatch.setattr(authority, "_SHORT_PATIENCE", 0.01)
    remote = authority.RemoteAuthority(link := ScriptedLink(ROUTE, None), {})
    assert [await remote.passage("alice", "bob") for _ in range(2)] == [ROUTE, ROUTE]
    link.is_open = False
    assert await remote.passage("alice", "bob") == ROUTE


async def test_a_route_that_the_site_has_closed_stays_closed_while_it_is_away():
    remote = authority.RemoteAuthority(link := ScriptedLink(ROUTE, HanseError(Problem.UNAVAILABLE, "no link")), {})
    await remote.passage("alice", "bob")
    remote.withdraw_passages("bob")
    link.is_open = False
    with pytest.raises(HanseError, match="no link"):
        await remote.passage("alice", "bob")
