"""The SQL broker in a real `hanse up`, without secure computation. People must approve all other jobs there."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from hanse.apps.sql.query import Grant, Level
from hanse.site.sql.records import Project
from hanse.store.site import SiteStore
from tests.cluster import Cluster, unique, until
from tests.e2e.sql_project import OPEN, QUERY, RESTRICTIVE, Intra, controls, csv_of, plainly, rows_of, set_up

pytestmark = pytest.mark.long

JOINED = "SELECT ta.ID, ta.age FROM ta JOIN tb ON ta.ID = tb.ID WHERE ta.age = 25"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    flags = "--domains", "alice,bob,carol", "--cpu", "2", "--memory", "8Gi", "--approve", "manual"
    cluster = Cluster(tmp_path_factory.mktemp("sql") / "home", *flags)
    for domain, table in (("alice", "ta"), ("bob", "tb")):
        cluster.hanse("--domain", domain, "data", "add", f"people-{table}", "-", input=csv_of(table))
    yield cluster
    cluster.close()


@pytest.fixture
def brokers(cluster):
    return [Intra(domain, entry) for domain, entry in cluster.client["domains"].items()]


@pytest.fixture
def busy_bob(cluster):
    name = unique("hog")
    cluster.hanse("--domain", "bob", "run", "--name", name, "--cpu", "2", "--detach", "--", "sleep", "600")
    cluster.reach(name, "Running", domain="bob")
    yield lambda: cluster.hanse("--domain", "bob", "cancel", name)
    cluster.hanse("--domain", "bob", "delete", "job", name)


def has_no_query_tables(cluster, domain, job=""):
    return not [t for t in cluster.native("GET", "tables", domain)["tables"] if t["name"].startswith(job or "sql-")]


def test_a_direct_query_needs_no_approval_and_leaves_nothing_behind(cluster, brokers):
    alice, bob, _ = brokers
    project = set_up(alice, bob, OPEN)
    (listed,) = bob("project/list", ids=[project])["projects"]
    assert (listed["creator"], listed["members"]) == ("alice", ["alice", "bob"])
    assert [t["table_owner"] for t in alice("table/list", project_id=project)["tables"]] == ["alice", "bob"]
    shown = alice("ccl/show", project_id=project, tables=["tb"], dest_parties=["self"])["column_control_list"]
    assert shown == controls("tb", "alice", dict.fromkeys(OPEN, "PLAINTEXT"))
    alice("ccl/revoke", project_id=project, column_control_list=controls("ta", "alice", OPEN))
    alice("view/create", project_id=project, view_name="v", query=QUERY + ";")
    padded = f"/* {'.' * 3000} */ SELECT * FROM v"
    assert rows_of(alice("query", project_id=project, query=padded)) == plainly(QUERY)
    until(lambda: has_no_query_tables(cluster, "alice") and has_no_query_tables(cluster, "bob"))
    audit = cluster.http("GET", "/hanse/v1/audit", "bob").text
    assert [said in audit for said in ("sql.query", "SELECT * FROM v", QUERY)] == [True] * 3


def test_a_submitted_query_says_why_it_waits_and_outlives_both_sites(cluster, brokers, busy_bob):
    alice, bob, _ = brokers
    project = set_up(alice, bob, RESTRICTIVE)
    job = alice("query/submit", project_id=project, query=JOINED)["job_id"]
    assert until(lambda: (r := alice.refusal("query/fetch", job_id=job)) and "cpu" in r[1] and r)[0] == 104
    cluster.kill("alice", "bob")
    busy_bob()
    until(lambda: alice.refusal("query/fetch", job_id=job)[0] != 104)
    assert rows_of(alice("query/fetch", job_id=job)) == plainly(JOINED)
    assert bob.refusal("query/fetch", job_id=job)[0] == 140
    alice("query/cancel", job_id=job)
    assert "was cancelled" in alice.refusal("query/fetch", job_id=job)[1]
    until(lambda: has_no_query_tables(cluster, "alice", job))


def test_a_query_that_cannot_start_gives_the_reason_and_why_still_answers(cluster, brokers, busy_bob):
    alice, bob, _ = brokers
    project = set_up(alice, bob, RESTRICTIVE)
    code, message = alice.refusal("query", project_id=project, query=JOINED, job_config={"start_timeout_seconds": 2})
    assert code == 332
    assert "cpu" in message
    job = message.split()[1]
    cluster.hanse("delete", "job", job)
    assert "cpu" in cluster.hanse("why", job).stdout


def test_a_grant_that_is_revoked_while_a_query_waits_stops_it(brokers, busy_bob):
    alice, bob, _ = brokers
    project = set_up(alice, bob, RESTRICTIVE)
    job = alice("query/submit", project_id=project, query=JOINED)["job_id"]
    bob("ccl/revoke", project_id=project, column_control_list=controls("tb", "alice", {"ID": 3}))
    busy_bob()
    _, message = until(lambda: (r := alice.refusal("query/fetch", job_id=job))[0] != 104 and r)
    assert "bob has changed a grant" in message


def test_a_token_that_is_revoked_while_its_query_waits_gets_no_rows(cluster, brokers, busy_bob):
    alice, bob, _ = brokers
    project, person = set_up(alice, bob, OPEN), unique("ada")
    token = cluster.native("PUT", f"tokens/{person}", json={"role": "submitter"})["token"]
    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(alice.post, "query", token, project_id=project, query=JOINED)
        until(lambda: cluster.native("GET", f"audit?who={person}&action=sql.query")["entries"])
        cluster.native("DELETE", f"tokens/{person}")
        busy_bob()
    assert (asking.result().status_code, "out_columns" in asking.result().text) == (401, False)


def test_a_broker_that_lies_about_the_grants_gets_nothing(cluster, brokers):
    alice, bob, _ = brokers
    project = set_up(alice, bob, {"ID": 3})
    wanted = "SELECT order_amount FROM tb"
    code, message = alice.refusal("query", project_id=project, query=wanted)
    assert (code, "bob must grant alice PLAINTEXT on tb.order_amount" in message) == (160, True)

    store = SiteStore(cluster.home / "domains" / "alice" / "site.db")
    shelf = store.shelf("sql-projects", Project)
    known = shelf.get(project)
    forged = Grant("tb", "order_amount", "alice", Level.PLAINTEXT)
    lie = replace(known.shares["alice"], grants=(*known.shares["alice"].grants, forged))
    shelf.put(project, replace(known, shares=known.shares | {"alice": lie}))
    store.close()

    alice("query/explain", project_id=project, query=wanted)
    jobs = cluster.native("GET", "jobs", "bob")["jobs"]
    code, message = alice.refusal("query", project_id=project, query=wanted)
    assert (code, message.startswith("the broker of bob did not accept the query")) == (160, True)
    assert len(cluster.native("GET", "jobs", "bob")["jobs"]) == len(jobs)
    assert "bob must grant alice PLAINTEXT on tb.order_amount" in cluster.http("GET", "/hanse/v1/audit", "bob").text


def test_the_engine_runs_no_job_that_the_broker_has_not_accepted(cluster):
    name = "sql-0123456789abcdef"
    parties = [{"domain_id": "alice"}, {"domain_id": "bob"}]
    task = {"alias": "sql", "app_image": "sql", "parties": parties}
    task["task_input_config"] = json.dumps({"version": 1, "job": name})
    status = cluster.kuscia("job/create", {"job_id": name, "initiator": "alice", "tasks": [task]}, "alice")["status"]
    assert "has no such query open" in (status["message"] if status["code"] else str(cluster.reach(name)["reason"]))


def test_members_and_owners_decide_and_strangers_learn_nothing(cluster, brokers):
    alice, bob, carol = brokers
    project = set_up(alice, bob, RESTRICTIVE)
    column = [{"name": "ID", "dtype": "string"}]
    for broker, route, body, code, words in (
        (bob, "member/invite", {"invitee": "carol"}, 131, "only alice"),
        (alice, "member/invite", {"invitee": "nobody"}, 140, "no domain 'nobody'"),
        (alice, "ccl/grant", {"column_control_list": controls("tb", "alice", OPEN)}, 131, "belongs to bob"),
        (alice, "ccl/grant", {"column_control_list": controls("ta", "carol", OPEN)}, 100, "not a member"),
        (alice, "table/drop", {"table_name": "TB"}, 131, "belongs to bob"),
        (alice, "table/create", {"table_name": "TB", "ref_table": "people-ta", "columns": column}, 100, "already has"),
        (alice, "table/create", {"table_name": "t", "ref_table": "people-tb", "columns": column}, 140, "has no table"),
        (alice, "query", {"query": "SELECT FROM WHERE"}, 102, "syntax error"),
        (alice, "query", {"query": "DELETE FROM ta"}, 340, "not supported"),
        (alice, "query", {"query": "SELECT 1" + " " * 2**16}, 100, "the limit is"),
        (alice, "project/delete", {}, 100, "must be archived"),
        (carol, "table/list", {}, 140, "carol is in no project"),
    ):
        refusal = broker.refusal(route, project_id=project, **body)
        assert (refusal[0], words in refusal[1]) == (code, True), refusal
    misspelt = alice.post("project/create", conf={"group_by_treshold": 10})
    assert (misspelt.status_code, "did you mean group_by_threshold" in misspelt.text) == (400, True)
    unset = alice("project/create", conf={"group_by_threshold": 0})["project_id"]
    assert alice("project/list", ids=[unset])["projects"][0]["conf"]["group_by_threshold"] == "4"

    alice("member/invite", project_id=project, invitee="carol")
    assert "runs on CHEETAH" in carol.join(project)["status"]["message"]
    assert len(carol("table/list", project_id=project)["tables"]) == 2
    bob("project/archive", project_id=project)
    bob("project/delete", project_id=project)
    assert alice.refusal("query", project_id=project, query=JOINED) == (100, f"project {project} is archived")


def test_a_submitter_may_query_and_only_an_admin_grants(cluster, brokers):
    alice, bob, _ = brokers
    project = set_up(alice, bob, RESTRICTIVE)
    token = cluster.native("PUT", f"tokens/{unique('ada')}", json={"role": "submitter"})["token"]
    grants = controls("ta", "bob", OPEN)
    assert alice.post("ccl/grant", token, project_id=project, column_control_list=grants).status_code == 403
    assert alice.post("query", token, project_id=project, query=JOINED, dry_run=True).json()["status"]["code"] == 0


def test_names_that_clash_are_reported_and_stay_unusable(cluster, brokers):
    alice, bob, _ = brokers
    project = set_up(alice, bob, OPEN)
    cluster.hanse("partner", "route", "bob", "--closed")
    try:
        for broker, source in ((alice, "people-ta"), (bob, "people-tb")):
            declared = {"table_name": "co", "ref_table": source, "columns": [{"name": "ID", "dtype": "string"}]}
            assert "may have changed" in broker("table/create", project_id=project, **declared)["status"]["message"]
    finally:
        cluster.hanse("partner", "route", "bob")
    assert alice.refusal("status/check_and_update", project_ids=[project])[0] == 171
    assert "have each declared co" in alice.refusal("query", project_id=project, query="SELECT ID FROM co")[1]
    assert "column" in alice.refusal("query", project_id=project, query="SELECT absent FROM ta")[1]
    bob("table/drop", project_id=project, table_name="co")
    assert alice("status/check_and_update", project_ids=[project])["conflicts"] == {}


def test_people_do_the_same_with_hanse_sql(cluster, tmp_path):
    project = unique("people")

    def sql(domain, *arguments):
        return cluster.hanse("--domain", domain, "sql", *arguments).stdout

    sql("alice", "create", project, "--invite", "bob")
    assert "with a group threshold of 4" in sql("bob", "accept", project)
    sql("alice", "table", "ta", "ID:string", "age:int", "--from", "people-ta", "-p", project)
    sql("bob", "table", "tb", "ID:string", "--from", "people-tb", "-p", project)
    sql("alice", "grant", "bob", "after-join", "ta.id", "-p", project)
    sql("bob", "grant", "alice", "after-join", "tb.id", "-p", project)
    sql("alice", "view", "young", JOINED, "-p", project)
    assert "alice PLAINTEXT_AFTER_JOIN" in sql("alice", "show", "-p", project)
    (tmp_path / "q.sql").write_bytes("SELECT *\r\nFROM young;\r\n".encode("utf-16"))
    assert "bob" in sql("alice", "explain", "-f", tmp_path / "q.sql", "-p", project)
    header, *lines = sql("alice", "-p", project, "SELECT * FROM young", "-o", "csv").splitlines()
    assert header == "ID,age"
    assert sorted((line.split(",")[0], 25) for line in lines) == plainly(JOINED)
