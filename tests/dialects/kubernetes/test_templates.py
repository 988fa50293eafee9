"""Pod templates in a domain that has a Kubernetes node."""

import json

import pytest

from hanse.dialects.manifests import translate
from hanse.model.errors import HanseError
from tests.dialects.builders import batch_job, container, manifest, record, saved, template


def for_pods(document):
    translated = translate(saved(document), "alice", for_pods=True)[-1]
    call = translated.call
    owner = call.spec.tasks[0].parties[0] if hasattr(call, "spec") else call.definition.roles[0]
    return owner.program, translated.warnings


def app(**fields):
    role = {"name": "r", "spec": {"containers": [{"name": "c", "command": ["true"], **fields}]}}
    spec = {"image": {"name": "tools", "tag": "1"}, "deployTemplates": [role]}
    return manifest("kuscia.secretflow/v1alpha1", "AppImage", "app", spec)


def test_a_domain_without_a_cluster_keeps_no_template():
    assert record(batch_job()).tasks[0].parties[0].program.pod == ""


def test_a_plain_template_runs_anywhere():
    program, warnings = for_pods(batch_job())
    assert (program.needs_pod, warnings) == (False, ())
    assert json.loads(program.pod)["spec"] == {"containers": [container()]}


@pytest.mark.parametrize(
    "pod",
    [
        template(container(securityContext={"runAsNonRoot": True})),
        template(container(envFrom=[{"secretRef": {"name": "keys"}}])),
        template(container(command=())),
        template(initContainers=[container("fetch", command=())]),
        template(schedulingGates=[{"name": "example.com/wait"}]),
        template(
            container(volumeMounts=[{"name": "data", "mountPath": "/data"}]),
            volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        ),
    ],
)
def test_what_only_a_pod_honours_is_kept_whole_and_binds_the_job_to_pods(pod):
    program, warnings = for_pods(batch_job(pod))
    assert (program.needs_pod, warnings) == (True, ())
    assert json.loads(program.pod)["spec"] | {"restartPolicy": "Never"} == pod["spec"]


def test_scheduling_stays_with_hanse_and_misspellings_are_still_caught():
    program, warnings = for_pods(batch_job(template(schedulerName="yunikorn")))
    assert "schedulerName" not in program.pod
    assert "hanse schedules every job itself" in warnings[0]
    with pytest.raises(HanseError, match='did you mean "runAsUser"'):
        for_pods(batch_job(template(securityContext={"runAsUsr": 5})))


def test_an_app_is_bound_to_pods_only_by_what_confines_it():
    loose, warnings = for_pods(app(imagePullPolicy="Always"))
    assert not loose.needs_pod
    assert "only in a pod" in warnings[0]
    confined, warnings = for_pods(app(securityContext={"runAsUser": 7}))
    assert (confined.needs_pod, warnings) == (True, ())
    assert json.loads(confined.pod)["spec"]["containers"][0]["securityContext"] == {"runAsUser": 7}
