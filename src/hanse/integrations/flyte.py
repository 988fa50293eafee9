"""hanse for Flyte. Importing this registers the connector for the task types `hanse` and `pytorch`."""

import json
import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hanse.dialects.documents import dump
from hanse.dialects.flyte.manifests import Scalar, for_attempt, full_name, inputs_named, job_name, read_manifest
from hanse.dialects.flyte.phases import FlytePhase, phase_of
from hanse.dialects.flyte.pytorch import Attempt, pytorch_job
from hanse.dialects.kinds import Json
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import DEFAULT
from hanse.model.views import FINAL, Phase, in_one_line
from hanse.sdk import Client, HanseWarning

try:
    from flyteidl.core import errors_pb2, literals_pb2
    from flyteidl.core.execution_pb2 import TaskExecution
    from flytekit import FlyteContextManager
    from flytekit.core.base_task import PythonTask
    from flytekit.core.interface import Interface
    from flytekit.extend.backend.base_connector import (
        AsyncConnectorBase,
        AsyncConnectorExecutorMixin,
        ConnectorRegistry,
        Resource,
        ResourceMeta,
    )
    from flytekit.models.literals import LiteralMap
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
except ImportError as error:
    raise ImportError("hanse's Flyte connector needs flytekit: in hanse's source, pip install '.[flyte]'") from error

__all__ = ["HanseTask"]

_VERSION = 1
_INLINE_BYTES = 2**20  # Flyte reads larger outputs from their file
_ERROR_CHARS = 4000
_WORTH_RETRYING = (Problem.UNAVAILABLE, Problem.OVERLOADED, Problem.UNAUTHENTICATED, Problem.DISK_FULL)


class HanseTask(AsyncConnectorExecutorMixin, PythonTask):  # type: ignore[misc]
    """Runs the job of one manifest, and gives its name.

    `manifest` is a mapping, YAML text or a Path. In its values, `{{ .inputs.NAME }}` stands for an input.
    """

    def __init__(
        self,
        name: str,
        manifest: Mapping[str, Any] | str | Path,
        inputs: Mapping[str, type] | None = None,
        **options: Any,
    ) -> None:
        inputs, self._manifest = dict(inputs or {}), read_manifest(_content(manifest))
        if unknown := set(inputs_named(self._manifest)) - inputs.keys():
            raise invalid(f"the manifest of task {name} uses the input {min(unknown)}, which is not among its inputs")
        if others := [each for each, kind in inputs.items() if kind not in (str, int, float, bool)]:
            raise invalid(f"the input {others[0]} of task {name} must be a str, an int, a float or a bool")
        interface = Interface(inputs=inputs, outputs={"job": str})
        super().__init__(task_type="hanse", name=name, task_config=None, interface=interface, **options)

    def get_custom(self, settings: object) -> Json:
        return {"version": _VERSION, "manifest": dump(self._manifest)}  # a Struct would turn 1 into 1.0


def _content(manifest: Mapping[str, Any] | str | Path) -> bytes:
    if isinstance(manifest, Path):
        return manifest.read_bytes()
    text = manifest if isinstance(manifest, str) else json.dumps(dict(manifest), default=str)
    return text.encode(errors="replace")


@dataclass
class _Handle(ResourceMeta):  # type: ignore[misc]
    """Flyte keeps it, so the connector keeps nothing."""

    job: str = ""
    prefix: str = ""  # of a task that writes its own outputs
    has_outputs: bool = False
    refusal: str = ""
    version: int = _VERSION


class _Connector(AsyncConnectorBase):  # type: ignore[misc]
    """Its methods block, and flytekit runs them in threads."""

    name = "hanse"

    def __init__(self, task_type: str, version: int) -> None:
        super().__init__(task_type_name=task_type, task_type_version=version, metadata_type=_Handle)

    def create(
        self, task_template: Any, output_prefix: str, inputs: Any = None, task_execution_metadata: Any = None, **_: Any
    ) -> _Handle:
        """A job that is refused fails its task with the reason. An error would make Flyte try again and again."""
        prefix, is_manifest = output_prefix.rstrip("/"), task_template.type == "hanse"
        attempt = _attempt(task_template, prefix, task_execution_metadata)
        try:
            manifest = _filled(task_template, inputs, attempt) if is_manifest else _pytorch(task_template, attempt)
            with _client() as client:
                name = full_name(manifest)
                # Applying it again would undo a suspension or a resumption.
                if not _exists(client, name):
                    if not is_manifest:
                        _write(f"{prefix}/inputs.pb", (inputs or LiteralMap({})).to_flyte_idl().SerializeToString())
                    name = client.submit(dump(manifest).encode(), key=f"flyte-{manifest['metadata']['name']}").name
        except HanseError as error:
            if error.problem in _WORTH_RETRYING:
                raise
            return _Handle(refusal=f"hanse refused the job: {error.message}")
        return _Handle(name, "" if is_manifest else prefix, bool(task_template.interface.outputs))

    def get(self, resource_meta: _Handle, **_: Any) -> Any:
        handle = resource_meta
        if handle.refusal:
            return _resource("FAILED", handle.refusal)
        try:
            with _client() as client:
                why = client.job(handle.job).why()
        except HanseError as error:
            if error.problem is not Problem.NOT_FOUND:
                raise
            return _resource("FAILED", f"hanse no longer knows how job {handle.job} ended: {error.message}")
        phase, message = phase_of(why), in_one_line(why)
        if why.phase is Phase.SUCCEEDED:
            return _success(handle, message)
        if why.phase is Phase.FAILED and handle.prefix and (raised := _raised(handle.prefix)):
            phase = "RETRYABLE_FAILED" if raised.kind == errors_pb2.ContainerError.RECOVERABLE else phase
            message = f"{message}\n{raised.message[-_ERROR_CHARS:]}"
        return _resource(phase, message)

    def delete(self, resource_meta: _Handle, **_: Any) -> None:
        """Cancels the job, whose logs and explanation stay."""
        if not resource_meta.job:
            return
        with _client() as client:
            job = client.job(resource_meta.job)
            try:
                job.cancel("Flyte aborted its task")
            except HanseError as error:
                has_ended = error.problem is Problem.CONFLICT and job.why().phase in FINAL
                if not has_ended and error.problem is not Problem.NOT_FOUND:
                    raise


def _client() -> Client:
    """Only whoever runs the connector chooses the site, and no task does."""
    names = ("url", "token", "ca", "certificate", "key")
    place: Any = {name: value for name in names if (value := os.environ.get(f"HANSE_FLYTE_{name.upper()}"))}
    try:
        return Client(os.environ.get("HANSE_FLYTE_DOMAIN") or None, **place)
    except HanseError as error:  # which says nothing of the job
        raise HanseError(Problem.UNAVAILABLE, f"the connector has no site: {error.message}") from None


def _exists(client: Client, name: str) -> bool:
    try:
        client.job(name).why()
    except HanseError as error:
        if error.problem is not Problem.NOT_FOUND:
            raise
        return False
    return True


def _attempt(template: Any, prefix: str, metadata: Any) -> Attempt:
    hint = template.id.name.rpartition(".")[2]
    if metadata is None:  # a local run, whose prefix is new each time
        return Attempt(job_name(hint, prefix), prefix)
    id = metadata.task_execution_id
    node = id.node_execution_id
    execution = node.execution_id
    identity = [execution.project, execution.domain, execution.name, node.node_id, id.retry_attempt, prefix]
    known = {
        "FLYTE_INTERNAL_EXECUTION_PROJECT": execution.project,
        "FLYTE_INTERNAL_EXECUTION_DOMAIN": execution.domain,
        "FLYTE_INTERNAL_EXECUTION_ID": execution.name,
        "FLYTE_INTERNAL_TASK_PROJECT": template.id.project,
        "FLYTE_INTERNAL_TASK_DOMAIN": template.id.domain,
        "FLYTE_INTERNAL_TASK_NAME": template.id.name,
        "FLYTE_INTERNAL_TASK_VERSION": template.id.version,
        "FLYTE_ATTEMPT_NUMBER": str(id.retry_attempt),
    }
    return Attempt(
        job_name(f"{execution.name} {hint}", json.dumps(identity)),
        prefix,
        metadata.namespace or DEFAULT,
        dict(metadata.labels or {}),
        dict(metadata.annotations or {}),
        {name: value for name, value in known.items() if value} | dict(metadata.environment_variables or {}),
        metadata.k8s_service_account,
    )


def _filled(template: Any, inputs: Any, attempt: Attempt) -> Json:
    custom = template.custom or {}
    if custom.get("version") != _VERSION:
        raise invalid(f"the task has version {custom.get('version')}, and this connector reads version {_VERSION}")
    values: dict[str, Scalar] = {}
    for name, literal in (inputs.to_flyte_idl().literals if inputs else {}).items():
        primitive = literal.scalar.primitive
        if (kind := primitive.WhichOneof("value")) not in ("integer", "float_value", "string_value", "boolean"):
            raise invalid(f"the input {name} is not a str, an int, a float or a bool")
        values[name] = getattr(primitive, kind)
    hint = re.sub("-[0-9a-f]+$", "", attempt.name)
    return for_attempt(read_manifest(str(custom.get("manifest")).encode()), values, hint, attempt.name)


def _pytorch(template: Any, attempt: Attempt) -> Json:
    notes: list[str] = []
    manifest = pytorch_job(MessageToDict(template.to_flyte_idl()), attempt, notes)
    for note in notes:
        warnings.warn(f"task {template.id.name}: {note}", HanseWarning, stacklevel=1)
    return manifest


def _resource(phase: FlytePhase, message: str, outputs: object = None) -> Any:
    return Resource(phase=TaskExecution.Phase.Value(phase), message=message, outputs=outputs)


def _success(handle: _Handle, message: str) -> Any:
    if not handle.prefix:
        literal = {"scalar": {"primitive": {"string_value": handle.job}}}
        return _resource(
            "SUCCEEDED", message, LiteralMap.from_flyte_idl(literals_pb2.LiteralMap(literals={"job": literal}))
        )
    # A replica may have raised as the others were suspended. Flyte would take that for the outcome.
    if (files := _files(error := f"{handle.prefix}/error.pb")).exists(error):
        files.rm(error)
    if not handle.has_outputs:
        return _resource("SUCCEEDED", message)
    if not files.exists(outputs := f"{handle.prefix}/outputs.pb"):
        return _resource("FAILED", f"{message}, but wrote no {outputs}; its replicas must reach Flyte's storage")
    if files.size(outputs) > _INLINE_BYTES:
        return _resource("SUCCEEDED", message)
    literals = literals_pb2.LiteralMap.FromString(files.cat_file(outputs))
    return _resource("SUCCEEDED", message, LiteralMap.from_flyte_idl(literals))


def _raised(prefix: str) -> Any:
    """What the task's function raised, if anything."""
    try:
        return errors_pb2.ErrorDocument.FromString(_files(prefix).cat_file(f"{prefix}/error.pb")).error
    except (OSError, DecodeError):
        return None


def _files(path: str) -> Any:
    return FlyteContextManager.current_context().file_access.get_filesystem_for_path(path)


def _write(path: str, content: bytes) -> None:
    files = _files(path)
    if "file" in files.protocol:
        files.makedirs(path.rpartition("/")[0], exist_ok=True)
    files.pipe_file(path, content)


for _task_type, _version in (("hanse", 0), ("pytorch", 0), ("pytorch", 1)):
    ConnectorRegistry.register(_Connector(_task_type, _version))
