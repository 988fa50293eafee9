"""The manual's commands do what it says, when they are run as written. reader.py has the conventions."""

from contextlib import closing

import pytest

from tests.docs.pages import PAGES, ROOT, blocks, name
from tests.docs.reader import Reader, commands, matches

# These take several machines, a cluster, a container engine or minutes of measuring.
BEYOND_ONE_MACHINE = {"availability", "containers", "deploy", "kubernetes", "peering", "performance"}


def has_steps(page):
    return any(not block.excuse and (commands(block) or block.language == "python") for block in blocks(page))


# The README sends its readers on to the quick start, so those two share a home. Every other page gets a new one.
FIRST = [ROOT / "README.md", ROOT / "docs/quickstart.md"]
READINGS = [FIRST, *([p] for p in PAGES if p not in FIRST and p.stem not in BEYOND_ONE_MACHINE and has_steps(p))]


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("pages", READINGS, ids=lambda pages: "+".join(map(name, pages)))
def test_a_new_user_can_follow(pages, tmp_path):
    with closing(Reader(tmp_path)) as reader:
        for page in pages:
            reader.follow(page)


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("a ran for 0.4 s\n", "a  ran for 12 s\n", True),
        ("id …\nrows 2\n…\n", "id 7f3a\nrows 2\nand more\n", True),
        ("hello\n", "greet is Starting: alice/node-1 is preparing it\nhello\n", True),
        ("rows 2\n", "rows 3\n", False),
        ("rows 2\n", "rows 2\nwarning: something\n", False),
    ],
)
def test_what_counts_as_the_same_output(shown, printed, same):
    assert matches(shown, printed) == same
