"""The built-in engine: Diffie-Hellman PSI (Meadows 1986; Huberman, Franklin and Hogg 1999).

Each party blinds the points of its keys with a secret, and the others blind them again. Blinding commutes, so
equal keys end as equal points. The followers find what they all share before the leader's secret is applied, so that
with three or more parties the leader never sees what it shares with only some of them.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

from hanse.apps.engines.curve import POINT, Blinder, InvalidPoint, to_points
from hanse.apps.failures import broken_protocol
from hanse.apps.links.mesh import Mesh
from hanse.apps.progress import Progress
from hanse.apps.workspace import DIGEST, Records, Workspace, cores


class DiffieHellman:
    """One intersection. `sizes` has each party's number of keys, the leader's first."""

    def __init__(self, me: str, sizes: Mapping[str, int], mesh: Mesh, work: Workspace, progress: Progress) -> None:
        self._me, self._sizes, self._mesh, self._work, self._progress = me, sizes, mesh, work, progress
        self._leader, *self._followers = sizes
        self._blinder = Blinder()
        self._done = 0
        self._due = sum(sizes.values())
        if me == self._leader and len(self._followers) > 1:
            # All may read a party's progress, so it must not follow the number of keys that several followers share.
            self._due = sizes[me]

    def intersect(self, own: Records) -> Records | None:
        """For the leader, the digests that all have."""
        if self._me != self._leader:
            self._follow(own, shuffle=False)
            return None
        theirs, returned = self._lead(own)
        mine = self._work.save(DIGEST + POINT, _side_by_side(own, returned))
        return self._work.export(
            DIGEST,
            f"SELECT left(id, {2 * DIGEST}) AS id FROM {mine.sql} "
            f"WHERE right(id, {2 * POINT}) IN (SELECT id FROM {theirs.sql}) ORDER BY 1",
        )

    def count(self, own: Records) -> int | None:
        """The leader's points come back shuffled, so that it can count those in common but not name them."""
        if self._me != self._leader:
            self._follow(own, shuffle=True)
            return None
        theirs, returned = self._lead(own)
        return self._work.number(f"SELECT count(*) FROM {returned.sql} WHERE id IN (SELECT id FROM {theirs.sql})")

    def _lead(self, own: Records) -> tuple[Records, Records]:
        first, last = self._followers[0], self._followers[-1]
        self._mesh.send_records(first, own.count, self._blind_own(own))
        most = min(self._sizes[follower] for follower in self._followers)
        _, shared = self._mesh.receive_records(last, POINT, 0, most)
        theirs = self._work.save(POINT, self._blind(last, shared))
        return theirs, self._work.save(POINT, self._receive(last, self._leader))

    def _follow(self, own: Records, shuffle: bool) -> None:
        if len(self._followers) == 1:
            self._mesh.send_records(self._leader, own.count, self._blind_own(own))
        else:
            self._narrow_down(own)
        chain = [self._leader, *self._followers, self._leader]
        place = chain.index(self._me)
        before, after = chain[place - 1], chain[place + 1]
        points = self._blind(before, self._receive(before, self._leader))
        if shuffle:
            points = self._shuffled(points).chunks()
        self._mesh.send_records(after, self._sizes[self._leader], points)

    def _narrow_down(self, own: Records) -> None:
        """Every follower's set goes once round the followers. The last of them passes on what is in all."""
        ring, collector = self._followers, self._followers[-1]
        place = ring.index(self._me)
        before, after = ring[place - 1], ring[(place + 1) % len(ring)]
        passing = self._work.save(POINT, self._blind_own(own))
        for hops in range(1, len(ring)):
            self._mesh.send_records(after, passing.count, passing.chunks())
            passing = self._shuffled(self._blind(before, self._receive(before, ring[place - hops])))
        if self._me != collector:
            self._mesh.send_records(collector, passing.count, passing.chunks())
            return
        for holder, owner in pairwise(ring):
            other = self._work.save(POINT, self._receive(holder, owner))
            passing = self._work.export(
                POINT, f"SELECT id FROM {passing.sql} WHERE id IN (SELECT id FROM {other.sql}) ORDER BY id"
            )
        self._mesh.send_records(self._leader, passing.count, passing.chunks())

    def _receive(self, sender: str, owner: str) -> Iterator[bytes]:
        return self._mesh.receive_records(sender, POINT, self._sizes[owner], self._sizes[owner])[1]

    def _shuffled(self, points: Iterable[bytes]) -> Records:
        """Freshly blinded points look random to every other party, and so does their sorted order."""
        return self._work.export(POINT, f"SELECT id FROM {self._work.save(POINT, points).sql} ORDER BY id")

    def _blind_own(self, own: Records) -> Iterator[bytes]:
        return self._on_all_cores(lambda digests: self._blinder.blind(to_points(digests, DIGEST)), own.chunks())

    def _blind(self, sender: str, points: Iterable[bytes]) -> Iterator[bytes]:
        try:
            yield from self._on_all_cores(self._blinder.blind, points)
        except InvalidPoint:
            raise broken_protocol(sender, "an invalid curve point") from None

    def _on_all_cores(self, function: Callable[[bytes], bytes], chunks: Iterable[bytes]) -> Iterator[bytes]:
        """In order, with only a few chunks in memory. libsodium runs without the interpreter's lock."""
        threads = cores()
        running: deque[Future[bytes]] = deque()

        def oldest() -> bytes:
            points = running.popleft().result()
            self._done += len(points) // POINT
            self._progress(min(self._done / self._due, 1))
            return points

        with ThreadPoolExecutor(threads) as pool:
            for chunk in chunks:
                running.append(pool.submit(function, chunk))
                while running and (len(running) > 2 * threads or running[0].done()):
                    yield oldest()
            while running:
                yield oldest()


def _side_by_side(digests: Records, points: Records) -> Iterator[bytes]:
    for left, right in zip(digests.chunks(), points.chunks(), strict=True):
        yield b"".join(
            left[row * DIGEST : (row + 1) * DIGEST] + right[row * POINT : (row + 1) * POINT]
            for row in range(len(left) // DIGEST)
        )
