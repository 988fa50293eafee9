"""Signing for this domain, and getting and checking partners' signatures. They go from site to site."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from msgspec.structs import replace

from hanse.model.approvals import SignedRun
from hanse.model.errors import HanseError, Problem, forbidden
from hanse.model.record import Record
from hanse.net.background import Background
from hanse.net.keys import Root, has_signed
from hanse.site.partners.exchange import Exchange, Topic
from hanse.site.partners.pins import Partners

_ANSWER_SECONDS = 20
_PAUSES = (0, 2, 10, 60, 600)


class Asked(Record, frozen=True):
    job: str
    job_id: str
    run: int


_ASK = Topic("consent.ask", Asked, SignedRun)
_TELL = Topic("consent.tell", SignedRun, bool)


class Signatures:
    def __init__(self, root: Root, exchange: Exchange, partners: Partners) -> None:
        self._root = root
        self._exchange = exchange
        self._partners = partners
        self._telling = Background()

    def serve(
        self, vouch: Callable[[str, Asked], Awaitable[SignedRun]], hear: Callable[[str, SignedRun], Awaitable[bool]]
    ) -> None:
        """Who answers a partner's `fetch`, and its `tell`."""
        self._exchange.handle(_ASK, vouch)
        self._exchange.handle(_TELL, hear)

    async def close(self) -> None:
        await self._telling.close()

    def sign(self, job_id: str, run: int, digest: str, expires_at: int) -> SignedRun:
        signed = SignedRun(self._root.domain, job_id, run, digest, expires_at)
        return replace(signed, signature=self._root.sign(signed.statement))

    async def require_known(self, domain: str) -> None:
        """Refuses early what would fail later. A partner that cannot be found now may be there by then."""
        try:
            self._partners.check_root(domain, (await self._exchange.locate(domain)).root)
        except HanseError as error:
            if error.problem is Problem.FORBIDDEN:
                raise

    async def fetch(self, domain: str, asked: Asked, digest: str, *, lapsed: bool = False) -> SignedRun:
        """A `lapsed` one will do as proof of who made the job."""
        signed = await self._exchange.ask(domain, _ASK, asked, _ANSWER_SECONDS)
        self.check(signed, domain, asked.job_id, asked.run, digest)
        if signed.expires_at < time.time() and not lapsed:
            raise forbidden(f"the signature of {domain} on this run has expired; restart the job")
        return signed

    def check(self, signed: SignedRun, domain: str, job_id: str, run: int, digest: str) -> None:
        if signed.domain != domain or not has_signed(self._partners.root(domain), signed.statement, signed.signature):
            raise forbidden(f"the signature on the job is not that of {domain}")
        if (signed.job_id, signed.run) != (job_id, run):
            raise forbidden(f"the signature of {domain} is for another job or run")
        if signed.digest != digest:
            raise forbidden(f"the job is not the one that {domain} signed: it has been changed since")

    def tell(self, signed: SignedRun, domains: Iterable[str]) -> None:
        """For the partners' records. No run waits for it, since each site enforces its own approval."""
        for domain in set(domains) - {signed.domain}:
            self._telling.spawn(self._tell(signed, domain))

    async def _tell(self, signed: SignedRun, domain: str) -> None:
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            try:
                if await self._exchange.ask(domain, _TELL, signed, _ANSWER_SECONDS):
                    return
            except HanseError as error:
                if error.problem is not Problem.UNAVAILABLE:
                    return
