"""What `hanse doctor` finds at a site: its machine, the way to the hub, and the way to each partner."""

import asyncio
import contextlib
import time
from pathlib import Path

from hanse.agent.sandbox.host import enforcement
from hanse.api.checkup import disk, softened, ways_to
from hanse.model.calls import ListNodes, Service
from hanse.model.confinement import Confinement
from hanse.model.errors import HanseError, Problem
from hanse.model.findings import Checkup, Finding, Section, broken, is_whole, ok, warning
from hanse.model.peers import ListPeers
from hanse.model.routes import Standing
from hanse.model.settings import SiteSettings
from hanse.net import hops
from hanse.net.keys import Identity, fingerprint
from hanse.site.partners.exchange import Exchange, Topic
from hanse.site.partners.pins import Partners

PARTS = {"tables": "data", "jobs and their logs": "nodes", "store": "site.db*", "audit log": "audit*"}
_CLOCK = Topic("clock", bytes, float)
_LOAD_BYTES = (2**18, 2**23)  # the second only if the first was quick


def machine(folder: Path, parts: dict[str, str], confinement: Confinement) -> Section:
    """It blocks."""
    found, findings = enforcement(), disk(folder, parts)
    for hop, offer, problem, without in (
        ("sandbox", found.sandbox, found.sandbox_problem, "replicas see all that this user can"),
        ("limits", found.limits, found.limits_problem, "memory and cpu limits are not enforced"),
    ):
        if problem and hop in confinement.require:
            findings.append(broken(hop, problem, "the policy requires it, so replicas are refused here"))
        elif problem:
            findings.append(warning(hop, problem, f"until that is mended, {without}"))
        else:
            findings.append(
                ok(hop, offer + f", for {confinement.jobs.replace('none', 'no')} jobs" * (hop == "sandbox"))
            )
    return Section("this machine", tuple(findings))


class Doctor:
    def __init__(
        self, settings: SiteSettings, identity: Identity, site: Service, partners: Partners, exchange: Exchange
    ) -> None:
        self._settings = settings
        self._identity = identity
        self._site = site
        self._partners = partners
        self._exchange = exchange
        exchange.handle(_CLOCK, _now)

    async def examine(self, name: str, confinement: Confinement) -> Checkup:
        settings = self._settings
        urls, expected = settings.hub_urls, fingerprint(settings.hub_root)
        sections = [await asyncio.to_thread(machine, Path(settings.folder), PARTS, confinement)]
        sections += (hub := await ways_to("the hub", urls, expected, self._identity))
        if linked := all(is_whole(section.findings) for section in hub):
            sections.append(await self._nodes())
        known = [view.name for view in self._partners.views() if view.fingerprint]
        names = [name] if name and name != settings.domain else [] if name else known
        if linked or name:  # else each would only wait for the hub
            for found in await asyncio.gather(*(self._partner(partner, load=bool(name)) for partner in names)):
                sections += found
        # Any domain of the hub can become one of these, so they are no fault.
        strangers = [view.name for view in self._partners.views() if view.standing is Standing.UNCONFIRMED]
        if strangers and not name:
            advice = "for each that is a partner: hanse partner confirm NAME FINGERPRINT"
            sections.append(
                Section("other domains", (warning("identity", f"not confirmed: {', '.join(strangers)}", advice),))
            )
        return Checkup(tuple(sections))

    async def _nodes(self) -> Section:
        try:
            nodes = await self._site.call(ListNodes())
        except HanseError as error:
            return Section("nodes", (broken("link", error.message, "see the site's log"),))
        advice = "run `hanse doctor` on its machine"
        findings = (
            ok(n.name, n.state + ", drained" * n.drained) if n.state == "Ready" else warning(n.name, n.state, advice)
            for n in nodes
        )
        return Section("nodes", tuple(findings))

    async def _partner(self, name: str, *, load: bool) -> list[Section]:
        """Its gateway's hops are shown only if the gateway was passed over or nothing gets through."""
        findings: list[Finding] = []
        hop, detour = "name", True
        try:
            address = await self._exchange.locate(name)
            findings.append(ok(hop, f"the hub knows {name}"))
            hop = "identity"
            self._partners.check_root(name, address.root)
            findings.append(ok(hop, f"its key is the pinned one, {fingerprint(address.root)}"))
            hop = "route"
            check = await self._exchange.check(name)
            detour = bool(check.detour)
            findings.append(warning(hop, f"{check.way}, since its gateway failed") if detour else ok(hop, check.way))
            hop, asked_at = "clock", time.time()
            findings.append(hops.clock(await self._exchange.ask(name, _CLOCK, b""), asked_at, time.time()))
            findings.append(hops.round_trip(check.seconds, ", with the handshake"))
            hop = "throughput"
            for size in _LOAD_BYTES if load else ():
                if (check := await self._exchange.check(name, size)).seconds > 1:
                    break
            findings += [hops.throughput(check.size, check.seconds)] if load else []
        except HanseError as error:
            findings.append(await self._blame(name, hop, error))
        own = Section(f"partner {name}", tuple(findings))
        return [*(await self._gateway(name) if detour else ()), own]

    async def _blame(self, name: str, hop: str, error: HanseError) -> Finding:
        if error.problem is Problem.UNAVAILABLE:
            with contextlib.suppress(HanseError):
                for peer in (await self._site.call(ListPeers())).peers:
                    if name in peer.domains and peer.state != "Linked":
                        detail = f"this hub has no link to that of {name}" + f" ({peer.problem})" * bool(peer.problem)
                        return broken("peer", detail, "run `hanse doctor` at the hub")
        return broken("identity" if hop == "route" and "root key" in error.message else hop, error.message)

    async def _gateway(self, name: str) -> list[Section]:
        address, own = self._partners.address(name), self._partners.domain
        route = next((r for r in self._partners.routes() if (r.source, r.destination) == (own, name)), None)
        url = (route and route.gateway) or (address and address.gateway)
        if not url or not address or (route and (route.relayed or route.closed)):
            return []
        findings = await hops.trace(url, fingerprint(address.root))
        return [Section(f"the gateway of {name} at {url}", softened(findings))]  # the relay stands in for it


async def _now(domain: str, question: bytes) -> float:
    return time.time()
