"""Why a node will not do something, and how much of a reason may leave its site."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hanse.agent.authority import Authority
from hanse.model.errors import HanseError, Problem
from hanse.model.reasons import Code, Reason

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class Refusal(Exception):
    def __init__(self, code: Code, message: str, next: str = "", public: str = "") -> None:
        """`public` stands in for a message that could quote data."""
        super().__init__(message)
        self.code, self.message, self.next, self.public = code, message, next, public
        self.audited = False  # it is the site's own, and so in its audit log already


def disk_full(fact: str = "is full") -> Refusal:
    return Refusal(Code.DISK_FULL, f"the node's disk {fact}", "free some space there, or delete finished jobs")


@contextmanager
def refusing(code: Code, public: str = "") -> Iterator[None]:
    try:
        yield
    except HanseError as error:
        if error.problem is Problem.DISK_FULL:
            raise disk_full() from error
        raise Refusal(code, error.message, public=public) from error
    except OSError as error:
        if error.errno in NO_SPACE:
            raise disk_full() from error
        raise Refusal(code, f"{public}: {error}" if public else str(error), public=public) from error


def disclose(authority: Authority, key: str, reason: Reason, public: str) -> Reason:
    """Where the site keeps its apps' words to itself, others read `public` instead. Without it, all is public."""
    if not public or authority.shares_app_text:
        return reason
    told = Reason(reason.code, public, reason.party, withheld=key)
    with suppress(HanseError, OSError):  # a full disk must not keep an exit from being reported
        authority.withhold(key, reason, told.message)
    return told
