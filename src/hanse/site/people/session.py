"""A site as one person sees it: their role is checked, and what they change or read goes into the audit log."""

import functools
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar, cast

from starlette.requests import Request
from starlette.responses import Response

from hanse.api.requests import service_of
from hanse.model import calls
from hanse.model.calls import Applied, Call, Caller, Verb
from hanse.model.definitions import KINDS, Schedule, Template
from hanse.model.errors import HanseError, Problem, forbidden
from hanse.model.grants import PutGrant
from hanse.model.names import DEFAULT, qualified
from hanse.model.people import Role
from hanse.site.audit.log import Audit

R = TypeVar("R")
Endpoint = Callable[[Request], Awaitable[Response]]


class Answering(Protocol):
    async def __call__(self, call: Call[R], caller: Caller) -> R: ...


class Session:
    """The Service of one token."""

    def __init__(self, identify: Callable[[], Caller], answer: Answering, audit: Audit) -> None:
        self.caller = identify()
        self._identify = identify
        self._answer = answer
        self._audit = audit

    async def call(self, call: Call[R]) -> R:
        caller, needed = self._identify(), role_for(call)  # asked again, as one request may make many calls
        if needed is Role.VIEWER:
            answer = await self._answer(call, caller)
            self._identify()  # it may have been revoked while the call waited for a change
            return answer
        action, subject = _described(call)
        with self.refusals_audited(action, subject):
            caller.require(needed, action)
            answer = await self._answer(call, caller)
        # What a job's record must not lose, the approvals have made durable already.
        about_job = isinstance(call, calls.SubmitJob | calls.ActOnJob)
        subject = answer.name if isinstance(answer, Applied) else subject
        self._audit.record(caller.person, action, subject, durable=not about_job)
        return answer

    def require(self, role: Role, action: str) -> None:
        with self.refusals_audited(action, ""):
            self.caller.require(role, action)

    @contextmanager
    def refusals_audited(self, action: str, subject: str) -> Iterator[None]:
        try:
            yield
        except HanseError as error:
            if error.problem is Problem.FORBIDDEN:
                self._audit.record(self.caller.person, action, subject, error.message, refused=True, durable=False)
            raise

    def record(self, action: str, subject: str = "", detail: str = "") -> None:
        self._audit.record(self.caller.person, action, subject, detail)


def require_own(domain: str, named: str) -> None:
    if named != domain:
        raise forbidden(f"this token acts for {domain} only, not {named[:63]!r}")


def session_of(request: Request) -> Session:
    return cast(Session, service_of(request))


def guarded(role: Role, action: str, *, audited: bool = True) -> Callable[[Endpoint], Endpoint]:
    """For a route that the site answers without a Call. Its entry is written before any of the answer is sent."""

    def decorate(endpoint: Endpoint) -> Endpoint:
        @functools.wraps(endpoint)
        async def checked(request: Request) -> Response:
            session, name = session_of(request), "/".join(map(str, request.path_params.values()))
            subject = qualified(request.query_params.get("namespace", DEFAULT), name)
            with session.refusals_audited(action, subject):
                session.caller.require(role, action)
                response = await endpoint(request)
            if audited:
                session.record(action, subject)
            return response

        return checked

    return decorate


def role_for(call: Call[Any]) -> Role:
    match call:
        case calls.ActOnJob(verb=Verb.APPROVE | Verb.REJECT):
            return Role.ADMIN
        case calls.Define(definition=Template() | Schedule()) | calls.Undefine(kind="template" | "schedule"):
            return Role.SUBMITTER
        case _:
            return call.needs


def _described(call: Call[Any]) -> tuple[str, str]:
    match call:
        case calls.SubmitJob():
            return "job.submit", call.spec.full_name
        case calls.ActOnJob():
            return f"job.{call.verb}", call.name
        case calls.Define():
            return f"{KINDS.get(type(call.definition), 'definition')}.apply", call.definition.name
        case calls.Undefine():
            return f"{call.kind}.delete", call.name
        case PutGrant():
            return "grant.put", f"{call.grant.table} to {call.grant.to}"
        case calls.PutTable():
            return "table.register", call.table.name
        case _:  # DrainNode gives node.drain
            verb, *noun = re.findall("[A-Z][a-z]*", type(call).__name__)
            return f"{''.join(noun) or 'site'}.{verb}".lower(), str(getattr(call, "name", ""))
