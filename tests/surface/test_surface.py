"""What a release made public stays, as docs/stability.md promises. What is public is recorded, and in the manual."""

import re
from pathlib import Path

import pytest

from tests.surface import listing
from tests.surface.record import FROM_CODE, FROM_SERVERS, file_of

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("part", [*FROM_CODE, *FROM_SERVERS], ids=lambda part: part.__name__)
def test_it_is_as_recorded(part, request):
    recorded = listing.read(file_of(part))
    now = part(request.getfixturevalue("cluster")) if part in FROM_SERVERS else part()
    assert listing.breaks(recorded, now) == [], "programs written against a release would break"
    assert listing.additions(recorded, now) == [], "make it private, or run `python -m tests.surface.record`"


def recorded_names():
    """A flag is described by `--help`, and a field by the OpenAPI document. These need the manual."""
    python, commands, settings, http, running = (
        listing.read(listing.RECORDED / f"{part}.txt") for part in ("python", "commands", "settings", "http", "running")
    )
    yield from python["hanse"]
    yield from (name.partition(".")[2] for name in python if re.match(r"(Client|Job)\.[a-z]", name))
    yield from (word for line in commands if line.startswith("hanse") for word in line.split())
    yield from settings["environment variables"] + running["an app's variables"]
    yield from (fact.partition(":")[0] for fact in settings["policy.toml"])
    yield from (route.split("/")[1] for route in http if "/" in route)
    yield from http["type Code"]
    yield from (name.removeprefix("metric ") for name in running if name.startswith("metric "))


def test_it_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md")).replace("<NAME>", "NAME")
    assert sorted({name for name in recorded_names() if not re.search(rf"\b{re.escape(name)}(?![a-z])", manual)}) == []


@pytest.mark.parametrize(
    ("now", "breaks", "additions"),
    [
        ({"run": ["a", "needs a"]}, [], []),
        ({"run": ["a"]}, [], []),
        ({"run": ["a", "needs a", "b"], "new": ["needs c"]}, [], ["new", "run: b"]),
        ({"run": ["needs a"]}, ["run has lost a"], []),
        ({"run": ["a", "needs a", "needs b"]}, ["run now needs b"], ["run: needs b"]),
        ({}, ["run is gone"], []),
    ],
)
def test_a_break_is_told_from_an_addition(now, breaks, additions):
    recorded = {"run": ["a", "needs a"]}
    assert (listing.breaks(recorded, now), listing.additions(recorded, now)) == (breaks, additions)


def test_a_listing_reads_as_it_was_written(tmp_path):
    written = {"GET /x": [f"field {number}: str" for number in range(40)], "bare": [], "y" * 119: ["fact"]}
    listing.write(tmp_path / "listing", "About it.\n\nAnd more.", written)
    assert listing.read(tmp_path / "listing") == written
