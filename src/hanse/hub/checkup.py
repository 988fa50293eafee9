"""What `hanse doctor` finds at a hub: its disk, its own public addresses, its domains and its peers."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from hanse.api.checkup import disk, softened, ways_to
from hanse.model.errors import HanseError, Problem
from hanse.model.findings import Checkup, Finding, Section, broken, ok, warning
from hanse.model.peers import PeerView
from hanse.model.settings import HubSettings
from hanse.model.views import DomainView

PARTS = {"store": "hub.db*", "all": "*"}


async def examine(
    settings: HubSettings, known_as: str, domains: Sequence[DomainView], peers: Sequence[PeerView], name: str
) -> Checkup:
    if name:
        domains, peers = [d for d in domains if d.name == name], [p for p in peers if name in (p.name, *p.domains)]
        if not domains and not peers:
            raise HanseError(Problem.NOT_FOUND, f"there is no domain {name!r}, here or at a peer")
    sections = [Section("this machine", tuple(await asyncio.to_thread(disk, Path(settings.folder), PARTS)))]
    own, *others = await asyncio.gather(ways_to("this hub", settings.urls, known_as), *map(_peer, peers))
    # Many a network does not let a machine dial its own public address, so a site's link counts for more.
    reached = any(domain.connected for domain in domains)
    sections += [Section(s.title, softened(s.findings)) if reached else s for s in own]
    if domains:
        sections.append(Section("domains", tuple(map(_domain, domains))))
    return Checkup((*sections, *(section for found in others for section in found)))


def _domain(view: DomainView) -> Finding:
    ready = sum(node.state == "Ready" for node in view.nodes)
    if view.connected:
        return ok(view.name, f"its site is linked, and {ready} of its {len(view.nodes)} nodes are ready")
    if view.state == "Joined":
        return broken(view.name, "its site has no link", "run `hanse doctor` on that site's machine")
    if view.state == "Invited":
        return warning(view.name, "it has not used its join string yet")
    detail = "its key was revoked" if view.state == "Revoked" else "its join string has expired"
    return warning(view.name, detail, f"hanse domain invite {view.name}")


async def _peer(view: PeerView) -> list[Section]:
    if view.state == "Linked":
        link = ok("link", f"open since {view.since:%Y-%m-%d %H:%M} UTC, for {', '.join(view.domains) or 'no domain'}")
    elif view.state == "Unlinked":
        advice = "" if view.urls else "that hub is the one that dials: run `hanse doctor` there"
        link = broken("link", view.problem or "there is none", advice)
    else:
        link = warning("link", "its invitation has " + ("expired" if view.state == "Expired" else "not been used yet"))
    ways = await ways_to(f"peer {view.name}", view.urls, view.fingerprint)
    return [*ways, Section(f"peer {view.name}", (link,))]
