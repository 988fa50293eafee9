"""Translates JobTemplate and JobFlow. A flow is one job, and each of its steps a task."""

import dataclasses

from hanse.dialects.fields import suggestion
from hanse.dialects.kinds import Manifest
from hanse.dialects.kubernetes.shapes import shape
from hanse.dialects.kubernetes.workloads import QUEUE_LABEL
from hanse.dialects.volcano.jobs import translate_job
from hanse.model import limits
from hanse.model.definitions import Template
from hanse.model.jobs import JobSpec, Task
from hanse.model.names import check_name

_PROBE = shape(
    httpGetList=shape("path port taskName", httpHeader=shape("name value")),
    taskStatusList=shape("phase taskName"),
    tcpSocketList=shape("port taskName"),
)


def translate_template(manifest: Manifest) -> Template:
    job = translate_job(dataclasses.replace(manifest, outer=(manifest.metadata,)))
    manifest.spec.warn("ttlSecondsAfterFinished", "a step is kept for as long as its flow")
    if job.priority_class:
        manifest.spec.note("priorityClassName", "a whole flow has the first class that one of its templates names")
    if job.priority:
        manifest.spec.note("priorityClassName", "ignored: a flow cannot have a system priority")
    if not job.preemptible:
        manifest.root.note("metadata", "volcano.sh/preemptable is ignored: every step of a flow can be preempted")
    return Template(manifest.domain, manifest.name, job, manifest.namespace)


def translate_flow(manifest: Manifest) -> JobSpec:
    spec = manifest.spec
    spec.require("flows")
    spec.choice("jobRetainPolicy", ("retain", "delete"))
    spec.warn("jobRetainPolicy", "the steps are part of the flow, and are deleted with it", unless=["retain"])
    manifest.metadata.section("labels").warn(QUEUE_LABEL, "each step goes to the queue of its JobTemplate")
    flows = spec.sections("flows", limits.TASKS)
    names = [flow.text("name") for flow in flows]
    tasks = []
    for flow in flows:
        flow.require("name")
        with flow.about("name"):
            name = check_name("the name", flow.text("name"))
        flow.section("patch").refuse("jobSpec", "a step runs its JobTemplate as it is; give it a template of its own")
        depends = flow.section("dependsOn")
        depends.warn("probe", "a step starts when its targets have completed", shape=_PROBE)
        targets = depends.texts("targets")
        for target in targets:
            if target not in names:
                raise depends.error("targets", f'there is no flow "{target[:60]}"; {suggestion(target, names)}')
        tasks.append(Task(name, template=name, after=tuple(dict.fromkeys(targets))))
    return JobSpec(
        manifest.name, manifest.domain, tuple(tasks), manifest.namespace, fail_fast=False, labels=manifest.labels
    )
