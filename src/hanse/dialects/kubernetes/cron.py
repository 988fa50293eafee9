"""Translates and shows a CronJob, which Kubernetes and Volcano spell alike."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any, cast

from msgspec.structs import replace

from hanse.dialects.fields import Fields
from hanse.dialects.kinds import Json, Manifest, present, timestamp
from hanse.dialects.metadata import read_metadata
from hanse.model import limits
from hanse.model.calls import Defined
from hanse.model.checks import turns
from hanse.model.definitions import Schedule
from hanse.model.jobs import JobSpec
from hanse.model.names import check_name, split
from hanse.model.record import Origin
from hanse.model.views import QueueView


def translate_cron_job(manifest: Manifest, translate_job: Callable[[Manifest], JobSpec], job_version: str) -> Schedule:
    spec = manifest.spec
    spec.require("schedule", "jobTemplate")
    with manifest.metadata.about("name"):
        check_name("the name", manifest.name, 52)
    template = spec.section("jobTemplate")
    labels, annotations = read_metadata(template.section("metadata"))
    inner = dataclasses.replace(
        manifest, root=template, labels=manifest.labels | labels, annotations=annotations, outer=(manifest.metadata,)
    )
    job = translate_job(inner)
    metadata = present(labels=inner.labels, annotations=annotations)
    document = {"apiVersion": job_version, "kind": "Job", "metadata": metadata, "spec": template.raw("spec")}
    schedule = Schedule(
        manifest.domain,
        manifest.name,
        _cron(spec),
        replace(job, origin=Origin("Job", job_version, json.dumps(document))),
        manifest.namespace,
        time_zone=spec.text("timeZone") or "UTC",
        overlap=cast(Any, spec.choice("concurrencyPolicy", ("Allow", "Forbid", "Replace"), "Allow")),
        suspended=spec.flag("suspend"),
        latest_start=spec.integer("startingDeadlineSeconds", most=limits.SECONDS),
        keep_succeeded=spec.integer("successfulJobsHistoryLimit", 3),
        keep_failed=spec.integer("failedJobsHistoryLimit", 1),
    )
    with spec.about("schedule"):
        turns(replace(schedule, time_zone="UTC"), 0)
    with spec.about("timeZone"):
        turns(schedule, 0)
    return schedule


def show_cron_job(document: Json, defined: Defined, queue: QueueView | None) -> None:
    active = [
        {"apiVersion": document["apiVersion"], "kind": "Job", "namespace": namespace, "name": name}
        for namespace, name in map(split, defined.active)
    ]
    document["status"] = present(active=active, lastScheduleTime=timestamp(defined.last_run_at))


def _cron(spec: Fields) -> str:
    text = spec.text("schedule").strip()
    if text.startswith(("TZ=", "CRON_TZ=")):
        raise spec.error("schedule", "give the time zone in spec.timeZone")
    if text.startswith("@every"):
        raise spec.error("schedule", 'cannot be honoured: schedules go by the calendar; write it like "*/10 * * * *"')
    if text.startswith("@"):
        return text
    parts = text.replace("?", "*").split()
    if len(parts) != 5:
        raise spec.error("schedule", "needs five fields (minute, hour, day, month, weekday), or a word like @daily")
    # With both day fields restricted, either may match. Upstream counts "*/2" as a restriction; classic cron does not.
    for n, whole in ((2, "1-31"), (4, "0-6")):
        parts[n] = "*" if parts[n] == "*/1" else parts[n].replace("*/", f"{whole}/")
    return " ".join(parts)
