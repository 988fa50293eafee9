"""The hub's process, as `hanse up` starts it."""

from hanse.api.process import run_supervised
from hanse.hub.server import Hub
from hanse.model.settings import HubSettings

run_supervised(HubSettings, lambda settings, sock, stop, ready: Hub(settings).run(sock, stop, ready))
