"""Tells the agent how far the job is, without ever holding the job up."""

import http.client
import json
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from urllib.parse import urlsplit

Progress = Callable[[float], None]  # takes the part that is done, from 0 to 1

_PAUSE = 0.25


class ProgressReporter:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._progress = 0.0
        self._changed = threading.Event()
        if url:
            threading.Thread(target=self._post_changes, daemon=True).start()

    def __call__(self, progress: float) -> None:
        if progress >= self._progress + 0.005:
            self._progress = min(progress, 1)
            self._changed.set()

    def _post_changes(self) -> None:
        target = self._url._replace(scheme="", netloc="").geturl()
        while self._changed.wait():
            self._changed.clear()
            body = json.dumps({"progress": round(self._progress, 3)})
            # Not urllib, which would follow the proxy variables.
            agent = http.client.HTTPConnection(self._url.netloc, timeout=5)
            with suppress(OSError, http.client.HTTPException), closing(agent):
                agent.request("POST", target, body, {"Content-Type": "application/json"})
                agent.getresponse()
            time.sleep(_PAUSE)
