"""The hub's metrics. Gauges are derived when they are asked for; counters start from 0 with the process."""

import asyncio
import logging
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Literal

from hanse.core.state import Ended, Job
from hanse.core.views import node_view, running_seconds
from hanse.core.waits import phase_of, wait_of
from hanse.core.world import World
from hanse.model.monitoring import Metric, Sample

log = logging.getLogger(__name__)

_Key = tuple[str, ...]
_JOB_BOUNDS = (0.01, 0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 86_400, math.inf)
_COMMIT_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, math.inf)
_JOBS_AT_ONCE = 1000  # between them, a scrape lets the hub work


class _Histogram:
    def __init__(self, name: str, help: str, labels: Sequence[str], bounds: Sequence[float]) -> None:
        self._name, self._help, self._labels, self._bounds = name, help, labels, bounds
        self._counts: dict[_Key, list[int]] = defaultdict(lambda: [0] * len(bounds))
        self._sums: dict[_Key, float] = defaultdict(float)

    def observe(self, key: _Key, seconds: float) -> None:
        self._counts[key][bisect_left(self._bounds, seconds)] += 1
        self._sums[key] += max(seconds, 0)

    def metric(self) -> Metric:
        samples = []
        for key, counts in self._counts.items():
            labels = dict(zip(self._labels, key, strict=True))
            for bound, count in zip(self._bounds, accumulate(counts), strict=True):
                samples.append(Sample({**labels, "le": str(float(bound)).replace("inf", "+Inf")}, count, "_bucket"))
            samples += [Sample(labels, sum(counts), "_count"), Sample(labels, self._sums[key], "_sum")]
        return Metric(self._name, "histogram", self._help, tuple(samples))


class Meters:
    def __init__(self) -> None:
        self._finished: Counter[_Key] = Counter()
        self._waits = _Histogram(
            "hanse_job_wait_seconds", "From a finished run's opening to its start.", ["domain"], _JOB_BOUNDS
        )
        self._runs = _Histogram("hanse_job_run_seconds", "How long a finished run ran.", ["domain"], _JOB_BOUNDS)
        self._commits = _Histogram(
            "hanse_hub_commit_seconds", "To decide a batch of changes and make it durable.", [], _COMMIT_BOUNDS
        )

    def time_commit(self, seconds: float) -> None:
        self._commits.observe((), seconds)

    def count_ended(self, jobs: Iterable[Job], now: float) -> None:
        for job in jobs:
            self._count(job, now)

    def _count(self, job: Job, now: float) -> None:
        run, phase = job.state.run, phase_of(job)
        code = run.outcome.reason.code if isinstance(run.outcome, Ended) else ""
        for domain in job.spec.domains:
            self._finished[domain, phase, code] += 1
            if run.started_at is not None:
                self._waits.observe((domain,), run.started_at - run.opened_at)
                self._runs.observe((domain,), running_seconds(job, now))
        facts = {"job": job.spec.full_name, "job_id": job.id, "run": run.number, "phase": phase, "reason": code}
        log.info("job %s is %s%s", job.spec.full_name, phase, code and f" ({code})", extra={"facts": facts})

    async def read(self, world: World, domain: str | None) -> tuple[Metric, ...]:
        """A domain gets its own samples alone."""
        metrics = [
            *await _unfinished(world),
            *_queues(world, domain),
            *_nodes(world),
            _metric(
                "hanse_jobs_finished", "Runs that ended.", ["domain", "phase", "reason"], self._finished, "counter"
            ),
            self._waits.metric(),
            self._runs.metric(),
            self._commits.metric(),
        ]
        if domain is None:
            return tuple(metrics)
        own = ((m, tuple(sample for sample in m.samples if sample.labels.get("domain") == domain)) for m in metrics)
        return tuple(Metric(metric.name, metric.type, metric.help, samples) for metric, samples in own if samples)


def _metric(
    name: str,
    help: str,
    labels: Sequence[str],
    values: Mapping[_Key, float],
    type: Literal["gauge", "counter"] = "gauge",
) -> Metric:
    suffix = "_total" if type == "counter" else ""
    samples = (Sample(dict(zip(labels, map(str, key), strict=True)), value, suffix) for key, value in values.items())
    return Metric(name, type, help, tuple(samples))


async def _unfinished(world: World) -> list[Metric]:
    phases: Counter[_Key] = Counter()
    waits: Counter[_Key] = Counter()
    for number, job in enumerate(list(world.jobs.values()), 1):
        if number % _JOBS_AT_ONCE == 0:
            await asyncio.sleep(0)
        if not job.finished:
            phase, wait = phase_of(job), wait_of(world, job)
            phases.update((domain, phase) for domain in job.spec.domains)
            waits.update((domain, wait.code) for domain in job.spec.domains if wait)
    return [
        _metric("hanse_jobs", "Unfinished jobs.", ["domain", "phase"], phases),
        _metric("hanse_jobs_waiting", "Jobs that wait, by the code of their reason.", ["domain", "reason"], waits),
    ]


def _queues(world: World, domain: str | None) -> Iterator[Metric]:
    views, labels = world.scheduler.queue_views(domain), ["domain", "queue"]
    for field, help in (("waiting", "Tasks that wait in the queue."), ("running", "Tasks that hold room in it.")):
        yield _metric(f"hanse_queue_{field}", help, labels, {(q.domain, q.name): getattr(q, field) for q in views})
    for field in ("used", "borrowed", "guaranteed", "limit"):
        amounts: dict[_Key, float] = {(q.domain, q.name, r): n for q in views for r, n in getattr(q, field).items()}
        yield _metric(f"hanse_queue_{field}", "Cpu in cores, memory in bytes.", [*labels, "resource"], amounts)


def _nodes(world: World) -> Iterator[Metric]:
    views, labels = [node_view(world, state) for state in world.nodes.values()], ["domain", "node"]
    ready: dict[_Key, float] = {(node.domain, node.name): int(node.state == "Ready") for node in views}
    yield _metric("hanse_node_ready", "1 while the node has a link to the hub.", labels, ready)
    for field in ("capacity", "used"):
        amounts: dict[_Key, float] = {(v.domain, v.name, r): n for v in views for r, n in getattr(v, field).items()}
        yield _metric(f"hanse_node_{field}", "Cpu in cores, memory in bytes.", [*labels, "resource"], amounts)
