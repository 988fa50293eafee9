"""Kuscia's kinds of manifest."""

from hanse.dialects.kinds import Kind
from hanse.dialects.kuscia import appimage, deployment, kusciajob, resources

GROUP = "kuscia.secretflow"
VERSION = "v1alpha1"

KINDS = (
    Kind(GROUP, "AppImage", (VERSION,), appimage.translate),
    Kind(GROUP, "KusciaJob", (VERSION,), kusciajob.translate, show_job=kusciajob.show, reapplies=False),
    Kind(GROUP, deployment.KIND, (VERSION,), deployment.translate),
    Kind(GROUP, "Domain", (VERSION,), resources.domain),
    Kind(GROUP, "ClusterDomainRoute", (VERSION,), resources.route),
    Kind(GROUP, "DomainData", (VERSION,), resources.domain_data),
    Kind(GROUP, "DomainDataSource", (VERSION,), resources.data_source),
    Kind(GROUP, "DomainDataGrant", (VERSION,), resources.grant),
)
