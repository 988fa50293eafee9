"""The site's policy file, which is read again whenever it changes."""

import codecs
import hashlib
import os
from pathlib import Path

import msgspec

from hanse.model.audit import SITE
from hanse.model.errors import HanseError, invalid
from hanse.model.settings import Policy
from hanse.site.audit.log import Audit

FILE = "policy.toml"

_VERSION = 1
_MOST_BYTES = 2**20


class PolicyFile:
    """A key that the file leaves out keeps its value in `base`, which comes from the site's own options."""

    def __init__(self, folder: Path, base: Policy, audit: Audit) -> None:
        self.path = folder / FILE
        self._base = base
        self._audit = audit
        self._had_file = False
        self._stamp = self._look()
        self._policy = self._read()
        self._fault = ""

    @property
    def current(self) -> Policy:
        """While the file cannot be read, the last policy that could."""
        if (stamp := self._look()) != self._stamp:
            self._stamp = stamp
            try:
                # An editor may remove the file, or empty it, for a moment. That must not lift every rule.
                if _guards(self._policy) != _guards(self._base) and (stamp is None or not stamp[1]):
                    raise invalid(f"{self.path} is gone or empty; for the defaults, leave `version = 1` in it")
                self._policy, self._fault = self._read(), ""
            except HanseError as error:
                self._fault = error.message
                self._audit.record(SITE, "policy.read", FILE, error.message, refused=True)
        return self._policy

    @property
    def fault(self) -> str:
        """Why the file cannot be read. An edit may have been meant to forbid something, so joint jobs then stop."""
        _ = self.current
        return self._fault

    def _look(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path)  # noqa: PTH116 - every job passes here
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _read(self) -> Policy:
        if not os.path.lexists(self.path):
            if self._had_file:
                self._audit.record(SITE, "policy.read", FILE, "the file is gone, so the defaults hold")
            self._had_file = False
            return self._base
        policy, content = read(self.path, self._base)
        self._had_file = True
        self._audit.record(SITE, "policy.read", FILE, f"sha256:{hashlib.sha256(content).hexdigest()}")
        return policy


def _guards(policy: Policy) -> object:
    """The keys whose default may let in, or let out, what the file did not."""
    trust = policy.approves, policy.trusts_hub, policy.pins_first_seen
    return policy.allow, policy.sandbox, policy.shares_app_text, policy.open_ingress, trust


def read(path: Path, base: Policy) -> tuple[Policy, bytes]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        return parse(content, base), content
    except OSError as error:
        raise invalid(f"{path} cannot be read: {error.strerror}") from None
    except HanseError as error:
        raise invalid(f"{path}: {error.message}") from None


def parse(content: bytes, base: Policy) -> Policy:
    import tomllib

    if len(content) > _MOST_BYTES:
        raise invalid("it is larger than 1 MiB")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        raise invalid("it is not UTF-8; save it as UTF-8") from None
    try:
        given = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise invalid(f"it is not valid TOML: {error}") from None
    if (version := given.pop("version", _VERSION)) != _VERSION:
        raise invalid(f"it has version {version!r}, and this hanse reads version {_VERSION}")
    if unknown := sorted(set(given) - set(Policy.__struct_fields__)):
        raise invalid(f"there is no key {unknown[0][:80]!r} (there are: {', '.join(Policy.__struct_fields__)})")
    try:
        return msgspec.convert(msgspec.to_builtins(base) | given, Policy)
    except msgspec.ValidationError as error:
        raise invalid(str(error).replace("`$.", "`")) from None
