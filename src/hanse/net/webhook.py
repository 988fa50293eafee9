"""One delivery to a webhook, signed as the Standard Webhooks specification says."""

import base64
import hmac
import http.client
import secrets
import time
import urllib.error
import urllib.request
from typing import NamedTuple
from urllib.parse import urlsplit

from hanse import __version__
from hanse.model.errors import invalid
from hanse.model.reasons import one_line

_PREFIX = "whsec_"
_SECONDS = 10
_URL_CHARS = 2000
_ABOUT_THE_EVENT = (400, 413, 422)  # sending the same again cannot help


class Failure(NamedTuple):
    message: str
    final: bool = False


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable or len(url) > _URL_CHARS or not (url.isascii() and url.isprintable()) or " " in url:
        raise invalid(f"a webhook's URL is http:// or https://, percent-encoded, and at most {_URL_CHARS} characters")
    if "@" in parts.netloc:
        raise invalid("a webhook's URL cannot hold a user or password; have the receiver check the signature")


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}" + "/…" * bool(parts.path.strip("/") or parts.query)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def post(url: str, secret: str, id: str, body: bytes) -> Failure | None:
    """It blocks. It goes through the proxy that the environment names."""
    at, key = str(int(time.time())), base64.b64decode(secret.removeprefix(_PREFIX))
    signature = base64.b64encode(hmac.digest(key, f"{id}.{at}.".encode() + body, "sha256")).decode()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"hanse/{__version__}",
        "webhook-id": id,
        "webhook-timestamp": at,
        "webhook-signature": f"v1,{signature}",
    }
    try:
        urllib.request.build_opener(_NoRedirects).open(
            urllib.request.Request(url, body, headers), None, _SECONDS
        ).close()
    except urllib.error.HTTPError as error:
        error.close()
        return Failure(f"it answered with status {error.code}", error.code in _ABOUT_THE_EVENT)
    except (OSError, http.client.HTTPException) as error:
        return Failure(one_line(f"it cannot be reached: {getattr(error, 'reason', error)}"))
    return None
