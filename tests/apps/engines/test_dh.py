"""What the built-in engine lets each party see."""

import hashlib
from collections import defaultdict

import pytest
from nacl.bindings import crypto_core_ed25519_from_uniform, crypto_sign_ed25519_pk_to_curve25519

from hanse.apps.engines import dh
from hanse.apps.engines.curve import POINT, Blinder, to_points
from hanse.apps.links.mesh import Mesh
from tests.apps.psi.parties import ids, psi


def split(data, width=POINT):
    return [data[at : at + width] for at in range(0, len(data), width)]


def test_points_are_those_of_libsodiums_own_conversion_and_none_is_on_the_twist():
    values, field = bytes(range(200)), 2**255 - 19
    points = split(to_points(values, 1))
    edwards = (crypto_core_ed25519_from_uniform(hashlib.sha256(value).digest()) for value in split(values, 1))
    assert points == list(map(crypto_sign_ed25519_pk_to_curve25519, edwards))
    us = (int.from_bytes(point, "little") for point in points)
    assert {pow(u**3 + 486662 * u**2 + u, (field - 1) // 2, field) for u in us} == {1}


def test_blinding_commutes_and_every_secret_is_new():
    points, first, second = to_points(b"abc", 1), Blinder(), Blinder()
    assert first.blind(second.blind(points)) == second.blind(first.blind(points))
    assert len({points, first.blind(points), second.blind(points)}) == 3


@pytest.fixture
def sent(monkeypatch):
    """The streams that each party was sent, as lists of records."""
    streams, send = defaultdict(list), Mesh.send_records

    def recording(self, other, count, chunks):
        data = b"".join(chunks)
        streams[other].append(split(data, len(data) // count) if count else [])
        send(self, other, count, [data] if data else [])

    monkeypatch.setattr(Mesh, "send_records", recording)
    return streams


@pytest.fixture
def unblinded(monkeypatch):
    """Points stay recognisable, so that a test can follow where each goes."""
    monkeypatch.setattr(Blinder, "blind", lambda self, points: points)


@pytest.mark.usefixtures("unblinded")
def test_the_order_of_the_points_shows_neither_the_files_nor_the_digests(tmp_path, sent, monkeypatch):
    monkeypatch.setattr(dh, "to_points", lambda values, width: b"".join(v.ljust(POINT) for v in split(values, width)))
    psi(tmp_path, ids(*range(50)), ids(*range(50)))
    from_alice, from_bob = sent["bob"][0], sent["alice"][0]
    assert sorted(from_alice) == sorted(from_bob)
    assert len({tuple(from_alice), tuple(from_bob), tuple(sorted(from_bob))}) == 3


@pytest.mark.parametrize("size_only", [False, True])
def test_for_size_only_the_leaders_points_come_back_in_an_order_that_it_cannot_follow(tmp_path, sent, size_only):
    psi(tmp_path, ids(*range(50)), ids(*range(20)), size_only=size_only)
    returned = sent["alice"][1]
    assert (returned == sorted(returned)) == size_only


def test_of_three_parties_the_leader_is_sent_only_what_the_other_two_share(tmp_path, sent):
    psi(tmp_path, ids(*range(30)), ids(*range(20)), ids(*range(15, 40)))
    assert [len(stream) for stream in sent["alice"]] == [5, 30]


def test_the_leaders_progress_does_not_show_what_the_other_two_share(tmp_path):
    few, many = (psi(tmp_path, ids(*range(30)), ids(*range(20)), ids(*range(n, 40)))[0].progress for n in (15, 5))
    assert few == many


def test_what_a_non_receiver_is_sent_does_not_depend_on_the_matches(tmp_path, sent):
    for keys in (range(10), range(100, 110)):
        psi(tmp_path, ids(*keys), ids(1, 1, 1, 2, 3), duplicates="join", receivers=("alice",))
    assert [len(stream) for stream in sent["bob"]] == [10, 20, 10, 20]
