"""What `hanse doctor` finds out from a home's files, where there is no server to ask."""

import asyncio
from pathlib import Path

from hanse.api.checkup import disk, ways_to
from hanse.home.layout import server_of, site_dir
from hanse.home.server_files import AgentFile, SiteFile
from hanse.model.confinement import Confinement
from hanse.model.errors import HanseError
from hanse.model.findings import Checkup, Section, broken, ok
from hanse.net.channel import SITE
from hanse.net.files import is_locked
from hanse.net.keys import Root, fingerprint
from hanse.net.proxies import choose_proxy
from hanse.site.doctor import PARTS, machine


def check_without_server(home: Path) -> list[Section]:
    if server_of(home) == "site":
        return _check_site(home)
    if server_of(home) == "hub":
        return [Section("this machine", tuple(disk(home, {"store": "hub"})))]
    folder = next(path for path in (home, *home.parents) if path.is_dir())
    parts = {"tables": "domains/*/data", "jobs and their logs": "domains/*/nodes", "servers' logs": "logs"}
    return [machine(folder, parts if folder == home else {}, Confinement())]


def _check_site(home: Path) -> list[Section]:
    file = SiteFile.read(home)
    folder = site_dir(home, file.domain)
    choose_proxy(file.proxy)
    identity = Root.open(folder, file.domain).issue(SITE) if (folder / "root.pem").exists() else None
    sections = [machine(folder if folder.is_dir() else home, PARTS, Confinement())]
    if identity is None:
        advice = f"restore it, or ask the hub's operator for `hanse domain revoke {file.domain}` and a new join string"
        sections.append(Section("key", (broken("identity", f"{folder / 'root.pem'} is missing", advice),)))
    return sections + asyncio.run(ways_to("the hub", file.hubs, fingerprint(file.hub_root), identity))


def check_agent(home: Path) -> Checkup:
    from hanse.agent.remote.site_link import kept_terms

    file = AgentFile.read(home)
    folder = site_dir(home, file.domain)
    choose_proxy(file.proxy, direct=file.site)
    terms = kept_terms(folder)
    sections = [machine(folder, {"jobs and their logs": "nodes"}, terms.policy.sandbox if terms else Confinement())]
    try:
        identity = file.identity(folder)
    except HanseError as error:
        identity = None
        sections.append(Section("key", (broken("identity", error.message),)))
    sections += asyncio.run(ways_to("the site", (file.site,), fingerprint(file.root), identity))
    if terms:
        sections += asyncio.run(ways_to("the hub", file.hubs or terms.hub_urls, fingerprint(terms.hub_root), identity))
    runs = is_locked(home / "run" / "lock")
    process = ok("process", "it runs") if runs else broken("process", "it is not running", "hanse agent")
    return Checkup((*sections, Section(f"agent {file.domain}/{file.node}", (process,))))
