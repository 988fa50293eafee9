"""How much one owner may define."""

import pytest

from hanse.hub import registry
from hanse.hub.registry import Kept, Registry
from hanse.model.errors import HanseError
from hanse.model.queues import Flavor


@pytest.mark.parametrize(("limit", "value"), [("MOST_DEFINITIONS", 2), ("MOST_BYTES", 100)])
def test_an_owner_at_its_limit_can_replace_and_delete_and_holds_up_no_other(monkeypatch, limit, value):
    monkeypatch.setattr(registry, limit, value)
    defined = Registry(Kept(Flavor("alice", name), 0) for name in "ab")
    with pytest.raises(HanseError, match="alice can have at most"):
        defined.require_room(Flavor("alice", "c"))
    defined.require_room(Flavor("alice", "b"))
    defined.require_room(Flavor("bob", "c"))
    defined.remove(Flavor("alice", "a"))
    defined.require_room(Flavor("alice", "c"))
