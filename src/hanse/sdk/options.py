"""The keyword arguments of the SDK's methods. Those of submissions are the fields of the native API's requests."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from hanse.model.graphs import Amount

StrPath = str | os.PathLike[str]


class ConnectOptions(TypedDict, total=False):
    """A home or a context, as the command line takes them; or a site's `url` and a `token`."""

    home: StrPath
    context: str
    url: str
    token: str
    ca: StrPath  # with `url`: PEM files
    certificate: StrPath
    key: StrPath


class Submission(TypedDict, total=False):
    name: str
    key: str  # submissions with the same key make one job, also from different processes


class RunOptions(Submission, total=False):
    namespace: str
    cpu: Amount
    memory: Amount
    resources: Mapping[str, Amount]
    replicas: int
    env: Mapping[str, str]
    folder: str
    image: str
    queue: str
    priority: int
    priority_class: str
    selector: Mapping[str, str]
    tolerations: Sequence[str]
    retries: int
    back_off: Amount
    deadline: Amount
    grace: Amount
    ttl: Amount
    suspended: bool


class GraphOptions(Submission, total=False):
    namespace: str
    max_parallelism: int
    fail_fast: bool
    priority: int
    ttl: Amount
    suspended: bool


class PsiOptions(Submission, total=False):
    receivers: Sequence[str]
    join: str
    duplicates: str
    size_only: bool
    trim: bool
    unicode: str
    fold_case: bool
    engine: str
    protocol: str


class LogOptions(TypedDict, total=False):
    tail: int
    task: str
    role: str
    replica: int


class LayoutOptions(TypedDict, total=False):
    """How a file is to be read. What is left out is detected."""

    source: str
    encoding: str
    separator: str
    quoting: Literal["double", "single", "backslash", "none"]
    header_line: int
    short_rows: bool
    sheet: str
