"""Lays out why a job waits or how it ended."""

from collections.abc import Iterator

from hanse.cli.display.terminal import paint, plain
from hanse.model.reasons import Code
from hanse.model.views import Phase, Why

_COLOURS = {Phase.SUCCEEDED: "green", Phase.FAILED: "red", Phase.REJECTED: "red"}
_HELD_BY = "held by "


def explain(why: Why, *, err: bool = False) -> str:
    """The headline, and under it one labelled line for each fact."""
    lines = [paint(plain(why.headline), _COLOURS.get(why.phase), err=err)]
    lines += [f"  {label:<7} {plain(text)}" for label, text in _facts(why) if text]
    return "\n".join(lines)


def _facts(why: Why) -> Iterator[tuple[str, str]]:
    cause = why.reason
    if cause:
        yield "cause", cause.message
    for consequence in why.then:
        yield "then", consequence.message
    for reason in (cause, *why.then):
        if reason and reason.detail.startswith(_HELD_BY):
            yield "held by", reason.detail.removeprefix(_HELD_BY)
        elif reason:
            yield "detail", reason.detail
    for note in sorted(why.notes, key=lambda note: note.party):
        yield "note", f"{note.party}: {note.message}" if note.party and note.code is Code.NOTE else note.message
    if cause:
        yield "next", cause.next


def timeline(why: Why) -> str:
    """In local time, with the date wherever it changes."""
    lines = []
    day = ""
    for moment in why.timeline:
        date, clock = moment.at.astimezone().isoformat(" ", "milliseconds")[:23].split()
        text = moment.text
        if moment.reason and moment.reason.message not in text:
            said = moment.reason.message
            text = said if said.startswith(text) else f"{text}: {said}"
        lines.append(f"  {date if date != day else '':<10} {clock}  {plain(text)}")
        day = date
    return "\n".join(lines)
