"""What the next agent reads."""

from pathlib import Path

from hanse.agent.ledger import Began, InUse, Ledger
from hanse.model.orders import Start


def test_tunnels_that_open_and_close_for_ever_do_not_make_it_grow(tmp_path):
    ledger, starts = Ledger(str(tmp_path / "j-0-1")), [Began(Start(serial, 0, 0)) for serial in (0, 1)]
    for start in starts:
        ledger.append(start)
        for domains in [("bob",), ("bob", "carol"), ()] * 100:
            ledger.note(InUse(domains))
            assert ledger.read()[-1] == InUse(domains)
    assert ledger.read() == [starts[0], InUse(()), starts[1], InUse(())]
    assert Path(ledger.path).stat().st_size < 400
