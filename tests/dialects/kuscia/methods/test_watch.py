import asyncio

from hanse.dialects.kuscia.messages.jobs import EventType, WatchJobRequest
from hanse.dialects.kuscia.methods import watch
from hanse.model.calls import Changes
from hanse.model.errors import HanseError, Problem


class Troubled:
    """Answers once, hangs, is away, and then refuses for good."""

    def __init__(self) -> None:
        self.cursors = []

    async def call(self, call):
        self.cursors.append(call.cursor)
        if len(self.cursors) == 1:
            return Changes((), "here")
        if len(self.cursors) == 2:
            await asyncio.Event().wait()
        raise HanseError(Problem.UNAVAILABLE if len(self.cursors) == 3 else Problem.FORBIDDEN, "no more")


def test_a_watch_beats_and_keeps_its_cursor_while_the_hub_is_away_and_ends_on_any_other_error(monkeypatch):
    monkeypatch.setattr(watch, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(watch, "_LATE_SECONDS", 0)
    service = Troubled()

    async def events():
        return [event async for event in watch.watch(service, WatchJobRequest())]

    *beats, last = asyncio.run(events())
    assert {event.type for event in beats} == {EventType.HEARTBEAT}
    assert (last.type, last.object.status.err_msg) == (EventType.ERROR, "no more")
    assert service.cursors == ["", "here", "here", "here"]
