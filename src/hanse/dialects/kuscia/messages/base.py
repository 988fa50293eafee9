"""What all of KusciaAPI's messages share."""

from msgspec import Struct

from hanse.net.protobuf import Int32


class Message(Struct, frozen=True):
    """Every field has proto3's default: empty, zero, or None for a message."""

    @classmethod
    def may_restrict(cls, unknown: str) -> bool:
        """Whether a field that it lacks may be meant to withhold something, and so cannot just be ignored."""
        # Only the manifests have these.
        return unknown.replace("_", "").lower() in ("networkpolicy", "securitycontext", "sourcewhiteiplist")


class RequestHeader(Message, frozen=True):
    custom_headers: dict[str, str] = {}


class Request(Message, frozen=True):
    header: RequestHeader | None = None


class Status(Message, frozen=True):
    code: Int32 = 0
    message: str = ""
    details: tuple[str, ...] = ()  # always empty: clients cannot parse a type that they have not registered


class Health(Message, frozen=True):
    ready: bool = False
