"""One job, as the command line reaches it: through restarts, and with a hint when it is somewhere else."""

import math
import re
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeVar

from msgspec import Struct

from hanse.api.paths import locate
from hanse.cli.client.http import Client, Endpoints
from hanse.cli.display.terminal import tell
from hanse.model.errors import HanseError, Problem
from hanse.model.names import qualified, split
from hanse.model.views import FINAL, JobView, Phase, Why

T = TypeVar("T")

_POLL_SECONDS = 30
_PASSING = (Problem.UNAVAILABLE, Problem.OVERLOADED)
# A server that has answered before is being restarted. One that never has is more likely not running at all.
_OUTAGE_SECONDS = 300
_FIRST_CONTACT_SECONDS = 10


class _Named(Struct, frozen=True):
    namespace: str
    name: str


class _Newest(Struct, frozen=True):
    jobs: tuple[_Named, ...]


class Outage:
    """Decides whether to ask again when the hub or the site is away."""

    def __init__(self) -> None:
        self._limit = _FIRST_CONTACT_SECONDS
        self._since: float | None = None
        self._told = False

    def over(self) -> None:
        self._limit, self._since, self._told = _OUTAGE_SECONDS, None, False

    def endure(self, error: HanseError) -> None:
        """Pauses, or raises the error if waiting will not help."""
        now = time.monotonic()
        self._since = now if self._since is None else self._since
        if error.problem not in _PASSING or now - self._since > self._limit:
            raise error
        if now - self._since > 2 and not self._told:
            self._told = True
            tell(f"still trying: {error.message}")
        time.sleep(min(0.05 + (now - self._since) / 10, 1))

    def ride(self, ask: Callable[[], T]) -> T:
        while True:
            try:
                answer = ask()
            except HanseError as error:
                self.endure(error)
            else:
                self.over()
                return answer


class RemoteJob:
    def __init__(self, client: Client, name: str) -> None:
        self.client = client
        self.name = name
        self.path, self.query = locate("jobs", name)
        self.outage = Outage()

    def view(self) -> JobView:
        return self.client.get(self.path, JobView, self.query)

    def why(self, timeout: float = 60) -> Why:
        return self.client.call("GET", f"{self.path}/why", Why, self.query, timeout=timeout)

    def act(self, verb: str, note: str = "", digest: str = "") -> JobView:
        said = {"note": note} | ({"digest": digest} if digest else {})
        return self.client.call("POST", f"{self.path}/{verb}", JobView, self.query, json=said)

    def poll(self, seconds: float) -> JobView:
        """Answers early if the job ends."""
        query = {**self.query, "timeout": f"{seconds:.3f}"}
        return self.client.call("GET", f"{self.path}/wait", JobView, query, timeout=seconds + 5)

    def submit(self, path: str, request: Mapping[str, object]) -> None:
        """Makes one job even if an answer is lost and the request is sent again."""
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        self.outage.ride(lambda: self.client.call("POST", path, object, json=request, headers=headers))

    def wait(self, timeout: float = math.inf) -> Phase | None:
        """Its final phase, or None if the time ran out first."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                phase = self.poll(max(0, min(deadline - time.monotonic(), _POLL_SECONDS))).phase
            except HanseError as error:
                if error.problem in _PASSING and time.monotonic() >= deadline:
                    return None
                self.outage.endure(error)
                continue
            self.outage.over()
            if phase in FINAL:
                return phase
            if time.monotonic() >= deadline:
                return None

    def command(self, verb: str) -> str:
        """The command line that does `verb` to this job."""
        return f"hanse {verb} {shlex.quote(self.name)}{domain_flag(self.client.endpoints, self.client.domain)}"

    def addressed(self, text: str) -> str:
        """The hub's advice, such as `hanse resume NAME`, with the `--domain` that this user needs to follow it."""
        advice = rf"\bhanse [a-z]+ {re.escape(qualified(*split(self.name)))}(?![\w./-]| --domain)"
        return re.sub(advice, lambda found: found[0] + domain_flag(self.client.endpoints, self.client.domain), text)

    @contextmanager
    def hinting(self) -> Iterator[None]:
        """Adds to "not found" where the job is, if this home knows."""
        try:
            yield
        except HanseError as error:
            hint = self._whereabouts() if error.problem is Problem.NOT_FOUND else ""
            raise HanseError(error.problem, self.addressed(error.message) + (hint and f"; {hint}")) from None

    def _whereabouts(self) -> str:
        with suppress(HanseError):
            self.why()
            return ""  # it is here, or the hub has said that it was deleted
        endpoints = self.client.endpoints
        for domain in endpoints.domains:
            if domain != self.client.domain:
                with suppress(HanseError):
                    RemoteJob(endpoints.site(domain), self.name).why()
                    return f"{domain} has one of that name: add --domain {domain}"
        with suppress(HanseError):
            for job in self.client.get("/jobs", _Newest).jobs:
                if job.name == self.name.rpartition("/")[2]:
                    return f"did you mean {qualified(job.namespace, job.name)}?"
        return ""


def domain_flag(endpoints: Endpoints, domain: str) -> str:
    return "" if domain == next(iter(endpoints.domains), "") else f" --domain {domain}"


def fresh_name(prefix: str) -> str:
    return prefix + "".join(secrets.choice("bcdfghjkmnpqrstvwxz23456789") for _ in range(7))
