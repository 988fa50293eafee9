import json
import re

import pytest

from hanse.dialects.manifests import Translated, translate
from hanse.model.apps import Port, Probe, Scope
from hanse.model.errors import HanseError


def translated(kind: str, spec: dict, **metadata: object) -> Translated:
    document = {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": kind, "metadata": {"name": "x", **metadata}}
    (only,) = translate(json.dumps(document | {"spec": spec}).encode(), "alice")
    return only


def app(templates: dict | None = None, template: dict | None = None, pod: dict | None = None, **container: object):
    pod = {"containers": [{"name": "main", "command": ["run"], **container}], **(pod or {})}
    deploy = {"name": "main", "spec": pod, **(template or {})}
    spec = {"image": {"name": "img", "tag": "1"}, "configTemplates": templates, "deployTemplates": [deploy]}
    return translated("AppImage", spec)


def task(alias: str = "a", **fields: object) -> dict:
    return {"alias": alias, "appImage": "app", "parties": [{"domainID": "alice"}, {"domainID": "bob"}], **fields}


def job(*tasks: dict, **spec: object) -> Translated:
    return translated("KusciaJob", {"initiator": "bob", "tasks": tasks, **spec}, namespace="cross-domain")


def paths(result: Translated) -> list[str]:
    return [warning.split(": ")[1].rpartition(".")[2] for warning in result.warnings]


def test_the_scql_app_applies_and_is_told_what_it_gets_instead(shared):
    (result,) = translate((shared / "cases/scql.appimage.yaml").read_bytes(), "alice")
    broker, engine = result.call.definition.role("broker"), result.call.definition.role("engine")
    assert broker.restarts_on_failure
    assert broker.program.readiness == Probe(port="intra", http_path="/health")
    assert engine.resources == {"cpu": 1000, "memory": 2 * 2**30}
    assert engine.program.ports == (Port("engineport", Scope.DOMAIN), Port("linkport", Scope.CLUSTER))
    assert [config.path for config in engine.program.configs] == ["/work/conf/gflags.conf"]
    warnings = " ".join(result.warnings)
    assert "will be empty" not in warnings
    assert "the domain's key never goes to an app" in warnings


def test_a_template_serves_several_roles_with_its_replicas_and_variables():
    result = app(
        {"conf": "{{.LEVEL}} {{.HANSE_JOB}}"},
        {"role": "host, guest", "replicas": 3},
        env=[{"name": "level", "value": "1"}],
        configVolumeMounts=[{"mountPath": "/etc/app"}],
    )
    (role,) = result.call.definition.roles
    assert (role.names, role.replicas, role.program.env) == (("host", "guest"), 3, {"level": "1"})
    assert [config.path for config in role.program.configs] == ["/etc/app/conf"]
    assert not result.warnings


def test_a_network_policy_limits_each_port_that_it_names():
    ingresses = [{"from": {"roles": [role]}, "ports": [{"port": "a"}]} for role in ("host", "guest")]
    result = app(template={"networkPolicy": {"ingresses": ingresses}}, ports=[{"name": "a"}, {"name": "b"}])
    assert [port.from_roles for port in result.call.definition.roles[0].program.ports] == [("host", "guest"), None]


def test_what_an_app_asks_for_in_vain_is_warned_about():
    result = app(
        {"unused": ""},
        envFrom=[{"secretRef": {"name": "s"}}],
        env=[{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        livenessProbe={"tcpSocket": {"port": 1}},
        securityContext={"privileged": True},
    )
    assert sorted(paths(result)) == ["envFrom", "livenessProbe", "privileged", "unused", "valueFrom"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"securityContext": {"runAsNonRoot": True}}, "securityContext.runAsNonRoot: cannot be honoured"),
        ({"pod": {"containers": [{"name": "a"}, {"name": "b"}]}}, "spec.containers: has 2 containers"),
        ({"ports": [{"name": "a-b"}, {"name": "a_b"}]}, "would share KUSCIA_PORT_A_B_NUMBER"),
        ({"ports": [{"name": "a", "scope": "Clustre"}]}, 'did you mean "Cluster"?'),
        ({"workDir": "/"}, 'workDir: unknown field; did you mean "workingDir"?'),
        ({"configVolumeMounts": [{"mountPath": "/c", "subPath": "c"}]}, 'there is no template "c"'),
        ({"templates": {"c": ""}, "configVolumeMounts": [{"mountPath": "../c"}]}, 'must not hold ".."'),
        (
            {"templates": {"c": "{{if .A}}"}, "configVolumeMounts": [{"mountPath": "/c", "subPath": "c"}]},
            "spec.configTemplates.c: line 1 of the template has the action '{{if .A}}'",
        ),
        (
            {"template": {"networkPolicy": {"ingresses": [{"from": {"roles": ["a"]}, "ports": [{"port": "p"}]}]}}},
            'the container has no port "p"',
        ),
    ],
)
def test_an_app_that_cannot_be_honoured_is_refused_by_path(fields, message):
    with pytest.raises(HanseError, match=re.escape(message)):
        app(**fields)


def test_a_job_is_strict_and_serial_by_default_and_never_applied_twice():
    result = job(task())
    spec = result.call.spec
    assert (spec.namespace, spec.initiator, spec.fail_fast, spec.max_parallelism) == ("default", "bob", True, 1)
    assert spec.tasks[0].start_timeout is None
    assert not result.call.reapply
    assert not result.warnings


def test_a_task_has_its_tables_its_timeout_and_its_contract():
    config = {"sf_input_ids": ["in"], "sf_output_ids": ["out"], "sf_output_uris": ["out.csv"]}
    first, second = job(
        task(taskInputConfig=json.dumps(config), scheduleConfig={"lifecycleSeconds": 7}),
        task("b", dependencies=["a"], scheduleConfig={}, priority=5),
    ).call.spec.tasks
    assert [table.name for table in first.inputs] == ["in"]
    assert [(table.domain, table.uri) for table in first.outputs] == [("alice", "out.csv"), ("bob", "out.csv")]
    assert [contract.name for contract in first.contracts] == ["kuscia"]
    assert (first.start_timeout, second.start_timeout, second.after, second.priority) == (7, 300, ("a",), 5)


def test_bandwidth_and_partial_starts_are_warned_about():
    party = {
        "domainID": "alice",
        "resources": {"requests": {"cpu": 2, "kuscia.io/bandwidth": 10}},
        "bandwidthLimits": [{"destinationID": "bob", "limitKBps": 100}],
    }
    result = job(task(parties=[party, {"domainID": "bob"}], scheduleConfig={"minReservedMembers": 1}))
    assert sorted(paths(result)) == ["io/bandwidth", "minReservedMembers"]
    assert result.call.spec.tasks[0].parties[0].bandwidth == {"bob": 100}
    assert result.call.spec.tasks[0].parties[0].resources == {"cpu": 2000}


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([task(tolerable=True), task("b", dependencies=["a"])], "which is tolerable"),
        ([task(taskID="id-1"), task("b", dependencies=["id-1"])], '"id-1" is a task id; use its alias, "a"'),
        ([task(parties=[{"role": "host"}])], "spec.tasks[0].parties[0].domainID: is required"),
    ],
)
def test_a_job_that_cannot_run_is_refused(tasks, message):
    with pytest.raises(HanseError, match=re.escape(message)):
        job(*tasks)


def test_fate_and_bfia_are_refused_by_name():
    with pytest.raises(HanseError, match="FATE interconnection"):
        translated("AppImage", {"image": {"name": "secretflow/fate-adapter"}, "deployTemplates": [{"name": "a"}]})
    with pytest.raises(HanseError, match="BFIA interconnection"):
        translated("KusciaJob", {"tasks": [task()]}, labels={"kuscia.secretflow/interconn-protocol-type": "bfia"})


def test_what_a_domain_or_a_route_asks_of_kuscias_tokens_is_warned_about():
    domain = translated("Domain", {"master": "central", "authCenter": {"authenticationType": "Token"}})
    assert paths(domain) == ["authCenter", "master"]
    assert translated("Domain", {"master": "x"}).warnings == ()
    spec = {"source": "a", "destination": "b", "authenticationType": "Token", "tokenConfig": {"rollingUpdatePeriod": 9}}
    (warning,) = translated("ClusterDomainRoute", spec, name="a-b").warnings
    assert "rolling_update_period: ignored" in warning
