"""Makes a hub or a site note every route that it serves, on whichever port, in the folder $ROUTE_LISTS."""

import os
import sys

if kind := next((kind for kind in ("hub", "site") if f"hanse.{kind}" in sys.orig_argv), None):
    from starlette.routing import Router, WebSocketRoute

    build = Router.__init__

    def noting(self, *arguments, **options):
        build(self, *arguments, **options)
        with open(f"{os.environ['ROUTE_LISTS']}/{kind}-{os.getpid()}", "a") as file:  # noqa: PTH123
            for route in self.routes:
                methods = ["WS"] if isinstance(route, WebSocketRoute) else getattr(route, "methods", None) or ["ANY"]
                file.writelines(f"{method} {route.path}\n" for method in methods if method != "HEAD")

    Router.__init__ = noting
