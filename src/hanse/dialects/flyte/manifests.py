"""The job of one attempt of a Flyte task: its name, and a manifest with the task's inputs filled in."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from hanse.dialects.documents import Unquoted, load
from hanse.dialects.kinds import Json
from hanse.model.errors import invalid
from hanse.model.names import DEFAULT, qualified

Scalar = str | int | float | bool

_INPUT = re.compile(r"\{\{\s*\.inputs\.(\w+)\s*\}\}")
_EXPANDED = ("command", "args", "value")  # where a container reads $(NAME) as a variable, and $$ as $


def read_manifest(content: bytes) -> Json:
    """By the reader of `hanse apply`, so that a file means the same in a Flyte task."""
    documents = [document.as_written() for document in load(content)]
    if len(documents) != 1 or not isinstance(documents[0], dict) or "kind" not in documents[0]:
        raise invalid("the manifest must be one document with a kind; name a file with a Path")
    return documents[0]


def job_name(hint: str, attempt: str) -> str:
    """The same for the same attempt, so that creating it twice makes one job."""
    stem = re.sub("[^a-z0-9]+", "-", hint.lower())[:36].strip("-") or "flyte"
    return f"{stem}-{hashlib.sha256(attempt.encode(errors='replace')).hexdigest()[:16]}"


def full_name(manifest: Json) -> str:
    metadata = manifest["metadata"]
    namespace = DEFAULT if manifest.get("kind") == "KusciaJob" else metadata.get("namespace") or DEFAULT
    return qualified(namespace, metadata["name"])


def for_attempt(manifest: Json, inputs: Mapping[str, Scalar], hint: str, attempt: str) -> Json:
    filled: Json = _fill(manifest, inputs, "")
    if not isinstance(metadata := filled.get("metadata") or {}, dict):
        raise invalid("the manifest's metadata must be a mapping")
    hint = str(metadata.pop("generateName", "") or metadata.get("name") or hint)
    return filled | {"metadata": metadata | {"name": job_name(hint, attempt)}}


def inputs_named(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from _INPUT.findall(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from inputs_named(item)


def literally(text: str) -> str:
    """For a container's command, arguments or variables."""
    return text.replace("$", "$$")


def _fill(value: Any, inputs: Mapping[str, Scalar], key: str) -> Any:
    """Values are put into the parsed document, so that none can change its shape."""
    if isinstance(value, dict):
        return {name: _fill(item, inputs, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, inputs, key) for item in value]
    if not isinstance(value, str) or isinstance(value, Unquoted):
        return value
    if missing := set(_INPUT.findall(value)) - inputs.keys():
        raise invalid(f"the manifest uses the input {min(missing)}, which the task was not given")
    if key not in _EXPANDED and (whole := _INPUT.fullmatch(value)):
        return inputs[whole[1]]

    def text(found: re.Match[str]) -> str:
        given = inputs[found[1]]
        spelt = str(given).lower() if isinstance(given, bool) else str(given)
        return literally(spelt) if key in _EXPANDED else spelt

    return _INPUT.sub(text, value)
