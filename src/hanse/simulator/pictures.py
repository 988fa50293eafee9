"""Draws a timeline, as lines of text or as SVG."""

from collections.abc import Iterator
from html import escape
from math import ceil, floor, log10

from hanse.model.resources import describe_amount, describe_duration
from hanse.simulator.timeline import Series, Timeline, added

_BARS = " ▁▂▃▄▅▆▇█"
_MOST_ROWS = 40  # of queues; the busiest are drawn
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555")
_LEFT, _WIDTH, _ROW = 150, 780, 14


def as_text(timeline: Timeline) -> list[str]:
    """All queues are drawn to one scale."""
    resource, queues = timeline.resource, _busiest_queues(timeline)
    used, waiting = added(timeline.used_by_class.values()), added(timeline.waiting_by_class.values())
    most = max((max(series) for series in queues.values()), default=0)
    rows = [
        (f"{resource} in use", _bars(used, timeline.capacity), f"of {describe_amount(resource, timeline.capacity)}"),
        *((f"  {name}", _bars(s, most), f"up to {_rough(resource, max(s))}") for name, s in queues.items()),
        ("jobs waiting", _bars(waiting, max(waiting)), f"up to {ceil(max(waiting)):,}"),
        (
            "preemptions",
            _bars(timeline.preemptions, max(timeline.preemptions)),
            f"{sum(timeline.preemptions):,.0f} in all",
        ),
    ]
    width, end = max(len(name) for name, _, _ in rows), describe_duration(timeline.seconds)
    lines = [f"{name:<{width}} │{bars}│ {note}" for name, bars, note in rows]
    return [*lines, f"{'':<{width}}  0{end:>{len(used) - 1}}"]


def _busiest_queues(timeline: Timeline) -> dict[str, Series]:
    queues = timeline.used_by_queue
    return {name: queues[name] for name in sorted(sorted(queues, key=lambda name: -sum(queues[name]))[:_MOST_ROWS])}


def _rough(resource: str, amount: float) -> str:
    return describe_amount(resource, round(float(f"{amount:.3g}")) if amount >= 10_000 else ceil(amount))


def _bars(series: Series, most: float) -> str:
    return "".join(_BARS[min(8, max(1, round(8 * value / most))) if value and most else 0] for value in series)


def as_svg(timeline: Timeline) -> str:
    resource, queues = timeline.resource, _busiest_queues(timeline)
    waiting = ceil(max(added(timeline.waiting_by_class.values())))
    preemptions = max(timeline.preemptions)
    most = max((max(series) for series in queues.values()), default=0)
    bottom = 480 + _ROW * len(queues)
    parts = [
        *_legend(list(timeline.used_by_class)),
        *_panel(
            f"{resource} in use",
            60,
            150,
            timeline.used_by_class,
            timeline.capacity,
            describe_amount(resource, timeline.capacity),
        ),
        *_panel("jobs waiting", 246, 100, timeline.waiting_by_class, waiting, f"{waiting:,}"),
        _text(_LEFT, 374, f"preemptions ({sum(timeline.preemptions):,.0f})", weight="bold"),
        *_frame(382, 50, f"{preemptions:,.0f}"),
        _area([0.0] * len(timeline.preemptions), timeline.preemptions, 432, 50 / (preemptions or 1), "#333333"),
        _text(_LEFT, 466, f"{resource} by queue (a full row is {_rough(resource, most)})", weight="bold"),
    ]
    for row, (name, series) in enumerate(queues.items(), 1):
        base = 474 + _ROW * row
        parts.append(_text(_LEFT - 8, base - 2, name if len(name) <= 22 else f"…{name[-21:]}", "end"))
        parts.append(f'<path d="M{_LEFT} {base}h{_WIDTH}" stroke="#dddddd"/>')
        parts.append(_area([0.0] * len(series), series, base, (_ROW - 2) / (most or 1), "#667788"))
    parts += _time_axis(timeline.seconds, bottom)
    size = f'width="{_LEFT + _WIDTH + 30}" height="{bottom + 32}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def _text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def _legend(names: list[str]) -> Iterator[str]:
    x = _LEFT
    for index, name in enumerate(names):
        if index == len(_COLOURS) or x + 7 * len(name) > _LEFT + _WIDTH - 80:
            yield _text(x, 24, f"and {len(names) - index} more")
            return
        yield f'<rect x="{x}" y="14" width="12" height="12" fill="{_COLOURS[index]}"/>'
        yield _text(x + 17, 24, name)
        x += 36 + 7 * len(name)


def _frame(top: int, height: int, highest: str) -> Iterator[str]:
    yield f'<rect x="{_LEFT}" y="{top}" width="{_WIDTH}" height="{height}" fill="#f4f4f4"/>'
    yield _text(_LEFT - 8, top + 10, highest, "end")
    yield _text(_LEFT - 8, top + height, "0", "end")


def _panel(title: str, top: int, height: int, layers: dict[str, Series], most: float, highest: str) -> Iterator[str]:
    yield _text(_LEFT, top - 8, title, weight="bold")
    yield from _frame(top, height, highest)
    below: Series = []
    for index, series in enumerate(layers.values()):
        below = below or [0.0] * len(series)
        above = added([below, series])
        yield _area(below, above, top + height, height / (most or 1), _COLOURS[min(index, len(_COLOURS) - 1)])
        below = above


def _area(below: Series, above: Series, base: int, scale: float, colour: str) -> str:
    step = _WIDTH / len(above)

    def edge(series: Series) -> list[str]:
        corners = ((index + side, value) for index, value in enumerate(series) for side in (0, 1))
        return [f"{_LEFT + at * step:.0f},{base - value * scale:.1f}" for at, value in corners]

    bottom = edge(below)[::-1] if any(below) else [f"{_LEFT + _WIDTH},{base}", f"{_LEFT},{base}"]
    return f'<polygon points="{" ".join(edge(above) + bottom)}" fill="{colour}"/>'


def _time_axis(seconds: float, y: int) -> Iterator[str]:
    size, unit = next(((s, u) for s, u in ((86_400, "days"), (3600, "h"), (60, "min")) if seconds >= 3 * s), (1, "s"))
    span = seconds / size
    power = 10.0 ** floor(log10(span / 8))
    step = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 10)
    for index in range(int(span / step + 1e-9) + 1):
        x = _LEFT + _WIDTH * index * step / span
        yield f'<path d="M{x:.1f} 60V{y + 4}" stroke="black" stroke-opacity="0.12"/>'
        yield _text(x, y + 18, f"{index * step:g} {unit}", "middle")
