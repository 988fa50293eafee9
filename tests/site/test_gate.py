"""What a site refuses to run even when the hub orders it."""

import pytest
from msgspec.structs import replace

from hanse.model.apps import BUILT_IN, App, AppRef, Program, Role
from hanse.model.errors import HanseError
from hanse.model.jobs import Party, Task
from hanse.model.orders import Work
from hanse.model.settings import Policy
from hanse.site.audit import Audit
from hanse.site.catalogue import Catalogue
from hanse.site.gate import Gate
from hanse.site.policy import PolicyFile
from hanse.site.withheld import Withheld
from hanse.store.site import SiteStore

KNOWN, OTHER = Program(command=("count",)), Program(command=("upload",))


@pytest.fixture
def gate(tmp_path):
    store = SiteStore(None)
    policy = Policy(images={"lab/torch": "/envs/any", "lab/torch:2": "/envs/two"})
    return Gate(
        "bob", PolicyFile(tmp_path, policy, Audit(tmp_path)), store, Catalogue("bob", tmp_path, store), Withheld(store)
    )


def from_alice(party, run=1):
    return Work("j-0-1", "j", "job", "default", "alice", run, "alice", Task("main", (party,)), ())


def test_it_runs_an_allowed_app_unchanged_in_an_approved_run_and_nothing_else(gate):
    party = Party("bob", app=AppRef("counter", "bob", gate.allow(App("counter", (Role((), KNOWN),)))), program=KNOWN)
    gate.approve("j", 1)
    gate.admit(from_alice(party))
    for work, words in (
        (from_alice(party, run=2), "has approved this run"),
        (from_alice(replace(party, program=OTHER)), "not allowed"),
        (from_alice(replace(party, app=AppRef("counter", "alice", "0" * 64))), "not allowed"),
        (from_alice(replace(party, app=AppRef("psi", BUILT_IN))), "not allowed"),
        (from_alice(replace(party, app=None)), "runs no command of alice"),
    ):
        with pytest.raises(HanseError, match=words):
            gate.admit(work)
    gate.disallow(name="counter")
    with pytest.raises(HanseError, match="not allowed"):
        gate.admit(from_alice(party))


def test_an_image_is_mapped_by_its_tag_or_else_by_its_name(gate):
    found = [gate.environment(image) for image in ("lab/torch:2", "lab/torch:3", "lab/torch@sha256:0", "torch")]
    assert [path and path.name for path in found] == ["two", "any", "any", None]
