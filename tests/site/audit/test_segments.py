import gzip
import shutil
import threading
from datetime import UTC, datetime, timedelta

import pytest

from hanse.model import limits
from hanse.site.audit.log import FILE, Audit, verify_copy
from hanse.site.audit.segments import held_still, segments_of
from tests.cluster import until
from tests.deployment import Deployment


def day(number):
    return datetime.now(UTC).date() + timedelta(number)


@pytest.fixture
def audit(tmp_path, monkeypatch):
    """Three segments, closed 30, 20 and 10 days ago, which end at entries 5, 11 and 17."""
    monkeypatch.setattr(limits, "AUDIT_SEGMENT_BYTES", 1000)
    audit = Audit(tmp_path)
    for age in (30, 20, 10):
        for _ in range(5):
            audit.record("ann", "table.read", durable=False)
        audit.tidy(None, day(-age))
    return audit


def numbers(audit, size, wanted=lambda entry: True):
    pages = [audit.page(size, None, wanted)]
    while pages[-1].next:
        pages.append(audit.page(size, pages[-1].next, wanted))
    return [entry.number for page in pages for entry in page.entries][::-1]


def test_by_default_all_is_kept_compressed_and_reads_as_one_log(audit, tmp_path):
    audit.tidy(None, day(36_500))
    assert [segment.last for segment in segments_of(tmp_path)] == [5, 11, 17]
    assert all(path.suffix == ".gz" and not path.stat().st_mode & 0o077 for path in (tmp_path / "audit").iterdir())
    for size in (1, 4, 6, 100):
        assert numbers(audit, size) == list(range(1, 19))
    assert numbers(audit, 2, lambda entry: entry.action == "audit.close") == [6, 12, 18]
    assert (audit.verify().entries, audit.verify().fault) == (18, None)
    assert verify_copy(tmp_path / FILE, "") == audit.verify()


def test_a_retention_removes_whole_old_segments_and_the_chain_says_so(audit, tmp_path):
    oldest, kept = (audit.page(1, before, lambda entry: True).entries[0].hash for before in (3, 14))
    audit.tidy(15, day(-1))
    assert [segment.last for segment in segments_of(tmp_path)] == [17]
    trims = audit.page(9, None, lambda entry: entry.action == "audit.trim").entries
    assert [entry.subject for entry in trims] == ["11", "5"]
    found = audit.verify(kept)
    assert (found.first, found.entries, found.fault) == (12, 9, None)
    assert "those before 12 were removed under audit_days" in audit.verify(oldest).fault

    audit.tidy(15, day(2))  # a quiet log is closed too
    audit.tidy(15, day(18))
    assert audit.verify().fault is None
    assert not numbers(audit, 100, lambda entry: entry.who == "ann")


def test_nothing_is_removed_unless_the_log_can_say_so(audit, tmp_path, monkeypatch):
    monkeypatch.setattr("os.write", lambda descriptor, content: 0)
    with pytest.raises(OSError, match="the disk is full"):
        audit.tidy(1, day(-1))
    assert len(segments_of(tmp_path)) == 3
    monkeypatch.undo()
    audit.record("ann", "table.read")
    assert not numbers(audit, 100, lambda entry: entry.action == "audit.trim")


def edit(segment):
    segment.compressed.write_bytes(gzip.compress(b"".join(segment.lines()).replace(b"ann", b"bob")))


@pytest.mark.parametrize(
    ("which", "harm", "fault"),
    [
        (0, lambda segment: segment.remove(), "entry 5 and all before it are missing"),
        (1, lambda segment: segment.remove(), "entry 6 is missing"),
        (2, lambda segment: segment.remove(), "entry 12 is missing"),
        (1, edit, "entry 7 was changed"),
        (1, lambda segment: segment.compressed.write_bytes(segment.compressed.read_bytes()[:-20]), "cannot be read"),
    ],
)
def test_harm_to_a_segment_shows(audit, tmp_path, which, harm, fault):
    harm(segments_of(tmp_path)[which])
    assert fault in audit.verify().fault
    assert fault in verify_copy(tmp_path / FILE, "").fault


def test_a_crash_while_closing_or_compressing_loses_nothing(audit, tmp_path):
    (tmp_path / FILE).unlink()
    last = segments_of(tmp_path)[-1]
    last.plain.write_bytes(b"".join(last.lines()))
    last.compressed.write_bytes(b"\x1f")
    (restarted := Audit(tmp_path)).record("ann", "table.read")
    restarted.tidy(None, day(0))
    assert not last.plain.exists()
    assert (restarted.verify().entries, restarted.verify().fault) == (18, None)


def test_a_reader_holds_the_segments_still(audit, tmp_path):
    with held_still(tmp_path), pytest.raises(BlockingIOError):
        audit.tidy(1, day(0))
    assert len(segments_of(tmp_path)) == 3


def test_local_commands_append_while_the_site_closes_segments(audit, tmp_path):
    def commands():
        for _ in range(100):
            Audit(tmp_path).record("@local", "token.reset", durable=False)

    (thread := threading.Thread(target=commands)).start()
    while thread.is_alive():
        audit.tidy(None, day(0))
        thread.join(0.001)
    assert audit.verify().fault is None
    assert len(numbers(audit, 1000, lambda entry: entry.who == "@local")) == 100


@pytest.mark.long
def test_a_site_follows_its_policy_and_a_backup_holds_the_segments(audit, tmp_path):
    with Deployment(tmp_path) as world:
        hub, site = world.hub(), world.server("site", "alice")
        site.home.mkdir(mode=0o700)
        shutil.copytree(tmp_path / "audit", site.folder / "audit")
        shutil.copy(tmp_path / FILE, site.folder)
        (site.folder / "policy.toml").write_text("audit_days = 15\n")
        site.start("--join", hub.native("POST", "domains", json={"name": "alice"})["join"], "--listen", "127.0.0.1:0")
        until(lambda: site.native("GET", "audit/verify")["first"] == 12)
        assert "before 12 were removed" in site.hanse("audit", "verify").stderr
        site.hanse("backup", tmp_path / "backup")
        site.hanse("restore", tmp_path / "backup", "--home", tmp_path / "restored")
        site.hanse("audit", "verify", "--file", tmp_path / "restored/domains/alice" / FILE)
