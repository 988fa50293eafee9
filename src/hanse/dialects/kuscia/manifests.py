"""Kuscia's kinds of manifest."""

from hanse.dialects.kinds import Kind
from hanse.dialects.kuscia import appimage, kusciajob

GROUP = "kuscia.secretflow"
VERSION = "v1alpha1"

KINDS = (
    Kind(GROUP, "AppImage", (VERSION,), appimage.translate),
    Kind(GROUP, "KusciaJob", (VERSION,), kusciajob.translate, show_job=kusciajob.show, reapplies=False),
)
