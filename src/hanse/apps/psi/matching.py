"""The steps that the parties take together, whichever engine they chose.

They leave each receiver the tables `matched` (those of its `keys` that all parties have) and `repeats` (for a matched
digest, each party that has it more than once, and its `copies`).
"""

import os
from collections.abc import Sequence

from hanse.apps.engines.dh import DiffieHellman
from hanse.apps.failures import broken_protocol
from hanse.apps.links.mesh import MOST_RECORDS
from hanse.apps.progress import Progress
from hanse.apps.psi.agreement import Choice
from hanse.apps.psi.plan import Duplicates, Engine
from hanse.apps.psi.rows import Counts
from hanse.apps.psi.setup import PsiSetup
from hanse.apps.session import Session
from hanse.apps.workspace import DIGEST, Records, digest_of

_COPIES = 8  # bytes
_ANNOUNCED = 2**15  # records in a frame


class Matching:
    def __init__(self, setup: PsiSetup, session: Session, choice: Choice, counts: Counts, progress: Progress) -> None:
        self._setup, self._mesh, self._work, self._spu = setup, session.mesh, session.work, session.spu
        self._choice, self._counts, self._progress = choice, counts, progress
        self._me, self._leader = setup.me, setup.leader
        self._everyone = [setup.leader, *(party for party in setup.parties if party != setup.leader)]

    def count(self) -> int | None:
        """How many keys all have; None for a party that is no receiver."""
        own = self._shuffled("keys")
        sizes = self._sizes(self._everyone, own)
        size = 0
        if all(sizes.values()):
            size = DiffieHellman(self._me, sizes, self._mesh, self._work, self._progress).count(own) or 0
        return self._tell_receivers(self._leader, size, own.count)

    def match(self) -> int | None:
        """Likewise, and fills `matched`."""
        found = self._intersect(self._everyone, self._shuffled("keys"))
        if self._me not in self._setup.receivers:
            return None
        if found is None:
            found = self._announced(self._leader, DIGEST)
        else:  # every receiver has these keys itself, so their digests tell it no more than which matched
            self._announce(found)
        size = self._work.number(
            "CREATE TABLE matched AS SELECT n, key, digest, copies FROM keys "
            f"WHERE digest IN (SELECT unhex(id) FROM {found.sql})"
        )
        if size != found.count:
            source = "the engine" if self._me == self._leader else self._leader
            raise broken_protocol(source, f"matches that {self._me} does not have")
        return size

    def share_repeats(self) -> bool:
        """Fills `repeats`, and says whether it has any."""
        setup, work = self._setup, self._work
        work.run("CREATE TABLE repeats (party INTEGER, digest BLOB, copies BIGINT)")
        for position, party in enumerate(setup.parties):
            if setup.side(party).duplicates != Duplicates.JOIN:
                continue
            teller = party if party in setup.receivers else self._leader
            if party not in setup.receivers:
                self._probe(position, party)
            elif party == self._me and self._counts.repeats:
                work.run(f"INSERT INTO repeats SELECT {position}, digest, copies FROM matched WHERE copies > 1")
            if teller == self._me:
                record = f"hex(digest) || lpad(hex(copies), {2 * _COPIES}, '0')"
                sql = f"SELECT {record} AS id FROM repeats WHERE party = {position} ORDER BY digest"
                self._announce(work.export(DIGEST + _COPIES, sql))
            elif self._me in setup.receivers:
                self._take_repeats(position, teller)
        return work.number("SELECT count(*) FROM repeats") > 0

    def share_row_count(self, party: str) -> int | None:
        """How many rows of that party take part."""
        return self._tell_receivers(party, self._counts.read - self._counts.dropped, MOST_RECORDS)

    def _take_repeats(self, position: int, teller: str) -> None:
        told = self._announced(teller, DIGEST + _COPIES)
        self._work.run(
            f"INSERT INTO repeats SELECT {position}, unhex(left(id, {2 * DIGEST})), "
            f"try_cast('0x' || right(id, {2 * _COPIES}) AS BIGINT) FROM {told.sql}"
        )
        sound = self._work.number(
            "SELECT count(DISTINCT digest) FROM repeats SEMI JOIN matched USING (digest) "
            f"WHERE party = {position} AND copies BETWEEN 2 AND {MOST_RECORDS}"
        )
        if sound != told.count:
            raise broken_protocol(teller, "impossible counts of duplicates")

    def _probe(self, position: int, party: str) -> None:
        """The leader learns how often `party` has each matched key, and `party` still learns nothing of the matches.

        It is a second intersection: `party` has an item for each bit that is set in a key's number of repeats, and
        the leader asks for every bit of every matched key, and for as many made-up items for every other.
        """
        work, pair = self._work, [self._leader, party]
        luck = f"sha256('{os.urandom(16).hex()}' || hex(digest) || place) AS luck"
        if self._me == party:
            bits = (work.number("SELECT greatest(max(copies), 1) FROM keys") - 1).bit_length()
            self._mesh.tell_number(self._leader, bits)
            if bits:
                items = (
                    f"(SELECT {digest_of('hex(digest) || place')} AS digest, {luck} "
                    f"FROM repeated, range({bits}) AS bits(place) WHERE ((copies - 1) >> place) & 1 = 1)"
                )
                self._intersect(pair, self._shuffled(items))
        elif self._me == self._leader and (bits := self._mesh.hear_number(party, MOST_RECORDS.bit_length())):
            decoy = f"CASE WHEN digest IN (SELECT digest FROM matched) THEN '' ELSE '{os.urandom(16).hex()}' END"
            work.run(
                f"CREATE OR REPLACE TABLE probes AS SELECT {digest_of(f'hex(digest) || place || {decoy}')} AS digest, "
                f"{luck}, keys.digest AS asked, place FROM keys, range({bits}) AS bits(place)"
            )
            found = self._intersect(pair, self._shuffled("probes"))
            assert found
            work.run(
                f"INSERT INTO repeats SELECT {position}, asked, 1 + sum(1::BIGINT << place) "
                f"FROM probes WHERE digest IN (SELECT unhex(id) FROM {found.sql}) GROUP BY asked"
            )

    def _shuffled(self, source: str) -> Records:
        """An engine may show the leader where in a party's input each match stood."""
        return self._work.export(DIGEST, f"SELECT hex(digest) AS id FROM {source} ORDER BY luck")

    def _sizes(self, parties: Sequence[str], own: Records) -> dict[str, int]:
        for other in parties:
            if other != self._me:
                self._mesh.tell_number(other, own.count)
        return {
            party: own.count if party == self._me else self._mesh.hear_number(party, MOST_RECORDS) for party in parties
        }

    def _intersect(self, parties: Sequence[str], own: Records) -> Records | None:
        """For the leader, the digests that all of `parties` have."""
        sizes = self._sizes(parties, own)
        if not all(sizes.values()):
            return self._work.save(DIGEST, []) if self._me == self._leader else None
        match self._choice.engine:
            case Engine.BUILT_IN:
                return DiffieHellman(self._me, sizes, self._mesh, self._work, self._progress).intersect(own)
            case Engine.SPU:
                keys, leading = max(sizes.values()), self._me == self._leader
                return self._spu.intersect(
                    self._choice.protocol, own, leading, lambda done: self._progress(min(done / keys, 1))
                )

    def _announce(self, records: Records) -> None:
        for receiver in self._setup.receivers:
            if receiver != self._me:
                self._mesh.send_records(receiver, records.count, records.chunks(_ANNOUNCED))

    def _announced(self, teller: str, width: int) -> Records:
        return self._work.save(width, self._mesh.receive_records(teller, width, 0, self._counts.keys)[1])

    def _tell_receivers(self, teller: str, value: int, most: int) -> int | None:
        if self._me == teller:
            for receiver in self._setup.receivers:
                if receiver != teller:
                    self._mesh.tell_number(receiver, value)
        if self._me not in self._setup.receivers:
            return None
        return value if self._me == teller else self._mesh.hear_number(teller, most)
