"""A site's process, as `hanse up` starts it. The last argument is the descriptor of its ingress."""

import socket
import sys

from hanse.api.process import run_supervised
from hanse.model.settings import SiteSettings
from hanse.site.ports import ExtraPorts
from hanse.site.server import Site

ingress = socket.socket(fileno=int(sys.argv[4]))
ingress.set_inheritable(False)
run_supervised(
    SiteSettings,
    lambda settings, sock, stop, ready: Site(settings).run(
        sock, stop, ready, ExtraPorts(ingress, neighbours=settings.neighbours)
    ),
)
