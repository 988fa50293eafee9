"""Runs a PyTorchJob on hanse from a Flyte workflow: `pyflyte run workflow.py greet --workers 2`."""

from flytekit import task, workflow

from hanse.integrations.flyte import HanseTask

MANIFEST = """
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: greet}
spec:
  pytorchReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: python:3
              command: [sh, -c, 'echo "$1 from rank $RANK of $WORLD_SIZE"', sh, "{{ .inputs.greeting }}"]
    Worker:
      replicas: "{{ .inputs.workers }}"
      template: *pod
"""

run = HanseTask("greet-job", MANIFEST, inputs={"greeting": str, "workers": int})


@task
def report(job: str) -> str:
    return f"see `hanse logs {job}`"


@workflow
def greet(greeting: str = "hello", workers: int = 1) -> str:
    return report(job=run(greeting=greeting, workers=workers))
