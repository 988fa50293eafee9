"""Every method of KusciaAPI, by its path under `/api/v1/`. HTTP and gRPC both serve this table."""

from typing import Any

from hanse.dialects.kuscia.messages.base import Health, Request
from hanse.dialects.kuscia.methods import apps, domains, grants, jobs, routes, serving, site, sources, tables
from hanse.dialects.kuscia.methods.method import UNEXPECTED, Method
from hanse.model.calls import Service

PACKAGE = "kuscia.proto.api.v1alpha1.kusciaapi"

METHODS: dict[str, Method[Any]] = {
    **jobs.METHODS,
    **domains.METHODS,
    **routes.METHODS,
    **grants.METHODS,
    **tables.METHODS,
    **sources.METHODS,
    **apps.METHODS,
    **site.METHODS,
    **serving.METHODS,
}


async def _health(service: Service, request: Request, warnings: list[str]) -> Health:
    return Health(ready=True)


HEALTH = Method("HealthService/healthZ", Request, Health, _health, UNEXPECTED)
