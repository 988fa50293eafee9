"""What a method of KusciaAPI is, whichever protocol carries it: a handler, and the codes of its refusals."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from hanse.dialects.kuscia.messages import Message, Status
from hanse.model.calls import Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.reasons import one_line

M = TypeVar("M", bound=Message)

# Kuscia's codes for any method. The codes of one method stand beside it.
NOT_VALID = 11100
UNEXPECTED = 11101
AUTH_FAILED = 11102
MASTER_UNREACHABLE = 11103

_WARNINGS_SHOWN = 50


@dataclass(frozen=True)
class Method(Generic[M]):
    """The handler returns the answer's `data`, adds to the list of warnings, and raises HanseError to refuse."""

    request: type[M]
    handle: Callable[[Service, M, list[str]], Awaitable[Message | None]]
    failed: int
    codes: Mapping[Problem, int] = field(default_factory=dict)  # where one is more exact than `failed`
    has_data: bool = True

    async def answer(self, service: Service, request: M, warnings: list[str]) -> tuple[Status, Message | None]:
        try:
            data = await self.handle(service, request, warnings)
        except HanseError as error:
            return Status(self._code(error.problem), _with_warnings(one_line(error.message), warnings)), None
        return Status(0, _with_warnings("success", warnings)), data

    def _code(self, problem: Problem) -> int:
        match problem:
            case Problem.INVALID | Problem.TOO_LARGE:
                return NOT_VALID
            case Problem.UNAUTHENTICATED | Problem.FORBIDDEN:
                return AUTH_FAILED
            case Problem.UNAVAILABLE:
                return MASTER_UNREACHABLE
            case Problem.NOT_FOUND | Problem.EXISTS | Problem.CONFLICT | Problem.DISK_FULL:
                return self.codes.get(problem, self.failed)


def require(path: str, value: object) -> None:
    if not value:
        raise invalid(f"{path}: is required")


def _with_warnings(message: str, warnings: list[str]) -> str:
    """A refusal carries them too: a misspelt field is often why a required one is missing."""
    shown = [f"warning: {one_line(warning)}" for warning in warnings[:_WARNINGS_SHOWN]]
    if len(warnings) > len(shown):
        shown.append(f"and {len(warnings) - len(shown)} more warnings")
    return "; ".join([message, *shown])
