"""A flood through a site is refused with 429, loses nothing that was accepted, and leaves no harm behind."""

import asyncio
import json
import socket
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest

from hanse.model import limits
from hanse.net.descriptors import allow_many_files
from tests.cluster import until
from tests.deployment import Deployment
from tests.network import Host

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    allow_many_files()
    with Deployment(tmp_path_factory.mktemp("overload")) as world:
        # Its links outlast a hub that is held up for as long as a slow machine needs for the flood.
        hub = world.hub("--lost-after", "10m")
        yield hub, world.site(hub, "alice")


async def post(site, body):
    """On a connection of its own. Returns the status, the head and the answer."""
    address, content = urlsplit(site.url), json.dumps(body).encode()
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(
        f"POST /hanse/v1/jobs HTTP/1.1\r\nHost: site\r\nToken: {site.entry['token']}\r\n"
        f"Content-Length: {len(content)}\r\n\r\n".encode()
        + content
    )
    head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
    answer = await reader.readexactly(int(head.partition("content-length: ")[2].split()[0]))
    writer.close()
    return int(head.split()[1]), head, json.loads(answer)


def flood_a_stalled_hub(hub, site, bodies, refusals, meanwhile=lambda: None):
    """The hub stands still, as behind a disk that hangs, until that many have been answered."""

    async def flood():
        with hub.frozen():
            posts = [asyncio.create_task(post(site, body)) for body in bodies]
            while sum(each.done() for each in posts) < refusals:
                await asyncio.wait([each for each in posts if not each.done()], return_when=asyncio.FIRST_COMPLETED)
            meanwhile()
        return await asyncio.gather(*posts)

    return dict(zip((body["name"] for body in bodies), asyncio.run(flood()), strict=True))


def names_of(site, prefix):
    jobs = site.native("GET", "jobs", params={"limit": 1000})["jobs"]
    return {job["name"] for job in jobs if job["name"].startswith(prefix)}


def test_requests_that_pile_up_are_refused_and_each_accepted_job_outlives_a_crash(servers):
    hub, alice = servers
    dana = alice.hanse("token", "create", "dana", "--role", "admin").stdout.strip()

    def others_have_room():
        assert alice.http("GET", "/hanse/v1/tables").is_success
        assert alice.http("PUT", "/hanse/v1/tables/t/content", content="id\n1\n").status_code == 429
        assert alice.http("PUT", "/hanse/v1/tables/t/content", content="id\n1\n", headers={"Token": dana}).is_success

    bodies = [{"name": f"many-{n}", "command": ["true"], "suspended": True} for n in range(limits.OPEN_CHANGES + 100)]
    answers = flood_a_stalled_hub(hub, alice, bodies, 100, others_have_room)
    assert Counter(status for status, _, _ in answers.values()) == {201: limits.OPEN_CHANGES, 429: 100}
    refused = [name for name, (status, _, _) in answers.items() if status == 429]
    for _, head, answer in map(answers.get, refused):
        assert "retry-after: 5" in head
        assert answer["error"]["code"] == "Overloaded"
        assert "512 changes" in answer["error"]["message"]

    hub.kill()
    hub.start()
    until(lambda: alice.http("GET", "/hanse/v1/nodes").is_success)
    assert names_of(alice, "many-") == answers.keys() - refused
    alice.native("POST", "jobs", json={"name": refused[0], "command": ["true"]})
    alice.native("POST", f"jobs/{(accepted := min(answers.keys() - refused))}/resume")
    for name in (refused[0], accepted):
        alice.reach(name, "Succeeded")


def test_large_bodies_count_by_their_size_and_a_full_hub_takes_more_once_a_job_has_ended(servers):
    hub, alice = servers
    env = {f"V{n}": "x" * 100_000 for n in range(40)}
    bodies = ({"name": f"big-{n}", "command": ["true"], "suspended": True, "env": env} for n in range(100))
    answers = flood_a_stalled_hub(hub, alice, [next(bodies) for _ in range(20)], 4)
    assert Counter(status for status, _, _ in answers.values()) == {201: 16, 429: 4}

    accepted = {name for name, (status, _, _) in answers.items() if status == 201}
    for body in bodies:
        if not (answer := alice.http("POST", "/hanse/v1/jobs", json=body)).is_success:
            break
        accepted.add(body["name"])
    assert (answer.status_code, answer.headers["Retry-After"]) == (429, "5")
    assert "which is all that the hub holds" in answer.text
    assert alice.http("GET", f"/hanse/v1/jobs/{body['name']}").status_code == 404
    assert names_of(alice, "big-") == accepted
    for name in sorted(accepted)[:2]:
        alice.native("POST", f"jobs/{name}/cancel")
    alice.native("POST", "jobs", json=body)


class FewFiles(Host):
    FILES = 256

    def __init__(self):
        super().__init__()
        self.prefix = ("sh", "-c", f'ulimit -n {self.FILES} && exec "$@"', "sh")


def test_connections_never_take_the_files_that_the_store_needs(tmp_path):
    with Deployment(tmp_path) as world, ExitStack() as held:
        hub = world.server("hub", "hub", FewFiles()).start("--listen", "127.0.0.1:0")
        allow_many_files()
        options = {"trust_env": False, "timeout": 90, "limits": httpx.Limits(keepalive_expiry=None)}
        operator = held.enter_context(httpx.Client(headers={"Token": hub.entry["token"]}, **options))
        operator.get(f"{hub.url}/hanse/v1/health")

        def connect():
            return held.enter_context(socket.create_connection(("127.0.0.1", hub.port), 90))

        def status_of_a_new_one():
            (connection := connect()).sendall(b"GET /hanse/v1/health HTTP/1.1\r\nHost: hub\r\n\r\n")
            return int(connection.recv(1000).split()[1])

        for _ in range(6):  # silent ones make way
            for _ in range(50):
                connect()
            assert status_of_a_new_one() == 200
        statuses = Counter(status_of_a_new_one() for _ in range(FewFiles.FILES))
        assert statuses == {200: FewFiles.FILES // 2 - 7, 429: FewFiles.FILES // 2 + 7}
        assert operator.post(f"{hub.url}/hanse/v1/domains", json={"name": "alice"}).is_success
        held.close()
        until(lambda: hub.http("GET", "/hanse/v1/domains").is_success)
