"""Cuts a simulation's time into equal slices, for drawing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from hanse.model.resources import CPU
from hanse.simulator.run import Story
from hanse.simulator.scenario import Scenario
from hanse.simulator.summary import Summary, capacity_of, queue_labeller, waiting_spans

Series = list[float]  # the mean in each slice
_Span = tuple[float, float, float]  # from, to, and how much


@dataclass(frozen=True)
class Timeline:
    seconds: float
    resource: str  # the busiest one
    capacity: int
    used_by_class: dict[str, Series]
    used_by_queue: dict[str, Series]
    waiting_by_class: dict[str, Series]
    preemptions: Series  # how many in each slice


def slice_time(scenario: Scenario, stories: Sequence[Story], summary: Summary, slices: int) -> Timeline:
    seconds, utilisation = summary.seconds or 1.0, summary.total.utilisation
    resource = max(utilisation, key=lambda name: utilisation[name], default=CPU)
    by_class: dict[str, list[_Span]] = {figures.name: [] for figures in summary.classes}
    by_queue: dict[str, list[_Span]] = {figures.name: [] for figures in summary.queues}
    waiting: dict[str, list[_Span]] = {name: [] for name in by_class}
    preemptions = [0.0] * slices
    label = queue_labeller(scenario)
    for story in stories:
        name = story.stream.spec.name
        waiting[name] += [(start, end, 1) for start, end in waiting_spans(story, seconds)]
        for stint in story.stints:
            span = (stint.start, stint.end, stint.party.resources.get(resource, 0))
            by_class[name].append(span)
            by_queue[label(stint.party)].append(span)
        for moment in story.preempted:
            preemptions[min(slices - 1, int(moment / seconds * slices))] += 1

    def sliced(groups: dict[str, list[_Span]]) -> dict[str, Series]:
        return {name: _means(spans, seconds, slices) for name, spans in groups.items()}

    capacity = capacity_of(scenario).get(resource, 0)
    return Timeline(seconds, resource, capacity, sliced(by_class), sliced(by_queue), sliced(waiting), preemptions)


def added(series: Iterable[Series]) -> Series:
    return [sum(values) for values in zip(*series, strict=True)]


def _means(spans: list[_Span], seconds: float, slices: int) -> Series:
    """A step at some moment counts partly in its own slice and wholly in all later ones."""
    steps = [0.0] * (slices + 2)
    for start, end, amount in spans:
        for moment, step in ((start, amount), (end, -amount)):
            index, fraction = divmod(min(moment / seconds, 1) * slices, 1)
            steps[int(index)] += step * (1 - fraction)
            steps[int(index) + 1] += step * fraction
    return [max(0.0, round(level, 6)) for level in accumulate(steps[:slices])]
