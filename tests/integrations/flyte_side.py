"""Plays Flyte's part, in flytekit's environment: `python flyte_side.py SCENARIO FOLDER`, with $HANSE_HOME set."""

import asyncio
import sys
import threading
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flyte_tasks
import grpc
from flyteidl.admin import agent_pb2
from flyteidl.core.execution_pb2 import TaskExecution
from flyteidl.service import agent_pb2_grpc
from flytekit import FlyteContextManager, workflow
from flytekit.configuration import Image, ImageConfig, SerializationSettings
from flytekit.core.type_engine import TypeEngine
from flytekit.extend.backend.connector_service import AsyncConnectorService, ConnectorMetadataService
from flytekit.tools.translator import get_serializable

import hanse
from hanse.integrations.flyte import HanseTask

FOLDER, CLIENT = Path(sys.argv[2]), hanse.Client()
ENDED = ("SUCCEEDED", "FAILED", "RETRYABLE_FAILED", "ABORTED")


def until(condition):
    deadline = time.monotonic() + 150
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return value


def connector_service():
    """What `pyflyte serve connector` serves, but on loopback."""

    async def start():
        server = grpc.aio.server()
        agent_pb2_grpc.add_AsyncAgentServiceServicer_to_server(AsyncConnectorService(), server)
        agent_pb2_grpc.add_AgentMetadataServiceServicer_to_server(ConnectorMetadataService(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        return server, port

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server, port = asyncio.run_coroutine_threadsafe(start(), loop).result()
    channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])
    return channel, lambda: asyncio.run_coroutine_threadsafe(server.stop(None), loop).result()


class Run:
    """One attempt of a task, driven as Flyte's propeller drives it."""

    def __init__(self, channel, task, execution, **inputs):
        image = Image(name="default", fqn="trainer", tag="1")
        settings = SerializationSettings(ImageConfig(image, [image]), "lab", "development", "v1")
        template = get_serializable(OrderedDict(), settings, task).template.to_flyte_idl()
        literals = TypeEngine.dict_to_literal_map(FlyteContextManager.current_context(), inputs, task.get_input_types())
        execution_id = {"project": "lab", "domain": "development", "name": execution}
        metadata = {
            "task_execution_id": {"node_execution_id": {"node_id": "n0", "execution_id": execution_id}},
            "namespace": "lab-development",
            "environment_variables": {"PYTHONPATH": str(Path(__file__).parent)},
        }
        self.prefix = FOLDER / execution
        self._request = agent_pb2.CreateTaskRequest(
            inputs=literals.to_flyte_idl(),
            template=template,
            output_prefix=str(self.prefix),
            task_execution_metadata=metadata,
        )
        self._stub = agent_pb2_grpc.AsyncAgentServiceStub(channel)
        category = {"name": template.type, "version": template.task_type_version}
        self._about = {"task_category": category, "resource_meta": self.create()}
        self._execution = execution

    def create(self):
        return self._stub.CreateTask(self._request).resource_meta

    def get(self):
        resource = self._stub.GetTask(agent_pb2.GetTaskRequest(**self._about)).resource
        assert resource.message
        return TaskExecution.Phase.Name(resource.phase), resource

    def delete(self):
        self._stub.DeleteTask(agent_pb2.DeleteTaskRequest(**self._about))

    def reach(self, phase, words=""):
        def check():
            now, resource = self.get()
            assert now == phase or now not in ENDED, (now, resource.message)
            return now == phase and (words in resource.message or now in ENDED) and resource

        resource = until(check)
        assert words in resource.message, resource.message
        return resource

    @property
    def job(self):
        (view,) = [view for view in CLIENT.jobs() if view.name.startswith(self._execution)]
        return CLIENT.job(f"{view.namespace}/{view.name}")


def suspended_twice(channel):
    listed = agent_pb2_grpc.AgentMetadataServiceStub(channel).ListAgents(agent_pb2.ListAgentsRequest()).agents
    assert {"hanse", "pytorch"} <= {name for agent in listed for name in agent.supported_task_types}
    hog, gate = CLIENT.run(["sleep", "600"], cpu=2), FOLDER / "gate"
    until(lambda: hog.status().phase == "Running")
    run = Run(channel, flyte_tasks.add_ranks, "twice", gate=str(gate), start=41)
    run.reach("QUEUED", "cpu")
    run.job.suspend()
    hog.cancel()
    run.reach("QUEUED", "suspended")
    assert run.create() == run.create()
    assert (run.job.status().phase, run.job.status().started_at) == ("Suspended", None)
    run.job.resume()
    run.reach("RUNNING")
    run.job.suspend()
    run.reach("QUEUED", "suspended")
    until(lambda: run.job.status().phase == "Suspended")
    (run.prefix / "error.pb").write_bytes(b"")  # as a rank leaves it that saw another go
    run.job.resume()
    run.reach("RUNNING")
    gate.touch()
    assert run.reach("SUCCEEDED").outputs.literals["o0"].scalar.primitive.integer == 42
    assert not (run.prefix / "error.pb").exists()
    run.delete()
    assert run.get()[0] == "SUCCEEDED"


def endings(channel):
    runs = [Run(channel, flyte_tasks.fail, f"fail{n}", recoverable=bool(n)) for n in range(2)]
    for run, phase in zip(runs, ("FAILED", "RETRYABLE_FAILED"), strict=True):
        run.reach(phase, "the loss is not a number")
    refused = Run(channel, flyte_tasks.with_secret, "secret")
    refused.reach("FAILED", "the secret lab/token")
    refused.delete()
    waiting = Run(channel, flyte_tasks.large, "large")
    waiting.reach("QUEUED", "cpu")
    waiting.delete()
    waiting.reach("ABORTED", "Flyte aborted its task")
    waiting.delete()
    waiting.job.delete()
    waiting.delete()
    assert waiting.get()[0] == "ABORTED"


def local_workflow(channel):
    script = 'echo "$2"; until [ -e "$1" ]; do sleep 0.1; done'
    container = {"name": "pytorch", "image": "trainer:1"}
    container["command"] = ["sh", "-c", script, "sh", "{{ .inputs.gate }}", "{{ .inputs.text }}"]
    pod = {"template": {"spec": {"containers": [container]}}}
    spec = {"runPolicy": {"suspend": True}, "pytorchReplicaSpecs": {"Master": pod, "Worker": pod}}
    manifest = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "local"}, "spec": spec}
    train = HanseTask("train", manifest, inputs={"gate": str, "text": str})
    gate, text = FOLDER / "gate", '$(RANK) $$ "a": {{ .inputs.gate }}'

    @workflow
    def training(gate: str, text: str) -> str:
        return train(gate=gate, text=text)

    def steer():
        try:
            job = CLIENT.job(until(lambda: next((j.name for j in CLIENT.jobs() if j.name.startswith("local-")), None)))
            for phase, verb in (("Suspended", job.resume), ("Running", job.suspend), ("Suspended", job.resume)):
                until(lambda phase=phase: job.status().phase == phase)
                time.sleep(1.2)  # flytekit asks once a second
                verb()
            until(lambda: job.status().phase == "Running")
            return job
        finally:
            gate.touch()

    with ThreadPoolExecutor() as pool:
        steering = pool.submit(steer)
        assert training(gate=str(gate), text=text) == steering.result().name
    assert text in steering.result().logs()


if __name__ == "__main__":
    channel, stop = connector_service()
    try:
        globals()[sys.argv[1]](channel)
    finally:
        channel.close()
        stop()
