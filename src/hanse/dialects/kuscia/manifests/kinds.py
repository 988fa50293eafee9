"""Kuscia's kinds of manifest."""

from hanse.dialects.kinds import Kind
from hanse.dialects.kuscia.manifests import appimage, as_requests, deployment, kusciajob
from hanse.dialects.kuscia.manifests.names import GROUP, VERSION

KINDS = (
    Kind(GROUP, "AppImage", (VERSION,), appimage.translate),
    Kind(GROUP, "KusciaJob", (VERSION,), kusciajob.translate, show_job=kusciajob.show, reapplies=False),
    Kind(GROUP, deployment.KIND, (VERSION,), deployment.translate),
    Kind(GROUP, "Domain", (VERSION,), as_requests.domain),
    Kind(GROUP, "ClusterDomainRoute", (VERSION,), as_requests.route),
    Kind(GROUP, "DomainData", (VERSION,), as_requests.domain_data),
    Kind(GROUP, "DomainDataSource", (VERSION,), as_requests.data_source),
    Kind(GROUP, "DomainDataGrant", (VERSION,), as_requests.grant),
)
