"""Replacing an admin token in a home folder. Whoever can write that folder holds the server's keys anyway."""

import getpass
import os
import shlex
from pathlib import Path

from msgspec.structs import replace

from hanse.api.admin_token import reset
from hanse.home.client_file import CLIENT_FILE, ClientFile
from hanse.home.layout import server_of, site_dir
from hanse.home.server_files import HubFile, SiteFile
from hanse.home.up_file import UpFile
from hanse.model.errors import HanseError, Problem, invalid
from hanse.site.audit.log import Audit


def reset_token(home: Path, domain: str | None, hub: bool) -> str:
    """Returns whose it was."""
    server = server_of(home)
    if server not in ("up", "hub") and (hub or server != "site"):
        what = "a hub" if hub else "a hub or a site"
        raise invalid(f"{home} is not the home of {what}; run this on the server's machine, with its --home")
    _require_owner(home / f"{server}.json")
    if server == "up":
        up = UpFile.read(home)
        name = "hub" if hub else _own(domain, up.domains)
        up.tokens[name] = _reset(home, "" if hub else name)
        up.write(home)
        return "the operator" if hub else name
    file: HubFile | SiteFile
    if server == "hub":
        file, name = HubFile.read(home), ""
    else:
        file = SiteFile.read(home)
        name = _own(domain, (file.domain,))
    token = _reset(home, name)
    try:
        client = ClientFile.read(home)
        if name:
            client.domains[name] = replace(client.domains[name], token=token)
        else:
            client = replace(client, token=token)
    except (HanseError, KeyError):
        file.publish(home, file.tls_settings(home), domain=name, token=token)
    else:
        client.write(home / CLIENT_FILE)  # the rest stays as the running server, or the file's owner, made it
    return name or "the operator"


def _require_owner(file: Path) -> None:
    """Under sudo the new files would be root's, and a server that cannot read them refuses every token."""
    if (owner := file.stat().st_uid) != os.geteuid():
        advice = f"run this as that user: sudo -u '#{owner}' hanse --home {shlex.quote(str(file.parent))} token reset"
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
