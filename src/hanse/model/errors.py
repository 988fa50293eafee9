"""Refusals: what a caller is told when a request cannot be honoured."""

from enum import StrEnum


class Problem(StrEnum):
    INVALID = "Invalid"
    UNAUTHENTICATED = "Unauthenticated"
    FORBIDDEN = "Forbidden"
    NOT_FOUND = "NotFound"
    EXISTS = "Exists"
    CONFLICT = "Conflict"  # right in itself, but not in this phase or while in use
    TOO_LARGE = "TooLarge"
    UNAVAILABLE = "Unavailable"  # a process that must answer cannot be reached
    OVERLOADED = "Overloaded"  # nothing was done; the same request may work later
    DISK_FULL = "DiskFull"


class HanseError(Exception):
    """Its message is shown to the user as it is, so it names the cause."""

    def __init__(self, problem: Problem, message: str) -> None:
        super().__init__(problem, message)
        self.problem = problem
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid(message: str) -> HanseError:
    return HanseError(Problem.INVALID, message)


def forbidden(message: str) -> HanseError:
    return HanseError(Problem.FORBIDDEN, message)
