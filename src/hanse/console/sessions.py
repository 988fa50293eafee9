"""Keys that stand for a token in a browser, so that the token itself is kept in no page or link."""

import secrets
import time
from typing import NamedTuple

from hanse.net.keys import hash_token

MARK = "console."  # begins every key, and no token

_MOST_PER_TOKEN = 32


class _Kept(NamedTuple):
    token: str
    expires_at: float


class Keys:
    """They live in memory. The token is checked afresh for each request, so its keys end when it is revoked."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._kept: dict[str, _Kept] = {}  # by the key's hash, oldest first

    def issue(self, token: str) -> str:
        key, now = MARK + secrets.token_hex(24), time.time()
        surplus = [hashed for hashed, kept in self._kept.items() if kept.token == token][: 1 - _MOST_PER_TOKEN]
        self._kept = {h: kept for h, kept in self._kept.items() if kept.expires_at > now and h not in surplus}
        self._kept[hash_token(key)] = _Kept(token, now + self._seconds)
        return key

    def token(self, key: str) -> str | None:
        kept = self._kept.get(hash_token(key))
        return kept.token if kept and kept.expires_at > time.time() else None

    def end(self, key: str) -> str | None:
        """Returns the token that it stood for."""
        token = self.token(key)
        self._kept.pop(hash_token(key), None)
        return token
