"""What an agent needs from whatever runs its replicas."""

from collections.abc import Callable, Sequence
from typing import Protocol

from hanse.model.reasons import Reason
from hanse.model.record import Record


class Service(Record, frozen=True):
    """A server of the agent's that a replica with a network of its own reaches by name."""

    names: tuple[str, ...]
    port: int
    local: int  # where it listens, at 127.0.0.1 of the agent's host


class Command(Record, frozen=True):
    """One replica, ready to run."""

    key: str  # names it for good
    argv: tuple[str, ...]
    env: dict[str, str]
    folder: str  # where it runs
    log: str  # the file for its output
    last_words: str  # the file for its termination message
    services: tuple[Service, ...] = ()
    cgroups: dict[str, dict[str, str]] = {}  # the folder to make one in -> its files and their values
    is_wrapper: bool = False  # it starts with SIGTERM blocked, and writes how its program ended to $HANSE_ENDING


class State(Record, frozen=True):
    """What became of a replica. It is running until it has `ended_at`, which is set once its whole tree is gone."""

    key: str
    started_at: float | None = None
    stopped_at: float | None = None  # when it was told to stop, if it had not ended by then
    spoke_first: bool = False  # its termination message was there before that
    ended_at: float | None = None
    status: int | None = None  # 128 plus the number for a signal
    signal: int | None = None
    out_of_memory: bool = False
    near_out_of_memory: bool = False  # just before it failed, the kernel killed some other process for lack of memory
    over_limit: bool = False  # its own cgroup ran out of memory
    errno: int | None = None  # why it could not be started
    lost: str = ""  # why nobody saw its end
    unlogged: str = ""  # the end of the output that the disk had no room for
    ready: bool | None = None  # None: the runtime leaves the readiness probe to the agent
    held: Reason | None = None  # why it has not started yet
    failure: Reason | None = None  # why it failed, where the runtime knows better than its output does
    evicted: Reason | None = None  # why it is being taken away, since `evicted_at`
    evicted_at: float = 0


class Recovered(Record, frozen=True):
    states: tuple[State, ...] = ()
    abandoned_at: float | None = None  # when the previous agent went away


class Runtime(Protocol):
    """Replicas outlive the agent. Every request is idempotent, and its result arrives as a changed State."""

    async def recover(self, changed: Callable[[State], None]) -> Recovered:
        """Finds every replica that has not been dropped. `changed` is called for what happens after that."""

    async def watch(self) -> None:
        """Delivers changes until it is cancelled, which leaves the replicas running."""

    def start(self, commands: Sequence[Command]) -> None:
        """Runs each key at most once ever."""

    def stop(self, key: str, grace: float) -> None:
        """Asks it to end, and kills it after `grace` seconds. A key that has not started never will."""

    def drop(self, keys: Sequence[str]) -> None:
        """Forgets replicas that have ended."""
