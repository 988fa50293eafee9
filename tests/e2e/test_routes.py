"""Partners and routes in a real `hanse up`: pinning, the relay, closing and removing."""

import httpx
import pytest

from tests.cluster import Cluster, unique, until

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("routes") / "home")
    for domain, ids in (("alice", range(300)), ("bob", range(200, 500))):
        cluster.hanse("--domain", domain, "data", "add", domain, "-", input="id\n" + "".join(f"u{n}\n" for n in ids))
    yield cluster
    cluster.close()


@pytest.fixture(autouse=True)
def as_new(cluster):
    for here, there in (("alice", "bob"), ("bob", "alice")):
        (cluster.home / "domains" / here / "policy.toml").unlink(missing_ok=True)
        cluster.native("PUT", f"partners/{there}", here, json={"fingerprint": fingerprint(cluster, there)})
        for ends in (f"{here}/{there}", f"{there}/{here}"):
            cluster.native("PUT", f"routes/{ends}", here, json={})


def fingerprint(cluster, domain):
    return cluster.native("GET", "partners", domain)["fingerprint"]


def intersect(cluster, check=True):
    name = unique("both")
    done = cluster.hanse("psi", "alice/alice:id", "bob/bob:id", "--output", name, check=check)
    return len(cluster.hanse("data", "show", name).stdout.split()) - 1 if check else done


def check(cluster, here="alice", there="bob"):
    return cluster.http("POST", f"/hanse/v1/partners/{there}/check", here, json={"size": 1000}).json()


def test_sites_and_replicas_meet_directly_or_through_the_relay(cluster):
    assert check(cluster)["way"] == "direct"
    cluster.hanse("partner", "route", "bob", "--relayed")
    cluster.hanse("--domain", "bob", "partner", "route", "alice", "--relayed")
    assert "bob answers: relayed" in cluster.hanse("partner", "check", "bob").stdout
    before = cluster.native("GET", "partners/bob")["sent"]
    assert intersect(cluster) == 100
    assert cluster.native("GET", "partners/bob")["sent"] > before + 300 * 8
    assert "Confirmed" in cluster.hanse("partner", "list").stdout


def test_a_gateway_that_refuses_is_named_and_the_relay_takes_over(cluster):
    cluster.hanse("partner", "route", "bob", "--gateway", cluster.client["url"] + "/nowhere")
    answer = check(cluster)
    assert answer["way"] == "relayed"
    assert "/nowhere: the server answered with HTTP status" in answer["detour"]


def test_a_direct_route_outlives_the_hub(cluster):
    assert check(cluster)["way"] == check(cluster, "bob", "alice")["way"] == "direct"
    with cluster.frozen("hub"):
        assert check(cluster)["way"] == "direct"
    until(lambda: all(node["state"] == "Ready" for node in cluster.native("GET", "nodes", None)["nodes"]))


def test_a_closed_route_carries_nothing_and_says_who_closed_it(cluster):
    cluster.hanse("--domain", "bob", "partner", "route", "alice", "--closed")
    assert check(cluster)["error"]["message"] == "bob has closed the route from alice to bob"
    done = intersect(cluster, check=False)
    assert done.returncode == 1
    assert "bob has closed the route" in done.stdout + done.stderr


def test_a_removed_partner_is_refused_until_its_true_fingerprint_is_confirmed(cluster):
    cluster.hanse("partner", "remove", "bob")
    assert cluster.native("GET", "routes")["routes"] == []
    assert check(cluster, "bob", "alice")["error"]["message"] == "alice has removed its partner bob"
    done = intersect(cluster, check=False)
    assert "alice has removed its partner bob" in done.stdout + done.stderr
    wrong = cluster.hanse("partner", "confirm", "bob", fingerprint(cluster, "alice"), check=False)
    assert "not the fingerprint of the key that the hub shows for bob" in wrong.stderr
    given = cluster.hanse("--domain", "bob", "partner", "fingerprint").stdout
    assert not cluster.hanse("partner", "confirm", "bob", given.upper()).stderr
    assert "nothing was compared" in cluster.hanse("partner", "confirm", "bbo", given).stderr
    assert "no partner of that name" in cluster.hanse("partner", "remove", "bobb").stderr
    assert check(cluster, "bob", "alice")["size"] == 1000
    assert "partner.remove" in cluster.http("GET", "/hanse/v1/audit", "alice").text


def test_each_site_has_an_ingress_that_wants_its_own_token(cluster):
    alice, bob = (cluster.client["domains"][domain] for domain in ("alice", "bob"))
    with httpx.Client(trust_env=False, timeout=60, headers={"Host": "none.alice.svc"}) as http:
        answers = [http.get(alice["ingress"], headers={"Token": site["token"]}) for site in (bob, alice)]
    assert [answer.status_code for answer in answers] == [401, 404]
