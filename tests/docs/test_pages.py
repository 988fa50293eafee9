"""The manual's commands do what it says, when they are run as written. reader.py has the conventions."""

import pytest

from tests.docs.pages import PAGES, blocks, name
from tests.docs.reader import Reader, commands, matches

# These take several machines, a cluster, a container engine or minutes of measuring.
BEYOND_ONE_MACHINE = {"availability", "containers", "deploy", "kubernetes", "peering", "performance"}


def has_steps(page):
    return any(not block.excuse and (commands(block) or block.language == "python") for block in blocks(page))


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", [p for p in PAGES if p.stem not in BEYOND_ONE_MACHINE and has_steps(p)], ids=name)
def test_a_new_user_can_follow(page, tmp_path):
    reader = Reader(tmp_path)
    try:
        reader.follow(page)
    finally:
        reader.close()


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
