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
from hanse.model.resources import parse_duration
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
        return _interval(spec, text.removeprefix("@every"))
    if text.startswith("@"):
        return text
    parts = text.replace("?", "*").split()
    if len(parts) != 5:
        raise spec.error("schedule", "needs five fields (minute, hour, day, month, weekday), or a word like @daily")
    # With both day fields restricted, either may match. Upstream counts "*/2" as a restriction; classic cron does not.
    for n, whole in ((2, "1-31"), (4, "0-6")):
        parts[n] = "*" if parts[n] == "*/1" else parts[n].replace("*/", f"{whole}/")
    return " ".join(parts)


def _interval(spec: Fields, text: str) -> str:
    """Schedules go by the calendar, so only an interval that divides the hour or the day can be kept."""
    with spec.about("schedule"):
        seconds = parse_duration("the interval", text)
    for unit, whole, form in ((60, 60, "*/{} * * * *"), (3600, 24, "0 */{} * * *")):
        steps, rest = divmod(seconds, unit)
        if steps and not rest and not whole % steps:
            cron = form.replace("*/{}", f"*/{steps:.0f}" if steps < whole else "0")
            spec.note("schedule", f'taken as "{cron}": turns go by the clock, not from when it was applied')
            return cron
    raise spec.error("schedule", "cannot be honoured: an interval must divide the hour or the day, as 10m and 6h do")
