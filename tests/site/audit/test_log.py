import json
import os

import pytest

from hanse.site.audit.log import FILE, Audit, Head, verify_copy
from hanse.store.site import SiteStore


@pytest.fixture
def anchor():
    return SiteStore(None).shelf("audit", Head)


def filled(folder, anchor=None, who="ann"):
    audit = Audit(folder, anchor)
    for number in range(5):
        audit.record(who, "table.read", f"t{number}")
    return audit


def everything(audit):
    return audit.page(1000, None, lambda entry: True).entries[::-1]


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda lines: [lines[0], lines[1].replace(b"ann", b"bob"), *lines[2:]], "entry 2 was changed"),
        (lambda lines: [lines[0], lines[1].replace(b"{", b'{"more":1,'), *lines[2:]], "entry 2 was changed"),
        (lambda lines: [lines[0], *lines[2:]], "entry 2 is missing"),
        (lambda lines: [lines[1], lines[0], *lines[2:]], "entry 3 is missing"),
        (lambda lines: lines[2:], "entry 2 and all before it are missing"),
        (lambda lines: [*lines[:2], b"\xff\n", *lines[2:]], "line 3 is not an entry"),
        (lambda lines: lines[:3], "ends at entry 3, but it had 5"),
        (lambda lines: [], "ends at entry 0, but it had 5"),
    ],
)
def test_any_edit_shows_also_after_a_restart_and_more_entries(tmp_path, anchor, edit, fault):
    assert filled(tmp_path, anchor).verify().fault is None
    path = tmp_path / FILE
    path.write_bytes(b"".join(edit(path.read_bytes().splitlines(keepends=True))))
    audit = Audit(tmp_path, anchor)
    assert fault in audit.verify().fault
    audit.record("ann", "table.read")
    assert audit.verify().fault


def test_a_log_that_was_written_anew_lacks_the_noted_head(tmp_path):
    head = filled(tmp_path).verify().head
    assert filled(tmp_path).verify(head).fault is None
    (tmp_path / FILE).unlink()
    assert "no entry has the hash" in filled(tmp_path, who="bob").verify(head).fault


def test_a_torn_last_line_is_dropped_and_two_writers_share_one_chain(tmp_path, anchor):
    first = filled(tmp_path, anchor)
    with (tmp_path / FILE).open("ab") as file:
        file.write(b'{"number":6,"at')
    Audit(tmp_path).record("@local", "token.reset")
    first.record("ann", "table.read")
    assert (first.verify().entries, first.verify().fault) == (7, None)


def test_entries_wait_in_memory_while_the_disk_is_full(tmp_path, monkeypatch):
    audit, write = filled(tmp_path), os.write
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:10]))
        audit.record("ann", "table.write", "waited")
    audit.record("ann", "table.write", "after")
    assert [entry.subject for entry in everything(audit)[-2:]] == ["waited", "after"]
    assert audit.verify().fault is None


def test_a_callers_text_stays_on_its_line(tmp_path):
    audit = Audit(tmp_path)
    audit.record("ann", "table.read", 'a\n{"number":2}\x1b[2J', "\ud800\r\n" + "x" * 9999)
    (line,) = (tmp_path / FILE).read_text().splitlines()
    assert json.loads(line)["subject"].isprintable()
    assert audit.verify().fault is None


def test_pages_run_from_the_newest_and_leave_nothing_out(tmp_path):
    audit = Audit(tmp_path)
    for number in range(300):
        audit.record("ann", "table.read", str(number), "x" * 500, durable=False)
    seen, before = [], None
    for _ in range(3):
        page = audit.page(50, before, lambda entry: entry.number % 2 == 0)
        seen, before = seen + [entry.number for entry in page.entries], page.next
    assert (seen, before) == (list(range(300, 0, -2)), None)


def test_a_copy_verifies_as_an_editor_saves_it(tmp_path):
    head, copy = filled(tmp_path).verify().head, tmp_path / "copy"
    copy.write_bytes(b"\xef\xbb\xbf" + (tmp_path / FILE).read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert (verify_copy(copy, head).entries, verify_copy(copy, head).fault) == (5, None)
    copy.write_bytes(b"")
    assert verify_copy(copy, "").fault == "the file has no entry"
