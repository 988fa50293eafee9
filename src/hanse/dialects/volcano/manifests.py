"""Volcano's kinds."""

from functools import partial

from hanse.dialects.kinds import Kind
from hanse.dialects.kubernetes.cron import show_cron_job, translate_cron_job
from hanse.dialects.volcano.flows import translate_flow, translate_template
from hanse.dialects.volcano.jobs import translate_job
from hanse.dialects.volcano.queues import show_queue, translate_queue
from hanse.dialects.volcano.status import show_flow, show_job

_translate_cron_job = partial(translate_cron_job, translate_job=translate_job, job_version="batch.volcano.sh/v1alpha1")

KINDS = (
    Kind("batch.volcano.sh", "Job", ("v1alpha1",), translate_job, show_job),
    Kind("batch.volcano.sh", "CronJob", ("v1alpha1",), _translate_cron_job, show_definition=show_cron_job),
    Kind("scheduling.volcano.sh", "Queue", ("v1beta1",), translate_queue, show_definition=show_queue),
    Kind("flow.volcano.sh", "JobTemplate", ("v1alpha1",), translate_template),
    Kind("flow.volcano.sh", "JobFlow", ("v1alpha1",), translate_flow, show_flow),
)
