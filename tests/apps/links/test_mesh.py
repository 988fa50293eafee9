"""A real party against another that dies, stalls or sends nonsense."""

import socket
import struct
import threading
from contextlib import closing, suppress

import pytest

from hanse.apps.engines.curve import to_points
from hanse.apps.failures import Failure
from hanse.apps.links import frames, meeting, mesh
from hanse.apps.links.frames import Kind, greeting, write_frame
from hanse.apps.links.mesh import Mesh, Stream
from hanse.apps.psi import party
from hanse.apps.psi.agreement import agree
from tests.apps.psi.parties import Party, ids, psi, setups

POINT = to_points(b"x", 1)


@pytest.fixture
def against(tmp_path):
    """Starts the other party, and gives it with the setup and connection of the one that the test plays."""
    opened = []

    def start(impostor="bob", **settings):
        both = {setup.me: setup for setup in setups(tmp_path, ids("a", "b"), ids("b"), **settings)}
        setup = both.pop(impostor)
        ((name, other),) = both.items()
        real = Party(other).start()
        opened.append(meeting.meet(setup.parties, setup.me, setup.control)[name])
        return real, setup, opened[-1]

    yield start
    for connection in opened:
        connection.close()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"HTTP", "bob broke the protocol: it sent a greeting that is not hanse's"),
        (greeting(7), "bob broke the protocol: it sent another party's greeting"),
        (b"hanse-psi\n" + struct.pack("!HHH", 2, 3, 1), "bob speaks versions 2 to 3 of the protocol"),
    ],
)
def test_a_wrong_greeting_is_named(tmp_path, answer, message):
    alice, bob = setups(tmp_path, ids(1), ids(1))
    with socket.create_server(("127.0.0.1", bob.control.own)) as listener:
        real = Party(alice).start()
        with listener.accept()[0] as connection:
            connection.sendall(answer)
            assert real.wait().failure.message.startswith(message)


def test_a_connection_that_closes_before_the_greeting_is_dialled_again(tmp_path):
    alice, bob = setups(tmp_path, ids(1), ids(1))
    with socket.create_server(("127.0.0.1", bob.control.own)) as listener:
        first = Party(alice).start()
        listener.accept()[0].close()
    assert Party(bob).start().wait().keys == first.wait().keys == ["1"]


def test_a_party_that_never_comes_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(meeting, "PATIENCE", 0.1)
    assert Party(setups(tmp_path, ids(1), ids(1))[0]).start().wait().failure.message.startswith("bob did not join")


def frame(kind, body=b""):
    return struct.pack("!BI", kind, len(body)) + body


@pytest.mark.parametrize(
    ("sent", "what"),
    [
        (frame(99), "a frame of unknown kind 99"),
        (struct.pack("!BI", Kind.RECORDS, 2**32 - 1), "a frame of 4,294,967,295 bytes"),
        (frame(Kind.MESSAGE, b"\xff{"), "something else where a Hello was due"),
        (frame(Kind.MESSAGE, b'{"x":' + b"[" * 50_000), "something else where a Hello was due"),
        (frame(Kind.RECORDS, b"1234"), "a RECORDS frame where a MESSAGE frame was due"),
        (frame(Kind.DONE), "a DONE frame where a MESSAGE frame was due"),
    ],
    ids=range(6),
)
def test_a_bad_frame_is_named(against, sent, what):
    alice, _, connection = against()
    connection.sendall(sent)
    assert alice.wait().failure.message.startswith(f"bob broke the protocol: it sent {what}")
    assert not alice.failure.after


@pytest.mark.parametrize(
    ("size", "count", "records", "what"),
    [
        (-1, 0, b"", "an impossible count"),
        (2**62, 0, b"", "an impossible count"),
        (1, 2, POINT * 2, "a stream of the wrong length"),
        (1, 1, POINT * 2, "records of the wrong length"),
        (1, 1, POINT[:31], "records of the wrong length"),
        (1, 1, bytes(32), "an invalid curve point"),
        (1, 1, b"\1" + bytes(31), "an invalid curve point"),
    ],
    ids=range(7),
)
def test_bad_points_and_counts_are_named(against, tmp_path, size, count, records, what):
    alice, setup, connection = against()
    with closing(Mesh({"alice": connection}, tmp_path, lambda _: None)) as link:
        agree(setup, link)
        with suppress(Failure):
            link.tell_number("alice", size)
            link.send_records("alice", count, [records])
        assert alice.wait().failure.message == f"bob broke the protocol: it sent {what}"


def test_a_leader_cannot_make_up_matches(against, tmp_path):
    bob, setup, connection = against("alice")
    with closing(Mesh({"bob": connection}, tmp_path, lambda _: None)) as link:
        agree(setup, link)
        link.tell_number("bob", 1)
        link.send_records("bob", 1, [POINT])
        link.send_records("bob", 1, [bytes(12)])
        assert bob.wait().failure.message == "alice broke the protocol: it sent matches that bob does not have"


def test_a_party_that_dies_is_followed(against):
    alice, _, connection = against()
    connection.close()
    assert alice.wait().failure.message == "the connection to bob ended before the work was done"
    assert alice.failure.after == "bob"


def test_another_partys_words_are_never_repeated(against):
    alice, _, connection = against()
    write_frame(connection, Kind.FAILED, b"\x1b[2J pay us")
    assert alice.wait().failure.message == "it gave up because bob failed"


def test_a_silent_party_is_named(against, monkeypatch):
    monkeypatch.setattr(mesh, "SILENCE", 0.1)
    alice, _, _ = against()
    assert alice.wait().failure.message.startswith("bob has stalled")
    assert not alice.failure.after


def test_a_party_beats_while_it_waits_and_not_while_it_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr(mesh, "_BEATS", mesh.SILENCE / 0.005)
    monkeypatch.setattr(mesh, "_WORKING", 1000)
    near, far = socket.socketpair()
    with far, closing(Mesh({"bob": near}, tmp_path, lambda _: None)) as link:
        far.settimeout(0.1)
        with pytest.raises(TimeoutError):
            frames.read_frame(far, "alice")
        far.settimeout(None)
        with link.waiting():
            assert frames.read_frame(far, "alice") == (Kind.BEAT, b"")


def test_a_failure_reaches_a_party_that_is_stuck_in_its_own_work(tmp_path, monkeypatch):
    release, load = threading.Event(), party.load_rows
    monkeypatch.setattr(
        party, "load_rows", lambda setup, *rest: release.wait() if setup.me == "bob" else load(setup, *rest)
    )
    _, bob = psi(tmp_path, "other\n1\n", ids(1))
    release.set()
    assert bob.failure.after == "alice"


def test_both_ends_can_send_far_more_than_a_socket_holds_before_either_reads(tmp_path):
    links = [Mesh({"bob": end}, tmp_path, lambda _: None) for end in socket.socketpair()]
    chunks = [bytes([number]) * 2**20 for number in range(8)]
    for link in links:
        link.send_records("bob", 8, chunks)
        link.tell("bob", Stream(0))
    for link in links:
        assert list(link.receive_records("bob", 2**20, 8, 8)[1]) == chunks
        assert link.hear("bob", Stream) == Stream(0)
    for link in links:
        link.close()
