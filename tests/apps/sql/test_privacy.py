"""Records every byte that each party receives, on both of its ports, and looks there for the other's values."""

import hashlib
import random
import socket
import struct
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import msgspec
import pytest

from hanse.apps.engines.spu import Spu
from hanse.apps.sql.engine import party
from hanse.apps.sql.query import Level
from tests.apps.parties import Tunnel, installed_engines
from tests.apps.sql.parties import OTHER, Project, run

JOINED = "FROM ta JOIN tb USING (join_id)"


def table(seed):
    """Every value is long and random, so that finding one is no accident. 12 of the 16 ids match."""
    rng = random.Random(seed)

    def numbers():
        return [rng.randrange(2**44, 2**45) for _ in range(16)]

    ids = [f"shared-{n}-{'x' * 8}" for n in range(12)] + [f"alone-{n}" for n in numbers()[:4]]
    groups = [f"group-{n}" for n in numbers()]
    return {
        **{name: numbers() for name in ("plain_x", "joinpayload_x", "encrypt_x", "compare_x", "aggregate_x", "rank_x")},
        "join_id": ids,
        "compare_s": [f"text-{n}" for n in numbers()],
        "aggregate_f": [n / 2**20 for n in numbers()],
        "groupby_s": [groups[0]] * 5 + [groups[1]] * 5 + groups[2:8],
    }


def spellings(value):
    """The ways in which an engine writes a value."""
    if isinstance(value, str):
        raw = value.encode()
        word = bytes(byte + 1 for byte in raw[:15])[::-1]
        return [raw, word, hashlib.sha256(raw).digest()[:15][::-1], hashlib.sha256(raw).digest()[:12]]
    fixed = round(value * 2**48).to_bytes(16, "little")[:14]
    whole = [struct.pack("<q", value), struct.pack(">q", value)] if isinstance(value, int) else []
    return [repr(value).encode(), struct.pack("<d", value), fixed, *whole]


class Tap(Tunnel):
    def __init__(self, target, into_target, back):
        self._records = into_target, back
        super().__init__(target)

    def _copy(self, source, target):
        record = bytearray()
        with suppress(OSError):
            self._records[target.getpeername() != self._target].append(record)
            while data := source.recv(2**16):
                record += data
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


def overheard(project, setups):
    """The outcome, and for each party the other's values that it received, by column and row."""
    received = {me: [] for me in OTHER}
    with ExitStack() as taps:

        def tapped(setup, ports):
            other = OTHER[setup.me]
            tap = taps.enter_context(closing(Tap(ports.others[other], received[other], received[setup.me])))
            return replace(ports, others={other: tap.address})

        outcome = run([replace(s, control=tapped(s, s.control), spu=tapped(s, s.spu)) for s in setups])
    found = {}
    for me, name in (("alice", "tb"), ("bob", "ta")):
        everything = b"".join(received[me])
        assert everything
        found[me] = {
            (column, row)
            for column, values in project.data[name].to_pydict().items()
            for row, value in enumerate(values)
            if any(spelling in everything for spelling in spellings(value))
        }
    return outcome, found


def cells(column, rows):
    return {(column, row) for row in rows}


def listen(project, text):
    return overheard(project, project.setups(project.query(text), ("alice", "bob")))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, ta=table(1), tb=table(2))


@pytest.mark.parametrize(
    ("text", "alice_sees"),
    [
        (f"SELECT ta.encrypt_x, tb.joinpayload_x {JOINED}", cells("joinpayload_x", range(12))),
        ("SELECT groupby_s, SUM(aggregate_x), COUNT(encrypt_x) FROM tb GROUP BY 1", cells("groupby_s", range(10))),
        ("SELECT compare_s IN (SELECT compare_s FROM tb) FROM ta", set()),
        (f"SELECT ta.encrypt_x, tb.compare_x > 5 {JOINED} ORDER BY tb.rank_x", set()),
    ],
)
def test_a_party_receives_just_the_values_that_it_may_see(project, text, alice_sees):
    outcome, found = listen(project, text)
    assert outcome.rows
    assert found == {"alice": alice_sees, "bob": set()}


@pytest.mark.spu
@pytest.mark.parametrize(
    "text",
    [
        f"SELECT ta.groupby_s, AVG(tb.aggregate_f), SUM(tb.aggregate_x), MAX(tb.aggregate_x) {JOINED} GROUP BY 1",
        f"SELECT ta.compare_x < tb.compare_x, ta.compare_s = tb.compare_s, ta.compare_s < tb.compare_s {JOINED}",
        f"SELECT tb.groupby_s, ta.groupby_s, SUM(ta.aggregate_f * tb.aggregate_f) {JOINED} GROUP BY 1, 2",
        f"SELECT RANK() OVER (ORDER BY ta.rank_x + tb.rank_x) {JOINED}",
    ],
)
def test_secure_computation_sends_no_value(project, text):
    project.engines = installed_engines()
    assert project.plan(text).needs_spu
    outcome, found = listen(project, text)
    assert outcome.rows
    assert found == {"alice": set(), "bob": set()}


@pytest.mark.parametrize("forges_digest", [False, True])
@pytest.mark.parametrize("text", ["SELECT encrypt_x FROM tb", f"SELECT SUM(tb.aggregate_x * ta.encrypt_x) {JOINED}"])
def test_an_issuer_that_lies_about_the_grants_gets_nothing(project, monkeypatch, text, forges_digest):
    """Alice's broker tells her engine that all of bob's columns are PLAINTEXT. Bob's tells his the truth."""
    alice, bob = project.setups(project.query(text), ("alice", "bob"))
    lies = tuple(msgspec.structs.replace(g, level=Level.PLAINTEXT) if g.table == "tb" else g for g in project.grants)
    if forges_digest:
        monkeypatch.setattr(party.Plan, "digest", "the same")
        monkeypatch.setattr(party, "find_spu", lambda engines: "installed")
        monkeypatch.setattr(Spu, "start", lambda self: None)
    outcome, found = overheard(project, [replace(alice, query=project.query(text, grants=lies)), bob])
    assert outcome.failures["alice"]
    assert found == {"alice": set(), "bob": set()}


def test_rows_come_in_an_order_that_tells_nothing(tmp_path, ideal):
    project = Project(tmp_path, tb={"plain_x": list(range(100))})
    numbered = ideal.rows(project, "SELECT ROW_NUMBER() OVER (), plain_x FROM tb")
    assert [x for _, x in numbered] != list(range(100))
