"""What a method of KusciaAPI is, whichever protocol carries it: a handler, and the codes of its refusals."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, cast, get_args, get_origin

from msgspec import convert, defstruct, structs

from hanse.dialects.kuscia.messages.base import Message, Status
from hanse.model.calls import Call, Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.reasons import one_line
from hanse.model.site_calls import Delegable, ForSite

M = TypeVar("M", bound=Message)
R = TypeVar("R")

# Kuscia's codes for any method. The codes of one method stand beside it.
NOT_VALID = 11100
UNEXPECTED = 11101
AUTH_FAILED = 11102
MASTER_UNREACHABLE = 11103
NOT_AT_LITE = 11104
NOT_AT_MASTER = 11105

_WARNINGS_SHOWN = 50


class Coded(HanseError):
    """A refusal whose code the method's own table would get wrong."""

    def __init__(self, code: int, problem: Problem, message: str) -> None:
        super().__init__(problem, message)
        self.code = code


@dataclass(frozen=True)
class Method(Generic[M]):
    """The handler returns the answer's `data`, adds to the list of warnings, and raises HanseError to refuse.

    The handler of a method that `streams` is an async generator of such data.
    """

    rpc: str  # "JobService/CreateJob"
    request: type[M]
    data: Any  # a Message class, `tuple[SomeMessage, ...]`, or None
    handle: Callable[[Service, M, list[str]], Any]
    failed: int
    codes: Mapping[Problem, int] = field(default_factory=dict)  # where one is more exact than `failed`
    flat: bool = False  # the data's fields stand beside `status`
    streams: bool = False
    bare: bool = False  # the data is the whole response, so a refusal is the protocol's own
    site_only: bool = False  # it carries what must not pass through the hub

    @cached_property
    def response(self) -> type[Message]:
        rest: list[Any] = []
        if self.bare:
            return cast(type[Message], self.data)
        if self.flat:
            rest = [(each.name, each.type, each.default) for each in structs.fields(self.data)]
        elif get_origin(self.data) is tuple:
            rest = [("data", self.data, ())]
        elif self.data:
            rest = [("data", self.data | None, None)]
        name = f"{self.rpc.partition('/')[2]}Response"
        return cast(type[Message], defstruct(name, [("status", Status | None, None), *rest], bases=(Message,)))

    async def answer(self, service: Service, request: M, warnings: list[str]) -> Message:
        if refusal := self._misplaced(service):
            return refusal
        try:
            return self.success(await self.handle(service, request, warnings), warnings)
        except HanseError as error:
            return self.refusal(error, warnings)

    def stream(self, service: Service, request: M, warnings: list[str]) -> AsyncGenerator[Message]:
        """A bare method raises HanseError here, before its stream begins."""
        if self.bare:
            return cast(AsyncGenerator[Message], self.handle(service, request, warnings))
        return self._with_statuses(service, request, warnings)

    async def _with_statuses(self, service: Service, request: M, warnings: list[str]) -> AsyncGenerator[Message]:
        if refusal := self._misplaced(service):
            yield refusal
            return
        try:
            async with aclosing(self.handle(service, request, warnings)) as parts:
                async for data in parts:
                    yield self.success(data, warnings)
                    warnings = []
        except HanseError as error:
            yield self.refusal(error, warnings)

    def _misplaced(self, service: Service) -> Message | None:
        if self.site_only and service.caller.operator:
            return self._respond(Status(NOT_AT_MASTER, "the hub does not take this call; send it to the domain's site"))
        return None

    def success(self, data: Any, warnings: list[str]) -> Message:
        status = Status(0, with_warnings("success", warnings))
        if self.flat:
            return self._respond(status, *structs.astuple(data))
        return self._respond(status, data) if self.data else self._respond(status)

    def refusal(self, error: HanseError, warnings: list[str]) -> Message:
        code = error.code if isinstance(error, Coded) else self._code(error.problem)
        return self._respond(Status(code, with_warnings(one_line(error.message), warnings)))

    def _respond(self, *values: object) -> Message:
        return self.response(*values)

    def _code(self, problem: Problem) -> int:
        match problem:
            case Problem.INVALID | Problem.TOO_LARGE:
                return NOT_VALID
            case Problem.UNAUTHENTICATED | Problem.FORBIDDEN:
                return AUTH_FAILED
            case Problem.UNAVAILABLE:
                return MASTER_UNREACHABLE
            case Problem.NOT_FOUND | Problem.EXISTS | Problem.CONFLICT | Problem.DISK_FULL | Problem.OVERLOADED:
                return self.codes.get(problem, self.failed)


def require(path: str, value: object) -> None:
    if not value:
        raise invalid(f"{path}: is required")


async def call_at(service: Service, domain: str, call: Call[R]) -> R:
    """At the site of `domain`: the caller's own, or for the operator any."""
    require("domain_id", domain)
    if service.caller.operator:
        answer = await service.call(ForSite(domain, cast(Delegable, call)))
        return cast(R, convert(answer, get_args(cast(Any, call).__orig_bases__[0])[0]))
    if domain != service.caller.domain:
        raise HanseError(Problem.FORBIDDEN, f"this token acts for {service.caller.domain} only, not {domain[:63]!r}")
    return await service.call(call)


def require_each(path: str, values: Sequence[object]) -> None:
    require(path, values)
    for position, value in enumerate(values):
        require(f"{path}[{position}]", value)


def with_warnings(message: str, warnings: list[str]) -> str:
    """A refusal carries them too: a misspelt field is often why a required one is missing."""
    shown = [f"warning: {one_line(warning)}" for warning in warnings[:_WARNINGS_SHOWN]]
    if len(warnings) > len(shown):
        shown.append(f"and {len(warnings) - len(shown)} more warnings")
    return "; ".join([message, *shown])
