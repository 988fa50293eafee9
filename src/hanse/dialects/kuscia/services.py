"""Every method of KusciaAPI, by its path under `/api/v1/`. HTTP and gRPC both serve this table."""

from typing import Any

from hanse.dialects.kuscia import (
    app_methods,
    data_methods,
    domain_methods,
    grant_methods,
    job_methods,
    route_methods,
    serving_methods,
    site_methods,
    source_methods,
)
from hanse.dialects.kuscia.messages import Health, Request
from hanse.dialects.kuscia.methods import UNEXPECTED, Method
from hanse.model.calls import Service

PACKAGE = "kuscia.proto.api.v1alpha1.kusciaapi"

METHODS: dict[str, Method[Any]] = {
    **job_methods.METHODS,
    **domain_methods.METHODS,
    **route_methods.METHODS,
    **grant_methods.METHODS,
    **data_methods.METHODS,
    **source_methods.METHODS,
    **app_methods.METHODS,
    **site_methods.METHODS,
    **serving_methods.METHODS,
}


async def _health(service: Service, request: Request, warnings: list[str]) -> Health:
    return Health(ready=True)


HEALTH = Method("HealthService/healthZ", Request, Health, _health, UNEXPECTED)
