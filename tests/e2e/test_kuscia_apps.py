"""Apps of one's own under Kuscia's contract: where they may run, what they are told, and their tables."""

import json
from pathlib import Path

import pytest

from tests.cluster import unique
from tests.e2e.kuscia_client import Kuscia, job, script_app, task

EXAMPLE = Path(__file__).parents[2] / "examples/kuscia"

# Writes the task's input, or nothing if it has none, and then the argument, to the task's output.
APPEND = """"$HANSE_PYTHON" -S -c '
import json, os, sys
tables = json.load(open(os.environ["HANSE_TABLES"]))
before = "".join(open(table["path"]).read() for table in tables["inputs"])
open(tables["outputs"][0]["path"], "w").write(before + sys.argv[1] + "\\n")'"""


@pytest.fixture(scope="module")
def alice(cluster):
    return Kuscia(cluster, "alice")


@pytest.fixture(scope="module")
def app(cluster):
    Kuscia(cluster).ok("appimage/create", **script_app(name := unique("script")))
    return name


def app_image(folder: Path, name: str, container: dict, **template: object) -> Path:
    spec = {"image": {"name": "busybox"}, "deployTemplates": [{"spec": {"containers": [container]}, **template}]}
    manifest = {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": "AppImage", "metadata": {"name": name}}
    (folder / "app.json").write_text(json.dumps(manifest | {"spec": spec}))
    return folder / "app.json"


def test_the_example_runs_with_its_roles_ports_and_tables(cluster, alice):
    for domain in ("alice", "bob"):
        cluster.hanse("data", "add", f"{domain}-people", EXAMPLE / f"{domain}.csv", "--domain", domain)
    for manifest in ("mean.appimage.yaml", "mean.job.yaml"):
        assert "warning" not in cluster.hanse("apply", "-f", EXAMPLE / manifest).stderr

    status = alice.reaches("mean-age", "Succeeded")

    for domain in ("alice", "bob"):
        assert (cluster.data(domain) / "mean-age.csv").read_text() == "mean\n42.0\n"
    assert [len(party["endpoints"]) for party in status["tasks"][0]["parties"]] == [1, 0]


def test_each_replica_is_told_its_task_the_others_and_its_share(cluster, alice, tmp_path):
    ports = tuple({"name": scope.lower(), "scope": scope} for scope in ("Cluster", "Domain", "Local"))
    Kuscia(cluster).ok("appimage/create", **script_app(app := unique("pair"), ports, replicas=2))
    tell = f"""cd {tmp_path}; me=$KUSCIA_DOMAIN_ID-$HANSE_REPLICA; cp "$OLDPWD/config.json" $me.config
        printf '["%s", %s, %s, %s]' "$TASK_ID" $HANSE_CPU "$TASK_CLUSTER_DEFINE" "$ALLOCATED_PORTS" > $me.told
        printf %s "$TASK_INPUT_CONFIG" > $me.env"""
    parties = [{"domain_id": "alice", "resources": {"cpu": "100m"}}, {"domain_id": "bob", "role": "guest"}]
    text = '{{.TASK_ID}} $(HANSE_JOB) $$ \\ "é中😀" %s'
    sent = task(app, "a", tell, config={"text": text}, parties=parties, task_id=unique("task"))

    alice.reaches(alice.submit(sent), "Succeeded")

    for position, (domain, cpu) in enumerate((("alice", 0.05), ("bob", 0.01))):
        for index in range(2):
            me = tmp_path / f"{domain}-{index}"
            assert json.loads(me.with_suffix(".config").read_text()) == sent["task_input_config"]
            assert me.with_suffix(".env").read_text() == sent["task_input_config"]
            task_id, share, define, allocated = json.loads(me.with_suffix(".told").read_text())
            assert (task_id, share) == (sent["task_id"], cpu)
            assert (define["selfPartyIdx"], define["selfEndpointIdx"]) == (position, index)
            own, other = (
                {each["portName"]: each["endpoints"] for each in define["parties"][at]["services"]}
                for at in (position, 1 - position)
            )
            numbers = {port["name"]: port["port"] for port in allocated["ports"]}
            assert list(numbers) == ["cluster", "domain", "local"]
            assert {name: own[name][index] for name in own} == {
                n: f"127.0.0.1:{numbers[n]}" for n in ("cluster", "domain")
            }
            assert len({each for each in own["cluster"] + other["cluster"] if each.startswith("127.0.0.1:")}) == 4
            assert all(each.endswith(".svc:0") for each in other["domain"])


def test_a_task_reads_an_earlier_tasks_output_and_a_rerun_replaces_outputs_only_on_success(cluster, alice, app):
    first, second = unique("first"), unique("second")

    def step(name: str, line: str, after: list[str], then: str = "") -> dict:
        config = {"sf_input_ids": after, "sf_output_ids": [name], "sf_output_uris": [f"steps/{name}.csv"]}
        return task(app, name, f"{APPEND} {line}{then}", at="alice bob", config=config, dependencies=after)

    def results() -> set[str]:
        return {(cluster.data(domain) / f"steps/{second}.csv").read_text() for domain in ("alice", "bob")}

    for line in ("old", "new"):
        alice.reaches(alice.submit(step(second, line, [first]), step(first, "head", [])), "Succeeded")
        assert results() == {f"head\n{line}\n"}
    table = alice.ok("domaindata/query", data={"domain_id": "alice", "domaindata_id": second})
    assert table["relative_uri"] == f"steps/{second}.csv"

    fails_at_bob = step(second, "lost", [first], then='; [ "$KUSCIA_DOMAIN_ID" = alice ]')
    alice.reaches(alice.submit(step(first, "head", []), fails_at_bob), "Failed")
    assert results() == {"head\nnew\n"}


def test_an_app_runs_only_where_that_domain_allowed_it(cluster, alice, tmp_path):
    name, bob = unique("own"), Kuscia(cluster, "bob")
    container = {"command": ["touch", f"{tmp_path}/ran-$(HANSE_DOMAIN)"]}
    cluster.hanse("apply", "-f", app_image(tmp_path, name, container), "--domain", "alice")

    for sender, at in ((alice, "alice bob"), (alice, "bob"), (bob, "bob")):
        request = job(task(name, "a", at=at), initiator=sender.domain)
        code, message = sender.refusal("job/create", **request)
        assert code != 0
        assert name in message
        assert "bob" in message
        assert sender.refusal("job/query", job_id=request["job_id"])[0] == 11202
    assert bob.refusal("appimage/query", name=name)[0] == 13105
    alice.reaches(alice.submit(task(name, "a")), "Succeeded")
    assert [path.name for path in tmp_path.glob("ran-*")] == ["ran-alice"]

    # Bob's app of that name is his own: alice's command still does not run there.
    bob.ok("appimage/create", **script_app(name))
    alice.reaches(alice.submit(task(name, "a", f"touch {tmp_path}/bobs", at="alice bob")), "Succeeded")
    assert {path.name for path in tmp_path.iterdir()} == {"app.json", "ran-alice", "bobs"}


def test_a_network_policy_gives_a_ports_address_only_to_the_roles_that_it_names(cluster, alice, tmp_path):
    container = {
        "command": ["sh", "-c", f'printf %s "$TASK_CLUSTER_DEFINE" > {tmp_path}/$HANSE_ROLE'],
        "ports": [{"name": "p", "scope": "Cluster"}],
    }
    policy = {"ingresses": [{"from": {"roles": ["friend"]}, "ports": [{"port": "p"}]}]}
    cluster.hanse("apply", "-f", app_image(tmp_path, name := unique("picky"), container, networkPolicy=policy))
    roles = {"alice": "host", "bob": "friend", "carol": "stranger"}
    parties = [{"domain_id": domain, "role": role} for domain, role in roles.items()]

    alice.reaches(alice.submit(task(name, "a", parties=parties)), "Succeeded")

    hosts = {role: json.loads((tmp_path / role).read_text())["parties"][0] for role in roles.values()}
    reach = [role for role, host in hosts.items() if host["services"][0]["endpoints"][0].startswith("127.0.0.1:")]
    assert reach == ["host", "friend"]


def test_the_scql_app_applies_with_warnings(cluster, shared):
    applied = cluster.hanse("apply", "-f", shared / "cases/scql.appimage.yaml", "--domain", "carol")
    assert "KUSCIA_API_TOKEN is the task's own" in applied.stderr
    broker, engine = Kuscia(cluster, "carol").ok("appimage/query", name="scql")["deploy_templates"]
    assert broker["containers"][0]["readiness_probe"]["http_get"]["port"] == "intra"
    assert engine["containers"][0]["resources"]["requests"] == {"cpu": "1", "memory": "2Gi"}
