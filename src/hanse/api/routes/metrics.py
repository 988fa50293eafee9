"""`/metrics`, in Prometheus's text format."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse import __version__
from hanse.api.requests import NoQuery, read_query, service_of
from hanse.model.errors import HanseError, Problem
from hanse.model.monitoring import Measure, Metric, Sample
from hanse.net.traffic import CARRIED

if TYPE_CHECKING:
    import prometheus_client


async def _metrics(request: Request) -> Response:
    from prometheus_client import generate_latest

    read_query(request, NoQuery)
    service = service_of(request)
    try:
        at_hub, reached = await service.call(Measure()), True
    except HanseError as error:  # a site without its hub is what a scrape must be able to show
        if error.problem is not Problem.UNAVAILABLE:
            raise
        at_hub, reached = (), False
    traffic = (
        Sample(flow._asdict(), count, "_total")
        for flow, count in list(CARRIED.items())
        if service.caller.domain in (None, flow.source, flow.destination)
    )
    own = [
        Metric("hanse_build_info", "gauge", "This server's version.", (Sample({"version": __version__}, 1),)),
        Metric("hanse_hub_reachable", "gauge", "1 if the hub answered.", (Sample({}, int(reached)),)),
        Metric("hanse_link_bytes", "counter", "Bytes that this server carried between domains.", tuple(traffic)),
    ]
    return Response(generate_latest(_Collected([*own, *at_hub])), media_type="text/plain; version=0.0.4")


class _Collected:
    def __init__(self, metrics: Sequence[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator["prometheus_client.Metric"]:
        import prometheus_client

        for metric in self._metrics:
            family = prometheus_client.Metric(metric.name, metric.help, metric.type)
            for sample in metric.samples:
                family.add_sample(metric.name + sample.suffix, sample.labels, sample.value)
            yield family


ROUTES = [Route("/metrics", _metrics)]
