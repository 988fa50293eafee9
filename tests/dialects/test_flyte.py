"""Flyte's phases and tasks as plain data."""

import json

import pytest

from hanse.dialects.documents import dump
from hanse.dialects.flyte.manifests import for_attempt, full_name, read_manifest
from hanse.dialects.flyte.phases import phase_of
from hanse.dialects.flyte.pytorch import Attempt, pytorch_job
from hanse.dialects.manifests import translate
from hanse.model.errors import HanseError
from hanse.model.reasons import Code, Reason
from hanse.model.views import Phase, Why, in_one_line


def why(phase, code=None):
    return Why("train", phase, "the headline", code and Reason(code, "the cause"), (), (), None, ())


def test_every_phase_has_a_flyte_phase_and_a_message():
    assert {phase.value: phase_of(why(phase)) for phase in Phase} == {
        "AwaitingApproval": "QUEUED",
        "Queued": "QUEUED",
        "Suspended": "QUEUED",
        "Starting": "INITIALIZING",
        "Running": "RUNNING",
        "Succeeded": "SUCCEEDED",
        "Failed": "FAILED",
        "Rejected": "FAILED",
        "Cancelled": "ABORTED",
    }
    assert phase_of(why(Phase.FAILED, Code.NODE_LOST)) == "RETRYABLE_FAILED"
    assert in_one_line(why(Phase.QUEUED, Code.PREEMPTED)) == "the headline: the cause"


def test_inputs_keep_their_type_alone_and_stay_text_in_a_command():
    manifest = {"kind": "Job", "spec": {"count": "{{ .inputs.n }}", "args": ["{{.inputs.n}}", "a {{ .inputs.text }}"]}}
    filled = for_attempt(manifest, {"n": 2, "text": "$(HOME) {{ .inputs.n }}"}, "My_Task", "attempt 1")
    assert filled["spec"] == {"count": 2, "args": ["2", "a $$(HOME) {{ .inputs.n }}"]}
    assert full_name(filled).startswith("my-task-")
    assert full_name(filled) != full_name(for_attempt(manifest, {"n": 2, "text": ""}, "My_Task", "attempt 2"))
    with pytest.raises(HanseError, match="uses the input text"):
        for_attempt(manifest, {"n": 2}, "task", "attempt 1")


def test_a_manifest_means_what_it_does_in_hanse_apply():
    content = b"""
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  suspend: no
  completions: "{{ .inputs.n }}"
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: tools, command: [echo, 1.10, NO, 0123, 12:30, 2030-01-31T00:00:00Z, "{{ .inputs.text }}"]}
"""
    text = 'Zoë \U0001f600 \u2028 \x85"\n'
    filled = for_attempt(read_manifest(content), {"n": 2, "text": text}, "task", "attempt 1")
    job = translate(dump(filled).encode(), "alice")[0].call.spec
    (party,) = job.tasks[0].parties
    assert party.program.command == ("echo", "1.10", "NO", "0123", "12:30", "2030-01-31T00:00:00Z", text)
    assert (party.completions, job.suspended) == (2, False)
    with pytest.raises(HanseError, match='"kind" is given twice'):
        read_manifest(content + b"kind: Job")


def test_an_elastic_task_becomes_an_elastic_job():
    elastic = {"rdzvBackend": "c10d", "minReplicas": 1.0, "maxReplicas": 3.0, "nprocPerNode": 2.0}
    resources = {"limits": [{"name": "GPU", "value": "1"}]}
    template = {
        "custom": {"workerReplicas": {"replicas": 3.0}, "elasticConfig": elastic, "runPolicy": {"backoffLimit": 2.0}},
        "container": {"image": "trainer", "args": ["run", "{{.input}}"], "resources": resources},
    }
    manifest = pytorch_job(template, Attempt("train", "s3://runs/1"), [])
    (task,) = translate(json.dumps(manifest).encode(), "alice")[0].call.spec.tasks
    (workers,) = task.parties
    assert (workers.minimum, workers.replicas, workers.resources["nvidia.com/gpu"], task.retries) == (1, 3, 1, 2)
    assert workers.program.command == ("run", "s3://runs/1/inputs.pb")
    assert task.contracts[-1].options["PET_NPROC_PER_NODE"] == "2"
