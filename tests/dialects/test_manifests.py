import copy
import json
import re

import pytest

from hanse.dialects.manifests import translate
from hanse.model.errors import HanseError
from tests.dialects.builders import (
    batch_job,
    container,
    group,
    kueue,
    manifest,
    record,
    refusal,
    saved,
    task,
    template,
    training_job,
    volcano_job,
)

JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: job
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: tools
        command: [sleep, 1.10]
        env:
        - {name: COUNTRY, value: NO}
        - {name: ZIP, value: 01234}
"""


def test_outside_manifests_pass_or_are_refused_as_their_projects_do(shared):
    folder = shared / "outside" / "manifests"
    good = [*folder.glob("volcano/*"), *folder.glob("kueue/*")]
    assert good
    for path in good:
        assert translate(path.read_bytes(), "alice"), path
    (bad,) = folder.glob("volcano-invalid/*")
    assert 'spec.tasks[1].name: duplicated task name "task-1"' in refusal(bad.read_bytes())


def test_text_that_yaml_would_take_for_something_else_stays_as_written():
    spec = translate(JOB.encode(), "alice")[0].call.spec
    program = spec.tasks[0].parties[0].program
    assert program.command == ("sleep", "1.10")
    assert program.env == {"COUNTRY": "NO", "ZIP": "01234"}
    assert '"value":"NO"' in spec.origin.document


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "  template:",
            "  paralelism: 2\n  template:",
            'line 6: spec.paralelism: unknown field; did you mean "parallelism"?',
        ),
        (
            "containers:",
            "contianers:",
            'line 9: spec.template.spec.contianers: unknown field; did you mean "containers"?',
        ),
        (
            "      containers:",
            "      imagePullPolicy: Never\n      containers:",
            "belongs under spec.template.spec.containers[0]",
        ),
        ("Never", "never", 'line 8: spec.template.spec.restartPolicy: "never" is not known; did you mean "Never"?'),
        ("  template:", "  parallelism: 010\n  template:", "reads 010 as the octal number 8"),
        ("  template:", '  parallelism: "2"\n  template:', 'expected a whole number, found the text "2"'),
        ("  template:", "  parallelism: -1\n  template:", "is -1, but must be at least 0"),
        ("[sleep, 1.10]", "sleep 1", "command: expected a list"),
        ("[sleep, 1.10]", "[echo a: b]", 'quote text that holds ": "'),
        ("name: job", "name: My_Job", "line 4: metadata.name: the name 'My_Job' may hold only"),
        ("kind: Job", "kind: Deployment", 'line 2: kind: "Deployment" is not supported; hanse takes'),
        ("kind: Job", "kind: job", 'did you mean "Job"?'),
        ("batch/v1", "batch/v2", "hanse takes batch/v1"),
        ("batch/v1", "v1", "batch.volcano.sh/v1alpha1"),
    ],
)
def test_a_mistake_is_named_with_its_place(old, new, message):
    assert message in refusal(JOB.replace(old, new).encode())


def test_swapped_letters_in_a_short_required_field_are_named():
    flavor = kueue("ResourceFlavor", "spot", nodeTaints=[{"kye": "spot", "effect": "NoSchedule"}])
    assert 'spec.nodeTaints[0].kye: unknown field; did you mean "key"?' in refusal(flavor)


def test_one_bad_document_refuses_the_file_and_lines_count_from_its_top():
    assert refusal(f"{JOB}---\n{JOB.replace('image', 'imag')}".encode()).startswith("line 27: ")


def test_a_file_of_comments_is_refused():
    assert refusal(b"# later\n---\n") == "the file holds no manifest"


def test_namespace_and_generated_name():
    document = batch_job(metadata={"name": None, "generateName": "etl-", "namespace": "team"})
    (found,) = translate(saved(document), "alice")
    assert (found.name, found.call.generate_name, found.call.reapply) == ("team/etl-", True, False)
    assert "only a job" in refusal(kueue("Cohort", None, metadata={"generateName": "c-"}))


def test_a_job_may_come_before_what_it_refers_to():
    documents = [
        batch_job(name="job", metadata={"labels": {"kueue.x-k8s.io/queue-name": "local"}}),
        manifest("flow.volcano.sh/v1alpha1", "JobFlow", "flow", {"flows": [{"name": "step"}]}),
        kueue("Cohort", "unused"),
        kueue("LocalQueue", "local", clusterQueue="any"),
        kueue("LocalQueue", "local", clusterQueue="any", stopPolicy="Hold"),
        volcano_job(name="step", kind="JobTemplate", queue="steps"),
        manifest("scheduling.volcano.sh/v1beta1", "Queue", "steps", {}),
    ]
    names = [each.name for each in translate(saved(*documents), "alice")]
    assert names == ["local", "job", "step", "steps", "flow", "unused", "local"]


def test_a_list_stands_for_its_items():
    items = [batch_job(name="a"), volcano_job(name="b")]
    assert [each.name for each in translate(saved({"apiVersion": "v1", "kind": "List", "items": items}), "x")] == [
        "a",
        "b",
    ]
    bare = {"metadata": {"name": "c"}, "spec": {"template": template(), "suspnd": True}}
    assert "items[0].spec.suspnd" in refusal({"apiVersion": "batch/v1", "kind": "JobList", "items": [bare]})


def test_an_exported_job_is_the_job_that_was_applied():
    exported = batch_job(
        metadata={
            "uid": "1",
            "resourceVersion": "7",
            "creationTimestamp": None,
            "managedFields": [{"fieldsV1": {"f:spec": {}}}],
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
        }
    ) | {"status": {"succeeded": 1}}
    assert record(exported) == record(batch_job())


def test_the_defaults_that_a_server_fills_in_draw_no_warning():
    main = container(
        imagePullPolicy="IfNotPresent",
        resources={},
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="File",
    )
    pod = template(main, dnsPolicy="ClusterFirst", schedulerName="default-scheduler", securityContext={})
    document = batch_job(pod, manualSelector=False, selector={"matchLabels": {"uid": "1"}}, completionMode="NonIndexed")
    assert translate(saved(document), "alice")[0].warnings == ()


_RICH_POD = template(
    container(
        env=[{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        ports=[{"containerPort": 80, "name": "web"}],
        readinessProbe={"httpGet": {"port": "web", "path": "/"}, "periodSeconds": 2},
        livenessProbe={"exec": {"command": ["true"]}},
        volumeMounts=[{"name": "scratch", "mountPath": "/scratch"}],
    ),
    volumes=[{"name": "scratch", "emptyDir": {"medium": "Memory"}}],
    tolerations=[{"key": "spot", "operator": "Exists"}],
)
RICH = {
    "batch": batch_job(_RICH_POD, parallelism=2, completions=2, completionMode="Indexed"),
    "cron": manifest("batch/v1", "CronJob", "c", {"schedule": "@daily", "jobTemplate": {"spec": batch_job()["spec"]}}),
    "volcano": volcano_job(
        task("first", policies=[{"exitCode": 3, "action": "AbortJob"}]),
        task("second", 2, minAvailable=1, dependsOn={"name": ["first"], "iteration": "all"}),
        minAvailable=2,
        plugins={"pytorch": ["--master=first"]},
        policies=[{"events": ["PodFailed"], "action": "RestartJob", "timeout": "1m"}],
    ),
    "flow": manifest(
        "flow.volcano.sh/v1alpha1",
        "JobFlow",
        "f",
        {"flows": [{"name": "a"}, {"name": "b", "dependsOn": {"targets": ["a"]}}]},
    ),
    "kueue": kueue(
        "ClusterQueue",
        "q",
        cohortName="all",
        namespaceSelector={"matchExpressions": [{"key": "team", "operator": "In", "values": ["a"]}]},
        preemption={"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority"}},
        resourceGroups=[group(cpu={"nominalQuota": 2, "borrowingLimit": 1})],
    ),
    "pytorch": training_job(
        "PyTorchJob", {"Master": 1, "Worker": 2}, elasticPolicy={"minReplicas": 2}, runPolicy={"backoffLimit": 1}
    ),
}


def _places(value, trail=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield trail, key
        yield from _places(child, (*trail, key))


def _copy_and_descend(document, trail):
    whole = part = copy.deepcopy(document)
    for step in trail:
        part = part[step]
    return whole, part


@pytest.mark.parametrize("name", RICH)
def test_every_misspelt_field_gets_its_path_its_line_and_a_suggestion(name):
    for trail, key in _places(RICH[name]):
        if isinstance(key, int):
            continue
        wrong = key[:2] + key[1:]
        whole, part = _copy_and_descend(RICH[name], trail)
        part[wrong] = part.pop(key)
        text = json.dumps(whole, indent=1)
        line = text[: text.index(f'"{wrong}"')].count("\n") + 1
        path = re.sub(r"\.(\d+)", r"[\1]", ".".join(map(str, (*trail, wrong))))
        assert refusal(text.encode()) == f'line {line}: {path}: unknown field; did you mean "{key}"?'


@pytest.mark.parametrize("name", RICH)
def test_no_value_in_any_field_crashes_a_translator(name):
    refused = 0
    for trail, key in _places(RICH[name]):
        for value in (None, "", "²", 0, -1.5, [None], {"a": []}):
            whole, part = _copy_and_descend(RICH[name], trail)
            part[key] = value
            try:
                translate(json.dumps(whole).encode(), "alice")
            except HanseError as error:
                refused += error.message.startswith("line 1: ")
    assert refused
