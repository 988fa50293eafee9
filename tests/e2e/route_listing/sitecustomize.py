"""Makes a hub or a site note every route that it serves, on whichever port, in the folder $ROUTE_LISTS."""

import os
import sys

if kind := next((kind for kind in ("hub", "site") if f"hanse.{kind}" in sys.orig_argv), None):
    from starlette.routing import Router, WebSocketRoute

    from hanse.net import flight, rpc
    from hanse.site.ingress.app import Ingress

    def note(cls, method, routes_of):
        original = getattr(cls, method)

        def noting(self, *arguments, **options):
            original(self, *arguments, **options)
            with open(f"{os.environ['ROUTE_LISTS']}/{kind}-{os.getpid()}", "a") as file:  # noqa: PTH123
                file.writelines(f"{route}\n" for route in routes_of(self, *arguments))

        setattr(cls, method, noting)

    def of_router(router, *_):
        for route in router.routes:
            methods = ["WS"] if isinstance(route, WebSocketRoute) else getattr(route, "methods", None) or ["ANY"]
            yield from (f"{method} {route.path}" for method in methods if method != "HEAD")

    def of_grpc(server, methods, *_):
        """A DataMesh has a socket of its own for one task, and knows no tokens or roles."""
        return [] if any(path.startswith(flight.SERVICE) for path in methods) else [f"GRPC {path}" for path in methods]

    note(Router, "__init__", of_router)
    note(rpc.Server, "__init__", of_grpc)
    note(Ingress, "__init__", lambda *_: ["INGRESS {service}"])
    note(Ingress, "register", lambda _, service, __: [f"INGRESS {service}"])
