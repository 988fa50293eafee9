"""What the next agent reads."""

from pathlib import Path

from hanse.agent.ledger import Began, InUse, Ledger, Opened
from hanse.model.jobs import Party
from hanse.model.orders import Published, Start
from tests.agent.rig import work_of


def test_tunnels_that_open_and_close_for_ever_do_not_make_it_grow(tmp_path):
    ledger, starts = Ledger(str(tmp_path / "j-0-1")), [Began(Start(serial, 0, 0)) for serial in (0, 1)]
    for start in starts:
        ledger.append(start)
        for domains in [("bob",), ("bob", "carol"), ()] * 100:
            ledger.note(InUse(domains))
            assert ledger.read()[-1] == InUse(domains)
    assert ledger.read() == [starts[0], InUse(()), starts[1], InUse(())]
    assert Path(ledger.path).stat().st_size < 400


def test_lines_of_another_attempt_which_a_power_cut_brought_back_are_not_taken_for_its_own(tmp_path):
    work = work_of(Party("alice"))
    own, reused = Ledger(str(tmp_path / work.attempt)), Ledger(str(tmp_path / "other-0-1"))
    for ledger in (own, reused):
        ledger.append(Opened(work))
    assert (own.read(), reused.read()) == ([Opened(work)], [])
    reused.append(start := Began(Start(0, 0, 0)))
    assert reused.read() == [start]
    reused.append(Published(work.attempt))  # a verdict may be all that a ledger has
    assert reused.read() == []
