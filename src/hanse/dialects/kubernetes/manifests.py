"""The kinds that Kubernetes itself defines."""

from functools import partial

from hanse.dialects.kinds import Kind, Manifest
from hanse.dialects.kubernetes.cron import show_cron_job, translate_cron_job
from hanse.dialects.kubernetes.jobs import show_job, translate_job
from hanse.model.queues import PriorityClass


def _priority_class(manifest: Manifest) -> PriorityClass:
    root = manifest.root
    root.text("description")
    return PriorityClass(
        manifest.domain,
        manifest.name,
        root.integer("value", 0, least=-(2**31), most=1_000_000_000),
        is_default=root.flag("globalDefault"),
        preempts=root.choice("preemptionPolicy", ("PreemptLowerPriority", "Never")) != "Never",
    )


KINDS = (
    Kind("batch", "Job", ("v1",), translate_job, show_job),
    Kind(
        "batch",
        "CronJob",
        ("v1", "v1beta1"),
        partial(translate_cron_job, translate_job=translate_job, job_version="batch/v1"),
        show_definition=show_cron_job,
    ),
    Kind("scheduling.k8s.io", "PriorityClass", ("v1", "v1beta1"), _priority_class),
)
