"""Reads the `metadata` that every Kubernetes object and template has."""

import re

from hanse.dialects.fields import Fields

_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_WORD}")
_RULE = 'at most 63 letters, digits, "-", "_" and ".", starting and ending with a letter or digit'


def read_metadata(metadata: Fields) -> tuple[dict[str, str], dict[str, str]]:
    """The labels and annotations."""
    for key in ("name", "generateName", "namespace"):
        metadata.text(key)
    metadata.accept("uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields")
    metadata.accept("deletionTimestamp", "deletionGracePeriodSeconds")
    metadata.warn("ownerReferences", "it is not deleted with its owner")
    metadata.warn("finalizers", "nothing holds up a deletion", unless=[["kueue.x-k8s.io/resource-in-use"]])
    return read_labels(metadata, "labels"), metadata.text_map("annotations")


def read_labels(fields: Fields, key: str) -> dict[str, str]:
    labels = fields.text_map(key)
    for name, value in labels.items():
        if not _KEY.fullmatch(name):
            raise fields.section(key).error(name, f"a label's name is an optional prefix with a slash, then {_RULE}")
        if value and not re.fullmatch(_WORD, value):
            raise fields.section(key).error(name, f"a label's value is {_RULE}")
    return labels
