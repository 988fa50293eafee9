"""Calls and watches on the API server, through outages, throttling and expired watches."""

import asyncio
import json
import logging
import random
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import httpx2 as httpx
import msgspec
import yaml
from lightkube import ConfigError, KubeConfig
from lightkube.config.client_adapter import ConnectionParams

from hanse.model.errors import invalid

log = logging.getLogger(__name__)
logging.getLogger("httpx2").setLevel(logging.WARNING)  # it would log each request

Json = dict[str, Any]
Listing = list[Json]

_AT_ONCE = 16
_WATCH_SECONDS = 45  # then the server ends it, so that a silent connection is known to be dead
_PAGE = 500
_THROTTLED_TRIES = 5


class ApiError(Exception):
    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        """`status` 0: no answer came."""
        super().__init__(message)
        self.status, self.message, self.retry_after = status, message, retry_after

    @property
    def is_passing(self) -> bool:
        return self.status in (0, 408, 429) or self.status >= 500


def pauses(longest: float = 5) -> Iterator[float]:
    pause = 0.1
    while True:
        yield random.uniform(0.7, 1) * (pause := min(2 * pause, longest))


class Api:
    def __init__(self, kubeconfig: str, context: str, namespace: str) -> None:
        """Without `kubeconfig`: the pod's service account, else $KUBECONFIG, else ~/.kube/config."""
        try:
            found = KubeConfig.from_file(kubeconfig) if kubeconfig else KubeConfig.from_env()
            config = found.get(context or None)
            assert config
            settings = ConnectionParams(timeout=httpx.Timeout(30, connect=5)).httpx_params(config)
        except (
            ConfigError,
            OSError,
            yaml.YAMLError,
            KeyError,
            TypeError,
            AttributeError,
            AssertionError,
            ValueError,
        ) as error:
            where = kubeconfig or "the default kubeconfig"
            said = error if isinstance(error, ConfigError | OSError | ValueError) else "it is not a whole kubeconfig"
            raise invalid(f"cannot use {where}: {said}") from None
        self.server: str = config.cluster.server
        self.namespace = namespace or config.namespace
        # Each running container's log holds a connection.
        self._http = httpx.AsyncClient(
            **settings, limits=httpx.Limits(max_connections=None, max_keepalive_connections=8)
        )
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def close(self) -> None:
        await self._http.aclose()

    def path(self, resource: str, name: str = "") -> str:
        group = "/apis/networking.k8s.io/v1" if resource == "networkpolicies" else "/api/v1"
        scope = "" if resource == "nodes" else f"/namespaces/{self.namespace}"
        return f"{group}{scope}/{resource}/{name}".removesuffix("/")

    async def call(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        content = None if body is None else msgspec.json.encode(body)
        tries = 0
        while True:
            try:
                async with self._turns:
                    with self._reaching():
                        response = await self._http.request(
                            method, path, content=content, params=query, headers={"Content-Type": kind}
                        )
                        _check(response)
                        return _decoded(response.content)
            except ApiError as error:
                if error.status != 429 or (tries := tries + 1) == _THROTTLED_TRIES:
                    raise
                await asyncio.sleep(error.retry_after or 1)

    async def create(self, resource: str, body: Json) -> None:
        """Succeeds if it is there already."""
        try:
            await self.call("POST", self.path(resource), body)
        except ApiError as error:
            if error.status != 409 or "already exists" not in error.message:
                raise

    async def delete(self, resource: str, name: str, grace: int | None = None) -> None:
        """Succeeds if it is gone already."""
        try:
            await self.call(
                "DELETE", self.path(resource, name), None if grace is None else {"gracePeriodSeconds": grace}
            )
        except ApiError as error:
            if error.status != 404:
                raise

    @asynccontextmanager
    async def stream(self, path: str, silence: float, **query: str) -> AsyncIterator[httpx.Response]:
        with self._reaching():
            timeout = httpx.Timeout(30, connect=5, read=silence)
            async with self._http.stream("GET", path, params=query, timeout=timeout) as response:
                if response.is_error:
                    await response.aread()
                _check(response)
                yield response

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, OSError) as error:
            raise ApiError(0, str(error) or type(error).__name__) from None
        except ConfigError as error:  # from a credential plug-in, or a token's file
            raise ApiError(401, str(error)) from None

    async def list(self, resource: str, **query: str) -> tuple[Listing, str]:
        """With the version to watch from."""
        items: Listing = []
        while True:
            page = await self.call("GET", self.path(resource), None, limit=str(_PAGE), **query)
            items += page.get("items") or []
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]

    async def follow(
        self,
        resource: str,
        listed: Callable[[Listing], None],
        changed: Callable[[Json, bool], None],
        troubled: Callable[[ApiError | None], None],
        **query: str,
    ) -> None:
        """Until it is cancelled. `changed` is told whether the object still exists, and `troubled` None once mended."""
        version, trouble, pause = "", None, pauses()
        while True:
            try:
                if not version:
                    items, version = await self.list(resource, **query)
                    listed(items)
                watch = {"watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
                path = self.path(resource)
                async with self.stream(path, _WATCH_SECONDS + 15, resourceVersion=version, **watch, **query) as events:
                    troubled(trouble := None)
                    async for line in _lines(events):
                        event = _decoded(line)
                        kind, item = event["type"], event["object"]
                        if kind == "ERROR":
                            raise ApiError(item.get("code", 500), item.get("message", "the watch failed"))
                        version, pause = item["metadata"]["resourceVersion"], pauses()
                        if kind != "BOOKMARK":
                            changed(item, kind != "DELETED")
                await asyncio.sleep(0.1)  # a proxy may end every watch at once
            except ApiError as error:
                # After any fault the list is read again: a restored server knows none of the old versions.
                version = ""
                if error.status != 410:
                    if trouble is None:
                        log.warning("cannot watch %s at %s: %s", resource, self.server, error.message)
                    troubled(trouble := error)
                await asyncio.sleep(max(error.retry_after, next(pause)))


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    """Split at line feeds alone: JSON may hold other characters that text readers take for line ends."""
    rest = b""
    async for data in response.aiter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        for line in filter(None, lines):
            yield line


def _decoded(content: bytes) -> Json:
    try:
        return msgspec.json.decode(content, type=Json)
    except msgspec.DecodeError:
        raise ApiError(502, "its answer is not JSON") from None


def _check(response: httpx.Response) -> None:
    if response.is_success:
        return
    message, wait = f"HTTP status {response.status_code}", response.headers.get("Retry-After", "")
    with suppress(ValueError, KeyError, TypeError):
        message = str(json.loads(response.content)["message"])
    raise ApiError(response.status_code, message, min(int(wait), 60) if wait.isdecimal() else 0)
