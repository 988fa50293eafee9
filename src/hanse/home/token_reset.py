"""Replacing an admin token in a home folder. Whoever can write that folder holds the server's keys anyway."""

import getpass
import os
from pathlib import Path
from typing import Any

import msgspec

from hanse.api.admin_token import reset
from hanse.home.layout import site_dir
from hanse.home.server_files import HubFile, SiteFile
from hanse.home.up_file import Plan
from hanse.model.errors import HanseError, Problem, invalid
from hanse.net.files import write_atomically
from hanse.site.audit import Audit


def reset_token(home: Path, domain: str | None, hub: bool) -> str:
    """Returns whose it was."""
    _require_owner(home)
    if (home / "up.json").exists():
        plan = Plan.read(home)
        name = "hub" if hub else _own(domain, plan.domains)
        plan.tokens[name] = _reset(home, "" if hub else name)
        plan.write(home)
        return "the operator" if hub else name
    file: HubFile | SiteFile
    if (home / "hub.json").exists():
        file, name = HubFile.read(home), ""
    elif (home / "site.json").exists() and not hub:
        file = SiteFile.read(home)
        name = _own(domain, (file.domain,))
    else:
        what = "a hub" if hub else "a hub or a site"
        raise invalid(f"{home} is not the home of {what}; run this on the server's machine, with its --home")
    token, path = _reset(home, name), home / "client.json"
    try:
        document: dict[str, Any] = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        (document["domains"][name] if name else document)["token"] = token
        write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    except (FileNotFoundError, LookupError, TypeError, ValueError, msgspec.DecodeError):
        write_atomically(path, msgspec.json.encode({"domains": {name: {"token": token}}} if name else {"token": token}))
        file.publish(home, file.tls_settings(home), domain=name)
    return name or "the operator"


def _require_owner(home: Path) -> None:
    """Under sudo the new files would be root's, and a server that cannot read them refuses every token."""
    for file in (home / f"{kind}.json" for kind in ("up", "hub", "site")):
        if file.exists() and (owner := file.stat().st_uid) != os.geteuid():
            advice = f"run this as that user: sudo -u '#{owner}' hanse --home {home} token reset"
            raise HanseError(Problem.FORBIDDEN, f"{file} belongs to the user {owner}; {advice}")


def _own(domain: str | None, domains: tuple[str, ...]) -> str:
    if domain is not None and domain not in domains:
        raise HanseError(Problem.NOT_FOUND, f'there is no domain "{domain}" here (known: {", ".join(domains)})')
    return domain or domains[0]


def _reset(home: Path, domain: str) -> str:
    token = reset(folder := site_dir(home, domain) if domain else home / "hub")
    if domain:
        try:
            user = getpass.getuser()
        except (KeyError, OSError):
            user = "unknown"
        Audit(folder).record("@local", "token.reset", "admin", f"by the user {user} of the site's machine")
    return token
