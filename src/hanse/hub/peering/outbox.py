"""Which jobs each peer is owed a letter about.

Every unfinished job is written about whenever a link opens. A finished one has left memory, so the debt is stored.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import msgspec
import sqlalchemy as sa

from hanse.core.peering import spanning
from hanse.core.peering.letters import PURGED, Gone, Letter
from hanse.core.state import Job
from hanse.core.world import World
from hanse.model.reasons import Code, Reason
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf

_BATCH_BYTES = 2**20
_BATCH_LETTERS = 100  # each batch is one commit at the peer, during which it answers nobody
_encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(list[Letter]).decode


def encode(letters: Iterable[Letter | msgspec.Raw]) -> bytes:
    """JSON, as in the store: what a peer sends can then hold no number that could not be read back."""
    return _encode(list(letters))


class Outbox:
    def __init__(self, store: HubStore) -> None:
        self.on_mail: Callable[[str], None] = lambda hub: None
        self._debts: Shelf[bool] = Shelf(store, "letters", bool)
        self._due: dict[str, dict[str, int]] = {}  # linked hub -> job id -> the job's number
        self._sent: dict[str, dict[str, bytes]] = defaultdict(dict)  # digests, so that no letter answers its own echo

    def write(self, connection: sa.Connection, changed: Iterable[Job]) -> None:
        owed = {f"{hub}/{job.id}": True for job, hub in _addressed(changed) if job.finished}
        self._debts.write(connection, owed)

    def note(self, changed: Iterable[Job]) -> None:
        """They are durable."""
        for job, hub in _addressed(changed):
            if hub in self._due:
                self._due[hub][job.id] = job.state.number
                self.on_mail(hub)

    def open(self, hub: str, world: World, find: Callable[[str], Job | None]) -> None:
        debts = {id: find(id) for id in self._owed(hub)}
        jobs = [*filter(None, debts.values()), *(job for job, to in _addressed(world.spanning.values()) if to == hub)]
        self.close(hub)
        self._due[hub] = {job.id: job.state.number for job in jobs} | {id: 0 for id in debts if not debts[id]}
        self.on_mail(hub)

    def close(self, hub: str) -> None:
        self._due.pop(hub, None)
        self._sent.pop(hub, None)

    def forget(self, hub: str) -> None:
        self.close(hub)
        self._debts.update({f"{hub}/{id}": None for id in self._owed(hub)})

    def _owed(self, hub: str) -> list[str]:
        return [key.removeprefix(f"{hub}/") for key, _ in self._debts.items() if key.startswith(f"{hub}/")]

    def is_due(self, hub: str) -> bool:
        return bool(self._due.get(hub))

    def take(self, hub: str, world: World, find: Callable[[str], Job | None]) -> tuple[bytes | None, list[str]]:
        """The next letters, and the finished jobs to pass to `delivered`. If they are not, close and open again.

        Oldest first, since a job's name may be free only once an older one has been deleted.
        """
        due, sent, letters, finished, size = self._due[hub], self._sent[hub], [], [], 0
        for id in sorted(due, key=due.__getitem__)[:_BATCH_LETTERS]:
            del due[id]
            job = find(id)
            if job is None or job.finished:
                finished.append(id)
                sent.pop(id, None)
            if job is None:
                letters.append(msgspec.Raw(_encode(Gone(id, PURGED, Reason(Code.DELETED, "its initiator deleted it")))))
                continue
            letter = _encode(spanning.letter_for(world, job, hub))
            if sent.get(id) != (digest := hashlib.sha256(letter).digest()):
                letters.append(msgspec.Raw(letter))
                size += len(letter)
                if not job.finished:
                    sent[id] = digest
            if size > _BATCH_BYTES:
                break
        return encode(letters) if letters else None, finished

    def delivered(self, hub: str, finished: Iterable[str]) -> None:
        if hub in self._due and (paid := {f"{hub}/{id}": None for id in finished if id not in self._due[hub]}):
            self._debts.update(paid)


def _addressed(jobs: Iterable[Job]) -> Iterator[tuple[Job, str]]:
    """A finished copy has nothing to say unless its people have asked for something, or it ended by itself."""
    for job in jobs:
        span = job.state.span
        if span and (span.leads or not job.finished or span.wishes or span.here in span.gone):
            yield from ((job, hub) for hub in span.correspondents)
