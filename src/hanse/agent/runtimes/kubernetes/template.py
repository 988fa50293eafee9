"""Reads a node's own pod template, which is merged into each of its pods."""

from pathlib import Path

from hanse.agent.runtimes.kubernetes.api import Json
from hanse.dialects.documents import load
from hanse.dialects.fields import reading
from hanse.model import limits
from hanse.model.errors import HanseError, invalid


def read_template(path: Path) -> Json:
    """Only its outline is checked. The cluster judges the rest."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(limits.BODY_BYTES + 1)
        if len(content) > limits.BODY_BYTES:
            raise invalid(f"it is larger than {limits.BODY_BYTES >> 20} MiB")
        if len(documents := list(load(content))) != 1:
            raise invalid("it must hold one document, with `metadata` and `spec`")
        with reading(documents[0]) as root:
            root.accept("apiVersion", "kind")
            metadata, spec = root.section("metadata"), root.section("spec")
            found = {key: metadata.text_map(key) for key in ("labels", "annotations")}
            spec.refuse("initContainers", "a node's template adds no containers")
            for container in spec.sections("containers", 1):
                container.accept(*container.names())
            spec.accept(*spec.names())
            given = {key: spec.raw(key) for key in spec.names() if spec.raw(key) is not None}
    except OSError as error:
        raise invalid(f"the pod template {path} cannot be read: {error.strerror}") from None
    except HanseError as error:
        raise invalid(f"the pod template {path}: {error.message}") from None
    return {"metadata": found, "spec": given}
