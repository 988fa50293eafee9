"""A job written as a graph of steps: the body of POST /hanse/v1/graph."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from hanse.model.names import DEFAULT

Amount = int | float | str  # a number, or text with a unit: "500m", "8Gi", "10m"
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]  # JSON has no largest integer, but the link to the hub has


class Step(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One task: a command in the submitter's domain, or an app at several parties."""

    name: str
    command: Sequence[str] = ()
    app: str = ""
    parties: Sequence[str] = ()  # of an app: DOMAIN or DOMAIN/ROLE
    config: str | Mapping[str, Any] = ""  # of an app. A mapping is passed on as JSON
    after: Sequence[str] = ()  # the steps that must succeed first
    inputs: Sequence[str] = ()  # TABLE, read by whichever parties have it, or DOMAIN/TABLE
    outputs: Sequence[str] = ()  # TABLE, written by the submitter's domain, or DOMAIN/TABLE
    cpu: Amount | None = None  # for each replica of a command, or for each party of an app
    memory: Amount | None = None
    resources: Mapping[str, Amount] = {}
    replicas: Int32 = 1  # of a command, as are the next three
    env: Mapping[str, str] = {}
    folder: str = ""
    image: str = ""
    queue: str = DEFAULT  # in the submitter's domain
    retries: Int32 = 0
    deadline: Amount | None = None
    tolerable: bool = False  # its failure does not fail the job


class Graph(Struct, frozen=True, forbid_unknown_fields=True):
    steps: tuple[Step, ...]
    name: str | None = None
    namespace: str = DEFAULT
    max_parallelism: Int32 | None = None  # steps at once
    fail_fast: bool = True  # a failed step stops the others; else all run that still can
    priority: Int32 = 0
    ttl: Amount | None = None
    suspended: bool = False
