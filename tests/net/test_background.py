import asyncio

import pytest

from hanse.net.background import Background


async def fail() -> None:
    raise ValueError("no luck")


def test_closing_ends_what_tasks_spawn_on_their_way_out() -> None:
    async def scenario() -> None:
        background, begun, spawned = Background(), asyncio.Event(), []

        async def parent() -> None:
            try:
                begun.set()
                await asyncio.Event().wait()
            finally:
                spawned.append(background.spawn(asyncio.Event().wait()))

        spawned.append(background.spawn(parent()))
        await begun.wait()
        await background.close()
        assert [task.cancelled() for task in spawned] == [True, True]
        assert not background

    asyncio.run(scenario())


def test_a_task_may_close_its_own_background() -> None:
    async def scenario() -> None:
        background = Background()
        other = background.spawn(asyncio.Event().wait())
        await background.spawn(background.close())
        assert other.cancelled()

    asyncio.run(scenario())


def test_a_failure_goes_to_the_owner_or_else_to_the_log(caplog: pytest.LogCaptureFixture) -> None:
    failures: list[BaseException] = []

    async def scenario() -> None:
        await asyncio.wait([Background(failures.append).spawn(fail()), Background().spawn(fail())])

    asyncio.run(scenario())
    assert [str(failure) for failure in failures] == ["no luck"]
    assert caplog.messages == ["fail failed"]
