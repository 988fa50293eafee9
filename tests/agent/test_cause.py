"""Termination messages, as apps really write them."""

import pytest

from hanse.agent.cause import failure, read_last_words
from hanse.agent.runtimes.runtime import State
from hanse.model.apps import Program


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("no rows\r\nat all\r\n", ("no rows at all", "", False)),
        ('\ufeff{"message": "no rows", "next": null, "more": 1}', ("no rows", "", False)),
        ('{"message": "\\u001b[31mno rows\\u001b[0m", "next": "add some"}', ("no rows", "add some", False)),
        ('{"follows": true}', ("", "", True)),
        ('{"error": 5}', ('{"error": 5}', "", False)),
        ('Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1\n', ("KeyError: 1", "", False)),
        (" \n", None),
    ],
)
def test_what_is_read(tmp_path, content, expected):
    (tmp_path / "last").write_bytes(content.encode())
    found = read_last_words(f"{tmp_path}/last")
    assert (found and found[0]) == expected


@pytest.mark.parametrize(
    ("output", "counted", "code"),
    [
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.", True, "OutOfMemory"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.", False, "AppError"),
        ("KeyError: 'age'", True, "AppError"),
    ],
)
def test_a_child_ran_out_of_memory_only_if_the_kernel_and_the_app_both_say_so(output, counted, code):
    assert failure(State("k", status=1, near_out_of_memory=counted, unlogged=output), Program(), None, "").code == code


def test_a_link_to_another_file_is_not_read(tmp_path):
    (tmp_path / "key").write_text("secret")
    (tmp_path / "last").symlink_to("key")
    assert read_last_words(f"{tmp_path}/last") is None


@pytest.mark.parametrize(
    ("status", "output"), [(127, "sh: 1: python: not found"), (1, "ModuleNotFoundError: No module named 'secretflow'")]
)
def test_an_app_that_lacks_its_environment_is_told_how_to_make_it(status, output):
    cause = failure(State("k", status=status, unlogged=output), Program(image="team/app:1"), None, "")
    assert cause.message == output
    assert '"team/app:1"' in cause.next
    assert "hanse image create" in cause.next
