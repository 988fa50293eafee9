"""The figures of a simulation. These records are its JSON, so a field is never removed or renamed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil

from msgspec import Struct

from hanse.model.jobs import Party
from hanse.model.reasons import Reason
from hanse.model.resources import CPU
from hanse.simulator.run import Story
from hanse.simulator.scenario import Scenario


class Waits(Struct, frozen=True):
    """Seconds that a finished job spent without a seat, after preemptions too."""

    mean: float
    p95: float
    max: float


class Figures(Struct, frozen=True):
    name: str
    jobs: int
    finished: int
    wait: Waits | None  # None: no job finished
    preemptions: int
    lost_seconds: float  # that replicas ran before they were stopped, extras included
    utilisation: dict[str, float]  # by resource: the mean fraction of all the nodes' capacity


class Stuck(Struct, frozen=True):
    name: str
    queue: str
    jobs: int
    reason: Reason


class Summary(Struct, frozen=True):
    seconds: float  # until the last job came or went
    total: Figures
    classes: tuple[Figures, ...]
    queues: tuple[Figures, ...]
    never_start: tuple[Stuck, ...]


def summarise(scenario: Scenario, stories: Sequence[Story]) -> Summary:
    seconds = length_of(stories)
    available = {resource: amount * seconds for resource, amount in capacity_of(scenario).items()}
    classes: dict[str, list[Story]] = {stream.spec.name: [] for stream in scenario.streams}
    queues: dict[str, list[Story]] = {}
    stuck: Counter[tuple[str, str, Reason]] = Counter()
    label = queue_labeller(scenario)
    for story in stories:
        spec = story.stream.spec
        classes[spec.name].append(story)
        names = list(dict.fromkeys(map(label, spec.tasks[0].parties)))
        for name in names:
            queues.setdefault(name, []).append(story)
        if story.stuck:
            stuck[spec.name, ", ".join(names), story.stuck] += 1
    return Summary(
        round(seconds, 6),
        _figures("all", stories, available),
        tuple(_figures(name, theirs, available) for name, theirs in classes.items()),
        tuple(_figures(name, queues[name], available, label) for name in sorted(queues)),
        tuple(Stuck(name, queue, jobs, reason) for (name, queue, reason), jobs in stuck.items()),
    )


def length_of(stories: Iterable[Story]) -> float:
    ends = (max(story.submitted, story.finished or 0, *(stint.end for stint in story.stints)) for story in stories)
    return max(ends, default=0.0)


def capacity_of(scenario: Scenario) -> dict[str, int]:
    """Of the resources that some job asks for."""
    asked = {r for stream in scenario.streams for party in stream.spec.tasks[0].parties for r in party.resources}
    totals = {resource: sum(node.capacity.get(resource, 0) for node in scenario.nodes) for resource in asked}
    return {resource: totals[resource] for resource in sorted(asked, key=lambda r: (r != CPU, r)) if totals[resource]}


def queue_labeller(scenario: Scenario) -> Callable[[Party], str]:
    several = len(scenario.domains) > 1
    return lambda party: f"{party.domain}/{party.queue}" if several else party.queue


def waiting_spans(story: Story, until: float) -> Iterator[tuple[float, float]]:
    since = story.submitted
    for stint in story.stints:  # they are in order of their start
        if stint.start > since:
            yield since, stint.start
        since = max(since, stint.end)
    if story.finished is None and until > since:
        yield since, until


def _figures(
    name: str, stories: Sequence[Story], available: dict[str, float], label: Callable[[Party], str] | None = None
) -> Figures:
    """With `label`, only the replicas of a joint job that sat in the queue of this name count."""
    waits = sorted(sum(b - a for a, b in waiting_spans(story, 0)) for story in stories if story.finished is not None)
    used = dict.fromkeys(available, 0.0)
    lost = 0.0
    for stint in (stint for story in stories for stint in story.stints if not label or label(stint.party) == name):
        lost += (stint.end - stint.start) * stint.cut_short
        for resource in used:
            used[resource] += stint.party.resources.get(resource, 0) * (stint.end - stint.start)
    spread = (sum(waits) / len(waits), waits[ceil(0.95 * len(waits)) - 1], waits[-1]) if waits else None
    return Figures(
        name=name,
        jobs=len(stories),
        finished=len(waits),
        wait=spread and Waits(*(round(float(seconds), 6) for seconds in spread)),
        preemptions=sum(len(story.preempted) for story in stories),
        lost_seconds=round(lost, 6),
        utilisation={resource: round(amount / (available[resource] or 1), 6) for resource, amount in used.items()},
    )
