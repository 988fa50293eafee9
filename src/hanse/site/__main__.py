"""A site's process, as `hanse up` starts it."""

from hanse.api.process import run_supervised
from hanse.model.settings import SiteSettings
from hanse.site.server import Site

run_supervised(SiteSettings, lambda settings, sock, stop, ready: Site(settings).run(sock, stop, ready))
