"""How a site confines the replicas that run as processes, and what a host can enforce."""

from typing import Annotated, Literal

from msgspec import Meta

from hanse.model.record import Record

_Absolute = Annotated[str, Meta(pattern=r"^/[^/]", max_length=4096)]


class Confinement(Record, frozen=True, forbid_unknown_fields=True):
    jobs: Literal["joint", "all", "none"] = "joint"  # which run in a sandbox, where the host has one
    require: tuple[Literal["sandbox", "limits"], ...] = ()  # refuse a replica rather than run it without
    cap_at_requests: bool = False  # a replica that states no cpu or memory limit gets its request as one
    readable: tuple[_Absolute, ...] = ()  # more of the host that every sandbox shows
    writable: tuple[_Absolute, ...] = ()
    unisolated: tuple[str, ...] = ()  # images that may run on the host's network although they trust it


class Enforcement(Record, frozen=True, omit_defaults=False):
    """What a host offers. Each problem is empty if that part works."""

    sandbox: str  # such as "bubblewrap 0.8.0"
    sandbox_problem: str
    limits: str  # such as "cgroups v2"
    limits_problem: str
