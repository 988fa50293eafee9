"""Ports that collide with nothing."""

import socket
from contextlib import closing

from hanse.agent.ports import Ports


def test_two_agents_never_get_the_same_port_nor_an_outgoing_one():
    outgoing = range(17_200, 61_000)
    with closing(Ports(outgoing)) as one, closing(Ports(outgoing)) as other:
        taken = [ports.reserve("a") for _ in range(100) for ports in (one, other)]
    assert len(set(taken)) == 200
    assert not any(port in outgoing for port in taken)


def test_a_port_in_use_is_passed_over_and_a_reserved_one_is_free_to_listen_on(monkeypatch):
    monkeypatch.setattr("random.randrange", lambda _: 77)
    with closing(Ports()) as ports:
        first = ports.reserve("a")
        with socket.create_server(("127.0.0.1", first)):
            ports.free(first, "someone else")
            assert not ports.hold(first, "b")
            ports.free(first, "a")
            assert ports.reserve("b") != first
